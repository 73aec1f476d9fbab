import "lib/testing" as t;

// Each Pod requests 100m and the target is 50%, so each 50m of load calls for one replica.
fn start(spec) {
    let cpu = #{ type: "Resource", resource: #{ name: "cpu", target: #{ type: "Utilization", averageUtilization: 50 } } };
    let target = #{ apiVersion: "apps/v1", kind: "Deployment", name: "web" };
    apply(t::workload("Deployment", #{}, #{ replicas: 2 }));
    load("100m");
    let usual = #{ scaleTargetRef: target, maxReplicas: 6, metrics: [cpu] };
    apply(t::object("autoscaling/v2", "HorizontalPodAutoscaler", "web", #{ spec: usual + spec }));
    settle();
}

fn load(cpu) { t::annotate("Deployment", "web", #{ "setpoint.local/simulate-cpu": cpu }) }
fn replicas() { lookup("Deployment", "web").spec.replicas }
fn reason(type) { t::reason("HorizontalPodAutoscaler", "web", type) }

fn replicas_under(cpu, length) {
    load(cpu);
    advance(length);
    replicas()
}

fn test_it_grows_at_once_and_shrinks_after_five_minutes() {
    start(#{});
    assert_eq(replicas_under("200m", "1m"), 4);
    assert_eq(replicas_under("50m", "4m"), 4);
    assert_eq(replicas_under("50m", "12m"), 1);
}

fn test_it_ignores_a_load_within_the_tolerance_and_stops_at_the_maximum() {
    start(#{});
    assert_eq(replicas_under("108m", "1m"), 2);
    assert_eq([replicas_under("5", "2m"), reason("ScalingLimited")], [6, "TooManyReplicas"]);
}

fn test_a_policy_paces_the_growth() {
    start(#{ behavior: #{ scaleUp: #{ policies: [#{ type: "Pods", value: 1, periodSeconds: 60 }] } } });
    let started = now();
    invariant("one a minute", || replicas() <= 3 + (now() - started) / 60);
    assert_eq(replicas_under("5", "6m"), 6);
}

fn test_the_metric_that_asks_for_most_decides() {
    let metrics = [["cpu", "50m"], ["memory", "1Gi"]].map(|pair| #{
        type: "Resource", resource: #{ name: pair[0], target: #{ type: "AverageValue", averageValue: pair[1] } },
    });
    start(#{ metrics: metrics });
    t::annotate("Deployment", "web", #{ "setpoint.local/simulate-memory": "3Gi" });
    assert_eq(replicas_under("100m", "1m"), 3);
}

fn test_a_target_scaled_to_zero_stays_there() {
    start(#{});
    t::change("Deployment", "web", #{ spec: #{ replicas: 0 } });
    assert_eq([replicas_under("5", "1m"), reason("ScalingActive")], [0, "ScalingDisabled"]);
}

fn test_a_missing_target_is_reported() {
    start(#{ scaleTargetRef: #{ apiVersion: "apps/v1", kind: "StatefulSet", name: "none" } });
    assert_eq(reason("AbleToScale"), "FailedGetScale");
}

fn overload_each_pod() {
    for name in t::names("Pod") { t::annotate("Pod", name, t::UNREADY + #{ "setpoint.local/simulate-cpu": "100m" }); }
}

fn test_pods_that_the_load_has_made_unready_count() {
    start(#{});
    advance("6m");
    overload_each_pod();
    advance("1m");
    assert(replicas() >= 4, `${replicas()} replicas`);
}

fn test_pods_that_were_never_ready_for_long_do_not() {
    start(#{});
    overload_each_pod();
    advance("10m");
    assert_eq([replicas(), reason("ScalingActive")], [2, "FailedGetResourceMetric"]);
}

fn test_a_request_for_the_whole_pod_is_what_a_percentage_is_of() {
    start(#{});
    let spec = #{ resources: #{ requests: #{ cpu: "200m" } }, containers: [#{ name: "main", image: "web:1" }] };
    t::change("Deployment", "web", #{ spec: #{ template: #{ spec: spec } } });
    advance("1m");
    assert_eq(replicas_under("400m", "2m"), 4);
}

fn test_two_autoscalers_of_the_same_pods_both_stand_still_until_one_goes() {
    start(#{});
    let spec = lookup("HorizontalPodAutoscaler", "web").spec;
    apply(t::object("autoscaling/v2", "HorizontalPodAutoscaler", "second", #{ spec: spec }));
    assert_eq([replicas_under("200m", "2m"), reason("ScalingActive")], [2, "AmbiguousSelector"]);
    delete(lookup("HorizontalPodAutoscaler", "second"));
    assert_eq(replicas_under("200m", "2m"), 4);
}
