// Watches over a Node's health. A Node that stops renewing its lease becomes Unknown; its conditions
// and its cordon become taints; and while it is not ready, neither are its Pods.

import "lib/conditions" as conditions;
import "lib/pods" as pods;

const CONTROLS = #{ apiVersion: "v1", kind: "Node" };

// Silence is counted in checks and not read off the clock, so that no Node is declared
// dead because this machine slept or its clock jumped.
const CHECK_EVERY = 10;
const CHECKS_UNTIL_DEAD = 5;

const PREFIX = "node.kubernetes.io/";
const TROUBLES = #{
    MemoryPressure: "memory-pressure", DiskPressure: "disk-pressure", PIDPressure: "pid-pressure",
    NetworkUnavailable: "network-unavailable",
};

fn reconcile(node) {
    let health = conditions::of(node, "Ready")?.status;
    let sends_heartbeats = node.metadata.annotations?["setpoint.local/heartbeat"] != "none";
    if sends_heartbeats && health != "Unknown" && has_gone_silent(node) {
        declare_unknown(node);
        return;
    }
    set_taints(node, taints_for(node, health));
    if health == "False" || health == "Unknown" {
        mark_pods_unready(node);
    }
}

fn has_gone_silent(node) {
    let lease = lookup("Lease", node.metadata.name, #{ namespace: "kube-node-lease", wake: false });
    let heartbeat = [lease?.spec?.renewTime, conditions::of(node, "Ready")?.lastHeartbeatTime];
    let watch = recall();
    if watch?.heartbeat != heartbeat || watch.missed >= CHECKS_UNTIL_DEAD {
        watch = #{ heartbeat: heartbeat, missed: 0, checked: now() };
    } else if abs(now() - watch.checked) >= CHECK_EVERY {
        watch.missed += 1;
        watch.checked = now();
    }
    remember(watch);
    wake_at(min(watch.checked, now()) + CHECK_EVERY);
    watch.missed >= CHECKS_UNTIL_DEAD
}

fn declare_unknown(node) {
    let all = node.status?.conditions;
    for type in ["Ready", "MemoryPressure", "DiskPressure", "PIDPressure"] {
        all = conditions::put(all, #{
            type: type, status: "Unknown", reason: "NodeStatusUnknown", message: "The Node has stopped reporting.",
            lastHeartbeatTime: conditions::of(node, type)?.lastHeartbeatTime,
        });
    }
    set_status(#{ conditions: all });
    warn("NodeNotReady", `Node ${node.metadata.name} has not reported for ${CHECK_EVERY * CHECKS_UNTIL_DEAD} s`);
}

fn taints_for(node, health) {
    let taints = [];
    if node.spec?.unschedulable == true {
        taints.push(taint("unschedulable", "NoSchedule"));
    }
    for type in [node].pluck("status.conditions[status=True].type").shared_with(TROUBLES.keys()) {
        taints.push(taint(TROUBLES[type], "NoSchedule"));
    }
    if health != "True" {
        let name = if health == "Unknown" { "unreachable" } else { "not-ready" };
        taints.push(taint(name, "NoSchedule"));
        // When every Node looks dead the fault is more likely here, and evicted Pods would have nowhere to go.
        if health != () && count("Node", #{ fields: pods::READY, wake: "existence" }) > 0 {
            taints.push(taint(name, "NoExecute") + #{ timeAdded: timestamp(now()) });
        }
    }
    taints
}

// Leaves other people's taints alone, and keeps the time of those that are already there.
fn set_taints(node, wanted) {
    let present = node.spec?.taints ?? [];
    if present.is_empty() && wanted.is_empty() {
        return;
    }
    let ours = (TROUBLES.values() + ["unschedulable", "not-ready", "unreachable"]).prefixed(PREFIX);
    let taints = present.filter(|taint| taint.key !in ours || has_taint(wanted, taint));
    taints += wanted.filter(|taint| !has_taint(present, taint));
    patch(node, #{ spec: #{ taints: taints.or_unset() } });
}

fn taint(name, effect) { #{ key: PREFIX + name, effect: effect } }
fn has_taint(taints, taint) { taints.count(#{ key: taint.key, effect: taint.effect }) > 0 }

// Takes the Pods out of their Services at once; eviction waits for their tolerations to run out.
fn mark_pods_unready(node) {
    let unready = conditions::make("Ready", false, "NodeNotReady", `Node ${node.metadata.name} is not ready.`);
    for pod in list("Pod", #{ fields: #{ "spec.nodeName": node.metadata.name }, wake: false }).where(pods::READY) {
        let status = #{ conditions: conditions::put(pod.status.conditions, unready) };
        patch(pod, #{ status: status }, #{ subresource: "status" });
    }
}
