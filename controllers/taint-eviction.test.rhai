import "lib/testing" as t;

fn test_pods_go_as_their_tolerations_run_out() {
    let tolerating = |seconds| #{ spec: #{ tolerations: [#{ key: "leave", operator: "Exists", effect: "NoExecute", tolerationSeconds: seconds }] } };
    apply(t::pod("at-once", #{}));
    apply(t::pod("later", tolerating.call(120)));
    apply(t::pod("never", tolerating.call(())));
    settle();
    t::change("Node", "simulated", #{ spec: #{ taints: [#{ key: "leave", effect: "NoExecute" }] } });
    advance(100);
    assert_eq(t::names("Pod"), ["later", "never"]);
    restart();
    advance(60);
    assert_eq(t::names("Pod"), ["never"]);
}

fn test_a_dead_nodes_pods_are_replaced_after_five_minutes() {
    apply(t::node("a", #{}));
    settle();
    apply(t::workload("ReplicaSet", #{}, #{ replicas: 1 }));
    settle();
    apply(t::node("b", #{}));
    t::annotate("Node", "a", t::FAILS);
    advance(299);
    assert_eq(t::active().pluck("spec.nodeName"), ["a"]);
    advance("1m");
    assert_eq(t::serving().pluck("spec.nodeName"), ["b"]);
}
