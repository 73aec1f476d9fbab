//! Making room for a Pod by removing Pods of lower priority.

use std::cmp::Reverse;

use super::fleet::{Fleet, NodeId, Resident};
use super::search::Search;
use super::volumes::Volumes;
use super::{NAME, set_condition};
use crate::object::{KindId, Object, Selector};
use crate::store::{DeleteOptions, Event, Query, Reason, Refusal, Store, Subresource};

/// How many Nodes on which it would work are compared.
const SAMPLE: usize = 32;

pub struct Candidate {
    pub node: NodeId,
    pub victims: Vec<Resident>,
    /// How many of the victims a disruption budget would have spared.
    over_budget: usize,
}

pub fn plan(pod: &Resident, volumes: &Volumes, fleet: &mut Fleet, store: &Store) -> Option<Candidate> {
    if pod.spec["preemptionPolicy"] == "Never" || !fleet.has_priority_below(pod.priority) {
        return None;
    }
    // Earlier victims are still stopping, and their room may be enough.
    if let Some(node) = fleet.nomination(&pod.uid)
        && fleet.node(node).residents.values().any(|other| other.is_terminating && other.priority < pod.priority)
    {
        return Some(Candidate { node, victims: Vec::new(), over_budget: 0 });
    }
    let search = Search::new(pod, volumes, fleet);
    let is_crowded = |id: &NodeId| search.check(fleet.node(*id)).is_err_and(|misfit| misfit.is_crowding());
    let crowded: Vec<NodeId> =
        (0..fleet.nodes().len()).filter(|id| fleet.node(*id).exists()).filter(is_crowded).collect();
    let budgets = store.list(&Query::all(KindId::POD_DISRUPTION_BUDGET));
    let plans = crowded.into_iter().filter_map(|node| plan_on(node, pod, volumes, &budgets, fleet));
    plans.take(SAMPLE).min_by_key(|plan| {
        let priorities = || plan.victims.iter().filter(|victim| !victim.is_terminating).map(|victim| victim.priority);
        (plan.over_budget, priorities().max(), priorities().count(), priorities().sum::<i64>())
    })
}

/// Takes every lesser Pod off the Node, then puts back as many as leave room, the most deserving first.
fn plan_on(
    node: NodeId,
    pod: &Resident,
    volumes: &Volumes,
    budgets: &[Object],
    fleet: &mut Fleet,
) -> Option<Candidate> {
    let lesser = fleet.node(node).residents.values().filter(|other| other.priority < pod.priority);
    let mut lesser: Vec<Resident> = lesser.map(|it| Resident::clone(it)).collect();
    if lesser.is_empty() {
        return None;
    }
    lesser.sort_by_key(|other| (other.is_terminating, Reverse(other.priority)));
    let mut allowances: Vec<i64> = budgets.iter().map(|budget| budget["status"]["disruptionsAllowed"].int()).collect();
    let mut lesser: Vec<_> =
        lesser.into_iter().map(|other| (exceeds_a_budget(&other, budgets, &mut allowances), other)).collect();
    lesser.sort_by_key(|(is_protected, _)| !is_protected);

    let fits = |fleet: &mut Fleet| Search::new(pod, volumes, fleet).check(fleet.node(node)).is_ok();
    for (_, other) in &lesser {
        fleet.remove(&other.uid);
    }
    let is_possible = fits(fleet);
    let mut plan = Candidate { node, victims: Vec::new(), over_budget: 0 };
    for (is_protected, other) in lesser {
        let uid = other.uid.clone();
        fleet.add(node, other);
        if is_possible && !fits(fleet) {
            plan.victims.extend(fleet.remove(&uid));
            plan.over_budget += usize::from(is_protected);
        }
    }
    // They keep their room until they have really stopped.
    for victim in &plan.victims {
        fleet.add(node, victim.clone());
    }
    is_possible.then_some(plan)
}

fn exceeds_a_budget(pod: &Resident, budgets: &[Object], allowances: &mut [i64]) -> bool {
    let mut exceeds = false;
    for (budget, allowance) in budgets.iter().zip(allowances) {
        let selector = &budget["spec"]["selector"];
        let selects = || !selector.is_null() && Selector::from_value(selector).is_ok_and(|it| it.matches(&pod.labels));
        if !pod.is_terminating && pod.key.namespace == budget.namespace() && selects() {
            *allowance -= 1;
            exceeds |= *allowance < 0;
        }
    }
    exceeds
}

pub fn evict(victim: &Resident, winner: &Object, node: &str, store: &Store) -> Result<(), Refusal> {
    if victim.is_terminating {
        return Ok(());
    }
    let message = &format!("Preempted by {} on node {node}", winner.key(KindId::POD));
    let mark = |pod: &mut Object| {
        if victim.uid == pod.uid() {
            set_condition(pod, ("DisruptionTarget", "True"), "PreemptionByScheduler", message, store.now());
        }
    };
    let options = DeleteOptions { uid: Some(victim.uid.clone()), ..DeleteOptions::default() };
    match store
        .update(&victim.key, Subresource::Status, NAME, mark)
        .and_then(|_| store.delete(&victim.key, options, NAME))
    {
        Ok(written) => store.record(Event {
            about: &written.object,
            is_warning: false,
            reason: "Preempted",
            message,
            source: NAME,
        }),
        Err(refusal) if refusal.reason == Reason::NotFound => {}
        Err(refusal) => return Err(refusal),
    }
    Ok(())
}
