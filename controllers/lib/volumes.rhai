// What the controllers of claims and volumes share.

// Set by the scheduler on a claim whose volume is to be made where its first Pod will run.
export const SELECTED_NODE = "volume.kubernetes.io/selected-node";
export const LOCAL_PROVISIONER = "setpoint.local/folder";

// The newest StorageClass that is marked as the default, or `()`.
fn default_class() {
    let marked = #{ "metadata.annotations[storageclass.kubernetes.io/is-default-class]": "true" };
    list("StorageClass", #{ fields: marked }).order_by([#{ highest: "metadata.creationTimestamp" }]).get(0)
}

// The volumes that are this claim's to take: one that was kept when an earlier claim of its name was pruned, and
// those whose `claimRef` names this very claim.
fn reserved_for(claim) { kept_for(claim) + naming(claim).where("spec.claimRef.uid", [(), claim.metadata.uid]) }

// The same, even under a user's copy of this module whose `reserved_for` knows nothing of kept volumes.
fn available_to(claim) { (kept_for(claim) + reserved_for(claim)).distinct() }

private fn naming(claim) {
    let fields = #{ "spec.claimRef.name": claim.metadata.name, "spec.claimRef.namespace": claim.metadata.namespace };
    list("PersistentVolume", #{ fields: fields })
}

private fn kept_for(claim) {
    let kept = naming(claim).without("spec.claimRef.uid", [(), claim.metadata.uid]).filter(|volume| returns_to(volume, claim));
    kept.order_by([#{ highest: "metadata.creationTimestamp" }]).take(1)
}

// A claim that names another volume, or another class, has asked for other data.
private fn returns_to(volume, claim) {
    volume.metadata.annotations?["setpoint.local/kept-for"] == volume.spec.claimRef.uid
        && !volume.is_terminating()
        && claim.spec.volumeName.or_unset() in [(), volume.metadata.name]
        && (volume.spec.storageClassName ?? "") == (claim.spec.storageClassName ?? "")
        && volume.spec.volumeMode == claim.spec.volumeMode
}
