import "lib/testing" as t;

fn listed(field) { [lookup("Endpoints", "web")].pluck(`subsets.${field}.targetRef.name`) }

fn test_pods_are_listed_by_readiness_until_they_stop() {
    apply(t::service(#{}));
    apply(t::pod("ready", #{ metadata: #{ annotations: #{ "setpoint.local/simulate-stopping": "30s" } } }));
    apply(t::pod("unready", #{ metadata: #{ annotations: t::UNREADY } }));
    settle();
    assert_eq([listed("addresses"), listed("notReadyAddresses")], [["ready"], ["unready"]]);
    delete(lookup("Pod", "ready"));
    settle();
    assert_eq(listed("addresses"), []);
    delete(lookup("Service", "web"));
    advance("1m");
    assert_eq(lookup("Endpoints", "web"), ());
}

fn test_a_headless_service_can_publish_unready_pods_under_their_hostnames() {
    apply(t::service(#{ clusterIP: "None", publishNotReadyAddresses: true }));
    apply(t::pod("a", #{ metadata: #{ annotations: t::UNREADY }, spec: #{ hostname: "first", subdomain: "web" } }));
    settle();
    assert_eq(lookup("Endpoints", "web").subsets.pluck("addresses.hostname"), ["first"]);
}
