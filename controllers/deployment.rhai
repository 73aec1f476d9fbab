// Runs a Deployment's Pods through one ReplicaSet for each template that it has had, and moves the
// replicas from the old sets to the current one within the bounds of its strategy.
// The old sets stay, empty, as the revisions that a rollback can return to.

import "lib/conditions" as conditions;
import "lib/deployment-history" as history;
import "lib/owners" as owners;
import "lib/pods" as pods;
import "lib/revisions" as revisions;

const CONTROLS = #{ apiVersion: "apps/v1", kind: "Deployment", max_objects: 1_000_000 };

const FAILURE = #{ type: "ReplicaFailure" };
// The largest `progressDeadlineSeconds` means that progress is not followed.
const NO_DEADLINE = 2_147_483_647;

fn reconcile(deployment) {
    owners::claim(deployment, "ReplicaSet");
    let sets = replica_sets(deployment);
    if !deployment.is_terminating() {
        if history::roll_back(deployment, sets) {
            return;
        }
        if deployment.spec.paused == true || was_scaled(deployment, sets) {
            scale(deployment, sets);
        } else if deployment.spec.strategy.type == "Recreate" {
            recreate(deployment, sets);
        } else {
            roll(deployment, sets);
        }
        sets = replica_sets(deployment);
        keep_history(deployment, sets);
    }
    report(deployment, sets);
}

// The Deployment's ReplicaSets, oldest revision first. `current` has today's template, or is `()`.
fn replica_sets(deployment) {
    let all = children("ReplicaSet").order_by([`metadata.annotations[${history::REVISION}]`, "metadata.creationTimestamp"]);
    let wanted = history::without_hash(deployment.spec.template);
    let current = all.filter(|set| pods::same_template(history::without_hash(set.spec.template), wanted)).get(-1);
    #{ all: all, current: current, old: all.without(#{ "metadata.uid": current?.metadata?.uid }) }
}

// ---- Rolling out

fn roll(deployment, sets) {
    let wanted = deployment.spec.replicas;
    let limits = bounds(deployment);

    // An old set takes up room until its Pods are really gone, not just until it is told to shrink.
    let room = wanted + limits.surge - size_of(sets.current);
    for set in sets.old {
        room -= max(set.spec.replicas, set.status?.replicas ?? 0);
    }
    let growth = if sets.old.all(|set| is_observed(set)) { max(room, 0) } else { 0 };
    let current = size_current(deployment, sets, min(size_of(sets.current) + growth, wanted));

    // Old Pods may go as long as those left, with the available new ones, make up the minimum.
    let spare = sets.old.total("spec.replicas") + available_in(current) - (wanted - limits.unavailable);
    // Those that are not available go first: that costs nothing, and they would block the rollout.
    let sizes = sets.old.pluck("spec.replicas");
    for only_unavailable in [true, false] {
        for (set, at) in sets.old {
            let floor = if only_unavailable { available_in(set) } else { 0 };
            let cut = max(min(spare, sizes[at] - floor), 0);
            sizes[at] -= cut;
            spare -= cut;
        }
    }
    for (set, at) in sets.old {
        resize(deployment, set, sizes[at]);
    }
}

