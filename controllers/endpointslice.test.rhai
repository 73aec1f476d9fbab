import "lib/testing" as t;

fn slices() { list("EndpointSlice", #{ labels: "kubernetes.io/service-name=web" }) }

fn test_a_stopping_pod_still_serves_but_is_not_ready() {
    apply(t::service(#{}));
    apply(t::pod("a", #{ metadata: #{ annotations: #{ "setpoint.local/simulate-stopping": "30s" } } }));
    settle();
    delete(lookup("Pod", "a"));
    settle();
    assert_eq(slices().pluck("endpoints.conditions"), [#{ ready: false, serving: true, terminating: true }]);
    advance("1m");
    assert_eq([slices().len(), slices().pluck("endpoints")], [1, []]);
}

fn test_a_named_port_gives_a_slice_for_each_number() {
    apply(t::service(#{ ports: [#{ port: 80, targetPort: "http" }] }));
    for port in [8080, 9090] {
        let container = #{ name: "main", image: "web:1", ports: [#{ name: "http", containerPort: port }] };
        apply(t::pod(`on-${port}`, #{ spec: #{ containers: [container] } }));
    }
    settle();
    assert_eq(slices().pluck("ports.port").order_by(), [8080, 9090]);
}

fn test_an_endpoint_names_its_nodes_zone() {
    apply(t::node("a", #{ metadata: #{ labels: #{ "topology.kubernetes.io/zone": "east" } } }));
    settle();
    apply(t::service(#{}));
    apply(t::pod("a", #{}));
    settle();
    assert_eq(slices().pluck("endpoints.zone"), ["east"]);
}
