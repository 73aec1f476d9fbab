// Keeps `replicas` Pods that match a ReplicaSet's selector alive: makes the missing ones from its
// template, removes the least useful when there are too many, and adopts Pods that have no owner.

import "lib/backoff" as backoff;
import "lib/conditions" as conditions;
import "lib/owners" as owners;
import "lib/pods" as pods;

const CONTROLS = #{ apiVersion: "apps/v1", kind: "ReplicaSet" };

// A large change is spread over several passes, so that other objects get their turn.
const BURST = 500;
// A few failed Pods stay, for their logs.
const FAILED_PODS_KEPT = 5;

fn reconcile(set) {
    let owned = owners::claim(set, "Pod");
    let active = pods::active(owned);
    let missing = if set.is_terminating() { 0 } else { set.spec.replicas - active.len() };

    try {
        if missing > 0 {
            grow(set, min(missing, BURST), owned.where(pods::LIVE + #{ "status.phase": "Failed" }));
        } else if missing < 0 {
            pods::delete_all(pods::least_useful_first(active).take(-missing));
        }
    } catch (refusal) {
        let reason = if missing > 0 { "FailedCreate" } else { "FailedDelete" };
        let failure = conditions::make("ReplicaFailure", true, reason, refusal.message);
        // The message names a Pod that is new each time, so the first one stands.
        let known = conditions::of(set, "ReplicaFailure")?.reason == reason;
        report(set, if known { set.status.conditions } else { conditions::put(set.status?.conditions, failure) });
        throw refusal;
    }
    report(set, conditions::drop(set.status?.conditions, "ReplicaFailure"));
}

fn grow(set, count, failed) {
    if backoff::may_replace(failed) {
        pods::create_all(repeated(pods::from_template(set, set.spec.template), count));
        pods::delete_all(failed.order_by([#{ highest: "metadata.creationTimestamp" }]).extract(FAILED_PODS_KEPT));
    }
}

fn report(set, conditions) {
    let active = pods::active(children("Pod"));
    set_status(#{
        replicas: active.len(),
        fullyLabeledReplicas: active.matching_labels(set.spec.template.metadata?.labels ?? #{}).len(),
        readyReplicas: active.count(pods::READY),
        availableReplicas: pods::available(active, set.spec.minReadySeconds).len(),
        conditions: conditions,
    });
}
