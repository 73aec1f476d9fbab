//! The step under the lock: give a change its version, put it in its table, and tell everyone who follows.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::{Change, State, Store};
use crate::object::{KindId, Object, ObjectKey, Str, Value, share};

/// A change that has passed admission.
pub(super) struct Draft<'a> {
    pub key: &'a ObjectKey,
    /// What it was worked out from.
    pub old: Option<&'a Object>,
    pub new: Option<Object>,
    pub writer: &'a Str,
    pub depth: u32,
    pub bytes: usize,
}

impl Store {
    /// `None` if another write to the object came first.
    pub(super) fn commit(&self, draft: Draft) -> Option<Arc<Change>> {
        let Draft { key, old, mut new, writer, depth, bytes } = draft;
        // A mirrored object keeps the version that its own server gave it.
        let stamps = self.0.upstream.is_none();
        if let Some(new) = &mut new {
            if stamps {
                new.metadata_mut().entry("resourceVersion");
            }
            share(new);
        }
        let now = self.now().as_second();
        let mut state = self.0.state.write();
        let version = self.version() + 1;
        if let Some(new) = new.as_mut().filter(|_| stamps) {
            new.metadata_mut().set("resourceVersion", Str::unique(itoa::Buffer::new().format(version)));
        }
        let table = state.tables.entry(key.kind).or_default();
        let row = table.swap(key, old, new.as_ref(), version)?;
        let change =
            Arc::new(Change { version, key: key.clone(), old: old.cloned(), new, writer: writer.clone(), depth, row });
        let forgotten = stamps.then(|| table.remember(change.clone(), bytes, now));
        self.0.version.store(version, Ordering::Release);
        self.0.journal.append(&change);
        self.announce(&mut state, &change);
        drop(state);
        drop(forgotten);
        Some(change)
    }

    fn announce(&self, state: &mut State, change: &Arc<Change>) {
        if change.key.kind == KindId::CUSTOM_RESOURCE_DEFINITION {
            self.kinds().redefine(change.old.as_ref(), change.new.as_ref());
        }
        if self.0.upstream.is_none() {
            self.0.admission.observe(change);
        }
        state.feeds.retain(|feed| feed.upgrade().inspect(|feed| feed.offer(change)).is_some());
    }

    pub(super) fn load(&self, objects: Vec<(u64, KindId, Object)>) {
        let mut state = self.0.state.write();
        for (row, kind, object) in objects {
            let key = object.key(kind);
            state.tables.entry(kind).or_default().swap(&key, None, Some(&object), row);
            let change =
                Change { version: self.version(), key, old: None, new: Some(object), writer: "".into(), depth: 0, row };
            self.announce(&mut state, &Arc::new(change));
        }
    }

    /// Sets or removes a note. It becomes durable in order with the writes around it.
    pub fn set_note(&self, table: &str, key: &str, value: Option<Value>) {
        let mut state = self.0.state.write();
        let notes = state.notes.entry(table.into()).or_default();
        let before = match &value {
            Some(value) => notes.insert(key.into(), value.clone()),
            None => notes.remove(key),
        };
        if before != value {
            let version = self.0.version.fetch_add(1, Ordering::Release) + 1;
            self.0.journal.append_note(version, (table.into(), key.into(), value));
        }
    }
}
