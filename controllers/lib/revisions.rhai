// The history of a StatefulSet's or DaemonSet's Pod templates, kept as ControllerRevisions.
// Each holds the patch that `rollout undo` sends to bring its template back.

import "lib/owners" as owners;
import "lib/pods" as pods;

// The label that says which revision a Pod was made from.
export const LABEL = "controller-revision-hash";
export const HASH = "metadata.labels.controller-revision-hash";

// The revision for today's template. It is made if it is new, and renumbered if it has come back.
fn record(owner) {
    owners::claim(owner, "ControllerRevision");
    let history = children("ControllerRevision").order_by(["revision"]);
    let newest = history.get(-1);
    let known = history.filter(|revision| pods::same_template(template_in(revision), owner.spec.template)).get(-1);
    if known == () {
        make(owner, (newest?.revision ?? 0) + 1)
    } else if known.revision < newest.revision {
        patch(known, #{ revision: newest.revision + 1 })
    } else {
        known
    }
}

fn template_in(revision) {
    revision.data.spec.template.merged(#{ "$patch": () })
}

// Deletes the oldest revisions beyond the owner's limit, except those in `kept` and those that a Pod was made from.
// A StatefulSet calls a revision by its name, and a DaemonSet by its hash.
fn trim(owner, kept) {
    let in_use = gather("Pod", HASH, #{ owner: owner.metadata.uid }).to_array() + kept;
    let unused = children("ControllerRevision").without("metadata.name", in_use).without(HASH, in_use);
    // A DaemonSet's limit counts the old revisions that are still in use too.
    let counted = if owner.kind == "DaemonSet" { count_children("ControllerRevision") - 1 } else { unused.len() };
    for revision in unused.order_by(["revision"]).take(counted - owner.spec.revisionHistoryLimit) {
        delete(revision);
    }
}

// The `name` and `hash` for a new revision of the owner's template, which is to be an object of this kind.
fn name_for(owner, kind) {
    let collisions = owner.status?.collisionCount ?? 0;
    let hash = short_hash([owner.kind, owner.spec.template, collisions]);
    let name = `${owner.metadata.name.sub_string(0, 240)}-${hash}`;
    if lookup(kind, name, #{ wake: false }) != () {
        set_status(#{ collisionCount: collisions + 1 });
        throw `the name ${name} belongs to another ${kind}; trying a different one`;
    }
    #{ name: name, hash: hash }
}

private fn make(owner, number) {
    let named = name_for(owner, "ControllerRevision");
    create(#{
        apiVersion: "apps/v1", kind: "ControllerRevision",
        metadata: #{
            name: named.name, ownerReferences: [owners::reference(owner)],
            labels: owner.get_path("spec.template.metadata.labels").plus(LABEL, named.hash),
            annotations: owner.metadata.annotations.only(["kubernetes.io/change-cause"]),
        },
        revision: number,
        data: #{ spec: #{ template: owner.spec.template + #{ "$patch": "replace" } } },
    })
}
