import "lib/testing" as t;

// The test plays the agent of Node "a". The simulated Node "b" stays healthy.
fn start() {
    apply(t::node("b", #{}));
    apply(t::node("a", #{ metadata: #{ annotations: #{ "setpoint.local/simulate": "manual" } } }));
    report([#{ type: "Ready", status: "True" }]);
}

fn report(conditions) {
    patch(lookup("Node", "a"), #{ status: #{ conditions: conditions } }, #{ subresource: "status" });
    settle();
}

fn renew_lease() {
    let renewed = timestamp(now());
    renewed.replace("Z", ".000000Z");
    apply(t::object("coordination.k8s.io/v1", "Lease", "a", #{ metadata: #{ namespace: "kube-node-lease" }, spec: #{ renewTime: renewed } }));
}

fn health() { lookup("Node", "a").get_path("status.conditions[type=Ready].status") }
fn taints(name) { (lookup("Node", name).spec?.taints ?? []).map(|taint| `${taint.key.split("/")[1]}:${taint.effect}`).order_by() }

fn test_a_node_that_stops_renewing_its_lease_becomes_unreachable_and_can_recover() {
    start();
    for _round in 0..6 {
        renew_lease();
        advance(30);
    }
    assert_eq([health(), taints("a")], ["True", []]);
    advance("5m");
    assert_eq([health(), taints("a")], ["Unknown", ["unreachable:NoExecute", "unreachable:NoSchedule"]]);
    renew_lease();
    report([#{ type: "Ready", status: "True" }]);
    assert_eq([health(), taints("a")], ["True", []]);
}

fn test_hazard_no_node_is_declared_dead_because_the_machine_slept_or_its_clock_jumped() {
    start();
    for jump in ["8h", "-3h", "1d"] {
        renew_lease();
        settle();
        jump_clock(jump);
        advance(20);
        assert_eq([health(), taints("a")], ["True", []]);
    }
    advance("5m");
    assert_eq(health(), "Unknown");
}

fn test_conditions_and_a_cordon_become_taints() {
    start();
    t::change("Node", "a", #{ spec: #{ unschedulable: true } });
    report([#{ type: "Ready", status: "True" }, #{ type: "DiskPressure", status: "True" }]);
    assert_eq(taints("a"), ["disk-pressure:NoSchedule", "unschedulable:NoSchedule"]);
}

fn test_when_every_node_is_dead_pods_turn_unready_but_are_not_evicted() {
    apply(t::pod("web", #{}));
    settle();
    t::annotate("Node", "simulated", t::FAILS);
    advance("10m");
    assert_eq([t::active().len(), t::serving().len(), taints("simulated")], [1, 0, ["unreachable:NoSchedule"]]);
}
