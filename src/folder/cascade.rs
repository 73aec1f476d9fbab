//! What goes with an object when it is deleted: what it owns, and what is in a Namespace or of a defined kind.

use foldhash::HashSet;

use super::apply::WRITER;
use crate::object::{KindId, OWNER_LABEL, Object, ObjectKey, Value};
use crate::store::{Query, Reason, Refusal, Store, Subresource};

/// Put on a claim just before pruning deletes it, so that its controller can tell that from a deletion through the API.
pub const PRUNED_ANNOTATION: &str = "setpoint.local/pruned";

/// Owners can form a ring.
const DEEPEST: usize = 10;

/// The Namespace and the definition that an object can't exist without.
pub fn containers(store: &Store, key: &ObjectKey) -> impl Iterator<Item = ObjectKey> + use<> {
    let namespace = (!key.namespace.is_empty()).then(|| ObjectKey::global(KindId::NAMESPACE, &key.namespace));
    namespace.into_iter().chain(definition_of(store, key.kind))
}

fn definition_of(store: &Store, kind: KindId) -> Option<ObjectKey> {
    let kind = store.kinds().by_id(kind).filter(|kind| kind.is_custom)?;
    Some(ObjectKey::global(KindId::CUSTOM_RESOURCE_DEFINITION, format!("{}.{}", kind.plural, kind.group())))
}

/// The objects in a Namespace, or of a definition's kind.
pub fn contents(store: &Store, container: &ObjectKey) -> impl Iterator<Item = Object> {
    let query = move |kind| match container.kind {
        KindId::NAMESPACE => Some(Query::all(kind).in_namespace(&container.name)),
        _ => (definition_of(store, kind).as_ref() == Some(container)).then(|| Query::all(kind)),
    };
    store.kinds_in_use().into_iter().filter_map(query).flat_map(|query| store.list(&query))
}

/// What becomes of an object if certain others are deleted.
#[derive(PartialEq)]
pub enum Fate {
    Stays,
    /// It is gone or on its way out in any case.
    Leaving,
    /// It goes with this one of them.
    DeletedWith(ObjectKey),
}

pub fn fate(store: &Store, key: &ObjectKey, is_deleted: &dyn Fn(&ObjectKey, &Object) -> bool) -> Fate {
    fate_within(DEEPEST, store, key, None, is_deleted)
}

/// An object of that key with another `uid` is a stranger, and the one that is meant is gone.
fn fate_within(
    levels: usize,
    store: &Store,
    key: &ObjectKey,
    uid: Option<&str>,
    is_deleted: &dyn Fn(&ObjectKey, &Object) -> bool,
) -> Fate {
    let is_meant = |object: &Object| uid.is_none_or(|uid| uid == object.uid());
    let Some(object) = store.get(key).filter(|it| is_meant(it) && !it.is_terminating()) else { return Fate::Leaving };
    if is_deleted(key, &object) {
        return Fate::DeletedWith(key.clone());
    }
    let Some(levels) = levels.checked_sub(1) else { return Fate::Stays };
    let fate_of_owner = |reference: &Value| match store
        .kinds()
        .find(reference["apiVersion"].str(), reference["kind"].str())
    {
        Some(kind) => {
            let owner =
                ObjectKey::new(kind.id, if kind.namespaced { &*key.namespace } else { "" }, reference["name"].str());
            fate_within(levels, store, &owner, reference["uid"].as_str(), is_deleted)
        }
        None => Fate::Stays,
    };
    // One owner that stays keeps it, but a container takes it whatever its owners do.
    let mut causes: Vec<Fate> = object.owners().iter().map(fate_of_owner).collect();
    if causes.contains(&Fate::Stays) {
        causes.clear();
    }
    causes.extend(containers(store, key).map(|container| fate_within(levels, store, &container, None, is_deleted)));
    causes.retain(|cause| *cause != Fate::Stays);
    causes.into_iter().min_by_key(|cause| *cause == Fate::Leaving).unwrap_or(Fate::Stays)
}

/// Annotates each claim that is among the objects about to be pruned, or that will go with one of them.
pub fn mark_claims(store: &Store, pruned: &[Object]) -> Result<(), Refusal> {
    let uids: HashSet<&str> = pruned.iter().map(Object::uid).collect();
    let is_pruned =
        |_: &ObjectKey, it: &Object| uids.contains(it.uid()) || uids.contains(it.labels()[OWNER_LABEL].str());
    for claim in store.list(&Query::all(KindId::PERSISTENT_VOLUME_CLAIM)) {
        let key = claim.key(KindId::PERSISTENT_VOLUME_CLAIM);
        if let Fate::DeletedWith(_) = fate(store, &key, &is_pruned) {
            let mark = |claim: &mut Object| claim.set_at(&["metadata", "annotations", PRUNED_ANNOTATION], "true");
            match store.update(&key, Subresource::None, WRITER, mark) {
                Err(refusal) if refusal.reason != Reason::NotFound => return Err(refusal),
                _ => {}
            }
        }
    }
    Ok(())
}
