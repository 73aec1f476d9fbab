import "lib/testing" as t;

fn add_claim(name) { apply(t::claim(name, #{ storageClassName: "" })) }

fn test_claims_take_the_smallest_volumes_that_fit_and_never_the_same() {
    invariant("no volume is shared", || list("PersistentVolumeClaim").pluck("spec.volumeName").duplicates().is_empty());
    for size in [["huge", "9Gi"], ["large", "3Gi"], ["medium", "2Gi"], ["tiny", "1Mi"]] {
        apply(t::volume(size[0], size[1], #{}));
    }
    apply(t::volume("read-only", "1Gi", #{ accessModes: ["ReadOnlyMany"] }));
    settle();
    add_claim("a");
    add_claim("b");
    settle();
    assert_eq(list("PersistentVolumeClaim").pluck("spec.volumeName").order_by(), ["large", "medium"]);
}

fn test_late_binding_waits_for_a_pod() {
    let class = #{ provisioner: "kubernetes.io/no-provisioner", volumeBindingMode: "WaitForFirstConsumer" };
    apply(t::object("storage.k8s.io/v1", "StorageClass", "late", class));
    apply(t::volume("disk", "1Gi", #{ storageClassName: "late" }));
    apply(t::claim("data", #{ storageClassName: "late" }));
    settle();
    assert_eq(lookup("PersistentVolumeClaim", "data").status.phase, "Pending");
    apply(t::pod_using("data"));
    advance("1m");
    assert_eq([lookup("PersistentVolumeClaim", "data").spec.volumeName, t::serving().len()], ["disk", 1]);
}

fn test_a_deleted_claim_stays_while_a_pod_uses_it() {
    apply(t::volume("disk", "1Gi", #{}));
    add_claim("data");
    apply(t::pod_using("data"));
    advance("1m");
    delete(lookup("PersistentVolumeClaim", "data"));
    settle();
    assert_eq(count("PersistentVolumeClaim"), 1);
    delete(lookup("Pod", "user"));
    settle();
    assert_eq(count("PersistentVolumeClaim"), 0);
}

// Deletes the claim "data" as the manifests folder does, and gives the name of the volume that it had.
fn prune_claim() {
    let claim = t::annotate("PersistentVolumeClaim", "data", #{ "setpoint.local/pruned": "true" });
    delete(claim);
    settle();
    claim.spec.volumeName
}

fn use_claim(spec) {
    apply(t::claim("data", spec));
    let pod = apply(t::pod_using("data"));
    advance("1m");
    assert_eq(t::serving().len(), 1);
    delete(pod);
    advance("1m");
    lookup("PersistentVolumeClaim", "data")
}

fn test_hazard_a_pruned_claim_gets_its_volume_back_and_a_deleted_one_does_not() {
    use_claim(#{});
    let volume = prune_claim();
    assert_eq(lookup("PersistentVolume", volume).status.phase, "Released");
    let claim = use_claim(#{ resources: #{ requests: #{ storage: "2Gi" } } });
    assert_eq([claim.spec.volumeName, claim.status.capacity.storage, count("PersistentVolume")], [volume, "2Gi", 1]);
    delete(claim);
    settle();
    assert(use_claim(#{}).spec.volumeName != volume);
}

fn test_a_kept_volume_goes_only_to_a_claim_of_its_class() {
    apply(t::object("storage.k8s.io/v1", "StorageClass", "other", #{ provisioner: "setpoint.local/folder" }));
    use_claim(#{});
    let volume = prune_claim();
    assert(use_claim(#{ storageClassName: "other" }).spec.volumeName != volume);
    prune_claim();
    assert_eq(use_claim(#{}).spec.volumeName, volume);
}

fn test_a_volume_that_was_not_provisioned_returns_to_a_pruned_claim_too() {
    apply(t::volume("disk", "1Gi", #{}));
    use_claim(#{ storageClassName: "", volumeName: "disk" });
    prune_claim();
    assert_eq(use_claim(#{ storageClassName: "", volumeName: "disk" }).status.phase, "Bound");
}
