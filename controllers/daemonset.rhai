// Keeps one Pod of a DaemonSet on each Node that its template fits, and none on any other.
// An update replaces them a few Nodes at a time, either in place or by starting the new Pod first.

import "lib/backoff" as backoff;
import "lib/owners" as owners;
import "lib/pods" as pods;
import "lib/revisions" as revisions;

const CONTROLS = #{ apiVersion: "apps/v1", kind: "DaemonSet", max_objects: 1_000_000 };

fn reconcile(set) {
    if set.is_terminating() {
        return;
    }
    owners::claim(set, "Pod");
    let goal = goal_of(set);

    // `each` remembers what it saw, and looks again only at the Nodes where something has changed.
    let nodes = each("Node", #{ wake: ["metadata.labels", "spec.taints"] }, |node| look_at(node, goal));
    report(nodes);
    clear_away(nodes);

    // For each Node, a Pod.
    start_on(nodes.where(#{ wanted: true, vacant: true }).take(pods::BURST), goal);

    if set.spec.updateStrategy.type == "RollingUpdate" {
        let limits = set.spec.updateStrategy.rollingUpdate;
        if goal.surges { roll_by_surge(nodes, goal, limits.maxSurge) } else { roll_in_place(nodes, limits.maxUnavailable) }
    }
    revisions::trim(set, [goal.hash]);
}

// ---- Looking

// What there is on one Node, and what there should be. A Pod is "new" if it has today's template, and else "old".
fn look_at(node, goal) {
    let here = pods_on(node.metadata.name);
    let active = here.where(pods::ACTIVE);
    let kept = if node.admits(goal.spec_to_stay) { without_twins(active, goal) } else { [] };
    let old_pod = kept.find(|pod| !is_updated(pod, goal));
    let new_pod = kept.find(|pod| is_updated(pod, goal));
    #{
        name: node.metadata.name,
        wanted: node.admits(goal.pod.spec),
        occupied: !here.is_empty(),
        // A Pod that is stopping still holds its Node, unless the strategy allows two at once.
        vacant: here.all(|pod| goal.surges && pod.is_terminating()),
        ready: kept.some(|pod| pod.satisfies(pods::READY)),
        old_pod: old_pod,
        old_state: state_of(old_pod, goal),
        new_state: state_of(new_pod, goal),
        surplus: active.filter(|pod| pod !in kept).or_unset(),
    }
}

// A Node keeps its most useful Pod. While surging, it keeps one old Pod and one new one.
fn without_twins(active, goal) {
    if active.len() < 2 {
        return active;
    }
    let kept = [];
    for pod in pods::least_useful_first(active) {
        kept = kept.filter(|other| goal.surges && is_updated(other, goal) != is_updated(pod, goal)) + [pod];
    }
    kept
}

fn is_updated(pod, goal) { pod.metadata.labels?[revisions::LABEL] == goal.hash }

// A Pod is "up" once it is available, which is `minReadySeconds` after it has turned ready.
fn state_of(pod, goal) {
    if pod == () { "none" } else if pods::is_available(pod, goal.min_ready_seconds) { "up" } else { "down" }
}

fn report(nodes) {
    let wanted = nodes.where(#{ wanted: true });
    set_status(#{
        desiredNumberScheduled: wanted.len(),
        currentNumberScheduled: wanted.count(#{ occupied: true }),
        numberMisscheduled: nodes.count(#{ wanted: false, occupied: true }),
        // A Node counts as updated only once its old Pod is on the way out.
        updatedNumberScheduled: wanted.count(#{ old_state: "none", new_state: ["up", "down"] }),
        numberReady: wanted.count(#{ ready: true }),
        numberAvailable: wanted.len() - unserved(nodes),
        numberUnavailable: unserved(nodes),
    });
}

// How many Nodes should have an available Pod, and have none.
fn unserved(nodes) {
    nodes.count(#{ wanted: true, old_state: ["none", "down"], new_state: ["none", "down"] })
}

// ---- Acting

// Deletes the Pods that have finished, that are one too many on their Node, or whose Node is gone.
fn clear_away(nodes) {
    let finished = children("Pod", #{ fields: pods::LIVE + pods::FINISHED });
    if backoff::may_replace(finished) {
        pods::delete_all(finished);
    }
    let doomed = each_child("Pod", #{ fields: pods::ACTIVE }, |pod| if has_lost_its_node(pod) { pod }).to_array();
    for node in nodes.where(#{ surplus: #{ not: () } }) {
        doomed += node.surplus;
    }
    pods::delete_all(doomed);
}

// The old Pod goes first, which leaves its Node vacant for a new one.
fn roll_in_place(nodes, max_unavailable) {
    let limit = max(portion_up(max_unavailable, nodes.count(#{ wanted: true })), 1);
    stop_old_on(nodes.where(#{ old_state: "up" }).take(limit - unserved(nodes)));
    // An old Pod that is down serves nobody, so replacing it is free.
    stop_old_on(nodes.where(#{ old_state: "down" }));
}

// The new Pod starts beside the old one, which goes once that is up.
fn roll_by_surge(nodes, goal, max_surge) {
    let wanted = nodes.where(#{ wanted: true });
    stop_old_on(wanted.where(#{ old_state: "up", new_state: "up" }));
    stop_old_on(wanted.where(#{ old_state: "down", new_state: ["up", "down"] }));
    stop_old_on(nodes.where(#{ wanted: false, old_state: ["up", "down"] }));

    // Surge rounds up, so that a percentage of a few Nodes still lets one through.
    let room = portion_up(max_surge, wanted.len()) - wanted.count(#{ old_state: "up", new_state: "down" });
    start_on(wanted.where(#{ old_state: "up", new_state: "none" }).take(room), goal);
    start_on(wanted.where(#{ old_state: "down", new_state: "none" }).take(pods::BURST), goal);
}

fn start_on(nodes, goal) {
    pods::create_all(nodes.map(|node| pinned(goal.pod, node.name)));
}

fn stop_old_on(nodes) {
    let doomed = [];
    for node in nodes {
        doomed.push(node.old_pod);
    }
    pods::delete_all(doomed);
}

// ---- The Pod, and its Node

// Daemons are part of a Node's plumbing, so they stay when it is cordoned or in trouble.
const TROUBLES = [
    #{ key: "node.kubernetes.io/not-ready", operator: "Exists", effect: "NoExecute" },
    #{ key: "node.kubernetes.io/unreachable", operator: "Exists", effect: "NoExecute" },
    #{ key: "node.kubernetes.io/disk-pressure", operator: "Exists", effect: "NoSchedule" },
    #{ key: "node.kubernetes.io/memory-pressure", operator: "Exists", effect: "NoSchedule" },
    #{ key: "node.kubernetes.io/pid-pressure", operator: "Exists", effect: "NoSchedule" },
    #{ key: "node.kubernetes.io/unschedulable", operator: "Exists", effect: "NoSchedule" },
];
const NO_NETWORK = #{ key: "node.kubernetes.io/network-unavailable", operator: "Exists", effect: "NoSchedule" };

// What is the same for every Node.
fn goal_of(set) {
    let hash = revisions::record(set).metadata.labels[revisions::LABEL];
    let pod = pods::from_template(set, set.spec.template);
    let troubles = if pod.spec.hostNetwork == true { TROUBLES + [NO_NETWORK] } else { TROUBLES };
    pod.metadata.labels[revisions::LABEL] = hash;
    pod.spec.tolerations = (pod.spec.tolerations ?? []).without(#{ any: troubles }) + troubles;
    #{
        pod: pod, hash: hash, min_ready_seconds: set.spec.minReadySeconds,
        surges: portion_up(set.spec.updateStrategy.rollingUpdate?.maxSurge ?? 0, 1) > 0,
        // A NoSchedule taint keeps new Pods off a Node, but one that is already there may stay.
        spec_to_stay: pod.spec + #{ tolerations: pod.spec.tolerations + [#{ operator: "Exists", effect: "NoSchedule" }] },
    }
}

// A Pod is pinned to its Node by affinity, and left to the scheduler to bind.
const REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution";
const PINNED_TO = `spec.affinity.nodeAffinity.${REQUIRED}.nodeSelectorTerms.matchFields.values[0]`;

fn pinned(pod, node) {
    let only_there = #{ matchFields: [#{ key: "metadata.name", operator: "In", values: [node] }] };
    pod.merged(#{ spec: #{ affinity: #{ nodeAffinity: #{}.plus(REQUIRED, #{ nodeSelectorTerms: [only_there] }) } } })
}

// The Pods that were made for a Node, bound to it or not yet, and those that came there another way.
fn pods_on(node) {
    let made_for_it = children("Pod", #{ fields: #{ "spec.nodeName": [(), node] }.plus(PINNED_TO, node) });
    let others = children("Pod", #{ fields: #{ "spec.nodeName": node }.plus(PINNED_TO, #{ not: node }) });
    made_for_it + others
}

fn has_lost_its_node(pod) {
    let node = pod.spec.nodeName ?? pod.get_path(PINNED_TO);
    node != () && lookup("Node", node, #{ wake: "existence" }) == ()
}
