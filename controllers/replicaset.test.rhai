import "lib/testing" as t;

fn test_hazard_no_pass_and_no_crash_makes_a_pod_too_many() {
    invariant("at most three Pods", || t::active().len() <= 3);
    apply(t::workload("ReplicaSet", #{}, #{ replicas: 3 }));
    settle();
    delete(t::active()[0]);
    settle();
    let status = lookup("ReplicaSet", "web").status;
    assert_eq([t::serving().len(), status.replicas, status.readyReplicas, status.fullyLabeledReplicas], [3, 3, 3, 3]);
}

fn test_it_adopts_a_matching_pod_and_releases_one_that_stops_matching() {
    apply(t::pod("stray", #{}));
    settle();
    apply(t::workload("ReplicaSet", #{}, #{ replicas: 1 }));
    settle();
    assert_eq(t::names("Pod"), ["stray"]);
    t::change("Pod", "stray", #{ metadata: #{ labels: #{ app: "other" } } });
    settle();
    assert_eq([count("Pod"), lookup("Pod", "stray").metadata.ownerReferences], [2, ()]);
}

fn test_it_gives_up_unready_pods_first_and_then_cheap_ones() {
    apply(t::pod("dear", #{}));
    apply(t::pod("cheap", #{ metadata: #{ annotations: #{ "controller.kubernetes.io/pod-deletion-cost": "-5" } } }));
    apply(t::pod("unready", #{ metadata: #{ annotations: t::UNREADY } }));
    settle();
    for (left, at) in [["cheap", "dear"], ["dear"]] {
        apply(t::workload("ReplicaSet", #{}, #{ replicas: 2 - at }));
        settle();
        assert_eq(t::names("Pod"), left);
    }
}

fn test_a_pod_is_available_only_after_min_ready_seconds() {
    apply(t::workload("ReplicaSet", #{}, #{ replicas: 1, minReadySeconds: 60 }));
    advance(59);
    assert_eq(lookup("ReplicaSet", "web").status.availableReplicas ?? 0, 0);
    advance(30);
    assert_eq(lookup("ReplicaSet", "web").status.availableReplicas, 1);
}

fn test_hazard_pods_that_fail_at_once_are_replaced_ever_more_slowly_and_few_are_kept() {
    may_vary("Pod");
    invariant("few failed Pods are kept", || count("Pod") <= 8);
    apply(t::workload("ReplicaSet", t::FAILS, #{ replicas: 1 }));
    advance("20m");
    let made = list("Pod").pluck("metadata.creationTimestamp").order_by().map(|at| time(at));
    assert(made[-1] > now() - 310, "it keeps trying");
    assert_eq(count("Pod"), 6);
}

fn test_a_refusal_shows_as_a_condition_until_it_ends() {
    apply(t::object("v1", "ResourceQuota", "few", #{ spec: #{ hard: #{ pods: "1" } } }));
    settle();
    apply(t::workload("ReplicaSet", #{}, #{ replicas: 2 }));
    advance("1m");
    assert_eq([count("Pod"), t::reason("ReplicaSet", "web", "ReplicaFailure")], [1, "FailedCreate"]);
    delete(lookup("ResourceQuota", "few"));
    advance("20m");
    assert_eq([count("Pod"), t::reason("ReplicaSet", "web", "ReplicaFailure")], [2, ()]);
}
