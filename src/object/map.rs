//! The map of the value tree: entries sorted by key, so that equal maps encode and hash alike.

use std::fmt;
use std::ops::Index;
use std::sync::Arc;

use super::value::NULL;
use super::{Str, Value, work};

#[derive(Clone, Default, Eq)]
pub struct Map(pub(super) Arc<Vec<(Str, Value)>>);

/// Up to this many entries a linear scan beats a binary search, because most keys differ in length.
const LONGEST_SCANNED: usize = 24;

impl Map {
    pub fn new() -> Self {
        Self::default()
    }

    /// Of entries with one key, the last wins.
    pub fn from_entries(mut entries: Vec<(Str, Value)>) -> Self {
        if !entries.is_sorted_by(|a, b| a.0 < b.0) {
            entries.reverse();
            entries.sort_by(|a, b| a.0.cmp(&b.0));
            entries.dedup_by(|later, earlier| later.0 == earlier.0);
        }
        Self(Arc::new(entries))
    }

    pub fn entries(&self) -> &[(Str, Value)] {
        &self.0
    }

    pub fn iter(&self) -> std::slice::Iter<'_, (Str, Value)> {
        self.0.iter()
    }

    pub fn keys(&self) -> impl Iterator<Item = &Str> {
        self.iter().map(|(key, _)| key)
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn ptr_eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    #[inline(always)]
    fn position(&self, key: &str) -> Option<usize> {
        work::count(1);
        if self.len() <= LONGEST_SCANNED {
            Str::position(&self.0, key)
        } else {
            self.0.binary_search_by(|(known, _)| known.as_str().cmp(key)).ok()
        }
    }

    pub fn get(&self, key: &str) -> Option<&Value> {
        self.position(key).map(|at| &self.0[at].1)
    }

    pub fn contains(&self, key: &str) -> bool {
        self.position(key).is_some()
    }

    /// The value at the end of `path`, or null.
    pub fn at(&self, path: &[&str]) -> &Value {
        let Some((first, rest)) = path.split_first() else { return &NULL };
        rest.iter().fold(&self[first], |value, key| &value[*key])
    }

    /// Copies this map if it is shared, so check first if the change may not be needed.
    pub fn get_mut(&mut self, key: &str) -> Option<&mut Value> {
        self.position(key).map(|at| &mut Arc::make_mut(&mut self.0)[at].1)
    }

    /// The value under `key` to change, which starts as null if there is none.
    pub fn entry(&mut self, key: impl AsRef<str> + Into<Str>) -> &mut Value {
        let at = self.position(key.as_ref()).unwrap_or_else(|| {
            let at = self.0.partition_point(|(known, _)| known.as_str() < key.as_ref());
            if Arc::strong_count(&self.0) > 1 {
                // Copy with room to spare, or the insert would allocate a second time.
                let mut copy = Vec::with_capacity(self.len() + 4);
                copy.extend_from_slice(&self.0);
                self.0 = Arc::new(copy);
            }
            work::count(self.len() - at);
            Arc::make_mut(&mut self.0).insert(at, (key.into(), Value::Null));
            at
        });
        &mut Arc::make_mut(&mut self.0)[at].1
    }

    /// The map under `key` to change, made if there is none.
    pub fn child(&mut self, key: &str) -> &mut Map {
        self.entry(key).map_mut()
    }

    /// Copies nothing if the value is there already.
    pub fn set(&mut self, key: impl AsRef<str> + Into<Str>, value: impl Into<Value>) {
        let value = value.into();
        if !self.get(key.as_ref()).is_some_and(|old| old.ptr_eq(&value)) {
            *self.entry(key) = value;
        }
    }

    /// As `set`, but null removes the key.
    pub fn set_or_remove(&mut self, key: impl AsRef<str> + Into<Str>, value: impl Into<Value>) {
        match value.into() {
            Value::Null => drop(self.remove(key.as_ref())),
            value => self.set(key, value),
        }
    }

    /// Sets `key` only if it is missing or null.
    pub fn set_default(&mut self, key: &str, value: impl Into<Value>) {
        if self[key].is_null() {
            self.set(key, value);
        }
    }

    /// Sets the value at the end of `path`, making maps on the way; null removes it. Copies nothing if it is so already.
    pub fn set_at(&mut self, path: &[&str], value: impl Into<Value>) {
        let value = value.into();
        if let Some((last, parents)) = path.split_last()
            && !self.at(path).ptr_eq(&value)
        {
            parents.iter().fold(self, |map, key| map.child(key)).set_or_remove(*last, value);
        }
    }

    pub fn remove(&mut self, key: &str) -> Option<Value> {
        let at = self.position(key)?;
        work::count(self.len() - at);
        Some(Arc::make_mut(&mut self.0).remove(at).1)
    }

    pub fn retain(&mut self, mut keep: impl FnMut(&str, &Value) -> bool) {
        if !self.iter().all(|(key, value)| keep(key, value)) {
            Arc::make_mut(&mut self.0).retain(|(key, value)| keep(key, value));
        }
    }

    /// Edits the map under `key`, if there is one. If `change` leaves it as it was, nothing is copied or unshared.
    pub fn update(&mut self, key: &str, change: impl FnOnce(&mut Map)) {
        if let Some(mut child) = self[key].as_map().cloned() {
            change(&mut child);
            self.set(key, child);
        }
    }

    /// As `update`, for each map in the list under `key`.
    pub fn update_each(&mut self, key: &str, mut change: impl FnMut(&mut Map)) {
        let Some(mut list) = self[key].as_list().cloned() else { return };
        for at in 0..list.len() {
            if let Some(before) = list[at].as_map() {
                let mut item = before.clone();
                change(&mut item);
                if !item.ptr_eq(before) {
                    list.to_mut()[at] = item.into();
                }
            }
        }
        self.set(key, list);
    }
}

