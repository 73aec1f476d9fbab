import "lib/testing" as t;

fn start(annotations, spec) {
    apply(t::workload("Deployment", annotations, #{ replicas: 4 }));
    apply(t::object("policy/v1", "PodDisruptionBudget", "web", #{ spec: spec + #{ selector: #{ matchLabels: #{ app: "web" } } } }));
    advance("1m");
}

fn status() { lookup("PodDisruptionBudget", "web").status }

fn can_evict() {
    try { evict(t::serving()[0]); } catch { return false; }
    true
}

fn test_a_percentage_is_of_the_intended_replicas_and_rounds_up() {
    start(#{}, #{ minAvailable: "30%" });
    assert_eq([status().expectedPods, status().desiredHealthy, status().disruptionsAllowed], [4, 2, 2]);
}

fn test_the_next_eviction_waits_until_the_last_is_made_good() {
    start(#{ "setpoint.local/simulate-after": "40s" }, #{ maxUnavailable: 1 });
    assert(can_evict());
    assert(!can_evict());
    advance(20);
    assert(!can_evict());
    advance("1m");
    assert_eq(status().disruptionsAllowed, 1);
}
