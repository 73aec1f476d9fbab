import "lib/testing" as t;

fn limit(fields) { apply(t::object("v1", "LimitRange", "limits", #{ spec: #{ limits: [fields] } })) }
fn pod(name, resources) { t::pod(name, #{ spec: #{ containers: [#{ name: "main", image: "web:1", resources: resources }] } }) }
fn cpu(amount) { #{ requests: #{ cpu: amount } } }

fn test_a_limit_range_fills_in_and_bounds_amounts() {
    limit(#{ type: "Container", "default": #{ cpu: "500m" }, max: #{ cpu: "1" }, maxLimitRequestRatio: #{ cpu: "2" } });
    let filled = apply(pod("a", #{}));
    assert_eq(filled.spec.containers[0].resources, #{ limits: #{ cpu: "500m" }, requests: #{ cpu: "500m" } });
    assert_eq(filled.status.qosClass, "Burstable");
    assert_eq(filled.metadata.annotations["kubernetes.io/limit-ranger"],
        "LimitRanger plugin set: cpu request for container main; cpu limit for container main");
    apply(pod("b", cpu("250m")));
    assert_refused(pod("c", cpu("249m")), "may be 2 times the request");
    assert_refused(pod("c", #{ limits: #{ cpu: "2" } }), "maximum cpu usage per Container is 1, but the limit is 2");
}

fn test_pods_and_claims_have_bounds_of_their_own() {
    limit(#{ type: "Pod", min: #{ cpu: "200m" } });
    assert_refused(pod("a", cpu("199m")), "minimum cpu usage per Pod is 200m");
    apply(pod("a", cpu("200m")));
    limit(#{ type: "PersistentVolumeClaim", max: #{ storage: "512Mi" } });
    assert_refused(t::claim("data", #{}), "maximum storage usage per PersistentVolumeClaim is 512Mi");
}

fn test_a_workload_is_stored_and_gets_its_pods_once_the_bound_allows() {
    limit(#{ type: "Container", min: #{ cpu: "200m" } });
    apply(t::workload("ReplicaSet", #{}, #{}));
    settle();
    assert_eq([count("Pod"), t::reason("ReplicaSet", "web", "ReplicaFailure")], [0, "FailedCreate"]);
    limit(#{ type: "Container", min: #{ cpu: "100m" } });
    settle();
    assert_eq(count("Pod"), 1);
}