impl PartialEq for Map {
    fn eq(&self, other: &Self) -> bool {
        self.ptr_eq(other) || self.entries() == other.entries()
    }
}

impl Index<&str> for Map {
    type Output = Value;

    fn index(&self, key: &str) -> &Value {
        self.get(key).unwrap_or(&NULL)
    }
}

impl<K: Into<Str>, V: Into<Value>> FromIterator<(K, V)> for Map {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(entries: I) -> Self {
        Self::from_entries(entries.into_iter().map(|(key, value)| (key.into(), value.into())).collect())
    }
}

impl<'a> IntoIterator for &'a Map {
    type Item = &'a (Str, Value);
    type IntoIter = std::slice::Iter<'a, (Str, Value)>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl fmt::Debug for Map {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&super::json::to_string(self))
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_change_copies_only_the_nodes_above_it() {
        let before = map! { "spec": { "a": { "x": 1 }, "b": { "y": 2 } } };
        let mut after = before.clone();
        after.set_at(&["spec", "a", "x"], 3);
        assert_eq!((before["spec"]["a"]["x"].int(), after["spec"]["a"]["x"].int()), (1, 3));
        assert!(before["spec"]["b"].ptr_eq(&after["spec"]["b"]));
    }

    #[test]
    fn edits_that_change_nothing_copy_nothing() {
        let before = map! { "spec": { "ports": [{ "port": 80 }] } };
        let mut after = before.clone();
        after.update("spec", |spec| spec.update_each("ports", |port| port.set_default("port", 1)));
        after.set_at(&["status", "ready"], value!(null));
        after.retain(|_, _| true);
        assert!(before.ptr_eq(&after));
    }

    #[test]
    fn keys_are_sorted_and_the_last_duplicate_wins() {
        assert_eq!(value!({ "b": 1, "a": 2, "b": 3 }).to_string(), r#"{"a":2,"b":3}"#);
    }
}
