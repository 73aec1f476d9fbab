//! The objects of one kind, with their indexes and recent history.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::Bound;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use foldhash::HashMap;
use hashbrown::HashTable;

use super::views::{Gathered, Views};
use crate::object::{Dictionary, Object, ObjectKey, Path, Str, TextSet, hash_of};
use crate::store::change::Change;
use crate::store::query::{Query, Term, same_terms, terms_of};

/// How far back a watch or a page can reach, per kind.
const HISTORY_CHANGES: usize = 8192;
const HISTORY_BYTES: usize = 16 << 20;
/// Changes older than this go too, but for the last few, so that memory follows the present load and not the uptime.
const HISTORY_SECONDS: u64 = 300;
const HISTORY_FLOOR: usize = 64;
const MOST_INDEXED_PATHS: usize = 16;

/// An object's place in `Table::entries`. It is given to another once the object is gone.
pub(super) type Slot = u32;

struct Entry {
    namespace: Str,
    name: Str,
    /// Its place on disk, which is the version at which it was created.
    row: u64,
    object: Object,
}

#[derive(Default)]
pub struct Table {
    /// The objects, by slot. Every other field is an index of these, or their history.
    entries: Vec<Option<Entry>>,
    /// The slots that hold `None`.
    free: Vec<Slot>,
    /// For lists, which are in order. A search in it reads some twenty names, so one object is found by `by_hash`.
    by_name: BTreeMap<Str, BTreeMap<Str, Slot>>,
    by_hash: HashTable<(u32, Slot)>,
    /// By label, by owner, and by the text at each of `indexed_paths`.
    by_term: HashMap<Term, BTreeSet<Slot>>,
    indexed_paths: Vec<Path>,
    /// Each change with its size and its second.
    history: VecDeque<(Arc<Change>, i64)>,
    history_bytes: usize,
    /// The newest change that `history` no longer holds.
    forgotten: u64,
    views: Views,
    /// How many objects reads have looked at.
    visited: AtomicU64,
}

fn short_hash(namespace: &str, name: &str) -> u32 {
    hash_of((namespace, name)) as u32
}

/// A `HashTable` goes by both the lowest and the highest bits.
fn widened(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}

impl Table {
    pub fn len(&self) -> usize {
        self.entries.len() - self.free.len()
    }

    pub fn visited(&self) -> u64 {
        self.visited.load(Ordering::Relaxed)
    }

    fn slot(&self, namespace: &str, name: &str) -> Option<Slot> {
        let hash = short_hash(namespace, name);
        let is_it = |slot| self.entry(slot).is_some_and(|entry| entry.name == name && entry.namespace == namespace);
        self.by_hash.find(widened(hash), |&(its, slot)| its == hash && is_it(slot)).map(|(_, slot)| *slot)
    }

    fn entry(&self, slot: Slot) -> Option<&Entry> {
        self.entries.get(slot as usize)?.as_ref()
    }

    pub fn get(&self, namespace: &str, name: &str) -> Option<&Object> {
        Some(&self.entry(self.slot(namespace, name)?)?.object)
    }

    pub fn rows(&self) -> impl Iterator<Item = (u64, &Object)> {
        self.entries.iter().flatten().map(|entry| (entry.row, &entry.object))
    }

    /// Puts `new` in the place of `expected` and returns its row, which is `new_row` if it had none.
    /// `None` if something else is there by now.
    pub fn swap(
        &mut self,
        key: &ObjectKey,
        expected: Option<&Object>,
        new: Option<&Object>,
        new_row: u64,
    ) -> Option<u64> {
        let found = self.slot(&key.namespace, &key.name);
        let (slot, row) = match (found.and_then(|slot| Some((slot, self.entry(slot)?))), expected) {
            (Some((slot, held)), Some(expected)) if held.object.ptr_eq(expected) => (slot, held.row),
            (None, None) => (self.allot(key), new_row),
            _ => return None,
        };
        self.reindex(slot, expected, new);
        self.views.note_change(slot);
        let entry = |object: &Object| Entry {
            namespace: key.namespace.clone(),
            name: key.name.clone(),
            row,
            object: object.clone(),
        };
        self.entries[slot as usize] = new.map(entry);
        if new.is_none() {
            self.release(key, slot);
        }
        Some(row)
    }

    fn allot(&mut self, key: &ObjectKey) -> Slot {
        let slot = self.free.pop().unwrap_or_else(|| {
            self.entries.push(None);
            self.entries.len() as Slot - 1
        });
        self.by_name.entry(key.namespace.clone()).or_default().insert(key.name.clone(), slot);
        let hash = short_hash(&key.namespace, &key.name);
        self.by_hash.insert_unique(widened(hash), (hash, slot), |(hash, _)| widened(*hash));
        slot
    }

