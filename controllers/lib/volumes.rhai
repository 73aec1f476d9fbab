// What the controllers of claims and volumes share.

// Set by the scheduler on a claim whose volume is to be made where its first Pod will run.
export const SELECTED_NODE = "volume.kubernetes.io/selected-node";
export const LOCAL_PROVISIONER = "setpoint.local/folder";

// The newest StorageClass that is marked as the default, or `()`.
fn default_class() {
    let marked = #{ "metadata.annotations[storageclass.kubernetes.io/is-default-class]": "true" };
    list("StorageClass", #{ fields: marked }).order_by([#{ highest: "metadata.creationTimestamp" }]).get(0)
}

// The volumes whose `claimRef` names this claim, and not an earlier one of the same name.
fn reserved_for(claim) {
    let fields = #{ "spec.claimRef.name": claim.metadata.name, "spec.claimRef.namespace": claim.metadata.namespace };
    list("PersistentVolume", #{ fields: fields }).where("spec.claimRef.uid", [(), claim.metadata.uid])
}
