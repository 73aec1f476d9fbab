//! What `each` returns: a result for each object, which can be filtered and counted without going through them all.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;

use crate::object::{Filter, ObjectKey, Value};

/// Each change to a result is tried against every index, so a script that makes up filters gets no more than this.
const MOST_INDEXES: usize = 64;

#[derive(Default)]
pub struct ResultTable {
    /// None of them is null.
    results: BTreeMap<ObjectKey, Value>,
    /// One for each filter that the script has asked about lately.
    indexes: Mutex<HashMap<Filter, Index>>,
}

struct Index {
    /// Those whose results pass the filter.
    keys: BTreeSet<ObjectKey>,
    /// How many passes have begun since it was last read.
    idle: u32,
}

/// A copy is made only if a script still holds the earlier results as they change.
impl Clone for ResultTable {
    fn clone(&self) -> Self {
        Self { results: self.results.clone(), indexes: Mutex::default() }
    }
}

fn passes(result: &Value, filter: &Filter) -> bool {
    result.as_map().is_some_and(|map| filter.matches(map))
}

impl ResultTable {
    /// Null removes the object's result.
    pub fn set(&mut self, key: &ObjectKey, result: Value) {
        for (filter, index) in self.indexes.get_mut() {
            match (self.results.get(key).is_some_and(|old| passes(old, filter)), passes(&result, filter)) {
                (false, true) => _ = index.keys.insert(key.clone()),
                (true, false) => _ = index.keys.remove(key),
                _ => {}
            }
        }
        if result.is_null() {
            self.results.remove(key)
        } else {
            self.results.insert(key.clone(), result)
        };
    }

    /// Called once in each pass.
    pub fn drop_idle_indexes(&mut self) {
        const PASSES_KEPT: u32 = 8;
        self.indexes.get_mut().retain(|_, index| {
            index.idle += 1;
            index.idle <= PASSES_KEPT
        });
    }

    fn passing<T>(&self, filter: &Filter, read: impl FnOnce(&BTreeSet<ObjectKey>) -> T) -> T {
        let mut indexes = self.indexes.lock();
        if let Some(index) = indexes.get_mut(filter) {
            index.idle = 0;
            return read(&index.keys);
        }
        let keys = self.results.iter().filter(|(_, result)| passes(result, filter)).map(|(key, _)| key.clone());
        let index = Index { keys: keys.collect(), idle: 0 };
        let answer = read(&index.keys);
        if indexes.len() < MOST_INDEXES {
            indexes.insert(filter.clone(), index);
        }
        answer
    }
}

/// Those in a table that pass a filter, in order of their objects' keys.
#[derive(Clone)]
pub struct Results {
    table: Arc<ResultTable>,
    filter: Filter,
}

impl Results {
    pub fn all_of(table: Arc<ResultTable>) -> Self {
        Self { table, filter: Filter::default() }
    }

    pub fn narrowed(&self, filter: Filter) -> Self {
        Self { table: self.table.clone(), filter: Filter(self.filter.0.iter().cloned().chain(filter.0).collect()) }
    }

    pub fn len(&self) -> usize {
        if self.filter.0.is_empty() {
            self.table.results.len()
        } else {
            self.table.passing(&self.filter, BTreeSet::len)
        }
    }

    pub fn first(&self, most: usize) -> Vec<&Value> {
        let results = &self.table.results;
        if self.filter.0.is_empty() {
            return results.values().take(most).collect();
        }
        self.table.passing(&self.filter, |keys| keys.iter().take(most).map(|key| &results[key]).collect())
    }
}
