//! Where a layer above the store gets its say on each write, as admission webhooks do on Kubernetes.

use std::sync::Arc;

use super::Store;
use crate::object::Object;
use crate::store::refusal::Refusal;
use crate::store::write::Write;

/// One attempt at a write. If another write to the object comes first, there is a new attempt.
#[derive(Clone, Copy)]
#[cfg_attr(not(test), expect(dead_code, reason = "no layer has rules of its own yet"))]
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
    /// May amend `new`, which has its defaults. What it leaves gets defaults again, and then the built-in admission and
    /// validation. Also called for a write that would change nothing.
    fn mutate(&self, request: AdmissionRequest, new: &mut Object) -> Result<(), Refusal>;

    /// May refuse a valid change, or give warnings for its writer. `new` is `None` for a delete or an eviction.
    fn validate(&self, request: AdmissionRequest, new: Option<&Object>) -> Result<Vec<String>, Refusal>;
}

impl Store {
    /// A store has at most one hook, for the rest of its life.
    #[cfg_attr(not(test), expect(dead_code, reason = "no layer has rules of its own yet"))]
    pub fn set_admission_hook(&self, hook: Arc<dyn AdmissionHook>) {
        assert!(self.0.admission_hook.set(hook).is_ok(), "the store has an admission hook already");
    }

    pub(in crate::store) fn admission_hook(&self) -> Option<&dyn AdmissionHook> {
        self.0.admission_hook.get().map(|hook| &**hook)
    }
}
