//! Watches for clients: changes reach them only once they are durable, and a slow one holds nobody up.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::change::Change;
use super::interest::{InterestId, Interests};
use super::query::Query;
use crate::object::Object;

/// A watcher further behind than this is cut off, and resumes or lists again.
const LONGEST_BACKLOG: usize = 100_000;
const LARGEST_BATCH: usize = 256;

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
    backlog: Mutex<Result<VecDeque<Arc<Change>>, WatchError>>,
    arrived: Notify,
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
            self.interests.matching(change, |inbox, _, _| inbox.deliver(change));
        }
        self.published = version;
    }
}

impl Inbox {
    fn deliver(&self, change: &Arc<Change>) {
        let mut backlog = self.backlog.lock();
        match &mut *backlog {
            _ if change.version <= self.start => return,
            Ok(changes) if changes.len() < LONGEST_BACKLOG => {
                changes.push_back(change.clone());
                if changes.len() > 1 {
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
        let backlog = missed.into_iter().filter(|change| change.version <= watchers.published && concerns(change));
        let inbox = Arc::new(Inbox { start, backlog: Mutex::new(Ok(backlog.collect())), arrived: Notify::new() });
        let id = watchers.interests.add(query.clone(), inbox.clone());
        Self { query, inbox, watchers: all.clone(), id }
    }

    /// The next events, at least one, each as its type and object. Safe to cancel.
    pub async fn next(&mut self) -> Result<Vec<(&'static str, Object)>, WatchError> {
        loop {
            let changes: Vec<_> = match &mut *self.inbox.backlog.lock() {
                Ok(backlog) => backlog.drain(..backlog.len().min(LARGEST_BATCH)).collect(),
                Err(error) => return Err(*error),
            };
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
        let is_current = self.inbox.backlog.lock().as_ref().is_ok_and(VecDeque::is_empty);
        is_current.then_some(watchers.published.max(self.inbox.start))
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.watchers.lock().interests.remove(self.id);
    }
}
