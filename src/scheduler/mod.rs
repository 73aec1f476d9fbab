//! Binds Pods to Nodes. Depends on `store`.
//!
//! `fleet` is the scheduler's picture of the Nodes and what is on them, `queue` holds the Pods that wait, and a
//! `search::Search` weighs one of those against the picture.

mod census;
mod demand;
mod fleet;
mod misfit;
mod preemption;
mod queue;
mod search;
#[cfg(test)]
mod tests;
mod topology;
mod volumes;

use std::collections::VecDeque;

use jiff::{SignedDuration, Timestamp};

use self::fleet::{Fleet, NodeId, Resident};
use self::misfit::Explanation;
use self::queue::{Queue, Wait};
use self::search::Search;
use self::volumes::Volumes;
use crate::kinds::pod::is_finished;
use crate::object::{KindId, Object, ObjectKey, Str};
use crate::store::{Actor, Change, Event, Feed, Op, Reason, Refusal, Store, Subresource, Write};

const NAME: &str = "default-scheduler";
/// How many Pods are placed before the picture is brought up to date again.
const BATCH: usize = 256;
/// A Pod says at once why it fits nowhere. A warning follows only if that lasts, as it doesn't while a Node starts up.
const PATIENCE: SignedDuration = SignedDuration::from_secs(2);
const FOLLOWED: [KindId; 6] = [
    KindId::POD,
    KindId::NODE,
    KindId::NAMESPACE,
    KindId::PERSISTENT_VOLUME,
    KindId::PERSISTENT_VOLUME_CLAIM,
    KindId::STORAGE_CLASS,
];

pub struct Scheduler {
    store: Store,
    feed: Feed,
    fleet: Fleet,
    queue: Queue,
    /// The last Pod that fitted nowhere, and why. Until something changes, its twins need no search.
    last_misfit: Option<(Object, String)>,
    /// The Pods that have a new reason not to fit, oldest first, with when they got it.
    complaints: VecDeque<(Timestamp, ObjectKey)>,
}

impl Scheduler {
    pub fn new(store: &Store) -> Self {
        // Budgets are read for preemption, but a change to one wakes nothing.
        for kind in FOLLOWED.into_iter().chain([KindId::POD_DISRUPTION_BUDGET]) {
            if let Err(refusal) = store.follow(kind) {
                tracing::warn!("the scheduler can't follow every {kind}: {refusal}");
            }
        }
        let feed = store.feed_where(matters);
        Self {
            store: store.clone(),
            feed,
            fleet: Fleet::default(),
            queue: Queue::default(),
            last_misfit: None,
            complaints: VecDeque::new(),
        }
    }

    fn observe(&mut self, change: &Change) {
        self.last_misfit = None;
        match change.key.kind {
            KindId::POD if self.is_own_binding(change) => return self.queue.reconsider(Wait::Company),
            KindId::POD => return self.observe_pod(change.object(), change.new.is_none()),
            KindId::NODE => self.fleet.set_node(&change.key.name, change.new.clone()),
            KindId::NAMESPACE => self.fleet.set_namespace(&change.key.name, change.new.as_ref()),
            _ => {}
        }
        self.queue.reconsider(Wait::Room);
    }

    /// Whether the change only confirms what `bind` has put into the picture.
    fn is_own_binding(&self, change: &Change) -> bool {
        let (Some(old), Some(new)) = (&change.old, &change.new) else { return false };
        let is_as_pictured = |resident: &Resident| resident.spec.ptr_eq(&old["spec"]) && resident.describes(new);
        change.writer == NAME
            && old["spec"]["nodeName"].is_empty()
            && self.fleet.resident(new["spec"]["nodeName"].str(), new.uid()).is_some_and(is_as_pictured)
    }

    fn observe_pod(&mut self, pod: &Object, is_gone: bool) {
        let is_over = is_gone || is_finished(pod);
        let node = pod["spec"]["nodeName"].str();
        // On a cluster, news of a Pod from before its binding can come after it.
        if !is_over && node.is_empty() && self.fleet.hosts(pod.uid()) {
            return;
        }
        let waits = !is_over && node.is_empty() && is_ours(pod);
        if waits {
            self.queue.push(pod.clone());
        } else {
            self.queue.remove(pod.uid());
        }
        let freed = !waits && self.fleet.withdraw_nomination(pod.uid());
        let before = self.fleet.remove(pod.uid());
        if !is_over && !node.is_empty() {
            let (node, resident) = (self.fleet.id_of(node), Resident::of(pod));
            let differs = before.is_some_and(|before| !before.weighs_as(&resident));
            self.fleet.add(node, resident);
            self.queue.reconsider(if freed || differs { Wait::Room } else { Wait::Company });
        } else if freed || before.is_some() {
            self.queue.reconsider(Wait::Room);
        }
    }

    /// Binds the Pod, or says what it has to wait for.
    fn place(&mut self, pod: &Object) -> Result<Option<Wait>, Refusal> {
        let wait = if topology::has_rules(&pod["spec"]) { Wait::Company } else { Wait::Room };
        if let Some((_, why)) = self.last_misfit.clone().filter(|(other, _)| are_twins(pod, other)) {
            return self.report(pod, &why, None).map(|()| Some(wait));
        }
        let volumes = match Volumes::of(pod, &self.store, &self.fleet) {
            Ok(volumes) => volumes,
            Err(obstacle) => return self.report(pod, &obstacle.to_string(), None).map(|()| Some(wait)),
        };
        let resident = Resident::of(pod);
        let search = Search::new(&resident, &volumes, &mut self.fleet);
        match search.best_node(&mut self.fleet) {
            Ok(node) if volumes.are_bound() => self.bind(resident, node).map(|()| None),
            Ok(node) => {
                volumes.reserve(self.fleet.node(node), &self.store)?;
                self.fleet.nominate(node, resident);
                Ok(Some(wait))
            }
            Err(why) => self.make_room(pod, resident, &volumes, &why).map(|()| Some(wait)),
        }
    }

