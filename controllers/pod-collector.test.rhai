import "lib/testing" as t;

fn start() {
    apply(t::node("a", #{}));
    apply(t::node("b", #{}));
    apply(t::pod("web", #{ spec: #{ nodeName: "a" } }));
    settle();
}

fn test_the_pods_of_a_deleted_node_go_after_a_grace() {
    start();
    delete(lookup("Node", "a"));
    advance(39);
    assert_eq(count("Pod"), 1);
    advance("3m");
    assert_eq(count("Pod"), 0);
}

fn test_a_node_that_comes_back_keeps_its_pods() {
    start();
    delete(lookup("Node", "a"));
    advance(20);
    apply(t::node("a", #{}));
    advance("3m");
    assert_eq(count("Pod"), 1);
}

fn test_a_deleted_pod_on_a_dead_node_goes_once_the_node_is_declared_out_of_service() {
    start();
    t::annotate("Node", "a", t::FAILS);
    advance("10m");
    assert(lookup("Pod", "web").is_terminating());
    let off = #{ key: "node.kubernetes.io/out-of-service", effect: "NoExecute" };
    t::change("Node", "a", #{ spec: #{ taints: lookup("Node", "a").spec.taints + [off] } });
    settle();
    assert_eq(count("Pod"), 0);
}
