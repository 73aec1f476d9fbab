import "lib/testing" as t;

fn test_it_keeps_the_number_and_releases_a_pod_that_stops_matching() {
    apply(t::object("v1", "ReplicationController", "web", #{ spec: #{ replicas: 2, template: t::template(#{}) } }));
    settle();
    patch(t::active()[0], #{ metadata: #{ labels: #{ app: "other" } } });
    settle();
    assert_eq([count("Pod"), lookup("ReplicationController", "web").status.readyReplicas], [3, 2]);
}
