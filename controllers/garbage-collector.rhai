// Deletes an object, of any kind, once all of its owners are gone. For an owner that is being deleted
// with the Foreground or Orphan policy, it first deletes or lets go of the dependents.

import "lib/finalizers" as finalizers;
import "lib/owners" as owners;

const CONTROLS = #{
    kind: "*",
    fields: #{ any: [#{ "metadata.ownerReferences": #{ not: () } }, #{ "metadata.deletionTimestamp": #{ not: () } }] },
    wake: ["metadata.ownerReferences", "metadata.deletionTimestamp", "metadata.finalizers"],
};

// An owner's status changes all the time, and none of its dependents need hear of it.
const FATE = ["metadata.deletionTimestamp", "metadata.finalizers"];

fn reconcile(object) {
    if !object.is_terminating() {
        follow_owners(object);
    } else if finalizers::has(object, "orphan") {
        for dependent in dependents(object) {
            owners::disown(dependent, [object.metadata.uid]);
        }
        finalizers::release(object, "orphan");
    } else if is_waiting(object) {
        // Each dependent sees in its own pass that its owner is waiting, and goes.
        let blocks = #{}.plus(`metadata.ownerReferences[uid=${object.metadata.uid}].blockOwnerDeletion`, true);
        if count("*", #{ owner: object.metadata.uid, fields: blocks }) == 0 {
            finalizers::release(object, "foregroundDeletion");
        }
    }
}

fn follow_owners(object) {
    let leaving = [];
    let awaited = false;
    for reference in object.metadata.ownerReferences {
        // Ownership goes by uid: a namesake of the owner is a stranger.
        let owner = resolve(reference, #{ wake: FATE });
        if owner == () || is_waiting(owner) {
            leaving.push(reference.uid);
            awaited |= owner != ();
        }
    }
    if leaving.is_empty() {
        return;
    }
    if leaving.len() < object.metadata.ownerReferences.len() {
        owners::disown(object, leaving);
    } else if awaited && !dependents(object).is_empty() {
        delete_in_foreground(object);
    } else {
        // Only this very version: the object may have been orphaned since it was read, just before its owner went.
        delete(object, #{ unchanged: true, propagation: own_policy(object) });
    }
}

// Passes the wait on to the object's own dependents.
fn delete_in_foreground(object) {
    // A dependent that is already waiting may be waiting for this object, and neither would ever go.
    if dependents(object).some(|dependent| is_waiting(dependent)) {
        let unblocked = object.metadata.ownerReferences.map(|reference| reference + #{ blockOwnerDeletion: false });
        object = patch(object, #{ metadata: #{ ownerReferences: unblocked } });
    }
    delete(object, #{ unchanged: true, propagation: "Foreground" });
}

// A finalizer put on in advance says how the object wants its own dependents treated.
fn own_policy(object) {
    if finalizers::has(object, "orphan") {
        "Orphan"
    } else if finalizers::has(object, "foregroundDeletion") {
        "Foreground"
    } else {
        "Background"
    }
}

fn is_waiting(object) {
    object.is_terminating() && finalizers::has(object, "foregroundDeletion")
}

fn dependents(owner) {
    list("*", #{ owner: owner.metadata.uid, wake: ["metadata.ownerReferences"] })
}