fn recreate(deployment, sets) {
    let stopped = true;
    for set in sets.old {
        set = resize(deployment, set, 0);
        stopped &= is_observed(set) && count("Pod", #{ owner: set.metadata.uid, fields: pods::UNFINISHED }) == 0;
    }
    if stopped {
        size_current(deployment, sets, deployment.spec.replicas);
    }
}

// How far above and below `replicas` a rollout may go. Surge rounds up and unavailability down,
// which errs on the side of service; if both come to zero, one Pod may be down so that it can move at all.
fn bounds(deployment) {
    let rolling = deployment.spec.strategy.rollingUpdate;
    if rolling == () {
        return #{ surge: 0, unavailable: 0 };
    }
    let replicas = deployment.spec.replicas;
    let surge = portion_up(rolling.maxSurge, replicas);
    let unavailable = portion_down(rolling.maxUnavailable, replicas);
    #{ surge: surge, unavailable: min(if surge == 0 { max(unavailable, 1) } else { unavailable }, replicas) }
}

// ---- Scaling

fn was_scaled(deployment, sets) {
    let wanted = deployment.spec.replicas;
    in_use(sets).some(|set| (history::noted(set, history::DESIRED) ?? wanted) != wanted)
}

// Follows `replicas` without moving the rollout on: each set keeps its share of the whole.
fn scale(deployment, sets) {
    let wanted = deployment.spec.replicas;
    let used = in_use(sets).order_by([#{ highest: "spec.replicas" }, #{ highest: "metadata.creationTimestamp" }]);
    if used.len() <= 1 {
        let only = used.get(0) ?? sets.current ?? sets.all.get(-1);
        if only != () { resize(deployment, only, wanted); }
    } else if size_of(sets.current) == wanted && available_in(sets.current) == wanted {
        resize(deployment, sets.current, wanted);
        for set in sets.old { resize(deployment, set, 0); }
    } else {
        let allowed = if wanted == 0 { 0 } else { wanted + bounds(deployment).surge };
        let before = used.total("spec.replicas");
        let sizes = used.map(|set| share(set.spec.replicas, history::noted(set, history::MAXIMUM) ?? before, allowed));
        // What rounding leaves over, or short, falls to the largest sets.
        for (set, at) in used {
            sizes[at] = max(sizes[at] + allowed - sizes.total(), 0);
            resize(deployment, set, sizes[at]);
        }
    }
}

fn share(size, whole_before, whole_after) {
    (size.to_float() * whole_after / max(whole_before, 1)).round().to_int()
}

// ---- ReplicaSets

// Gives the set for today's template this size, making it first if need be.
fn size_current(deployment, sets, size) {
    if sets.current != () {
        return resize(deployment, sets.current, size);
    }
    let named = revisions::name_for(deployment, "ReplicaSet");
    let labelled = #{ "pod-template-hash": named.hash };
    let template = deployment.spec.template.merged(#{ metadata: #{ labels: labelled } });
    let set = create(#{
        apiVersion: "apps/v1", kind: "ReplicaSet",
        metadata: #{
            name: named.name, labels: template.metadata.labels, ownerReferences: [owners::reference(deployment)],
            annotations: history::revision_notes(deployment, sets) + size_notes(deployment),
        },
        spec: #{
            replicas: size, minReadySeconds: deployment.spec.minReadySeconds, template: template,
            selector: deployment.spec.selector.merged(#{ matchLabels: labelled }),
        },
    });
    announce(named.name, 0, size);
    set
}

fn resize(deployment, set, size) {
    if size == 0 && set.spec.replicas == 0 {
        return set;
    }
    let resized = patch(set, #{ metadata: #{ annotations: size_notes(deployment) }, spec: #{ replicas: size } });
    announce(set.metadata.name, set.spec.replicas, size);
    resized
}

fn announce(name, before, after) {
    if before != after {
        let direction = if after > before { "up" } else { "down" };
        event("ScalingReplicaSet", `Scaled ${direction} replica set ${name} from ${before} to ${after}`);
    }
}

// Makes the current set the newest revision, also after a rollback, and drops the oldest beyond the limit.
// Not during a rollout, though: the revision that last worked may be the oldest.
fn keep_history(deployment, sets) {
    if sets.current != () {
        let notes = history::revision_notes(deployment, sets);
        let spec = #{ minReadySeconds: deployment.spec.minReadySeconds };
        patch(sets.current, #{ metadata: #{ annotations: notes }, spec: spec });
        // Written as status, the annotation is not a new generation.
        patch(deployment, #{ metadata: #{ annotations: notes.only([history::REVISION]) } }, #{ subresource: "status" });
    }
    let wanted = deployment.spec.replicas;
    let is_done = sets.current != () && available_in(sets.current) == wanted && sets.all.total("status.replicas") == wanted;
    let kept = if is_done || deployment.spec.paused == true { sets.old.where(pods::LIVE) } else { [] };
    for set in kept.take(kept.len() - deployment.spec.revisionHistoryLimit) {
        if set.spec.replicas == 0 && is_observed(set) && set.status.replicas == 0 {
            delete(set);
        }
    }
}

fn size_notes(deployment) {
    let wanted = deployment.spec.replicas;
    #{}.plus(history::DESIRED, `${wanted}`).plus(history::MAXIMUM, `${wanted + bounds(deployment).surge}`)
}

fn in_use(sets) { sets.all.without(#{ "spec.replicas": 0 }) }
fn size_of(set) { set?.spec?.replicas ?? 0 }
fn available_in(set) { min(set?.status?.availableReplicas ?? 0, size_of(set)) }
fn is_observed(set) { set.status?.observedGeneration == set.metadata.generation }

// ---- Status

fn report(deployment, sets) {
    let available = sets.all.total("status.availableReplicas");
    let status = #{
        replicas: sets.all.total("status.replicas"),
        updatedReplicas: sets.current?.status?.replicas ?? 0,
        readyReplicas: sets.all.total("status.readyReplicas"),
        availableReplicas: available,
        unavailableReplicas: max(sets.all.total("spec.replicas") - available, 0),
    };

    let enough = available >= deployment.spec.replicas - bounds(deployment).unavailable;
    let availability = if enough {
        conditions::make("Available", true, "MinimumReplicasAvailable", "Enough replicas are available.")
    } else {
        conditions::make("Available", false, "MinimumReplicasUnavailable", "Too few replicas are available.")
    };
    let all = conditions::put(deployment.status?.conditions, dated(deployment, availability));
    all = if deployment.spec.progressDeadlineSeconds == NO_DEADLINE {
        all.without("type", "Progressing")
    } else {
        conditions::put(all, progress(deployment, sets, status))
    };

    let failure = sets.all.pluck("status.conditions").where(FAILURE).get(-1);
    status.conditions = if failure == () { all.without(FAILURE) } else { conditions::put(all, failure) };
    set_status(status);
}

// The Progressing condition. Its `lastUpdateTime` is when the rollout last moved, and the deadline runs from there.
fn progress(deployment, sets, status) {
    let last = conditions::of(deployment, "Progressing");
    let subject = if sets.current == () { "The rollout" } else { `ReplicaSet "${sets.current.metadata.name}"` };
    let same_rollout = last?.message?.starts_with(subject) ?? false;
    let wanted = deployment.spec.replicas;
    let all_updated = sets.current != () && status.replicas == status.updatedReplicas;

    if deployment.spec.paused == true && last?.reason != "ProgressDeadlineExceeded" {
        return progressing(deployment, "Unknown", "DeploymentPaused", "Paused.");
    }
    // Once a rollout is done, losing a Pod or scaling does not start the clock again.
    let was_done = same_rollout && last.reason == "NewReplicaSetAvailable";
    if all_updated && (was_done || (status.replicas == wanted && status.availableReplicas == wanted)) {
        return progressing(deployment, "True", "NewReplicaSetAvailable", `${subject} is rolled out.`);
    }
    if last?.reason == "DeploymentPaused" && !has_advanced(deployment.status, status) {
        last = progressing(deployment, "Unknown", "DeploymentResumed", `${subject} is resumed.`);
    } else if !same_rollout || was_done || has_advanced(deployment.status, status) {
        last = progressing(deployment, "True", "ReplicaSetUpdated", `${subject} is progressing.`);
        last.lastUpdateTime = timestamp(now());
    }
    // Timestamps are cut to whole seconds, hence the extra one.
    let patience = deployment.spec.progressDeadlineSeconds;
    if last.status == "False" || !has_come(time(last.lastUpdateTime) + patience + 1) {
        return last;
    }
    warn("ProgressDeadlineExceeded", `${subject} has made no progress for ${patience} s`);
    progressing(deployment, "False", "ProgressDeadlineExceeded", `${subject} has timed out.`)
}

fn progressing(deployment, status, reason, message) {
    dated(deployment, #{ type: "Progressing", status: status, reason: reason, message: message })
}

fn has_advanced(before, after) {
    let old_before = (before.replicas ?? 0) - (before.updatedReplicas ?? 0);
    after.replicas - after.updatedReplicas < old_before
        || ["updatedReplicas", "readyReplicas", "availableReplicas"].some(|field| after[field] > (before[field] ?? 0))
}

// Stamps a condition with the time at which it last said something new.
fn dated(deployment, condition) {
    let last = conditions::of(deployment, condition.type);
    let unchanged = last?.reason == condition.reason && last.message == condition.message;
    condition + #{ lastUpdateTime: if unchanged { last.lastUpdateTime } else { timestamp(now()) } }
}
