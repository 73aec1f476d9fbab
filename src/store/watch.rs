//! Watches for clients: changes reach them only once they are durable, and a slow one holds nobody up.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::change::Change;
use super::interest::{InterestId, Interests};
use super::query::Query;
use crate::object::Object;

/// A watcher further behind than either of these is cut off, and resumes or lists again.
const LONGEST_BACKLOG: usize = 100_000;
const LARGEST_BACKLOG_BYTES: usize = 64 << 20;
/// A batch ends at either of these, since a watcher that stalls holds on to its last one.
const LARGEST_BATCH: usize = 256;
const LARGEST_BATCH_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, PartialEq, Eq, Debug, thiserror::Error)]
pub enum WatchError {
    #[error("the watcher fell too far behind")]
    FellBehind,
}

pub struct Watch {
    query: Query,
    inbox: Arc<Inbox>,
    /// All of the store's watches, among which this one is entered as `id`.
    watchers: Arc<Mutex<Watchers>>,
    id: InterestId,
}

pub(super) struct Inbox {
    /// Changes up to this version are of no interest.
    start: u64,
    backlog: Mutex<Result<Backlog, WatchError>>,
    arrived: Notify,
}

#[derive(Default)]
struct Backlog {
    changes: VecDeque<Arc<Change>>,
    /// The sum over `changes`.
    bytes: usize,
}

impl Backlog {
    fn push(&mut self, change: Arc<Change>) {
        self.bytes += change.bytes;
        self.changes.push_back(change);
    }

    fn take_batch(&mut self) -> Vec<Arc<Change>> {
        let (mut batch, before) = (Vec::new(), self.bytes);
        while batch.len() < LARGEST_BATCH
            && before - self.bytes < LARGEST_BATCH_BYTES
            && let Some(change) = self.changes.pop_front()
        {
            self.bytes -= change.bytes;
            batch.push(change);
        }
        batch
    }
}

#[derive(Default)]
pub(super) struct Watchers {
    interests: Interests<Arc<Inbox>>,
    /// Every change up to here has been handed out.
    published: u64,
}

impl Watchers {
    pub fn publish<'a>(&mut self, changes: impl Iterator<Item = &'a Arc<Change>>, version: u64) {
        for change in changes {
            self.interests.matching(change, |_| true, |inbox, _, _| inbox.deliver(change));
        }
        self.published = version;
    }
}

impl Inbox {
    fn deliver(&self, change: &Arc<Change>) {
        let mut backlog = self.backlog.lock();
        match &mut *backlog {
            _ if change.version <= self.start => return,
            Ok(held) if held.changes.len() < LONGEST_BACKLOG && held.bytes < LARGEST_BACKLOG_BYTES => {
                held.push(change.clone());
                if held.changes.len() > 1 {
                    return;
                }
            }
            _ => *backlog = Err(WatchError::FellBehind),
        }
        self.arrived.notify_one();
    }
}

impl Watch {
    /// Called under the cache's lock. `missed` are the changes to the kind after the version `start`.
    pub(super) fn start(all: &Arc<Mutex<Watchers>>, query: Query, start: u64, missed: Vec<Arc<Change>>) -> Self {
        let mut watchers = all.lock();
        let concerns = |change: &Arc<Change>| change.old.iter().chain(&change.new).any(|object| query.matches(object));
        // Those not yet published will come the usual way.
        let missed = missed.into_iter().filter(|change| change.version <= watchers.published && concerns(change));
        let mut backlog = Backlog::default();
        missed.for_each(|change| backlog.push(change));
        let inbox = Arc::new(Inbox { start, backlog: Mutex::new(Ok(backlog)), arrived: Notify::new() });
        let id = watchers.interests.add(query.clone(), inbox.clone());
        Self { query, inbox, watchers: all.clone(), id }
    }

    /// The next events, at least one, each as its type and object. Safe to cancel.
    pub async fn next(&mut self) -> Result<Vec<(&'static str, Object)>, WatchError> {
        loop {
            let changes = self.inbox.backlog.lock().as_mut().map(Backlog::take_batch).map_err(|error| *error)?;
            if !changes.is_empty() {
                return Ok(changes.iter().map(|change| self.event(change)).collect());
            }
            self.inbox.arrived.notified().await;
        }
    }

    fn event(&self, change: &Change) -> (&'static str, Object) {
        let was = change.old.as_ref().is_some_and(|old| self.query.matches(old));
        match change.new.as_ref().filter(|new| self.query.matches(new)) {
            Some(new) => (if was { "MODIFIED" } else { "ADDED" }, new.clone()),
            None => ("DELETED", change.departed()),
        }
    }

    /// A version to resume from that skips nothing, if no events are waiting.
    pub fn bookmark(&self) -> Option<u64> {
        let watchers = self.watchers.lock();
        let is_current = self.inbox.backlog.lock().as_ref().is_ok_and(|backlog| backlog.changes.is_empty());
        is_current.then_some(watchers.published.max(self.inbox.start))
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.watchers.lock().interests.remove(self.id);
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;
    use crate::object::KindId;

    #[test]
    fn hazard_a_watcher_that_stalls_is_cut_off_by_the_bytes_that_wait_for_it() {
        let watchers = Arc::new(Mutex::new(Watchers::default()));
        let mut watch = Watch::start(&watchers, Query::all(KindId::CONFIG_MAP), 0, Vec::new());
        let publish = |versions: std::ops::Range<u64>| {
            for version in versions {
                let object = Object(map! { "metadata": { "name": "a", "namespace": "default" } });
                let change = Change::arrival(version, object.key(KindId::CONFIG_MAP), object, 0);
                watchers.lock().publish([Arc::new(Change { bytes: 512 << 10, ..change })].iter(), version);
            }
        };
        publish(1..129);
        assert_eq!(watch.next().now_or_never().unwrap().unwrap().len(), 2);
        publish(129..132);
        assert_eq!(watch.next().now_or_never().unwrap().err(), Some(WatchError::FellBehind));
    }
}
