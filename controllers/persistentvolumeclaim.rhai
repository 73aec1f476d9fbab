// Binds each claim to a volume: the one that it names or that is reserved for it, else the smallest
// that fits. A deleted claim stays for as long as a Pod uses it. One that is pruned from the manifests
// folder gets its retained volume back when it returns; one that is deleted in any other way starts afresh.

import "lib/finalizers" as finalizers;
import "lib/owners" as owners;
import "lib/pods" as pods;
import "lib/volumes" as volumes;

// One claim at a time, so that they do not all reach for the same volume.
const CONTROLS = #{ apiVersion: "v1", kind: "PersistentVolumeClaim", serial: true };

// The folder puts the first on each claim that it prunes, directly or with its Namespace or owner.
const PRUNED = "setpoint.local/pruned";
// On a volume: the uid of the pruned claim whose successor may have it.
const KEPT_FOR = "setpoint.local/kept-for";

fn reconcile(claim) {
    if claim.is_terminating() {
        keep_volume_if_pruned(claim);
        let using = pods::UNFINISHED + #{ "spec.volumes.persistentVolumeClaim.claimName": claim.metadata.name };
        let users = list("Pod", #{ fields: using, wake: ["spec.nodeName"] }) + owners_running(claim);
        if users.without("spec.nodeName", ()).is_empty() {
            finalizers::release(claim, "kubernetes.io/pvc-protection");
        }
    } else if claim.spec.volumeName.or_unset() != () {
        follow_name(claim);
    } else {
        let volume = volumes::available_to(claim).find(|volume| is_big_enough(volume, claim)) ?? best_fit(claim);
        if volume != () { bind(claim, volume); }
    }
}

fn keep_volume_if_pruned(claim) {
    // A Pod owns an ephemeral claim, and a StatefulSet one that it was told to delete: neither's data is meant to last.
    if claim.metadata.annotations?[PRUNED] == () || owners::controller_of(claim)?.kind in ["Pod", "StatefulSet"] {
        return;
    }
    let retained = #{ "spec.claimRef.uid": claim.metadata.uid, "spec.persistentVolumeReclaimPolicy": #{ not: "Delete" } };
    for volume in volumes::available_to(claim).where(retained) {
        patch(volume, #{ metadata: #{ annotations: #{}.plus(KEPT_FOR, claim.metadata.uid) } });
    }
}

// A Pod does not name its ephemeral claims; it owns them.
fn owners_running(claim) {
    [claim].pluck("metadata.ownerReferences[kind=Pod]").map(|owner| resolve(owner)).where(pods::UNFINISHED)
}

fn follow_name(claim) {
    let name = claim.spec.volumeName;
    let volume = resolve(#{ kind: "PersistentVolume", name: name });
    let reserved = volumes::available_to(claim).where("metadata.name", name).get(0);
    if reserved != () || (volume != () && volume.spec.claimRef == () && fits(volume, claim)) {
        bind(claim, reserved ?? volume);
    } else if claim.status?.phase != "Pending" && volume?.spec?.claimRef?.uid != claim.metadata.uid {
        set_status(#{ phase: "Lost" });
        warn("ClaimLost", `The volume ${name} is gone or belongs to another claim`);
    } else if volume != () {
        warn("VolumeMismatch", `The volume ${name} is taken, or differs in class, size, access modes or volume mode`);
    }
}

fn best_fit(claim) {
    if claim.spec.storageClassName == () && volumes::default_class() != () {
        claim = patch(claim, #{ spec: #{ storageClassName: volumes::default_class().metadata.name } });
    }
    let class_name = claim.spec.storageClassName.or_unset();
    let class = if class_name != () { resolve(#{ kind: "StorageClass", name: class_name }) };
    if class?.volumeBindingMode == "WaitForFirstConsumer" {
        // The scheduler reserves a volume once it knows the Node, and that wakes this claim.
        event("WaitForFirstConsumer", "Waiting for a Pod to use this claim");
        return;
    }
    let free = list("PersistentVolume", #{ labels: claim.spec.selector ?? #{}, fields: #{ "spec.claimRef": () } });
    let fitting = free.filter(|volume| fits(volume, claim));
    if fitting.is_empty() && class == () {
        event("FailedBinding", "No free volume fits this claim, and it has no StorageClass to make one");
    }
    // Volumes that can do more are kept for the claims that need it.
    let ranked = fitting.map(|volume| #{
        modes: volume.spec.accessModes.len(), size: quantity(volume.spec.capacity.storage).to_float(), volume: volume,
    });
    ranked.order_by(["modes", "size"]).get(0)?.volume
}

fn fits(volume, claim) {
    !volume.is_terminating()
        && is_big_enough(volume, claim)
        && (volume.spec.storageClassName ?? "") == (claim.spec.storageClassName ?? "")
        && volume.spec.volumeMode == claim.spec.volumeMode
        && claim.spec.accessModes.except(volume.spec.accessModes).is_empty()
}

fn is_big_enough(volume, claim) {
    quantity(volume.spec.capacity.storage) >= quantity(claim.spec.resources.requests.storage)
}

// The volume is written first. If Setpoint stops there, the next pass finds it reserved and carries on.
fn bind(claim, volume) {
    let changes = #{ spec: #{ claimRef: owners::pointer_to(claim) } };
    if volume.metadata.annotations?[KEPT_FOR] != () {
        changes.metadata = #{ annotations: #{ "setpoint.local/kept-for": () } };
        event("VolumeReturned", `Has the volume ${volume.metadata.name} back, which was kept when this claim was pruned`);
    }
    patch(volume, changes);
    patch(claim, #{
        metadata: #{ annotations: #{ "pv.kubernetes.io/bind-completed": "yes" } },
        spec: #{ volumeName: volume.metadata.name },
    });
    set_status(#{ phase: "Bound", accessModes: volume.spec.accessModes, capacity: volume.spec.capacity });
}