    fn release(&mut self, key: &ObjectKey, slot: Slot) {
        self.free.push(slot);
        let hash = widened(short_hash(&key.namespace, &key.name));
        if let Ok(found) = self.by_hash.find_entry(hash, |(_, its)| *its == slot) {
            found.remove();
        }
        if let Some(names) = self.by_name.get_mut(&key.namespace) {
            names.remove(&key.name);
            if names.is_empty() {
                self.by_name.remove(&key.namespace);
            }
        }
    }

    fn reindex(&mut self, slot: Slot, old: Option<&Object>, new: Option<&Object>) {
        if old.zip(new).is_some_and(|(old, new)| same_terms(old, new, &self.indexed_paths)) {
            return;
        }
        let mut stale = Vec::new();
        old.into_iter().for_each(|old| terms_of(old, &self.indexed_paths, |term| stale.push(term)));
        let mut lasting = Vec::new();
        if let Some(new) = new {
            terms_of(new, &self.indexed_paths, |term| {
                if stale.contains(&term) {
                    lasting.push(term);
                } else {
                    self.by_term.entry(term).or_default().insert(slot);
                }
            });
        }
        for term in stale.iter().filter(|term| !lasting.contains(term)) {
            if self.by_term.get_mut(term).is_some_and(|slots| slots.remove(&slot) && slots.is_empty()) {
                self.by_term.remove(term);
            }
        }
    }

    pub fn wants_index(&self, path: &Path) -> bool {
        self.indexed_paths.len() < MOST_INDEXED_PATHS && !self.indexed_paths.contains(path)
    }

    pub fn add_index(&mut self, path: &Path) {
        if !self.wants_index(path) {
            return;
        }
        self.indexed_paths.push(path.clone());
        for (slot, entry) in (0..).zip(&self.entries) {
            let Some(entry) = entry else { continue };
            terms_of(&entry.object, std::slice::from_ref(path), |term| {
                self.by_term.entry(term).or_default().insert(slot);
            });
        }
    }

