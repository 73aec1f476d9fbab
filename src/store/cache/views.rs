//! Answers to costly queries, kept so that asking again costs only as much as has changed since. A controller that
//! counts ten thousand Pods after each change to one of them depends on this.

use std::collections::{BTreeSet, VecDeque};
use std::hash::Hash;

use foldhash::HashMap;
use parking_lot::Mutex;

use super::table::Slot;
use crate::object::{Dictionary, Object, Path, Str, TextSet};
use crate::store::query::Query;

/// With fewer candidates than this, looking at each is as cheap as keeping track.
const FEWEST_CANDIDATES: usize = 32;
/// A query with fewer than this gets a view only while there is room to spare, since many such would evict each other.
const MANY_CANDIDATES: usize = 256;
const MOST_VIEWS: usize = 256;
const LONGEST_LOG: usize = 8192;

/// The views of one table.
#[derive(Default)]
pub struct Views {
    /// The slots of the latest changes.
    log: VecDeque<Slot>,
    /// How many changes the table has had.
    changes: u64,
    /// The objects that match each query.
    pub members: Answers<Query, BTreeSet<Slot>>,
    pub gathered: Answers<(Query, Vec<Path>), Gathered>,
}

/// Each answer with how many changes the table had seen when it was last right.
pub type Answers<Question, A> = Mutex<HashMap<Question, (A, u64)>>;

pub trait Answer {
    /// `matching` is the object in the slot, if the query matches it.
    fn revise(&mut self, slot: Slot, matching: Option<&Object>);
}

impl Answer for BTreeSet<Slot> {
    fn revise(&mut self, slot: Slot, matching: Option<&Object>) {
        if matching.is_some() {
            self.insert(slot)
        } else {
            self.remove(&slot)
        };
    }
}

/// The distinct texts that objects have at the first of some paths that leads to one.
pub struct Gathered {
    paths: Vec<Path>,
    by_slot: HashMap<Slot, Str>,
    holders: HashMap<Str, usize>,
    pub texts: TextSet,
}

impl Gathered {
    pub fn new(paths: &[Path], dictionary: &Dictionary) -> Self {
        Self {
            paths: paths.into(),
            by_slot: HashMap::default(),
            holders: HashMap::default(),
            texts: TextSet::new(dictionary),
        }
    }
}

pub fn text_of<'a>(object: &'a Object, paths: &[Path]) -> Option<&'a Str> {
    paths.iter().find_map(|path| path.first(object).as_text())
}

impl Answer for Gathered {
    fn revise(&mut self, slot: Slot, matching: Option<&Object>) {
        let text = matching.and_then(|object| text_of(object, &self.paths));
        if text == self.by_slot.get(&slot) {
            return;
        }
        if let Some(former) = self.by_slot.remove(&slot) {
            self.holders.entry(former.clone()).and_modify(|holders| *holders -= 1);
            if self.holders[&former] == 0 {
                self.holders.remove(&former);
                self.texts.set(&former, false);
            }
        }
        if let Some(text) = text {
            self.by_slot.insert(slot, text.clone());
            *self.holders.entry(text.clone()).or_default() += 1;
            self.texts.set(text, true);
        }
    }
}

impl Views {
    pub fn is_worthwhile(&self, query: &Query, candidates: usize) -> bool {
        let has_room = |answers: &HashMap<Query, _>| answers.len() < MOST_VIEWS / 4 || answers.contains_key(query);
        candidates >= MANY_CANDIDATES || (candidates >= FEWEST_CANDIDATES && has_room(&self.members.lock()))
    }

    pub fn note_change(&mut self, slot: Slot) {
        self.changes += 1;
        let (members, gathered) = (self.members.get_mut(), self.gathered.get_mut());
        if self.changes.is_multiple_of(LONGEST_LOG as u64) {
            let oldest = self.changes - LONGEST_LOG as u64;
            members.retain(|_, (_, as_of)| *as_of >= oldest);
            gathered.retain(|_, (_, as_of)| *as_of >= oldest);
        }
        if self.log.len() == LONGEST_LOG {
            self.log.pop_front();
        }
        if !members.is_empty() || !gathered.is_empty() {
            self.log.push_back(slot);
        }
    }

    /// Brings the answer up to date and lends it. `candidates` holds every match, and comes with its length.
    pub fn answer<'s, 'o, Question: Hash + Eq + Clone, A: Answer>(
        &self,
        answers: &'s mut HashMap<Question, (A, u64)>,
        question: &Question,
        empty: impl FnOnce() -> A,
        candidates: (impl Iterator<Item = Slot>, usize),
        matching: impl Fn(Slot) -> Option<&'o Object>,
    ) -> &'s A {
        let behind = answers.get(question).map(|(_, as_of)| (self.changes - as_of) as usize);
        if behind.is_none_or(|behind| behind > self.log.len().min(candidates.1)) {
            if behind.is_none() && answers.len() >= MOST_VIEWS {
                let stalest = answers.iter().min_by_key(|(_, (_, as_of))| *as_of).map(|(other, _)| other.clone());
                stalest.and_then(|other| answers.remove(&other));
            }
            let mut answer = empty();
            candidates.0.for_each(|slot| answer.revise(slot, matching(slot)));
            answers.insert(question.clone(), (answer, self.changes));
        }
        let (answer, as_of) = answers.get_mut(question).expect("it is there, or has just been made");
        let mut changed: Vec<Slot> =
            self.log.range(self.log.len() - (self.changes - *as_of) as usize..).copied().collect();
        changed.sort_unstable();
        changed.dedup();
        changed.into_iter().for_each(|slot| answer.revise(slot, matching(slot)));
        *as_of = self.changes;
        answer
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
            let mut names = store.gather(&unmarked, &["metadata.name".parse().unwrap()]).first(usize::MAX);
            names.sort();
            assert_eq!(names, fresh.iter().map(Object::name).collect::<Vec<_>>());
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
