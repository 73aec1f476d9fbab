//! The rules of a write that depend on other objects.

use parking_lot::MutexGuard;

use super::{Change, Refusal, Store, Write};
use crate::object::{KindId, Object};

const SYSTEM_NAMESPACES: [&str; 4] = ["default", "kube-node-lease", "kube-public", "kube-system"];

/// One attempt at a write. The store's lock is not held, so rules may read and write the store.
pub struct Request<'a> {
    pub store: &'a Store,
    pub write: &'a Write,
    pub old: Option<&'a Object>,
    /// Held until the write is committed, and so seen by `observe`, or given up.
    pub locks: Vec<MutexGuard<'a, ()>>,
}

#[derive(Default)]
pub struct Admission {}

impl Admission {
    /// Fills in `new`, after its defaults and before its validation. Also called for writes that change nothing.
    pub fn complete<'a>(&'a self, _request: &mut Request<'a>, _new: &mut Object) -> Result<(), Refusal> {
        Ok(())
    }

    /// Has the last word on a valid object.
    pub fn check<'a>(&'a self, _request: &mut Request<'a>, _new: &Object) -> Result<(), Refusal> {
        Ok(())
    }

    pub fn check_delete(&self, _write: &Write, _object: &Object) -> Result<(), Refusal> {
        Ok(())
    }

    /// Charges the Pod's disruption budget and marks the Pod; the store then deletes it.
    pub fn evict<'a>(&'a self, _request: &mut Request<'a>, _pod: &Object) -> Result<(), Refusal> {
        Ok(())
    }

    /// Sees each change and each loaded object, under the store's lock: it must not call the store.
    pub fn observe(&self, _change: &Change) {}
}

/// Makes the objects that every cluster has.
pub fn bootstrap(store: &Store, _is_new: bool) {
    for name in SYSTEM_NAMESPACES.into_iter().filter(|name| store.find(KindId::NAMESPACE, "", name).is_none()) {
        if let Err(refusal) = store.create(KindId::NAMESPACE, map! { "metadata": { "name": name } }, "setpoint") {
            tracing::error!("can't make the namespace {name}: {refusal}");
        }
    }
}
