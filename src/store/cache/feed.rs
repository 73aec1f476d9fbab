//! How Setpoint's own parts follow the store: a queue of changes, as they are committed and before they are durable.

use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use parking_lot::{Condvar, Mutex, MutexGuard};
use tokio::sync::Notify;

use super::Cache;
use crate::object::Clock;
use crate::store::change::Change;

/// The wall clock can jump, and the machine can sleep, so no wait for a time lasts longer than this.
const LONGEST_WAIT: Duration = Duration::from_secs(30);

/// A reader that has to be woken this often within `BURST_SPAN` is in a burst. It then lets changes gather for
/// `BURST_PAUSE`, for as long as that gathers a few, since waking a thread costs more than most changes do.
const BURST_WAKES: usize = 24;
const BURST_SPAN: Duration = Duration::from_millis(4);
const BURST_PAUSE: Duration = Duration::from_millis(2);
const WORTH_A_PAUSE: usize = 8;

/// A part that does its work in steps, so that a thread can drive it on the real clock and a test on a virtual one.
pub trait Actor: Send {
    /// `step` is called whenever this has changes.
    fn feed(&self) -> &Feed;

    /// Drains the feed and does all that is due. Returns when to be called again if nothing changes.
    fn step(&mut self) -> Option<Timestamp>;
}

/// It grows until it is drained, so whoever holds one keeps draining it. Clones share the queue.
#[derive(Clone)]
pub struct Feed(Arc<Queue>);

type Wanted = Box<dyn Fn(&Change) -> bool + Send + Sync>;

pub(super) struct Queue {
    wanted: Wanted,
    pending: Mutex<Pending>,
    /// Both are told when the first change arrives, since the reader may be a thread or a task.
    thread: Condvar,
    task: Notify,
}

#[derive(Default)]
struct Pending {
    changes: Vec<Arc<Change>>,
    /// Whether the next `wait` is to return at once.
    nudged: bool,
    /// When the present `BURST_SPAN` began, and how often the reader has waited since.
    waits: Option<(Instant, usize)>,
    is_burst: bool,
}

impl Pending {
    fn count_wait(&mut self) {
        let now = Instant::now();
        let (since, waits) = self.waits.filter(|(since, _)| now - *since < BURST_SPAN).unwrap_or((now, 0));
        self.waits = Some((since, waits + 1));
        self.is_burst |= waits >= BURST_WAKES;
    }
}

impl Queue {
    pub fn offer(&self, change: &Arc<Change>) {
        if (self.wanted)(change) {
            let mut pending = self.pending.lock();
            pending.changes.push(change.clone());
            if pending.changes.len() == 1 {
                drop(pending);
                self.thread.notify_one();
                self.task.notify_one();
            }
        }
    }
}

impl Feed {
    pub fn drain(&self) -> Vec<Arc<Change>> {
        std::mem::take(&mut self.0.pending.lock().changes)
    }

    pub fn is_empty(&self) -> bool {
        self.0.pending.lock().changes.is_empty()
    }

    /// Waits until there are changes. Safe to cancel.
    pub async fn ready(&self) {
        while self.is_empty() {
            self.0.task.notified().await;
        }
    }

    /// Blocks until there are changes, a nudge comes or `timeout` has passed.
    pub fn wait(&self, timeout: Option<Duration>) {
        let mut pending = self.0.pending.lock();
        pending.count_wait();
        if pending.is_burst && !pending.nudged && timeout.is_none_or(|timeout| timeout > BURST_PAUSE) {
            MutexGuard::unlocked(&mut pending, || std::thread::sleep(BURST_PAUSE));
            pending.is_burst = pending.changes.len() >= WORTH_A_PAUSE;
        } else if pending.changes.is_empty() && !pending.nudged {
            match timeout {
                Some(timeout) => drop(self.0.thread.wait_for(&mut pending, timeout)),
                None => self.0.thread.wait(&mut pending),
            }
        }
        pending.nudged = false;
    }

    /// As `wait`, for a time that may have passed already.
    pub fn wait_until(&self, due: Option<Timestamp>, clock: &Clock) {
        let left = due.map(|due| due.duration_since(clock.now()).try_into().unwrap_or(Duration::ZERO));
        self.wait(left.map(|left| left.min(LONGEST_WAIT)));
    }

    /// Ends one `wait`, the present or the next.
    pub fn nudge(&self) {
        self.0.pending.lock().nudged = true;
        self.0.thread.notify_one();
    }
}

impl Cache {
    /// The changes that pass `wanted`, starting with each object that exists as if it had just been made. `wanted` runs
    /// under the cache's lock, so it must not call the store.
    pub fn feed_where(&self, wanted: impl Fn(&Change) -> bool + Send + Sync + 'static) -> Feed {
        self.open_feed(Box::new(wanted), true)
    }

    /// As `feed_where`, without the objects that exist.
    pub fn future_changes(&self, wanted: impl Fn(&Change) -> bool + Send + Sync + 'static) -> Feed {
        self.open_feed(Box::new(wanted), false)
    }

    pub(in crate::store) fn nudge_feeds(&self) {
        self.state.read().feeds.iter().filter_map(|feed| feed.upgrade()).for_each(|queue| Feed(queue).nudge());
    }

    fn open_feed(&self, wanted: Wanted, with_existing: bool) -> Feed {
        let mut state = self.state.write();
        let mut changes = Vec::new();
        for (kind, table) in state.tables.iter().filter(|_| with_existing) {
            let existing = table
                .rows()
                .map(|(row, object)| Change::arrival(self.version(), object.key(*kind), object.clone(), row));
            changes.extend(existing.filter(|change| wanted(change)).map(Arc::new));
        }
        changes.sort_by_key(|change| change.row);
        let pending = Mutex::new(Pending { changes, ..Pending::default() });
        let queue = Arc::new(Queue { wanted, pending, thread: Condvar::new(), task: Notify::new() });
        state.feeds.push(Arc::downgrade(&queue));
        Feed(queue)
    }
}
