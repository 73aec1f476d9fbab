import "lib/testing" as t;

fn used() {
    advance("1m");
    lookup("ResourceQuota", "team").status.used
}

fn test_usage_follows_the_objects_and_finished_pods_are_free() {
    let hard = #{ pods: "5", "requests.cpu": "1", "requests.storage": "5Gi", "count/deployments.apps": "1" };
    apply(t::object("v1", "ResourceQuota", "team", #{ spec: #{ hard: hard } }));
    settle();
    apply(t::workload("Deployment", #{}, #{ replicas: 2 }));
    apply(t::pod("done", #{ metadata: #{ annotations: t::FAILS } }));
    apply(t::claim("data", #{}));
    assert_eq(used(), #{ pods: "2", "requests.cpu": "200m", "requests.storage": "1Gi", "count/deployments.apps": "1" });
    delete(lookup("Deployment", "web"));
    assert_eq(used(), #{ pods: "0", "requests.cpu": "0", "requests.storage": "1Gi", "count/deployments.apps": "0" });
}

fn test_a_scope_narrows_what_counts() {
    apply(t::pod("lasting", #{}));
    apply(t::pod("limited", #{ spec: #{ activeDeadlineSeconds: 3600 } }));
    apply(t::object("v1", "ResourceQuota", "team", #{ spec: #{ hard: #{ pods: "5" }, scopes: ["Terminating"] } }));
    assert_eq(used(), #{ pods: "1" });
}
