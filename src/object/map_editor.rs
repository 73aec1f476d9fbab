//! Many changes to one map. A map is a sorted list, in which each insertion or removal moves all the entries after it.

use foldhash::HashSet;

use super::{Map, Str, Value};

/// Up to this many entries, moving them costs less than putting a change off.
const LONGEST_SHIFTED: usize = 64;

/// In a large map, it puts off adding and removing keys until `finish`. Each key may be changed only once.
pub struct MapEditor {
    map: Map,
    added: Vec<(Str, Value)>,
    removed: Vec<Str>,
}

impl MapEditor {
    pub fn new(map: Map) -> Self {
        Self { map, added: Vec::new(), removed: Vec::new() }
    }

    /// It is up to date for the keys that have not been added or removed.
    pub fn map(&self) -> &Map {
        &self.map
    }

    pub fn set(&mut self, key: impl AsRef<str> + Into<Str>, value: impl Into<Value>) {
        match self.map.len() <= LONGEST_SHIFTED || self.map.contains(key.as_ref()) {
            true => self.map.set(key, value),
            false => self.added.push((key.into(), value.into())),
        }
    }

    /// As `set`, but even a value that is equal to the present one replaces it, as `1` does `1.0`.
    pub fn replace(&mut self, key: &str, value: Value) {
        self.map.get_mut(key).into_iter().for_each(|held| *held = value.clone());
    }

    pub fn remove(&mut self, key: impl AsRef<str> + Into<Str>) {
        if self.map.len() <= LONGEST_SHIFTED {
            self.map.remove(key.as_ref());
        } else if self.map.contains(key.as_ref()) {
            self.removed.push(key.into());
        }
    }

    /// As `set`, but null removes the key.
    pub fn set_or_remove(&mut self, key: impl AsRef<str> + Into<Str>, value: impl Into<Value>) {
        match value.into() {
            Value::Null => self.remove(key),
            value => self.set(key, value),
        }
    }

    pub fn finish(self) -> Map {
        if self.added.is_empty() && self.removed.is_empty() {
            return self.map;
        }
        let removed: HashSet<Str> = self.removed.into_iter().collect();
        Map::from_entries(
            self.map.iter().filter(|(key, _)| !removed.contains(key)).cloned().chain(self.added).collect(),
        )
    }
}
