import "lib/testing" as t;

fn start(annotations, spec) {
    for name in ["a", "b", "c"] {
        apply(t::node(name, #{ metadata: #{ labels: #{ disk: "ssd" } } }));
    }
    settle();
    apply(t::workload("DaemonSet", annotations, spec));
    advance("1m");
}

fn release(annotations) {
    t::release("DaemonSet", "2", annotations);
    advance("3m");
}

fn served() { t::serving().pluck("spec.nodeName").distinct().order_by() }
fn status() { lookup("DaemonSet", "web").status }
fn taint(node, effect) { t::change("Node", node, #{ spec: #{ taints: [#{ key: "reserved", effect: effect }] } }) }

fn test_pods_follow_the_nodes_that_fit() {
    invariant("one Pod for each Node", || t::active().pluck("spec.nodeName").duplicates().is_empty());
    start(#{}, #{ template: #{ spec: #{ nodeSelector: #{ disk: "ssd" } } } });
    t::change("Node", "a", #{ metadata: #{ labels: #{ disk: "hdd" } } });
    apply(t::node("d", #{ metadata: #{ labels: #{ disk: "ssd" } }, spec: #{ unschedulable: true } }));
    settle();
    assert_eq([served(), status().desiredNumberScheduled, status().numberAvailable], [["b", "c", "d"], 3, 3]);
}

fn test_a_pod_may_stay_under_no_schedule_but_not_under_no_execute() {
    start(#{}, #{});
    taint("a", "NoSchedule");
    taint("b", "NoExecute");
    settle();
    assert_eq([served(), status().desiredNumberScheduled, status().numberMisscheduled], [["a", "c"], 1, 1]);
}

fn test_an_update_takes_one_node_at_a_time() {
    start(t::SLOW, #{});
    invariant("two Nodes are served", || served().len() >= 2);
    invariant("no Node has two Pods", || count("Pod") <= 3);
    release(t::SLOW);
    assert_eq([t::versions(), status().updatedNumberScheduled], [["2", "2", "2"], 3]);
}

fn test_a_surging_update_leaves_no_node_unserved() {
    start(t::SLOW, #{ updateStrategy: #{ rollingUpdate: #{ maxSurge: 1, maxUnavailable: 0 } } });
    invariant("every Node is served", || served().len() == 3);
    invariant("the surge is one", || t::active().len() <= 4);
    release(t::SLOW);
    assert_eq(t::versions(), ["2", "2", "2"]);
}

fn test_a_broken_update_stops_at_the_first_node() {
    start(#{}, #{});
    release(t::UNREADY);
    assert_eq([t::versions(), status().numberUnavailable], [["2"], 1]);
}

fn test_on_delete_replaces_only_a_pod_that_has_gone_or_failed() {
    start(#{}, #{ updateStrategy: #{ type: "OnDelete" } });
    release(#{});
    t::annotate("Pod", t::names("Pod")[0], t::FAILS);
    advance("1m");
    assert_eq([t::versions(), count("Pod")], [["2"], 3]);
}

fn test_an_old_pod_that_turns_unready_beside_its_successor_goes() {
    apply(t::workload("DaemonSet", #{}, #{ updateStrategy: #{ rollingUpdate: #{ maxSurge: 1, maxUnavailable: 0 } } }));
    settle();
    let old = t::names("Pod")[0];
    t::release("DaemonSet", "2", t::UNREADY);
    advance("1m");
    assert_eq(count("Pod"), 2);
    t::annotate("Pod", old, t::UNREADY);
    advance("1m");
    assert_eq([t::versions(), count("Pod")], [["2"], 1]);
}
