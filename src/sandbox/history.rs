//! What has happened in a sandbox: to read the store as it was, and to tell how it came to be as it is.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;

use crate::object::{KindId, Object, ObjectKey, Value};
use crate::script::{Line, differences};
use crate::store::{Change, Feed, Query, Store};

const MOST_FIELDS: usize = 3;
const LONGEST_VALUE: usize = 40;

struct Entry {
    at: Timestamp,
    what: Happening,
}

enum Happening {
    /// With the line of the script that made it.
    Change(Arc<Change>, Option<Line>),
    Remark(String),
}

pub struct History {
    store: Store,
    feed: Feed,
    start: Timestamp,
    entries: Vec<Entry>,
}

impl History {
    pub fn begin(store: &Store) -> Self {
        Self { store: store.clone(), feed: store.future_changes(|_| true), start: store.now(), entries: Vec::new() }
    }

    /// Takes in the changes since the last call, as the work of this line.
    pub fn catch_up(&mut self, line: Option<&Line>) {
        let at = self.store.now();
        let entry = |change| Entry { at, what: Happening::Change(change, line.cloned()) };
        self.entries.extend(self.feed.drain().into_iter().map(entry));
    }

    pub fn remark(&mut self, text: String) {
        self.catch_up(None);
        self.entries.push(Entry { at: self.store.now(), what: Happening::Remark(text) });
    }

    pub fn clear(&mut self) {
        self.feed.drain();
        self.entries.clear();
    }

    /// Oldest first.
    pub fn changes_after(&mut self, version: u64) -> Vec<Arc<Change>> {
        self.catch_up(None);
        let newest_first = self.entries.iter().rev().filter_map(|entry| match &entry.what {
            Happening::Change(change, _) => Some(change),
            Happening::Remark(_) => None,
        });
        let mut changes: Vec<_> = newest_first.take_while(|change| change.version > version).cloned().collect();
        changes.reverse();
        changes
    }

    /// The query's answer at `version`, but with the later changes that are `known`.
    pub fn list_at(&mut self, query: &Query, version: u64, known: impl Fn(&Change) -> bool) -> Vec<Object> {
        let mut objects = self.store.list(query);
        let mut earlier: BTreeMap<ObjectKey, Option<Object>> = BTreeMap::new();
        for change in self.changes_after(version).iter().filter(|change| change.key.kind == query.kind) {
            let state = earlier.entry(change.key.clone()).or_insert_with(|| change.old.clone());
            if known(change) {
                state.clone_from(&change.new);
            }
        }
        if !earlier.is_empty() {
            objects.retain(|object| !earlier.contains_key(&object.key(query.kind)));
            objects.extend(earlier.into_values().flatten().filter(|object| query.matches(object)));
            objects.sort_by(|a, b| (a.namespace(), a.name()).cmp(&(b.namespace(), b.name())));
        }
        objects
    }

    /// The last `most` things that happened up to `version`, a line each. Events and heartbeats are left out.
    pub fn story(&mut self, version: u64, most: usize) -> Vec<String> {
        self.catch_up(None);
        let is_later = |entry: &Entry| matches!(&entry.what, Happening::Change(change, _) if change.version > version);
        let end = self.entries.iter().position(is_later).unwrap_or(self.entries.len());
        let is_told = |entry: &&Entry| match &entry.what {
            Happening::Change(change, _) => ![KindId::EVENT, KindId::LEASE].contains(&change.key.kind),
            Happening::Remark(_) => true,
        };
        let told: Vec<&Entry> = self.entries[..end].iter().filter(is_told).collect();
        let skipped = told.len().saturating_sub(most);
        let lines = told[skipped..].iter().map(|entry| {
            let text = match &entry.what {
                Happening::Change(change, None) => tell(change),
                Happening::Change(change, Some(line)) => format!("{} ({line})", tell(change)),
                Happening::Remark(text) => text.clone(),
            };
            format!("{:>6}  {text}", format!("{:#}", entry.at.duration_since(self.start)).replace(' ', ""))
        });
        (skipped > 0).then(|| format!("{:>6}  {skipped} earlier steps", "…")).into_iter().chain(lines).collect()
    }
}

fn tell(change: &Change) -> String {
    let (writer, key) = (&change.writer, &change.key);
    let Some((old, new)) = change.old.as_ref().zip(change.new.as_ref()) else {
        return format!("{writer} {} {key}", change.verb());
    };
    if new.is_terminating() && !old.is_terminating() {
        return format!("{writer} deleted {key}");
    }
    let mut fields = edits(key.kind, old, new);
    if fields.len() > MOST_FIELDS {
        // What has values says the most.
        fields.sort_by_key(|field| !field.contains('→'));
        fields.splice(MOST_FIELDS.., ["…".into()]);
    }
    format!("{writer} changed {key}: {}", fields.join(", "))
}

/// Each field that differs, with both values where they are short and no Secret's.
pub fn edits(kind: KindId, old: &Object, new: &Object) -> Vec<String> {
    let mut found = Vec::new();
    differences(old, new, &mut String::new(), &mut |path, old, new| {
        edit(path, old, new, kind != KindId::SECRET, &mut found);
        true
    });
    found
}

fn edit(path: &str, old: &Value, new: &Value, has_values: bool, found: &mut Vec<String>) {
    let is_records = |list: &Value| !list.items().is_empty() && list.items().iter().all(|item| item.as_map().is_some());
    if is_records(old) && is_records(new) && old.items().len() == new.items().len() && !path.ends_with("conditions") {
        let pairs = old.items().iter().filter_map(Value::as_map).zip(new.items().iter().filter_map(Value::as_map));
        for (at, (old, new)) in pairs.enumerate() {
            differences(old, new, &mut format!("{path}[{at}]"), &mut |path, old, new| {
                edit(path, old, new, has_values, found);
                true
            });
        }
        return;
    }
    let [old, new] = [old, new].map(|value| if value.is_null() { "()".into() } else { value.to_string() });
    let is_shown = has_values && old.len().max(new.len()) <= LONGEST_VALUE;
    found.push(if is_shown { format!("{path} {old} → {new}") } else { path.into() });
}
