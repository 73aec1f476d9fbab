//! The store's writing half, which has a local form and a cluster form.

use super::Store;
use crate::kinds::Kind;
use crate::object::{KindId, Map, Object, ObjectKey};
use crate::store::query::Query;
use crate::store::refusal::Refusal;
use crate::store::write::{Write, Written};

/// Takes a store's writes, and keeps its cache true. The provided methods suit a cache that holds everything and never
/// lags. Every call may block.
pub trait Writer: Send + Sync {
    /// The result is in the cache before this returns, so that the writer reads its own write.
    fn write(&self, store: &Store, write: Write) -> Result<Written, Refusal>;

    /// Stores a new Event, or counts it as a repeat of the one with its name. It need not wait for that to be done.
    fn record(&self, store: &Store, event: Map) -> Result<(), Refusal>;

    /// Whether the objects live on another server.
    fn is_remote(&self) -> bool {
        false
    }

    /// Returns once the cache holds the kind. Called before each of a script's reads, so it is quick after the first time.
    fn follow(&self, _store: &Store, _kind: KindId) -> Result<(), Refusal> {
        Ok(())
    }

    /// Makes sure that the cache holds a defined kind in this version, if that is more than a matter of its name.
    fn use_version(&self, _store: &Store, _kind: &Kind) -> Result<(), Refusal> {
        Ok(())
    }

    /// Follows every kind that it may, and from now on each new one too. Events are left out until they are asked for.
    fn follow_all(&self, _store: &Store) {}

    /// Fails for a namespace whose objects are not in the cache.
    fn covers(&self, _namespace: &str) -> Result<(), Refusal> {
        Ok(())
    }

    /// The object as it is at this moment.
    fn fetch(&self, store: &Store, key: &ObjectKey) -> Result<Option<Object>, Refusal> {
        Ok(store.get(key))
    }

    fn fetch_all(&self, store: &Store, query: &Query) -> Result<Vec<Object>, Refusal> {
        Ok(store.list(query))
    }
}
