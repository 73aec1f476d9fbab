//! `Store`, the handle through which every part reads and writes.

mod absent;
mod events;
mod hook;
mod read;
mod writer;

use std::ops::Deref;
use std::sync::Arc;

use dashmap::DashMap;

pub use events::Event;
pub use hook::{AdmissionHook, AdmissionRequest};
pub use read::Provider;
pub use writer::Writer;

use super::cache::{Author, Cache, Commit, Feed};
use super::query::Query;
use super::refusal::{Reason, Refusal};
use super::write::{DeleteOptions, Op, Subresource, Write, Written};
use crate::kinds::Kind;
use crate::object::{KindId, Map, Object, ObjectKey, time};

/// Clones share everything. It dereferences to its `Cache`, for all that needs no writer.
#[derive(Clone)]
pub struct Store(Arc<Shared>);

struct Shared {
    cache: Cache,
    writer: Arc<dyn Writer>,
    /// For the kinds whose objects are computed when they are read.
    providers: DashMap<KindId, Arc<dyn Provider>>,
    event_limiter: events::RateLimiter,
    hooked: hook::Hooked,
    absent: absent::Absent,
}

impl Deref for Store {
    type Target = Cache;

    fn deref(&self) -> &Cache {
        &self.0.cache
    }
}

impl Store {
    pub(super) fn new(cache: Cache, writer: Arc<dyn Writer>) -> Self {
        let (providers, event_limiter, hooked, absent) = Default::default();
        Self(Arc::new(Shared { cache, writer, providers, event_limiter, hooked, absent }))
    }

    /// The one entry to the path that all writes take.
    pub fn write(&self, write: Write) -> Result<Written, Refusal> {
        self.0.writer.write(self, write)
    }

    /// Creates an object in the namespace that it names.
    pub fn create(&self, kind: KindId, object: impl Into<Map>, writer: &str) -> Result<Object, Refusal> {
        let object = object.into();
        let namespace = object["metadata"]["namespace"].text();
        Ok(self.write(Write::new(self.kind(kind)?, namespace, "", Op::Create(object), writer))?.object)
    }

    /// Writes what `change` makes of the present object, and starts over if another write comes first.
    pub fn update(
        &self,
        key: &ObjectKey,
        subresource: Subresource,
        writer: &str,
        mut change: impl FnMut(&mut Object),
    ) -> Result<Object, Refusal> {
        let mut write =
            Write::new(self.kind(key.kind)?, &key.namespace, &key.name, Op::Delete(DeleteOptions::default()), writer);
        write.subresource = subresource;
        let mut held = self.get(key);
        loop {
            let before = held.ok_or_else(|| write.not_found())?;
            let mut after = before.clone();
            change(&mut after);
            if after == before {
                return Ok(before);
            }
            // It may be stored in a version that its kind has left behind.
            after.set("apiVersion", &write.kind.api_version);
            match self.write(Write { op: Op::Replace(after.0), ..write.clone() }) {
                Err(refusal) if refusal.reason == Reason::Conflict => {
                    held = self.fetch(key)?;
                    if held.as_ref() == Some(&before) {
                        return Err(refusal);
                    }
                }
                outcome => return outcome.map(|written| written.object),
            }
        }
    }

    /// For tests of scripts: stores a new object just as it is, as if it had been written when its kind took it.
    pub fn put_unchecked(&self, kind: KindId, mut object: Object) -> Option<Object> {
        let (key, author) = (object.key(kind), Author { writer: "test".into(), depth: 0 });
        object.metadata_mut().set("uid", self.new_uid());
        object.metadata_mut().set("generation", 1);
        object.metadata_mut().set_default("creationTimestamp", time::format(self.now()));
        Some(self.commit(Commit { key: &key, old: None, new: Some(object), author }, 0)?.object().clone())
    }

    pub fn delete(&self, key: &ObjectKey, options: DeleteOptions, writer: &str) -> Result<Written, Refusal> {
        self.write(Write::new(self.kind(key.kind)?, &key.namespace, &key.name, Op::Delete(options), writer))
    }

    /// Whether the objects live on a cluster, so that the cache holds only the kinds that are followed, and may lag.
    pub fn is_remote(&self) -> bool {
        self.0.writer.is_remote()
    }

    /// Makes sure that reads of this kind tell the truth.
    pub fn follow(&self, kind: KindId) -> Result<(), Refusal> {
        self.0.writer.follow(self, kind)
    }

    /// Makes sure that reads of this kind have this version's fields. The kind must be looked up anew afterwards.
    pub fn use_version(&self, kind: &Kind) -> Result<(), Refusal> {
        self.0.writer.use_version(self, kind)
    }

    /// As `follow`, for all the kinds that can be read, now and later.
    pub fn follow_all(&self) {
        self.0.writer.follow_all(self);
    }

    /// As `follow`, and fails too if the query names a namespace that is not watched.
    pub fn follow_query(&self, query: &Query) -> Result<(), Refusal> {
        self.0.writer.covers(query.namespace.as_deref().unwrap_or_default())?;
        self.follow(query.kind)
    }

    /// As `get`, but never from a cache that may lag.
    pub fn fetch(&self, key: &ObjectKey) -> Result<Option<Object>, Refusal> {
        self.0.writer.fetch(self, key)
    }

    /// As `list`, but never from a cache that may lag.
    pub fn fetch_all(&self, query: &Query) -> Result<Vec<Object>, Refusal> {
        self.0.writer.fetch_all(self, query)
    }

    /// Changes to these kinds, starting with each object that exists as if it had just been made.
    pub fn feed(&self, kinds: &[KindId]) -> Feed {
        for kind in kinds {
            if let Err(refusal) = self.follow(*kind) {
                tracing::warn!("{refusal}");
            }
        }
        let kinds = kinds.to_vec();
        self.feed_where(move |change| kinds.contains(&change.key.kind))
    }
}
