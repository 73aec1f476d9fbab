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
