//! What a kind is: schema, defaults, validation, columns. Depends on `object`.

use std::sync::Arc;

use jiff::Timestamp;

use crate::object::{FieldError, KindId, Map, Object, Shape, Str};

/// The part of an object that a write is for.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Part {
    /// Everything but `status`, where the kind has that subresource.
    Main,
    Status,
    /// A Namespace's `spec.finalizers`.
    Finalize,
    EphemeralContainers,
    Resize,
}

/// One served version of a kind.
pub struct Kind {
    /// Where it is stored. Versions of one kind share it, as do the two Event kinds.
    pub id: KindId,
    pub api_version: Str,
    pub name: Str,
    pub plural: Str,
    pub namespaced: bool,
    pub has_status: bool,
    /// A kind from a definition takes no strategic merge patch, and no replace without a resourceVersion.
    pub is_custom: bool,
}

impl Kind {
    pub fn shape(&self) -> &dyn Shape {
        unimplemented!()
    }

    /// Checks types, drops nulls, omitted-when-empty values and unknown fields, and spells quantities and times
    /// canonically; no defaults. Also takes partial objects (apply bodies). Parts that are `ptr_eq` to those of `old`
    /// need no look. `Ok` holds the unknown fields (`Problem::Unknown`, with "did you mean" as detail).
    pub fn conform(&self, _object: &mut Map, _old: Option<&Map>) -> Result<Vec<FieldError>, Vec<FieldError>> {
        unimplemented!()
    }

    /// From this version to the stored one, after `conform`.
    pub fn to_stored(&self, _object: Object) -> Object {
        unimplemented!()
    }

    /// From the stored version to this one. The same object (`ptr_eq`) when they are the same.
    pub fn present(&self, _stored: Object) -> Object {
        unimplemented!()
    }

    /// On the stored version: puts back from `old` whatever `part` may not change (on create, resets `status`), fills
    /// in defaults, and keeps `metadata.generation`. The store has already set name, uid and creationTimestamp, and
    /// put back deletionTimestamp, deletionGracePeriodSeconds and generation.
    pub fn prepare(&self, _new: &mut Object, _old: Option<&Object>, _part: Part, _now: Timestamp) {
        unimplemented!()
    }

    /// On the stored version, after `prepare` and admission. Includes metadata (names, labels, ownerReferences,
    /// no new finalizers while terminating).
    pub fn validate(&self, _new: &Object, _old: Option<&Object>, _part: Part) -> Vec<FieldError> {
        unimplemented!()
    }

    /// Valid fields that nothing here honours, and the like.
    pub fn warnings(&self, _new: &Object, _old: Option<&Object>) -> Vec<String> {
        unimplemented!()
    }

    /// Seconds that the object gets to stop when deleted; 0 for all but a bound, unfinished Pod.
    pub fn grace_period(&self, _object: &Object, _requested: Option<i64>) -> i64 {
        unimplemented!()
    }

    /// Whether dependents are orphaned when a delete names no policy (Job, ReplicationController).
    pub fn orphans_by_default(&self) -> bool {
        unimplemented!()
    }

    /// Called as deletionTimestamp is first set: a Namespace's phase, a definition's clean-up finalizer.
    pub fn start_deleting(&self, _object: &mut Object) {
        unimplemented!()
    }

    /// Whether something besides `metadata.finalizers` holds a deleted object (a Namespace's `spec.finalizers`).
    pub fn holds_deletion(&self, _object: &Object) -> bool {
        unimplemented!()
    }

    /// The object as an autoscaling/v1 Scale, if the kind has that subresource.
    pub fn scale_of(&self, _object: &Object) -> Option<Object> {
        unimplemented!()
    }

    pub fn set_replicas(&self, _object: &mut Object, _replicas: i64) {
        unimplemented!()
    }

    /// Whether `status.<field>` exists in the schema; the script host asks about `observedGeneration`.
    pub fn has_status_field(&self, _field: &str) -> bool {
        unimplemented!()
    }

    /// Whether items of `status.conditions` have `field` (`observedGeneration`, `lastUpdateTime`).
    pub fn has_condition_field(&self, _field: &str) -> bool {
        unimplemented!()
    }
}

/// The kinds that one store knows. Making one is cheap (each script test does), and so is every lookup.
pub struct Registry {}

impl Registry {
    /// The built-in kinds.
    pub fn new() -> Self {
        unimplemented!()
    }

    /// The stored version.
    pub fn by_id(&self, _id: KindId) -> Option<Arc<Kind>> {
        unimplemented!()
    }

    pub fn find(&self, _api_version: &str, _kind: &str) -> Option<Arc<Kind>> {
        unimplemented!()
    }

    /// The stored version of the kind that a script calls `Deployment` or `Widget.example.com`. Built-in kinds win a tie.
    pub fn named(&self, _name: &str) -> Option<Arc<Kind>> {
        unimplemented!()
    }

    /// The stored version of each kind.
    pub fn stored(&self) -> Vec<Arc<Kind>> {
        unimplemented!()
    }

    /// The store calls this for each change to a CustomResourceDefinition, and for each one that it loads.
    pub fn redefine(&self, _old: Option<&Object>, _new: Option<&Object>) {
        unimplemented!()
    }

    /// Makes a computed kind (PodMetrics, NodeMetrics) known; until then no lookup or discovery shows it.
    pub fn serve_computed(&self, _id: KindId) {
        unimplemented!()
    }
}