    fn bind(&mut self, pod: Resident, node: NodeId) -> Result<(), Refusal> {
        let bind = Op::Bind { node: self.fleet.node(node).name.clone(), uid: Some(pod.uid.clone()), annotations: None };
        self.store.write(Write::new(self.store.kind(KindId::POD)?, &pod.key.namespace, &pod.key.name, bind, NAME))?;
        self.fleet.withdraw_nomination(&pod.uid);
        self.fleet.add(node, pod);
        self.last_misfit = None;
        Ok(())
    }

    fn make_room(
        &mut self,
        pod: &Object,
        resident: Resident,
        volumes: &Volumes,
        why: &Explanation,
    ) -> Result<(), Refusal> {
        let why = why.to_string();
        let Some(plan) = preemption::plan(&resident, volumes, &mut self.fleet, &self.store) else {
            if self.fleet.withdraw_nomination(pod.uid()) {
                self.queue.reconsider(Wait::Room);
            }
            // An ephemeral volume's claim is named after its Pod, so such Pods only look alike.
            self.last_misfit = volumes.is_empty().then(|| (pod.clone(), why.clone()));
            return self.report(pod, &why, None);
        };
        let node = self.fleet.node(plan.node).name.clone();
        self.report(pod, &why, Some(&node))?;
        self.fleet.nominate(plan.node, resident);
        plan.victims.iter().try_for_each(|victim| preemption::evict(victim, pod, &node, &self.store))
    }

    fn report(&mut self, pod: &Object, why: &str, nominated: Option<&Str>) -> Result<(), Refusal> {
        let mut is_news = false;
        self.store.update(&pod.key(KindId::POD), Subresource::Status, NAME, |held| {
            if held.uid() == pod.uid() && held["spec"]["nodeName"].is_empty() {
                is_news = held.condition("PodScheduled")["message"] != why;
                set_condition(held, ("PodScheduled", "False"), "Unschedulable", why, self.store.now());
                held.set_at(&["status", "nominatedNodeName"], nominated);
            }
        })?;
        if is_news {
            self.complaints.push_back((self.store.now(), pod.key(KindId::POD)));
        }
        Ok(())
    }

    /// Returns when the next warning is due.
    fn warn_of_lasting_misfits(&mut self, now: Timestamp) -> Option<Timestamp> {
        while let Some((_, key)) = self.complaints.pop_front_if(|(at, _)| now.duration_since(*at).abs() >= PATIENCE) {
            if let Some(pod) = self.store.get(&key).filter(|pod| pod["spec"]["nodeName"].is_empty())
                && let Some(message) = pod.condition("PodScheduled")["message"].as_str()
            {
                self.store.record(Event {
                    about: &pod,
                    is_warning: true,
                    reason: "FailedScheduling",
                    message,
                    source: NAME,
                });
            }
        }
        self.complaints.front().map(|(at, _)| *at + PATIENCE)
    }
}

impl Actor for Scheduler {
    fn feed(&self) -> &Feed {
        &self.feed
    }

    fn step(&mut self) -> Option<Timestamp> {
        for change in self.feed.drain() {
            self.observe(&change);
        }
        let now = self.store.now();
        self.queue.release_due(now);
        for _ in 0..BATCH {
            let Some(pod) = self.queue.pop() else { break };
            match self.place(&pod) {
                Ok(None) => {}
                Ok(Some(wait)) => self.queue.park(pod, wait),
                Err(refusal) => {
                    // These two mean that something has changed under us, and the feed is about to say what.
                    if !matches!(refusal.reason, Reason::NotFound | Reason::Conflict) {
                        tracing::warn!("{} could not be scheduled: {refusal}", pod.key(KindId::POD));
                    }
                    self.queue.park(pod, Wait::Retry);
                }
            }
        }
        self.warn_of_lasting_misfits(now).into_iter().chain(self.queue.next_due(now)).min()
    }
}

/// Most changes are to a status, and nearly all of those say nothing about where a Pod fits.
fn matters(change: &Change) -> bool {
    let (Some(old), Some(new)) = (&change.old, &change.new) else { return FOLLOWED.contains(&change.key.kind) };
    let declared = || old["spec"] != new["spec"] || old.labels() != new.labels();
    match change.key.kind {
        KindId::POD => {
            declared() || old.is_terminating() != new.is_terminating() || is_finished(old) != is_finished(new)
        }
        KindId::NODE => declared() || old["status"]["allocatable"] != new["status"]["allocatable"],
        kind => FOLLOWED.contains(&kind),
    }
}

fn is_ours(pod: &Object) -> bool {
    let spec = &pod["spec"];
    spec["schedulerName"] == NAME && spec["schedulingGates"].is_empty() && !pod.is_terminating()
}

fn are_twins(one: &Object, other: &Object) -> bool {
    let is_nominated = !one["status"]["nominatedNodeName"].is_empty();
    !is_nominated
        && one.namespace() == other.namespace()
        && one.labels() == other.labels()
        && one["spec"] == other["spec"]
}

fn set_condition(pod: &mut Object, (name, status): (&str, &str), reason: &str, message: &str, now: Timestamp) {
    pod.set_condition(map! { "type": name, "status": status, "reason": reason, "message": message }, now);
}
