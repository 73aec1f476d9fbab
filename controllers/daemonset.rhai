// Keeps one Pod of a DaemonSet on each Node that its template fits, and none on any other.
// An update replaces them a few Nodes at a time, either in place or by starting the new Pod first.

import "lib/backoff" as backoff;
import "lib/owners" as owners;
import "lib/pods" as pods;
import "lib/revisions" as revisions;

const CONTROLS = #{ apiVersion: "apps/v1", kind: "DaemonSet" };

const NAME = "metadata.name";
const REQUIRED = "affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution";
// A Pod is pinned to its Node by affinity, and left to the scheduler to bind.
const PINNED_TO = "spec.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms.matchFields.values";
// A large change is spread over several passes, so that other objects get their turn.
const BURST = 500;

fn reconcile(set) {
    if set.is_terminating() {
        return;
    }
    let hash = revisions::record(set).metadata.labels[revisions::LABEL];
    let nodes = nodes_for(set);
    let owned = owners::claim(set, "Pod");

    try {
        clear_away(set, owned.where(pods::LIVE), nodes, hash);
        // A Pod that is stopping still holds its Node, unless the strategy allows two at once.
        let holding = if surge(set, nodes) > 0 { children("Pod").where(pods::LIVE) } else { children("Pod") };
        start(set, nodes.wanted.except(nodes_of(holding)), hash);
        if set.spec.updateStrategy.type == "RollingUpdate" {
            roll(set, nodes, hash);
        }
    } catch (refusal) {
        report(set, nodes, hash);
        throw refusal;
    }
    report(set, nodes, hash);
}

// The names of the Nodes that should get a Pod, and of those where one that is already there may stay.
fn nodes_for(set) {
    let spec = set.spec.template.spec;
    let fitting = list("Node", #{ labels: spec.nodeSelector ?? #{}, wake: ["metadata.labels", "spec.taints"] });
    fitting = fitting.matching_node_selector(spec.get_path(REQUIRED));
    if spec.nodeName != () {
        fitting = fitting.where(NAME, spec.nodeName);
    }
    let tolerations = tolerations_for(spec);
    #{
        wanted: fitting.tolerated_by(tolerations, ["NoSchedule", "NoExecute"]).pluck(NAME),
        allowed: fitting.tolerated_by(tolerations, ["NoExecute"]).pluck(NAME),
    }
}

// Daemons are part of a Node's plumbing, so they stay when it is cordoned or in trouble.
fn tolerations_for(spec) {
    let troubles = #{
        "not-ready": "NoExecute", "unreachable": "NoExecute", "unschedulable": "NoSchedule",
        "disk-pressure": "NoSchedule", "memory-pressure": "NoSchedule", "pid-pressure": "NoSchedule",
    };
    if spec.hostNetwork == true {
        troubles["network-unavailable"] = "NoSchedule";
    }
    let all = spec.tolerations ?? [];
    for name in troubles.keys() {
        let toleration = #{ key: `node.kubernetes.io/${name}`, operator: "Exists", effect: troubles[name] };
        all = all.without(toleration) + [toleration];
    }
    all
}

// Deletes the Pods that have finished, are on the wrong Node or have a twin there.
fn clear_away(set, live, nodes, hash) {
    let finished = live.where(pods::FINISHED);
    if backoff::may_replace(finished) {
        pods::delete_all(finished);
    }
    let active = live.where(pods::UNFINISHED);
    pods::delete_all(on_nodes(active, nodes_of(active).except(nodes.allowed)));

    // While surging, a Node may have an old Pod and a new one, but never two of either.
    let placed = on_nodes(active, nodes.allowed);
    let surging = [placed.where(revisions::OF_POD, hash), placed.without(revisions::OF_POD, hash)];
    for generation in if surge(set, nodes) > 0 { surging } else { [placed] } {
        for node in nodes_of(generation).duplicates() {
            pods::delete_all(pods::least_useful_first(on_nodes(generation, [node])).take(1));
        }
    }
}

