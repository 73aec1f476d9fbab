//! Who has read what. Readers that made the same read share one entry, as 10,000 Pods do that look up their owner.

use std::hash::Hash;

use foldhash::{HashMap, HashSet};

use crate::object::hash_of;
use crate::script::Wake;
use crate::store::{Change, InterestId, Interests, Query};

struct Subscription<Reader> {
    /// `None` if no change is to wake the readers.
    wake: Option<Wake>,
    readers: HashSet<Reader>,
}

/// A reader is a task or a sub-pass.
pub struct Subscriptions<Reader> {
    interests: Interests<Subscription<Reader>>,
    /// By a hash of the read. Reads whose hashes collide share nothing.
    by_read: HashMap<u64, InterestId>,
}

impl<Reader> Default for Subscriptions<Reader> {
    fn default() -> Self {
        Self { interests: Interests::default(), by_read: HashMap::default() }
    }
}

impl<Reader: Clone + Ord + Hash> Subscriptions<Reader> {
    pub fn add(&mut self, reader: &Reader, query: &Query, wake: Option<&Wake>) -> InterestId {
        let hash = hash_of((query, wake));
        let is_same =
            |id: &InterestId| self.interests.get(*id).is_some_and(|(its, it)| its == query && it.wake.as_ref() == wake);
        let id = self.by_read.get(&hash).copied().filter(is_same).unwrap_or_else(|| {
            let subscription = Subscription { wake: wake.cloned(), readers: HashSet::default() };
            let id = self.interests.add(query.clone(), subscription);
            self.by_read.insert(hash, id);
            id
        });
        if let Some(subscription) = self.interests.holder_mut(id) {
            subscription.readers.insert(reader.clone());
        }
        id
    }

    pub fn remove(&mut self, reader: &Reader, id: InterestId) {
        if self.interests.holder_mut(id).is_some_and(|it| it.readers.remove(reader) && it.readers.is_empty())
            && let Some((query, last)) = self.interests.remove(id)
        {
            self.by_read.remove(&hash_of((&query, last.wake.as_ref())));
        }
    }

    /// Those who have made exactly this read, in order.
    pub fn readers(&self, query: &Query, wake: &Wake) -> Vec<Reader> {
        let found = self.by_read.get(&hash_of((query, Some(wake)))).and_then(|id| self.interests.get(*id));
        let mut readers: Vec<Reader> = found.into_iter().flat_map(|(_, it)| it.readers.iter().cloned()).collect();
        readers.sort_unstable();
        readers
    }

    pub fn query(&self, id: InterestId) -> Option<&Query> {
        self.interests.get(id).map(|(query, _)| query)
    }

    /// Visits the readers of each read that this change concerns, and says whether it is to wake them.
    /// A read is not tried if its only reader fails `cares`.
    pub fn matching(
        &self,
        change: &Change,
        cares: impl Fn(&Reader) -> bool,
        mut visit: impl FnMut(&HashSet<Reader>, bool),
    ) {
        let is_worth_trying = |it: &Subscription<Reader>| it.readers.len() > 1 || it.readers.iter().any(&cares);
        self.interests.matching(change, is_worth_trying, |subscription, was, is| {
            let stayed = change.old.as_ref().zip(change.new.as_ref()).filter(|_| was && is);
            let is_for = |wake: &Wake| stayed.is_none_or(|(old, new)| wake.is_for(old, new));
            visit(&subscription.readers, subscription.wake.as_ref().is_some_and(is_for));
        });
    }
}
