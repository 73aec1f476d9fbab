import "lib/testing" as t;

fn test_a_claim_gets_one_volume_on_the_node_of_its_first_pod() {
    invariant("one volume", || count("PersistentVolume") <= 1);
    apply(t::claim("data", #{}));
    settle();
    assert_eq(count("PersistentVolume"), 0);
    apply(t::pod_using("data"));
    advance("1m");
    assert_eq(list("PersistentVolume").pluck("spec.nodeAffinity.required.nodeSelectorTerms.matchExpressions.values"), ["simulated"]);
    assert_eq(t::serving().len(), 1);
}

fn test_the_reclaim_policy_delete_removes_the_volume_with_its_claim() {
    apply(t::object("storage.k8s.io/v1", "StorageClass", "scratch", #{ provisioner: "setpoint.local/folder" }));
    let claim = apply(t::claim("data", #{ storageClassName: "scratch" }));
    advance("1m");
    assert_eq(list("PersistentVolume").pluck("status.phase"), ["Bound"]);
    delete(claim);
    settle();
    assert_eq(count("PersistentVolume"), 0);
}

fn test_a_claim_can_grow_if_its_class_allows() {
    let class = #{ provisioner: "setpoint.local/folder", allowVolumeExpansion: true };
    apply(t::object("storage.k8s.io/v1", "StorageClass", "elastic", class));
    apply(t::claim("data", #{ storageClassName: "elastic" }));
    advance("1m");
    t::change("PersistentVolumeClaim", "data", #{ spec: #{ resources: #{ requests: #{ storage: "2Gi" } } } });
    settle();
    assert_eq(lookup("PersistentVolumeClaim", "data").status.capacity.storage, "2Gi");
}