fn start(set, nodes, hash) {
    if nodes.is_empty() {
        return;
    }
    let pod = pods::from_template(set, set.spec.template);
    pod.metadata.labels[revisions::LABEL] = hash;
    pod.spec.tolerations = tolerations_for(pod.spec);
    pods::create_all(nodes.take(BURST).map(|node| pinned(pod, node)));
}

fn pinned(pod, node) {
    let only_there = #{ nodeSelectorTerms: [#{ matchFields: [#{ key: NAME, operator: "In", values: [node] }] }] };
    pod.merged(#{ spec: #{ affinity: #{ nodeAffinity: #{ requiredDuringSchedulingIgnoredDuringExecution: only_there } } } })
}

fn roll(set, nodes, hash) {
    let active = on_nodes(pods::active(children("Pod")), nodes.allowed);
    let old = active.without(revisions::OF_POD, hash);
    if old.is_empty() {
        return;
    }
    let available = pods::available(active, set.spec.minReadySeconds);
    let old_serving = available.without(revisions::OF_POD, hash);
    // An old Pod that is not available serves nobody, so replacing it is free.
    let old_broken = old.without(NAME, old_serving.pluck(NAME));

    if surge(set, nodes) == 0 {
        let allowed = max(portion_up(set.spec.updateStrategy.rollingUpdate.maxUnavailable, nodes.wanted.len()), 1);
        let down = nodes.wanted.except(nodes_of(available)).len();
        pods::delete_all(old_broken + old_serving.take(allowed - down));
    } else {
        let begun = nodes_of(active.where(revisions::OF_POD, hash));
        let done = nodes_of(available.where(revisions::OF_POD, hash));
        pods::delete_all(on_nodes(old, done + nodes.allowed.except(nodes.wanted)));

        let in_flight = nodes_of(old_serving).shared_with(begun.except(done)).len();
        let to_do = nodes.wanted.except(begun);
        let next = to_do.shared_with(nodes_of(old_serving)).take(surge(set, nodes) - in_flight);
        start(set, to_do.shared_with(nodes_of(old_broken)) + next, hash);
    }
}

// Rounds up, so that a percentage of a few Nodes still lets one through.
fn surge(set, nodes) {
    portion_up(set.spec.updateStrategy.rollingUpdate?.maxSurge ?? 0, nodes.wanted.len())
}

fn nodes_of(some_pods) {
    some_pods.pluck("spec.nodeName") + some_pods.where("spec.nodeName", ()).pluck(PINNED_TO)
}

fn on_nodes(some_pods, nodes) {
    some_pods.where("spec.nodeName", nodes) + some_pods.where("spec.nodeName", ()).where(PINNED_TO, nodes)
}

fn report(set, nodes, hash) {
    let owned = children("Pod");
    let active = pods::active(owned);
    let served = nodes.wanted.shared_with(nodes_of(pods::available(active, set.spec.minReadySeconds))).len();
    // A Node counts as updated only once its old Pod is on the way out.
    let updated = nodes_of(active).except(nodes_of(active.without(revisions::OF_POD, hash)));
    set_status(#{
        desiredNumberScheduled: nodes.wanted.len(),
        currentNumberScheduled: nodes.wanted.shared_with(nodes_of(owned)).len(),
        numberMisscheduled: nodes_of(owned).except(nodes.wanted).distinct().len(),
        updatedNumberScheduled: nodes.wanted.shared_with(updated).len(),
        numberReady: nodes.wanted.shared_with(nodes_of(active.where(pods::READY))).len(),
        numberAvailable: served,
        numberUnavailable: nodes.wanted.len() - served,
    });
    revisions::trim(set, #{ "metadata.labels.controller-revision-hash": owned.pluck(revisions::OF_POD).distinct() + [hash] });
}
