//! Answers to costly queries, kept so that asking again costs only as much as has changed since. A controller that counts
//! ten thousand Pods after each change to one of them depends on this.

use std::collections::{BTreeSet, VecDeque};

use foldhash::HashMap;
use parking_lot::Mutex;

use super::Query;
use super::table::Slot;

/// With fewer candidates than this, looking at each is as cheap as keeping track.
pub const WORTHWHILE: usize = 256;
const MOST_VIEWS: usize = 256;
const LONGEST_LOG: usize = 8192;

#[derive(Default)]
pub struct Views {
    /// The slots of the latest changes.
    log: VecDeque<Slot>,
    changes: u64,
    views: Mutex<HashMap<Query, View>>,
}

struct View {
    matches: BTreeSet<Slot>,
    /// How many changes the table had seen when this was last right.
    as_of: u64,
}

impl Views {
    pub fn note_change(&mut self, slot: Slot) {
        self.changes += 1;
        if self.changes.is_multiple_of(LONGEST_LOG as u64) {
            self.views.get_mut().retain(|_, view| self.changes - view.as_of <= LONGEST_LOG as u64);
        }
        if self.log.len() == LONGEST_LOG {
            self.log.pop_front();
        }
        if !self.views.get_mut().is_empty() {
            self.log.push_back(slot);
        }
    }

    /// Calls `read` with the slots that pass `test`, all of which are among `candidates`.
    pub fn read<T>(
        &self,
        query: &Query,
        candidates: (impl Iterator<Item = Slot>, usize),
        mut test: impl FnMut(Slot) -> bool,
        read: impl FnOnce(&BTreeSet<Slot>) -> T,
    ) -> T {
        let mut views = self.views.lock();
        let behind = views.get(query).map(|view| (self.changes - view.as_of) as usize);
        if behind.is_none_or(|behind| behind > self.log.len().min(candidates.1)) {
            if behind.is_none() && views.len() >= MOST_VIEWS {
                let stalest = views.iter().min_by_key(|(_, view)| view.as_of).map(|(query, _)| query.clone());
                stalest.and_then(|query| views.remove(&query));
            }
            let matches = candidates.0.filter(|slot| test(*slot)).collect();
            views.insert(query.clone(), View { matches, as_of: self.changes });
        }
        let view = views.get_mut(query).expect("it is there, or has just been made");
        for slot in self.log.range(self.log.len() - (self.changes - view.as_of) as usize..) {
            if test(*slot) {
                view.matches.insert(*slot)
            } else {
                view.matches.remove(slot)
            };
        }
        view.as_of = self.changes;
        read(&view.matches)
    }
}

#[cfg(test)]
mod tests {
    use crate::object::{KindId, Object, ObjectKey};
    use crate::store::{DeleteOptions, Environment, Query, Store, Subresource};

    fn add(store: &Store, number: usize) {
        drop(store.create(
            KindId::CONFIG_MAP,
            map! { "metadata": { "name": format!("c{number}"), "namespace": "default" } },
            "test",
        ));
    }

    fn key(number: usize) -> ObjectKey {
        ObjectKey::new(KindId::CONFIG_MAP, "default", format!("c{number}"))
    }

    fn mark(store: &Store, number: usize, is_marked: bool) {
        let change = |object: &mut Object| object.set_at(&["metadata", "labels", "marked"], is_marked.then_some("yes"));
        drop(store.update(&key(number), Subresource::None, "test", change));
    }

    fn crowd() -> (Store, Query) {
        let store = Store::in_memory(Environment::default());
        (0..600).for_each(|number| add(&store, number));
        (store, Query::all(KindId::CONFIG_MAP).in_namespace("default").labelled("!marked".parse().unwrap()))
    }

    #[test]
    fn a_kept_answer_equals_a_fresh_one() {
        let (store, unmarked) = crowd();
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..40 {
            let changes = if random.u8(..8) == 0 { 1500 } else { 20 };
            for _ in 0..changes {
                match (random.u8(..4), random.usize(..600)) {
                    (0, number) => drop(store.delete(&key(number), DeleteOptions::default(), "test")),
                    (1, number) => mark(&store, number, random.bool()),
                    (_, number) => add(&store, number),
                }
            }
            let fresh = store.page(&unmarked, None, None, None).unwrap().objects;
            assert_eq!((store.count(&unmarked), store.list(&unmarked)), (fresh.len(), fresh));
        }
    }

    #[test]
    fn counting_again_visits_only_what_has_changed() {
        let (store, unmarked) = crowd();
        store.count(&unmarked);
        mark(&store, 7, true);
        let before = store.objects_visited();
        assert_eq!((store.count(&unmarked), store.objects_visited() - before), (599, 1));
    }
}
