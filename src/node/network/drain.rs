//! The proxy's connections to one Pod, and waiting for them before the Pod is told to stop.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

/// A connection that has been silent for this long, with no question open, is not waited for.
const QUIET: Duration = Duration::from_millis(500);
/// Other protocols than HTTP may wait for ever by design, as a queue's consumer does.
const PATIENCE_WITHOUT_HTTP: Duration = Duration::from_secs(3);
const LOOK_AGAIN: Duration = Duration::from_millis(10);

#[derive(Default)]
pub struct Flows {
    is_closed: AtomicBool,
    open: Mutex<Vec<Weak<Flow>>>,
}

/// One connection. It counts as open until this is dropped.
pub struct Flow {
    of: Arc<Flows>,
    pub traffic: Mutex<Traffic>,
}

#[derive(Clone, Copy)]
pub struct Traffic {
    pub latest: Instant,
    pub is_http: bool,
    /// The client spoke last.
    pub awaits_reply: bool,
}

impl Flows {
    pub fn close(&self) {
        self.is_closed.store(true, Ordering::SeqCst);
    }

    pub fn is_closed(&self) -> bool {
        self.is_closed.load(Ordering::SeqCst)
    }

    /// `None` once the Pod takes no new connections.
    pub fn begin(self: &Arc<Self>) -> Option<Arc<Flow>> {
        let traffic = Traffic { latest: Instant::now(), is_http: false, awaits_reply: false };
        let flow = Arc::new(Flow { of: self.clone(), traffic: Mutex::new(traffic) });
        let mut open = self.open.lock();
        if open.len() == open.capacity() {
            open.retain(|flow| flow.strong_count() > 0);
            let in_use = open.len();
            open.reserve(in_use);
        }
        open.push(Arc::downgrade(&flow));
        (!self.is_closed()).then_some(flow)
    }

    pub async fn drain(&self, limit: Duration) {
        let began = Instant::now();
        let is_busy = |flow: Arc<Flow>| {
            let Traffic { latest, is_http, awaits_reply } = *flow.traffic.lock();
            (awaits_reply || latest.elapsed() < QUIET) && (is_http || began.elapsed() < PATIENCE_WITHOUT_HTTP)
        };
        while self.is_closed()
            && began.elapsed() < limit
            && self.open.lock().iter().filter_map(Weak::upgrade).any(is_busy)
        {
            tokio::time::sleep(LOOK_AGAIN).await;
        }
    }
}

impl Flow {
    pub fn is_draining(&self) -> bool {
        self.of.is_closed()
    }
}
