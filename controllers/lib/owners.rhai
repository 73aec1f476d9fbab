// Who owns what: making ownerReferences, and adopting and releasing objects by a selector.

// The reference that makes `owner` an object's controller.
fn reference(owner) {
    #{
        apiVersion: owner.apiVersion, kind: owner.kind, name: owner.metadata.name, uid: owner.metadata.uid,
        controller: true, blockOwnerDeletion: true,
    }
}

// A reference that says which object is meant, and claims nothing.
fn pointer_to(object) { object.only(["apiVersion", "kind"]) + object.metadata.only(["namespace", "name", "uid"]) }

// The reference to the controller of `object`, or `()`.
fn controller_of(object) {
    object.get_path("metadata.ownerReferences[controller=true]")
}

fn is_controlled_by(object, owner) {
    controller_of(object)?.uid == owner.metadata.uid
}

// Releases the children that the selector no longer matches, and adopts the matching objects that have no controller.
fn claim(owner, kind) { claim(owner, kind, #{}) }

// The same, but only among the objects that pass a filter.
fn claim(owner, kind, filter) {
    release_strays(owner, kind, filter);
    for orphan in orphans(owner, kind).where(filter) {
        adopt(owner, orphan);
    }
}

fn release_strays(owner, kind) { release_strays(owner, kind, #{}) }

fn release_strays(owner, kind, filter) {
    if !owner.is_terminating() && count_children(kind) > count_children(kind, #{ labels: owner.spec.selector }) {
        for stray in children(kind).where(filter).not_matching_labels(owner.spec.selector) {
            disown(stray, [owner.metadata.uid]);
        }
    }
}

fn orphans(owner, kind) { list(kind, #{ labels: owner.spec.selector, orphans: true }) }

fn adopt(owner, orphan) {
    // An owner that is being deleted must not take back what the garbage collector has just orphaned.
    let latest = lookup(owner.kind, owner.metadata.name, #{ apiVersion: owner.apiVersion, fresh: true, wake: false });
    if latest?.metadata?.uid != owner.metadata.uid || latest.is_terminating() || orphan.is_terminating() {
        return;
    }
    let others = (orphan.metadata.ownerReferences ?? []).without(#{ uid: owner.metadata.uid });
    patch(orphan, #{ metadata: #{ ownerReferences: others + [reference(owner)] } });
}

// Removes the references to the owners with these uids.
fn disown(object, uids) {
    let others = object.metadata.ownerReferences.without(#{ uid: uids });
    patch(object, #{ metadata: #{ ownerReferences: others.or_unset() } })
}
