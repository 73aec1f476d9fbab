//! A store whose objects live on another API server: it caches them, and sends its writes there.

use super::commit::Draft;
use super::{Refusal, Store, Write, Written};
use crate::object::{KindId, Object, ObjectKey};

/// Every call may block.
pub trait Upstream: Send + Sync {
    /// Sends the write, and mirrors its result before returning, so that the writer reads its own write.
    fn write(&self, store: &Store, write: Write) -> Result<Written, Refusal>;

    /// Returns once the kind is mirrored. Called before each of a script's reads, so it is quick after the first time.
    fn follow(&self, store: &Store, kind: KindId) -> Result<(), Refusal>;

    /// Asks the server itself.
    fn fetch(&self, store: &Store, key: &ObjectKey) -> Result<Option<Object>, Refusal>;
}

impl Store {
    pub fn has_upstream(&self) -> bool {
        self.0.upstream.is_some()
    }

    /// Makes sure that reads of this kind tell the truth.
    pub fn follow(&self, kind: KindId) -> Result<(), Refusal> {
        self.0.upstream.as_ref().map_or(Ok(()), |upstream| upstream.follow(self, kind))
    }

    /// As `get`, but never from a cache that may lag.
    pub fn fetch(&self, key: &ObjectKey) -> Result<Option<Object>, Refusal> {
        self.0.upstream.as_ref().map_or_else(|| Ok(self.get(key)), |upstream| upstream.fetch(self, key))
    }

    /// Puts the upstream's object in the cache, or takes it out. The caller sees to the order.
    pub fn mirror(&self, key: &ObjectKey, new: Option<Object>, writer: &str) {
        let writer = &writer.into();
        loop {
            let old = self.get(key);
            if old == new || self.commit(Draft { key, old: old.as_ref(), new: new.clone(), writer, bytes: 0 }).is_some()
            {
                return;
            }
        }
    }
}
