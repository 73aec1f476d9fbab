//! The reads that the cache answers: by name, by query, as of an earlier version, and as a watch.

use std::sync::Arc;

use super::table::Table;
use super::views::text_of;
use super::{Cache, State};
use crate::object::{Dictionary, KindId, Object, Path, TextSet};
use crate::store::change::Change;
use crate::store::query::Query;
use crate::store::refusal::{Reason, Refusal};
use crate::store::watch::Watch;

/// Past this many texts the dictionary starts afresh, since it never forgets one.
const LARGEST_DICTIONARY: usize = 1 << 18;

pub struct Page {
    pub objects: Vec<Object>,
    /// The version that the objects are as of.
    pub version: u64,
    /// Whether more objects follow.
    pub more: bool,
}

impl Cache {
    pub(in crate::store) fn find(&self, kind: KindId, namespace: &str, name: &str) -> Option<Object> {
        self.state.read().tables.get(&kind)?.get(namespace, name).cloned()
    }

    pub(in crate::store) fn list(&self, query: &Query) -> Vec<Object> {
        self.read_table(query, |table| table.list_again(query)).unwrap_or_default()
    }

    pub(in crate::store) fn count(&self, query: &Query) -> usize {
        self.read_table(query, |table| table.count(query)).unwrap_or(0)
    }

    pub(in crate::store) fn page(
        &self,
        query: &Query,
        version: Option<u64>,
        after: Option<(&str, &str)>,
        limit: Option<usize>,
    ) -> Result<Page, Refusal> {
        self.index_for(query);
        let state = self.state.read();
        let version = version.unwrap_or(self.version());
        if version > self.version() {
            return Err(Refusal::new(Reason::Timeout, format!("Too large resource version: {version}")));
        }
        let limit = limit.unwrap_or(usize::MAX);
        let undone = state.changes_since(query.kind, version)?;
        let list = |table: &Table| table.list_before(&undone, query, after, limit.saturating_add(1));
        let mut objects = state.tables.get(&query.kind).map(list).unwrap_or_default();
        let more = objects.len() > limit;
        objects.truncate(limit);
        Ok(Page { objects, version, more })
    }

    /// The kinds that have at least one object, in order.
    pub fn kinds_in_use(&self) -> Vec<KindId> {
        let state = self.state.read();
        let mut kinds: Vec<_> =
            state.tables.iter().filter(|(_, table)| table.len() > 0).map(|(kind, _)| *kind).collect();
        kinds.sort();
        kinds
    }

    /// How many objects reads have looked at so far: a measure of work that doesn't depend on the machine.
    pub fn objects_visited(&self) -> u64 {
        self.state.read().tables.values().map(Table::visited).sum()
    }

    fn read_table<T>(&self, query: &Query, read: impl FnOnce(&Table) -> T) -> Option<T> {
        self.index_for(query);
        self.state.read().tables.get(&query.kind).map(read)
    }

    /// A field gets its index when a query first needs one.
    fn index_for(&self, query: &Query) {
        for (path, _) in query.fields.0.iter().filter(|(_, test)| test.required_text().is_some()) {
            if self.state.read().tables.get(&query.kind).is_some_and(|table| table.wants_index(path)) {
                self.state.write().tables.entry(query.kind).or_default().add_index(path);
            }
        }
    }

    /// The changes after `version`. Refused as `Expired` if they are no longer all known.
    pub fn watch(&self, query: Query, version: u64) -> Result<Watch, Refusal> {
        let state = self.state.read();
        let missed = state.changes_since(query.kind, version)?;
        Ok(Watch::start(&self.journal.watchers, query, version, missed))
    }

    /// The present objects, their version and the changes after it. Await `durable` before sending the objects.
    pub fn list_and_watch(&self, query: Query) -> (Vec<Object>, u64, Watch) {
        let state = self.state.read();
        let objects = state.tables.get(&query.kind).map(|table| table.list(&query, None, usize::MAX));
        let version = self.version();
        (objects.unwrap_or_default(), version, Watch::start(&self.journal.watchers, query, version, Vec::new()))
    }

    pub(in crate::store) fn gather(&self, query: &Query, paths: &[Path]) -> TextSet {
        let dictionary = self.dictionary();
        self.read_table(query, |table| table.gather(query, paths, &dictionary)).unwrap_or(TextSet::new(&dictionary))
    }

    /// As `gather`, from objects at hand.
    pub fn gather_from(&self, objects: &[Object], paths: &[Path]) -> TextSet {
        let mut texts = TextSet::new(&self.dictionary());
        objects.iter().filter_map(|object| text_of(object, paths)).for_each(|text| texts.set(text, true));
        texts
    }

    fn dictionary(&self) -> Dictionary {
        let mut dictionary = self.dictionary.lock();
        if dictionary.len() > LARGEST_DICTIONARY {
            *dictionary = Dictionary::default();
        }
        dictionary.clone()
    }
}

impl State {
    fn changes_since(&self, kind: KindId, version: u64) -> Result<Vec<Arc<Change>>, Refusal> {
        let changes = self.tables.get(&kind).map_or(Some(Vec::new()), |table| table.changes_since(version));
        let expired = || Refusal::new(Reason::Expired, format!("too old resource version: {version}"));
        changes.filter(|_| version >= self.first_version).ok_or_else(expired)
    }
}
