//! The proxy's connections to one Pod, and waiting for them before the Pod is told to stop.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;

/// A connection that has been silent for this long, and awaits no reply, is not waited for.
const QUIET: Duration = Duration::from_millis(500);
/// Other protocols than HTTP may wait for ever by design, as a queue's consumer does.
const LONGEST_WAIT_WITHOUT_HTTP: Duration = Duration::from_secs(3);
const POLL_EVERY: Duration = Duration::from_millis(10);

#[derive(Default)]
pub struct Connections {
    /// The Pod is stopping, and gets no new connections.
    is_closed: AtomicBool,
    closing: Notify,
    /// Entries of connections that have ended are cleared out when the list is full.
    open: Mutex<Vec<Weak<Connection>>>,
}

/// One connection. It counts as open until this is dropped.
pub struct Connection {
    /// All connections to the same Pod.
    of: Arc<Connections>,
    pub traffic: Mutex<Traffic>,
}

#[derive(Clone, Copy)]
pub struct Traffic {
    /// When bytes last passed, in either direction.
    pub latest: Instant,
    pub is_http: bool,
    /// The client spoke last.
    pub awaits_reply: bool,
}

impl Connections {
    /// No new connections go to the Pod from now on.
    pub fn close(&self) {
        self.is_closed.store(true, Ordering::SeqCst);
        self.closing.notify_waiters();
    }

    pub fn is_closed(&self) -> bool {
        self.is_closed.load(Ordering::SeqCst)
    }

    /// `None` once the Pod takes no new connections.
    pub fn begin(self: &Arc<Self>) -> Option<Arc<Connection>> {
        let traffic = Traffic { latest: Instant::now(), is_http: false, awaits_reply: false };
        let connection = Arc::new(Connection { of: self.clone(), traffic: Mutex::new(traffic) });
        let mut open = self.open.lock();
        if open.len() == open.capacity() {
            open.retain(|connection| connection.strong_count() > 0);
            let in_use = open.len();
            open.reserve(in_use);
        }
        open.push(Arc::downgrade(&connection));
        (!self.is_closed()).then_some(connection)
    }

    /// After `close`, waits for at most `limit` until each connection has ended, moved or fallen silent.
    pub async fn drain(&self, limit: Duration) {
        let began = Instant::now();
        let is_busy = |connection: Arc<Connection>| {
            let Traffic { latest, is_http, awaits_reply } = *connection.traffic.lock();
            (awaits_reply || latest.elapsed() < QUIET) && (is_http || began.elapsed() < LONGEST_WAIT_WITHOUT_HTTP)
        };
        while self.is_closed()
            && began.elapsed() < limit
            && self.open.lock().iter().filter_map(Weak::upgrade).any(is_busy)
        {
            tokio::time::sleep(POLL_EVERY).await;
        }
    }
}

impl Connection {
    pub fn is_draining(&self) -> bool {
        self.of.is_closed()
    }

    /// Returns once `is_draining`.
    pub async fn draining(&self) {
        let closing = self.of.closing.notified();
        if !self.is_draining() {
            closing.await;
        }
    }

    /// For one request of the front door: it is waited for until it is dropped.
    pub fn await_reply(&self) {
        let mut traffic = self.traffic.lock();
        (traffic.is_http, traffic.awaits_reply) = (true, true);
    }
}
