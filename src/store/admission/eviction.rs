//! An eviction is a delete that a PodDisruptionBudget may refuse.

use super::Request;
use crate::kinds::pod::is_finished;
use crate::object::{FieldError, KindId, Object, Problem, Selector, time};
use crate::store::query::Query;
use crate::store::refusal::{Reason, Refusal};
use crate::store::write::Subresource;

const WRITER: &str = "eviction";

pub fn grant(request: &Request, pod: &Object) -> Result<(), Refusal> {
    let serves = !(pod.is_terminating() || is_finished(pod) || pod["status"]["phase"] == "Pending");
    if serves && let Some(budget) = budget_of(request, pod)? {
        charge(request, &budget, pod)?;
    }
    if request.write.dry_run || pod.is_terminating() {
        return Ok(());
    }
    let mark = map! {
        "type": "DisruptionTarget",
        "status": "True",
        "reason": "EvictionByEvictionAPI",
        "message": "The Pod was evicted on request",
    };
    let add_mark = |pod: &mut Object| pod.set_condition(mark.clone(), request.store.now());
    request.store.update(&request.write.key, Subresource::Status, WRITER, add_mark).map(drop)
}

/// A budget without a selector covers nothing, and one with an empty selector everything.
fn selector_of(budget: &Object) -> Option<Selector> {
    let selector = &budget["spec"]["selector"];
    Selector::from_value(selector).ok().filter(|_| !selector.is_null())
}

fn budget_of(request: &Request, pod: &Object) -> Result<Option<Object>, Refusal> {
    let mut budgets = request.in_namespace(KindId::POD_DISRUPTION_BUDGET);
    budgets.retain(|budget| selector_of(budget).is_some_and(|selector| selector.matches(pod.labels())));
    if let [first, second, ..] = &budgets[..] {
        let (first, second) = (first.name(), second.name());
        let why = format!("the Pod is under more than one PodDisruptionBudget ({first} and {second}); keep one");
        return Err(Refusal::new(Reason::InternalError, why));
    }
    Ok(budgets.pop())
}

fn charge(request: &Request, budget: &Object, pod: &Object) -> Result<(), Refusal> {
    let status = &budget["status"];
    let (needed, is_ready) = (status["desiredHealthy"].int(), pod.condition_is_true("Ready"));
    let is_met = needed > 0 && status["currentHealthy"].int() >= needed;
    if !is_ready && (is_met || budget["spec"]["unhealthyPodEvictionPolicy"] == "AlwaysAllow") {
        return Ok(());
    }
    if status["observedGeneration"].int() < budget.generation() {
        return Err(not_now(format!("The disruption budget {} has not been worked out yet", budget.name())));
    }
    // The status may be a moment old, so the Pods are counted too.
    let covered =
        Query::all(KindId::POD).in_namespace(pod.namespace()).labelled(selector_of(budget).unwrap_or_default());
    let covered = request.store.list(&covered);
    let healthy = covered.iter().filter(|pod| !pod.is_terminating() && pod.condition_is_true("Ready")).count() as i64;
    if status["disruptionsAllowed"].int() <= 0 || (is_ready && healthy <= needed) {
        let name = budget.name();
        return Err(not_now(format!("The disruption budget {name} needs {needed} healthy pods and has {healthy}")));
    }
    if request.write.dry_run {
        return Ok(());
    }
    let now = request.store.now();
    let count_down = |budget: &mut Object| {
        let left = (budget["status"]["disruptionsAllowed"].int() - 1).max(0);
        budget.set_at(&["status", "disruptionsAllowed"], left);
        budget.set_at(&["status", "disruptedPods", pod.name()], time::format(now));
        if left == 0 {
            let spent = map! {
                "type": "DisruptionAllowed",
                "status": "False",
                "reason": "InsufficientPods",
                "message": "",
                "observedGeneration": budget.generation(),
            };
            budget.set_condition(spent, now);
        }
    };
    request.store.update(&budget.key(KindId::POD_DISRUPTION_BUDGET), Subresource::Status, WRITER, count_down).map(drop)
}

fn not_now(why: String) -> Refusal {
    Refusal::new(Reason::TooManyRequests, "Cannot evict pod as it would violate the pod's disruption budget.")
        .because(vec![FieldError::new("", Problem::DisruptionBudget, why)])
}
