// Works out how many of a budget's Pods may be evicted right now.
// The eviction API enforces that number, and counts it down as it grants evictions.

import "lib/conditions" as conditions;
import "lib/owners" as owners;
import "lib/pods" as pods;

const CONTROLS = #{ apiVersion: "policy/v1", kind: "PodDisruptionBudget" };

// A Pod whose eviction was granted counts as gone, but only for this long if it turns out to stay.
const EVICTION_TIMEOUT = 120;

fn reconcile(budget) {
    let wake = ["status.conditions[type=Ready].status", "metadata.deletionTimestamp", "metadata.ownerReferences"];
    let selector = budget.spec?.selector;
    let covered = if selector == () { [] } else { list("Pod", #{ labels: selector, wake: wake }) };
    let live = covered.where(pods::LIVE);
    let leaving = about_to_go(budget, live);
    let healthy = live.without("metadata.name", leaving.keys()).count(pods::READY);

    let goal = #{ expected: 0, desired: 0 };
    let failure = ();
    try { goal = goal_of(budget, covered); } catch (error) { failure = error; }
    // When the goal is not known, allowing nothing is the safe answer.
    let allowed = if goal.expected > 0 { max(healthy - goal.desired, 0) } else { 0 };

    let reason = if failure != () { "SyncFailed" } else if allowed > 0 { "SufficientPods" } else { "InsufficientPods" };
    let condition = conditions::make("DisruptionAllowed", allowed > 0, reason, failure?.message ?? "");
    condition.observedGeneration = budget.metadata.generation;
    set_status(#{
        expectedPods: goal.expected, desiredHealthy: goal.desired, currentHealthy: healthy,
        disruptionsAllowed: allowed, disruptedPods: leaving.or_unset(),
        conditions: conditions::put(budget.status?.conditions, condition),
    });
    if failure != () {
        throw failure;
    }
}

fn about_to_go(budget, live) {
    let granted = budget.get_path("status.disruptedPods").only(live.pluck("metadata.name"));
    let names = granted.keys();
    granted.only(names.filter(|name| !has_come(time(granted[name]) + EVICTION_TIMEOUT)))
}

// A share is taken of how many Pods there should be, and not of how many there happen to be; it rounds up.
fn goal_of(budget, covered) {
    let minimum = budget.spec?.minAvailable;
    if budget.spec?.maxUnavailable != () {
        let expected = intended_count(covered);
        #{ expected: expected, desired: max(expected - portion_up(budget.spec.maxUnavailable, expected), 0) }
    } else if type_of(minimum) == "string" {
        let expected = intended_count(covered);
        #{ expected: expected, desired: portion_up(minimum, expected) }
    } else {
        #{ expected: if minimum == () { 0 } else { covered.len() }, desired: minimum ?? 0 }
    }
}

fn intended_count(covered) {
    let replicas = #{};
    for siblings in covered.partition_by(["metadata.ownerReferences[controller=true].uid"]) {
        let owner = owners::controller_of(siblings[0]);
        if owner == () {
            warn("UnmanagedPods", "Pods without a controller count only if minAvailable is a whole number");
            continue;
        }
        // During a rollout, the Pods of several ReplicaSets add up to one Deployment.
        let above = if owner.kind == "ReplicaSet" { resolve(owner, #{ wake: ["metadata.ownerReferences"] }) };
        if owners::controller_of(above)?.kind == "Deployment" {
            owner = owners::controller_of(above);
        }
        let scale = lookup(owner.kind, owner.name, #{ apiVersion: owner.apiVersion, subresource: "scale" });
        if scale == () {
            throw #{ message: `${owner.kind} ${owner.name}, which controls some of the Pods, was not found` };
        }
        replicas[owner.uid] = scale.spec?.replicas ?? 0;
    }
    replicas.values().total()
}
