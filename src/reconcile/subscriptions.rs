//! Who has read what. Tasks that made the same read share one entry, as 10,000 Pods do that look up their owner.

use foldhash::{HashMap, HashSet};

use super::task::TaskId;
use crate::object::hash_of;
use crate::script::Wake;
use crate::store::{Change, InterestId, Interests, Query};

struct Subscription {
    wake: Wake,
    tasks: HashSet<TaskId>,
}

#[derive(Default)]
pub struct Subscriptions {
    interests: Interests<Subscription>,
    /// By a hash of the read. Reads whose hashes collide share nothing.
    by_read: HashMap<u64, InterestId>,
}

impl Subscriptions {
    pub fn add(&mut self, task: TaskId, query: &Query, wake: &Wake) -> InterestId {
        let hash = hash_of((query, wake));
        let is_same =
            |id: &InterestId| self.interests.get(*id).is_some_and(|(its, it)| its == query && it.wake == *wake);
        let id = self.by_read.get(&hash).copied().filter(is_same).unwrap_or_else(|| {
            let id = self.interests.add(query.clone(), Subscription { wake: wake.clone(), tasks: HashSet::default() });
            self.by_read.insert(hash, id);
            id
        });
        if let Some(subscription) = self.interests.holder_mut(id) {
            subscription.tasks.insert(task);
        }
        id
    }

    pub fn remove(&mut self, task: TaskId, id: InterestId) {
        if self.interests.holder_mut(id).is_some_and(|it| it.tasks.remove(&task) && it.tasks.is_empty())
            && let Some((query, last)) = self.interests.remove(id)
        {
            self.by_read.remove(&hash_of((&query, &last.wake)));
        }
    }

    /// The tasks that have made exactly this read, in order.
    pub fn readers(&self, query: &Query, wake: &Wake) -> Vec<TaskId> {
        let found = self.by_read.get(&hash_of((query, wake))).and_then(|id| self.interests.get(*id));
        let mut tasks: Vec<TaskId> = found.into_iter().flat_map(|(_, it)| it.tasks.iter().copied()).collect();
        tasks.sort_unstable();
        tasks
    }

    pub fn query(&self, id: InterestId) -> Option<&Query> {
        self.interests.get(id).map(|(query, _)| query)
    }

    /// Adds the tasks that this change wakes to `woken`, in an order that is the same in every run.
    pub fn woken_by(&self, change: &Change, woken: &mut Vec<TaskId>) {
        self.interests.matching(change, |subscription, was, is| {
            let stayed = change.old.as_ref().zip(change.new.as_ref()).filter(|_| was && is);
            if stayed.is_none_or(|(old, new)| subscription.wake.is_for(old, new)) {
                woken.extend(&subscription.tasks);
            }
        });
        woken.sort_unstable();
        woken.dedup();
    }
}
