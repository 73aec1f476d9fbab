//! Where a layer above the store gets its say on each write, as admission webhooks do on Kubernetes.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use dashmap::DashMap;
use parking_lot::ReentrantMutexGuard;

use super::Store;
use crate::object::{Object, ObjectKey};
use crate::store::refusal::Refusal;
use crate::store::ruling::{Amendment, Ruling};
use crate::store::write::Write;

/// One attempt at a write. If another write to the object comes first, there is a new attempt.
#[derive(Clone, Copy)]
pub struct AdmissionRequest<'a> {
    pub store: &'a Store,
    /// Has the operation, the subresource, the writer's name, and whether it is a dry run.
    pub write: &'a Write,
    /// As stored. `None` for a create.
    pub old: Option<&'a Object>,
}

/// It runs on the writer's thread, and may read the store but not write to it. Objects are in their stored version.
/// Binding a Pod doesn't come this way, and on a cluster nothing does, since its own server admits each write.
pub trait AdmissionHook: Send + Sync {
    /// A lock to hold until the write is committed, if the verdict on it depends on other writes of its sort.
    fn turn(&self, write: &Write) -> Option<ReentrantMutexGuard<'_, ()>>;

    /// May amend `new`, which has its defaults. What it leaves gets defaults again, and then the built-in admission and
    /// validation. Also called for a write that would change nothing.
    fn mutate(&self, request: AdmissionRequest, new: &mut Object, ruling: &mut Ruling) -> Result<(), Refusal>;

    /// May refuse a valid change, or warn its writer. `new` is `None` for a delete or an eviction.
    fn validate(&self, request: AdmissionRequest, new: Option<&Object>, ruling: &mut Ruling) -> Result<(), Refusal>;
}

#[derive(Default)]
pub(super) struct Hooked {
    hook: OnceLock<Arc<dyn AdmissionHook>>,
    rules_version: AtomicU64,
    /// The latest of each rule, for `why` and `plan`. A restart loses them.
    amendments: DashMap<ObjectKey, Vec<Amendment>>,
}

impl Store {
    /// A store has at most one hook, for the rest of its life.
    pub fn set_admission_hook(&self, hook: Arc<dyn AdmissionHook>) {
        assert!(self.0.hooked.hook.set(hook).is_ok(), "the store has an admission hook already");
    }

    pub(in crate::store) fn admission_hook(&self) -> Option<&dyn AdmissionHook> {
        self.0.hooked.hook.get().map(|hook| &**hook)
    }

    /// Raises `rules_version`, and wakes every reader of a feed to notice.
    pub fn announce_new_rules(&self) {
        self.0.hooked.rules_version.fetch_add(1, Ordering::SeqCst);
        self.nudge_feeds();
    }

    /// When this changes, a write that was refused is worth another try.
    pub fn rules_version(&self) -> u64 {
        self.0.hooked.rules_version.load(Ordering::SeqCst)
    }

    pub fn amendments(&self, key: &ObjectKey) -> Vec<Amendment> {
        self.0.hooked.amendments.get(key).map(|known| known.clone()).unwrap_or_default()
    }

    pub(in crate::store) fn note_amendments(&self, key: &ObjectKey, new: &[Amendment]) {
        if !new.is_empty() {
            let mut known = self.0.hooked.amendments.entry(key.clone()).or_default();
            known.retain(|old| new.iter().all(|new| new.rule != old.rule));
            known.reserve_exact(new.len());
            known.extend_from_slice(new);
        }
    }

    pub(in crate::store) fn forget_amendments(&self, key: &ObjectKey) {
        self.0.hooked.amendments.remove(key);
    }
}