    /// The fewest slots that hold every match, how many they are at most, and whether they come in order.
    fn candidates<'a>(
        &'a self,
        query: &Query,
        after: Option<(&'a str, &'a str)>,
    ) -> (Box<dyn Iterator<Item = Slot> + 'a>, usize, bool) {
        if let (Some(namespace), Some(name)) = (&query.namespace, &query.name) {
            return (Box::new(self.slot(namespace, name).into_iter()), 1, true);
        }
        static NONE: BTreeSet<Slot> = BTreeSet::new();
        let usable = query.terms().filter(|(_, path)| path.is_none_or(|path| self.indexed_paths.contains(path)));
        let narrowest =
            usable.map(|(term, _)| self.by_term.get(&term).unwrap_or(&NONE)).min_by_key(|slots| slots.len());
        let (in_scope, namespaces) = match query.namespace.as_deref() {
            Some(only) => {
                let range = (Bound::Included(only), Bound::Included(only));
                (self.by_name.get(only).map_or(0, BTreeMap::len), self.by_name.range::<str, _>(range))
            }
            None => {
                let from = after.map_or(Bound::Unbounded, |(namespace, _)| Bound::Included(namespace));
                (self.len(), self.by_name.range::<str, _>((from, Bound::Unbounded)))
            }
        };
        if let Some(slots) = narrowest.filter(|slots| slots.len() < in_scope) {
            return (Box::new(slots.iter().copied()), slots.len(), false);
        }
        let in_order = namespaces.flat_map(move |(namespace, names)| {
            let from =
                after.filter(|(last, _)| namespace == last).map_or(Bound::Unbounded, |(_, name)| Bound::Excluded(name));
            names.range::<str, _>((from, Bound::Unbounded)).map(|(_, slot)| *slot)
        });
        (Box::new(in_order), in_scope, true)
    }

    pub fn count(&self, query: &Query) -> usize {
        if *query == Query::all(query.kind) {
            return self.len();
        }
        match self.candidates(query, None) {
            (slots, most, _) if self.views.is_worthwhile(query, most) => {
                self.members(query, (slots, most), BTreeSet::len)
            }
            (slots, ..) => slots.filter_map(|slot| self.visit(slot, query)).count(),
        }
    }

    fn visit(&self, slot: Slot, query: &Query) -> Option<&Object> {
        self.visited.fetch_add(1, Ordering::Relaxed);
        self.entry(slot).map(|entry| &entry.object).filter(|object| query.matches(object))
    }

    fn members<T>(
        &self,
        query: &Query,
        candidates: (impl Iterator<Item = Slot>, usize),
        read: impl FnOnce(&BTreeSet<Slot>) -> T,
    ) -> T {
        let answers = &mut self.views.members.lock();
        read(self.views.answer(answers, query, BTreeSet::new, candidates, |slot| self.visit(slot, query)))
    }

    pub fn gather(&self, query: &Query, paths: &[Path], dictionary: &Dictionary) -> TextSet {
        let (slots, most, _) = self.candidates(query, None);
        let (answers, question) = (&mut self.views.gathered.lock(), (query.clone(), paths.to_vec()));
        if answers.get(&question).is_some_and(|(known, _)| !known.texts.dictionary().is(dictionary)) {
            answers.clear();
        }
        let empty = || Gathered::new(paths, dictionary);
        self.views.answer(answers, &question, empty, (slots, most), |slot| self.visit(slot, query)).texts.clone()
    }

    /// As `list`, for a query that is likely to be asked again.
    pub fn list_again(&self, query: &Query) -> Vec<Object> {
        let (slots, most, _) = self.candidates(query, None);
        if (query.labels.is_everything() && query.fields.0.is_empty()) || !self.views.is_worthwhile(query, most) {
            return self.list(query, None, usize::MAX);
        }
        let entries = |matches: &BTreeSet<Slot>| matches.iter().filter_map(|slot| self.entry(*slot)).collect();
        let mut found: Vec<&Entry> = self.members(query, (slots, most), entries);
        self.visited.fetch_add(found.len() as u64, Ordering::Relaxed);
        found.sort_unstable_by_key(|entry| (&entry.namespace, &entry.name));
        found.iter().map(|entry| entry.object.clone()).collect()
    }

    pub fn list(&self, query: &Query, after: Option<(&str, &str)>, limit: usize) -> Vec<Object> {
        let (slots, _, in_order) = self.candidates(query, after);
        let mut visited = 0;
        let entries = slots.filter_map(|slot| self.entry(slot)).inspect(|_| visited += 1);
        let matching =
            entries.filter(|entry| after < Some((&entry.namespace, &entry.name)) && query.matches(&entry.object));
        let mut found: Vec<&Entry> = matching.take(if in_order { limit } else { usize::MAX }).collect();
        self.visited.fetch_add(visited, Ordering::Relaxed);
        if !in_order {
            found.sort_unstable_by_key(|entry| (&entry.namespace, &entry.name));
        }
        found.iter().take(limit).map(|entry| entry.object.clone()).collect()
    }

    /// As `list`, but as things stood before the changes in `undone`.
    pub fn list_before(
        &self,
        undone: &[Arc<Change>],
        query: &Query,
        after: Option<(&str, &str)>,
        limit: usize,
    ) -> Vec<Object> {
        let earliest: BTreeMap<(&str, &str), &Option<Object>> =
            undone.iter().rev().map(|change| ((&*change.key.namespace, &*change.key.name), &change.old)).collect();
        let mut objects = self.list(query, after, limit.saturating_add(earliest.len()));
        if !earliest.is_empty() {
            objects.retain(|object| !earliest.contains_key(&(object.namespace(), object.name())));
            let former = earliest.iter().filter(|(key, _)| after < Some(**key)).filter_map(|(_, old)| old.as_ref());
            objects.extend(former.filter(|old| query.matches(old)).cloned());
            objects.sort_by(|a, b| (a.namespace(), a.name()).cmp(&(b.namespace(), b.name())));
            objects.truncate(limit);
        }
        objects
    }

    /// Returns what fell out of the history, so that the caller can free it outside the lock.
    pub fn remember(&mut self, change: Arc<Change>, now: i64) -> Option<Arc<Change>> {
        self.history_bytes += change.bytes;
        self.history.push_back((change, now));
        let mut dropped = None;
        while self.history.len() > HISTORY_CHANGES
            || self.history_bytes > HISTORY_BYTES
            || self.history.len() > HISTORY_FLOOR && self.history[0].1.abs_diff(now) > HISTORY_SECONDS
        {
            let (oldest, _) = self.history.pop_front()?;
            self.history_bytes -= oldest.bytes;
            self.forgotten = oldest.version;
            dropped = Some(oldest);
        }
        dropped
    }

    /// `None` if the history doesn't reach back that far.
    pub fn changes_since(&self, version: u64) -> Option<Vec<Arc<Change>>> {
        let first = self.history.partition_point(|(change, ..)| change.version <= version);
        (version >= self.forgotten).then(|| self.history.range(first..).map(|(change, ..)| change.clone()).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::object::{KindId, ObjectKey};

    #[test]
    fn history_is_bounded_by_count_size_and_age() {
        let kept = |changes: u64, bytes: usize, seconds_apart: u64| {
            let mut table = Table::default();
            for version in 1..=changes {
                let key = ObjectKey::new(KindId::POD, "default", "a");
                let change = Change { bytes, ..Change::arrival(version, key, Object::default(), 0) };
                table.remember(Arc::new(change), (version * seconds_apart) as i64);
            }
            assert!(table.changes_since(0).is_none());
            table.changes_since(table.forgotten).unwrap().len()
        };
        assert_eq!([kept(9000, 1, 0), kept(99, 1 << 20, 0), kept(999, 1, 1), kept(99, 1, 3600)], [8192, 16, 301, 64]);
    }
}
