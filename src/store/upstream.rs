//! A store whose objects live on another API server: it caches them, and sends its writes there.

use super::commit::Draft;
use super::{Op, Query, Refusal, Store, Subresource, Write, Written};
use crate::object::{KindId, Map, Object, ObjectKey, Str};

/// Whom a mirrored change is put down to.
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

    /// For every change that this process did not make.
    pub fn someone_else() -> Self {
        Self { writer: "cluster".into(), depth: 0 }
    }
}

/// Every call may block.
pub trait Upstream: Send + Sync {
    /// Sends the write, and mirrors its result before returning, so that the writer reads its own write.
    fn write(&self, store: &Store, write: Write) -> Result<Written, Refusal>;

    /// Returns once the kind is mirrored. Called before each of a script's reads, so it is quick after the first time.
    fn follow(&self, store: &Store, kind: KindId) -> Result<(), Refusal>;

    /// Mirrors every kind that it may, and from now on each new one too. Events are left out until they are asked for.
    fn follow_all(&self, store: &Store);

    /// Fails for a namespace whose objects are not mirrored.
    fn covers(&self, namespace: &str) -> Result<(), Refusal>;

    /// Asks the server itself.
    fn fetch(&self, store: &Store, key: &ObjectKey) -> Result<Option<Object>, Refusal>;

    fn fetch_all(&self, store: &Store, query: &Query) -> Result<Vec<Object>, Refusal>;

    /// Sends a new Event or a repeat of one, without waiting.
    fn record(&self, event: Map);
}

impl Store {
    pub fn has_upstream(&self) -> bool {
        self.0.upstream.is_some()
    }

    /// Makes sure that reads of this kind tell the truth.
    pub fn follow(&self, kind: KindId) -> Result<(), Refusal> {
        self.0.upstream.as_ref().map_or(Ok(()), |upstream| upstream.follow(self, kind))
    }

    /// As `follow`, for all the kinds that can be read, now and later.
    pub fn follow_all(&self) {
        self.0.upstream.iter().for_each(|upstream| upstream.follow_all(self));
    }

    /// As `follow`, and fails too if the query names a namespace that is out of sight.
    pub fn follow_query(&self, query: &Query) -> Result<(), Refusal> {
        let Some(upstream) = &self.0.upstream else { return Ok(()) };
        upstream.covers(query.namespace.as_deref().unwrap_or_default())?;
        upstream.follow(self, query.kind)
    }

    /// As `list`, but never from a cache that may lag.
    pub fn fetch_all(&self, query: &Query) -> Result<Vec<Object>, Refusal> {
        self.0.upstream.as_ref().map_or_else(|| Ok(self.list(query)), |upstream| upstream.fetch_all(self, query))
    }

    /// The write's result, if the cache shows that it would change nothing. Should the cache be behind, the change
    /// that it lacks wakes the writer again.
    pub fn unchanged_by(&self, write: &Write) -> Option<Object> {
        let held = self.get(&write.key)?;
        match write.op {
            Op::Replace(_) | Op::Patch(_) => {}
            // The first apply changes who owns the fields, if nothing else.
            Op::Apply { .. } if !held.metadata()["managedFields"].item_with("manager", &write.writer).is_null() => {}
            _ => return None,
        }
        let result = self.try_update(&Write { dry_run: true, ..write.clone() }).ok()??.object;
        let is_scale = write.subresource == Subresource::Scale;
        let shown = if is_scale { write.kind.scale_of(&held)? } else { write.kind.present(held) };
        let [before, after] = [shown.clone(), result].map(|mut object| {
            object.metadata_mut().remove("managedFields");
            object
        });
        (before == after).then_some(shown)
    }

    /// As `get`, but never from a cache that may lag.
    pub fn fetch(&self, key: &ObjectKey) -> Result<Option<Object>, Refusal> {
        self.0.upstream.as_ref().map_or_else(|| Ok(self.get(key)), |upstream| upstream.fetch(self, key))
    }

    /// Puts the upstream's object in the cache, or takes it out. The caller sees to the order.
    pub fn mirror(&self, key: &ObjectKey, new: Option<Object>, author: &Author) {
        let (writer, depth) = (&author.writer, author.depth);
        loop {
            let old = self.get(key);
            if old == new
                || self.commit(Draft { key, old: old.as_ref(), new: new.clone(), writer, depth, bytes: 0 }).is_some()
            {
                return;
            }
        }
    }
}
