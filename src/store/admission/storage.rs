//! Claims get the default StorageClass and grow only if theirs allows it. Claims and volumes in use are protected.

use super::Request;
use crate::object::{KindId, Object, Quantity, Value};
use crate::store::client::Store;
use crate::store::query::Query;
use crate::store::refusal::Refusal;

const DEFAULT_MARKS: [&str; 2] =
    ["storageclass.kubernetes.io/is-default-class", "storageclass.beta.kubernetes.io/is-default-class"];
const OLD_CLASS_NAME: &str = "volume.beta.kubernetes.io/storage-class";

pub fn class_of(claim: &Object) -> Option<&str> {
    claim.annotation(OLD_CLASS_NAME).or(claim["spec"]["storageClassName"].as_str())
}

pub fn requested(claim: &Object) -> &Value {
    &claim["spec"]["resources"]["requests"]["storage"]
}

fn protect(object: &mut Object, finalizer: &str) {
    if !object.has_finalizer(finalizer) {
        object.metadata_mut().entry("finalizers").list_mut().push(finalizer.into());
    }
}

pub fn complete_volume(volume: &mut Object) {
    protect(volume, "kubernetes.io/pv-protection");
}

pub fn complete_claim(store: &Store, claim: &mut Object) {
    protect(claim, "kubernetes.io/pvc-protection");
    if class_of(claim).is_some() {
        return;
    }
    // Of several defaults the newest wins, and of those the first by name.
    let classes = store.list(&Query::all(KindId::STORAGE_CLASS));
    let defaults =
        classes.iter().filter(|class| DEFAULT_MARKS.iter().any(|mark| class.annotation(mark) == Some("true")));
    if let Some(class) = defaults.rev().max_by_key(|class| class.metadata()["creationTimestamp"].str()) {
        claim.set_at(&["spec", "storageClassName"], class.name());
    }
}

pub fn check_resize(request: &Request, claim: &Object) -> Result<(), Refusal> {
    let size = |claim| Quantity::or_zero(requested(claim));
    if request.old.is_none_or(|old| size(claim) <= size(old)) {
        return Ok(());
    }
    let class = request.store.find(KindId::STORAGE_CLASS, "", class_of(claim).unwrap_or_default());
    if class.is_some_and(|class| class["allowVolumeExpansion"].is_true()) {
        return Ok(());
    }
    Err(request.forbid("a claim can grow only if its StorageClass has `allowVolumeExpansion: true`"))
}
