import "lib/testing" as t;

fn mirrored() { list("EndpointSlice", #{ labels: "kubernetes.io/service-name=web" }).pluck("endpoints.addresses").order_by() }

fn test_endpoints_are_mirrored_in_both_families_unless_they_opt_out() {
    apply(t::service(#{ selector: () }));
    let subset = #{ addresses: [#{ ip: "192.0.2.1" }, #{ ip: "2001:db8::1" }], ports: [#{ port: 80 }] };
    apply(t::object("v1", "Endpoints", "web", #{ subsets: [subset] }));
    settle();
    assert_eq(mirrored(), ["192.0.2.1", "2001:db8::1"]);
    t::change("Endpoints", "web", #{ metadata: #{ labels: #{ "endpointslice.kubernetes.io/skip-mirror": "true" } } });
    settle();
    assert_eq(mirrored(), []);
}
