// Keeps one Pod of a DaemonSet on each Node that its template fits, and none on any other.
// An update replaces them a few Nodes at a time, either in place or by starting the new Pod first.
// The script thinks in sets of Node names, so that a pass is as quick with 5,000 Nodes as with five.

import "lib/backoff" as backoff;
import "lib/owners" as owners;
import "lib/pods" as pods;
import "lib/revisions" as revisions;

const CONTROLS = #{ apiVersion: "apps/v1", kind: "DaemonSet", max_objects: 1_000_000 };

// A Pod is pinned to its Node by affinity, and left to the scheduler to bind.
const REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution";
const PINNED_TO = `spec.affinity.nodeAffinity.${REQUIRED}.nodeSelectorTerms.matchFields.values[0]`;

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

fn reconcile(set) {
    if set.is_terminating() {
        return;
    }
    owners::claim(set, "Pod");
    let plan = plan_for(set, revisions::record(set).metadata.labels[revisions::LABEL]);
    try {
        clear_away(set, plan);
        // A Pod that is stopping still holds its Node, unless the strategy allows two at once.
        let held = nodes_with(set, if plan.surge > 0 { pods::LIVE } else { #{} });
        start(set, plan, plan.wanted.except(held).take(pods::BURST));
        if set.spec.updateStrategy.type == "RollingUpdate" {
            roll(set, plan);
        }
    } catch (refusal) {
        report(set, plan);
        throw refusal;
    }
    report(set, plan);
}

fn plan_for(set, hash) {
    let spec = set.spec.template.spec;
    let extra = if spec.hostNetwork == true { TROUBLES + [NO_NETWORK] } else { TROUBLES };
    let tolerations = (spec.tolerations ?? []).without(#{ any: extra }) + extra;
    let wanted = nodes_for(spec, tolerations);
    #{
        hash: hash, tolerations: tolerations,
        // The Nodes that should get a Pod, and those where one that is already there may stay.
        wanted: wanted,
        allowed: nodes_for(spec, tolerations + [#{ operator: "Exists", effect: "NoSchedule" }]),
        // Surge rounds up, so that a percentage of a few Nodes still lets one through.
        surge: portion_up(set.spec.updateStrategy.rollingUpdate?.maxSurge ?? 0, wanted.len()),
        // Filters for Pods.
        updated: pods::ACTIVE.plus(revisions::HASH, hash),
        old: pods::ACTIVE.plus(revisions::HASH, #{ not: hash }),
        available: pods::available(#{ owner: set.metadata.uid }, set.spec.minReadySeconds),
    }
}

// Deletes the Pods that have finished, are on the wrong Node or have a twin there.
fn clear_away(set, plan) {
    let finished = children("Pod", #{ fields: pods::LIVE + pods::FINISHED });
    if backoff::may_replace(finished) {
        pods::delete_all(finished);
    }
    stop(pods::ACTIVE, nodes_with(set, pods::ACTIVE).except(plan.allowed).to_array());

    // While surging, a Node may have an old Pod and a new one, but never two of either.
    for filter in if plan.surge > 0 { [plan.updated, plan.old] } else { [pods::ACTIVE] } {
        let nodes = nodes_with(set, filter);
        if count_children("Pod", #{ fields: filter }) > nodes.len() {
            for twins in nodes.to_array().map(|node| pods_on(node, filter)) {
                pods::delete_all(pods::least_useful_first(twins).take(twins.len() - 1));
            }
        }
    }
}

fn roll(set, plan) {
    let old = nodes_with(set, plan.old);
    if old.is_empty() {
        return;
    }
    let old_serving = nodes_with(set, plan.old + plan.available);
    // An old Pod that is not available serves nobody, so replacing it is free.
    let old_broken = old.except(old_serving);

    if plan.surge == 0 {
        let limit = max(portion_up(set.spec.updateStrategy.rollingUpdate.maxUnavailable, plan.wanted.len()), 1);
        let down = plan.wanted.except(nodes_with(set, plan.available)).len();
        stop(plan.old, old_broken.to_array() + old_serving.take(limit - down));
    } else {
        let done = nodes_with(set, plan.updated + plan.available);
        let begun = nodes_with(set, plan.updated);
        stop(plan.old, (old.shared_with(done) + old_broken.shared_with(begun) + old.except(plan.wanted)).to_array());

        let in_flight = old_serving.shared_with(begun.except(done)).len();
        let to_do = plan.wanted.except(begun);
        let surging = to_do.shared_with(old_serving).take(plan.surge - in_flight);
        start(set, plan, to_do.shared_with(old_broken).to_array() + surging);
    }
}

fn start(set, plan, nodes) {
    if !nodes.is_empty() {
        let pod = pods::from_template(set, set.spec.template);
        pod.metadata.labels[revisions::LABEL] = plan.hash;
        pod.spec.tolerations = plan.tolerations;
        pods::create_all(nodes.map(|node| pinned(pod, node)));
    }
}

fn pinned(pod, node) {
    let only_there = #{ matchFields: [#{ key: "metadata.name", operator: "In", values: [node] }] };
    pod.merged(#{ spec: #{ affinity: #{ nodeAffinity: #{}.plus(REQUIRED, #{ nodeSelectorTerms: [only_there] }) } } })
}

fn stop(filter, nodes) {
    let doomed = [];
    for node in nodes {
        doomed += pods_on(node, filter);
    }
    pods::delete_all(doomed);
}

fn nodes_for(spec, tolerations) {
    let placement = spec.only(["nodeName", "nodeSelector", "affinity"]) + #{ tolerations: tolerations };
    gather("Node", "metadata.name", #{ admitting: placement })
}

// The Nodes that have a Pod of the set that passes the filter.
fn nodes_with(set, filter) {
    gather("Pod", ["spec.nodeName", PINNED_TO], #{ owner: set.metadata.uid, fields: filter })
}

fn pods_on(node, filter) {
    children("Pod", #{ fields: filter + #{ "spec.nodeName": node }, wake: false })
        + children("Pod", #{ fields: filter.plus(PINNED_TO, node) + #{ "spec.nodeName": () }, wake: false })
}

fn report(set, plan) {
    let wanted = plan.wanted;
    let scheduled = nodes_with(set, #{});
    // A Node counts as updated only once its old Pod is on the way out.
    let updated = nodes_with(set, plan.updated).except(nodes_with(set, plan.old));
    let available = wanted.shared_with(nodes_with(set, plan.available)).len();
    set_status(#{
        desiredNumberScheduled: wanted.len(),
        currentNumberScheduled: wanted.shared_with(scheduled).len(),
        numberMisscheduled: scheduled.except(wanted).len(),
        updatedNumberScheduled: wanted.shared_with(updated).len(),
        numberReady: wanted.shared_with(nodes_with(set, pods::SERVING)).len(),
        numberAvailable: available,
        numberUnavailable: wanted.len() - available,
    });
    revisions::trim(set, [plan.hash]);
}
