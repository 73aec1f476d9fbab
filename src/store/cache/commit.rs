//! The step under the lock: give a change its version, put it in its table, and tell everyone who follows.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::{Cache, State};
use crate::object::{KindId, Object, ObjectKey, Str, Value, share, share_changes};
use crate::store::change::Change;
use crate::store::write::Write;

/// Whom a change is put down to.
#[derive(Clone)]
pub struct Author {
    pub writer: Str,
    /// As in a `Write`.
    pub depth: u32,
}

impl Author {
    pub fn of(write: &Write) -> Self {
        Self { writer: write.writer.clone(), depth: write.depth }
    }

    /// For every change on a cluster that this process did not make.
    pub fn someone_else() -> Self {
        Self { writer: "cluster".into(), depth: 0 }
    }
}

/// A change that has passed admission.
pub struct Commit<'a> {
    pub key: &'a ObjectKey,
    /// What it was worked out from, which must still be there.
    pub old: Option<&'a Object>,
    /// `None` to remove the object.
    pub new: Option<Object>,
    pub author: Author,
}

impl Cache {
    /// Stores a local write under a new resourceVersion, and keeps it for watches that resume. `bytes` is its size in
    /// that history. `None` if another write to the object came first.
    pub(in crate::store) fn commit(&self, mut commit: Commit, bytes: usize) -> Option<Arc<Change>> {
        if let Some(new) = &mut commit.new {
            // Making the entry now leaves less to do under the lock.
            new.metadata_mut().entry("resourceVersion");
            share_changes(new, commit.old.map(|old| &old.0));
        }
        let now = self.now().as_second();
        let mut state = self.state.write();
        if let Some(new) = &mut commit.new {
            new.metadata_mut().set("resourceVersion", Str::unique(itoa::Buffer::new().format(self.version() + 1)));
        }
        let change = self.swap(&mut state, commit, bytes)?;
        let forgotten = state.tables.get_mut(&change.key.kind)?.remember(change.clone(), now);
        drop(state);
        drop(forgotten);
        Some(change)
    }

    /// Puts another server's object in the cache with the resourceVersion that it has, or takes it out. The caller sees
    /// to the order.
    pub fn mirror(&self, key: &ObjectKey, mut new: Option<Object>, author: &Author) {
        if self.find(key.kind, &key.namespace, &key.name) == new {
            return;
        }
        new.iter_mut().for_each(|new| share(new));
        let mut state = self.state.write();
        let old = state.tables.get(&key.kind).and_then(|table| table.get(&key.namespace, &key.name)).cloned();
        if old != new {
            self.swap(&mut state, Commit { key, old: old.as_ref(), new, author: author.clone() }, 0);
        }
    }

    fn swap(&self, state: &mut State, commit: Commit, bytes: usize) -> Option<Arc<Change>> {
        let Commit { key, old, new, author: Author { writer, depth } } = commit;
        let version = self.version() + 1;
        let row = state.tables.entry(key.kind).or_default().swap(key, old, new.as_ref(), version)?;
        let change = Arc::new(Change { version, key: key.clone(), old: old.cloned(), new, writer, depth, row, bytes });
        self.version.store(version, Ordering::Release);
        self.journal.append(&change);
        self.announce(state, &change);
        Some(change)
    }

    fn announce(&self, state: &mut State, change: &Arc<Change>) {
        if change.key.kind == KindId::CUSTOM_RESOURCE_DEFINITION {
            self.kinds().redefine(change.old.as_ref(), change.new.as_ref());
        }
        (self.observer)(change);
        state.feeds.retain(|feed| feed.upgrade().inspect(|feed| feed.offer(change)).is_some());
    }

    pub(super) fn load(&self, objects: Vec<(u64, KindId, Object)>) {
        let mut state = self.state.write();
        for (row, kind, object) in objects {
            let key = object.key(kind);
            state.tables.entry(kind).or_default().swap(&key, None, Some(&object), row);
            self.announce(&mut state, &Arc::new(Change::arrival(self.version(), key, object, row)));
        }
    }

    /// Sets or removes a note. It becomes durable in order with the writes around it.
    pub fn set_note(&self, table: &str, key: &str, value: Option<Value>) {
        let mut state = self.state.write();
        let notes = state.notes.entry(table.into()).or_default();
        let before = match &value {
            Some(value) => notes.insert(key.into(), value.clone()),
            None => notes.remove(key),
        };
        if before != value {
            let version = self.version.fetch_add(1, Ordering::Release) + 1;
            self.journal.append_note(version, (table.into(), key.into(), value));
        }
    }
}
