import "lib/testing" as t;

fn test_a_deleted_namespace_waits_for_everything_in_it_and_says_for_what() {
    apply(t::object("v1", "Namespace", "team", #{}));
    apply(t::workload("Deployment", #{}, #{}).merged(#{ metadata: #{ namespace: "team" } }));
    apply(t::object("v1", "ConfigMap", "held", #{ metadata: #{ namespace: "team", finalizers: ["example.com/hold"] } }));
    settle();
    delete(lookup("Namespace", "team"));
    advance("1m");
    let waiting = lookup("Namespace", "team").get_path("status.conditions[type=NamespaceFinalizersRemaining].message");
    assert_eq([waiting, count("*", #{ namespace: "team" })], ["Waiting for example.com/hold (1)", 1]);
    patch(lookup("ConfigMap", "held", #{ namespace: "team" }), #{ metadata: #{ finalizers: () } });
    settle();
    assert_eq(lookup("Namespace", "team"), ());
}

fn test_what_it_has_not_reached_yet_replaces_nothing_and_reports_no_error() {
    apply(t::object("v1", "Namespace", "team", #{}));
    apply(t::workload("Deployment", #{}, #{}).merged(#{ metadata: #{ namespace: "team" } }));
    settle();
    disable("namespace");
    delete(lookup("Namespace", "team"));
    for pod in list("Pod", #{ namespace: "team" }) { delete(pod); }
    advance("1m");
    assert_eq([count("Pod", #{ namespace: "team" }), errors()], [0, []]);
}

fn test_pods_stop_before_anything_else_goes() {
    let inside = #{ metadata: #{ namespace: "team" } };
    apply(t::object("v1", "Namespace", "team", #{}));
    apply(t::workload("Deployment", #{ "setpoint.local/simulate-stopping": "20s" }, #{}).merged(inside));
    apply(t::service(#{}).merged(inside));
    settle();
    delete(lookup("Namespace", "team"));
    advance("10s");
    assert_eq([count("Pod", #{ namespace: "team" }), count("Service", #{ namespace: "team" })], [1, 1]);
    advance("1m");
    assert_eq(lookup("Namespace", "team"), ());
}
