// Keeps `replicas` Pods that match a ReplicaSet's selector alive: makes the missing ones from its
// template, removes the least useful when there are too many, and adopts Pods that have no owner.

import "lib/backoff" as backoff;
import "lib/conditions" as conditions;
import "lib/owners" as owners;
import "lib/pods" as pods;

const CONTROLS = #{ apiVersion: "apps/v1", kind: "ReplicaSet", max_objects: 1_000_000 };

// A few failed Pods stay, for their logs.
const FAILED_PODS_KEPT = 5;

fn reconcile(set) {
    owners::claim(set, "Pod", pods::ACTIVE);
    let missing = if set.is_terminating() { 0 } else { set.spec.replicas - pods::how_many(pods::ACTIVE) };
    try {
        if missing > 0 {
            grow(set, min(missing, pods::BURST));
        } else if missing < 0 {
            pods::delete_all(pods::least_useful_first(pods::owned(pods::ACTIVE)).take(-missing));
        }
    } catch (refusal) {
        report(set);
        // The message names a Pod that is new each time, so the first one stands.
        if !conditions::holds(set, "ReplicaFailure") {
            let reason = if missing > 0 { "FailedCreate" } else { "FailedDelete" };
            set_condition("ReplicaFailure", true, reason, refusal.message);
        }
        throw refusal;
    }
    report(set);
    if conditions::holds(set, "ReplicaFailure") {
        remove_condition("ReplicaFailure");
    }
}

fn grow(set, count) {
    let failed = pods::owned(pods::LIVE + #{ "status.phase": "Failed" });
    if backoff::may_replace(failed) {
        pods::delete_all(failed.order_by([#{ highest: "metadata.creationTimestamp" }]).skip(FAILED_PODS_KEPT));
        pods::create_all(repeated(pods::from_template(set, set.spec.template), count));
    }
}

fn report(set) {
    let ready = pods::how_many(pods::SERVING);
    let available = pods::how_many(pods::available(#{ owner: set.metadata.uid }, set.spec.minReadySeconds));
    let labels = set.spec.template.metadata?.labels;
    set_status(#{
        replicas: pods::how_many(pods::ACTIVE),
        fullyLabeledReplicas: count_children("Pod", #{ fields: pods::ACTIVE, labels: labels }),
        readyReplicas: ready,
        // A Pod can turn ready between two counts.
        availableReplicas: min(available, ready),
    });
}
