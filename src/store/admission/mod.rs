//! The rules of a write that depend on other objects. One file for each; this one says when each applies.

mod definition;
mod eviction;
mod namespace;
mod pod;
mod priority;
mod quota;
mod service;
mod storage;
#[cfg(test)]
mod tests;
mod usage;

use std::fmt::Display;

use parking_lot::{Mutex, MutexGuard};

use super::change::Change;
use super::client::Store;
use super::query::Query;
use super::refusal::Refusal;
use super::write::{Subresource, Write};
use crate::object::{KindId, Map, Object};

/// One attempt at a write. The store's lock is not held, so rules may read and write the store.
pub struct Request<'a> {
    pub store: &'a Store,
    pub write: &'a Write,
    pub old: Option<&'a Object>,
    /// Locks that rules have taken. They are held until the write has been committed and observed, or given up.
    pub locks: Vec<MutexGuard<'a, ()>>,
}

impl Request<'_> {
    fn forbid(&self, why: impl Display) -> Refusal {
        Refusal::forbidden(&self.write.resource(), &self.write.key, why)
    }

    /// The objects of a kind in the write's namespace.
    fn in_namespace(&self, kind: KindId) -> Vec<Object> {
        self.store.list(&Query::all(kind).in_namespace(&self.write.key.namespace))
    }
}

#[derive(Default)]
pub struct Admission {
    services: service::Allocator,
    quotas: quota::Ledger,
    /// Writes of definitions take turns, so that two can't claim one name.
    definitions: Mutex<()>,
    /// Evictions take turns, so that two can't spend the same part of a budget.
    evictions: Mutex<()>,
}

impl Admission {
    /// Fills in `new`, after its defaults and before its validation. Also called for writes that change nothing.
    pub fn complete<'a>(&'a self, request: &mut Request<'a>, new: &mut Object) -> Result<(), Refusal> {
        if request.write.subresource != Subresource::None {
            return Ok(());
        }
        let is_new = request.old.is_none();
        if is_new {
            namespace::check_open(request)?;
            definition::check_served(request)?;
        }
        match request.write.key.kind {
            KindId::POD => pod::complete(request, new)?,
            KindId::SERVICE => self.services.complete(request, new)?,
            KindId::NODE if is_new => pod::keep_off_until_ready(new),
            KindId::PERSISTENT_VOLUME if is_new => storage::complete_volume(new),
            KindId::PERSISTENT_VOLUME_CLAIM if is_new => storage::complete_claim(request.store, new),
            _ => {}
        }
        Ok(())
    }

    /// Has the last word on a valid object.
    pub fn check<'a>(&'a self, request: &mut Request<'a>, new: &Object) -> Result<(), Refusal> {
        let subresource = request.write.subresource;
        if !matches!(subresource, Subresource::None | Subresource::Resize) {
            return Ok(());
        }
        match request.write.key.kind {
            KindId::PERSISTENT_VOLUME_CLAIM => storage::check_resize(request, new)?,
            KindId::SERVICE => self.services.check(request, new)?,
            KindId::PRIORITY_CLASS => priority::check_class(request, new)?,
            KindId::CUSTOM_RESOURCE_DEFINITION => {
                request.locks.push(self.definitions.lock());
                definition::check_names(request, new)?;
            }
            _ => {}
        }
        self.quotas.check(request, new)
    }

    pub fn check_delete(&self, write: &Write, object: &Object) -> Result<(), Refusal> {
        let is_needed = match write.key.kind {
            KindId::NAMESPACE => namespace::is_permanent(object.name()),
            KindId::PRIORITY_CLASS => priority::is_permanent(object.name()),
            _ => false,
        };
        if is_needed {
            return Err(Refusal::forbidden(&write.resource(), &write.key, "it is built in, so it may not be deleted"));
        }
        Ok(())
    }

    /// Charges the Pod's disruption budget and marks the Pod; the store then deletes it.
    pub fn evict<'a>(&'a self, request: &mut Request<'a>, pod: &Object) -> Result<(), Refusal> {
        request.locks.push(self.evictions.lock());
        eviction::grant(request, pod)
    }

    /// Sees each change and each loaded object, under the store's lock: it must not call the store.
    pub fn observe(&self, change: &Change) {
        if change.key.kind == KindId::SERVICE {
            self.services.observe(change);
        }
        self.quotas.observe(change);
    }
}

/// Makes the objects that every cluster has.
pub fn bootstrap(store: &Store) {
    let namespaces = namespace::built_in().map(|object| (KindId::NAMESPACE, object));
    let classes = priority::built_in().map(|object| (KindId::PRIORITY_CLASS, object));
    for (kind, object) in namespaces.chain(classes).chain([(KindId::SERVICE, service::for_api_server(store))]) {
        let key = Object(Map::clone(&object)).key(kind);
        if store.get(&key).is_none()
            && let Err(refusal) = store.create(kind, object, "setpoint")
        {
            tracing::warn!("can't make {key}: {refusal}");
        }
    }
}
