import "lib/testing" as t;

fn addresses() {
    settle();
    [lookup("Service", "web")].pluck("status.loadBalancer.ingress.ip")
}

fn test_a_load_balancer_has_the_addresses_of_the_ready_nodes() {
    apply(t::node("a", #{}));
    apply(t::node("b", #{}));
    apply(t::service(#{ type: "LoadBalancer" }));
    assert_eq(addresses().len(), 2);
    t::annotate("Node", "a", t::FAILS);
    assert_eq(addresses(), [lookup("Node", "b")].pluck("status.addresses.address"));
    apply(t::service(#{ type: "ClusterIP" }));
    assert_eq(addresses(), []);
}
