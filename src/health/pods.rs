//! What a workload's Pods add to its verdict, and which of them are of its latest template.

use super::{Verdict, dependents};
use crate::kinds::{Health, HealthStatus};
use crate::object::{KindId, Object, Str};
use crate::store::{Query, Store};

/// A Job that has failed this often, and never succeeded, is as good as a crash loop.
const FAILURES_OF_A_LOOP: i64 = 3;

fn owned(store: &Store, kind: KindId, owner: &Object) -> Vec<Object> {
    store.list(&Query::all(kind).in_namespace(owner.namespace()).owned_by(owner.uid()))
}

/// The workload's Pods, each with whether it is of the latest template.
fn pods_of(store: &Store, kind: KindId, workload: &Object) -> Vec<(Object, bool)> {
    const HASH: &str = "controller-revision-hash";
    if kind == KindId::DEPLOYMENT {
        let revision = |set: &Object| set.annotation("deployment.kubernetes.io/revision")?.parse::<i64>().ok();
        let sets = owned(store, KindId::REPLICA_SET, workload);
        let latest = sets.iter().map(revision).max().flatten();
        let of_set = |set| owned(store, KindId::POD, set).into_iter().map(move |pod| (pod, revision(set) == latest));
        return sets.iter().flat_map(of_set).collect();
    }
    let latest: Option<Str> = match kind {
        KindId::STATEFUL_SET => workload["status"]["updateRevision"].as_text().cloned(),
        KindId::DAEMON_SET => {
            let revisions =
                dependents(store, &[KindId::new("apps", "ControllerRevision")], workload).into_iter().map(|(_, it)| it);
            revisions.max_by_key(|it| it["revision"].int()).and_then(|it| it.labels()[HASH].as_text().cloned())
        }
        _ => None,
    };
    let is_latest = |pod: &Object| latest.as_ref().is_none_or(|hash| pod.labels()[HASH] == hash.as_str());
    owned(store, KindId::POD, workload).into_iter().map(|pod| (pod.clone(), is_latest(&pod))).collect()
}

/// How many of the workload's ready Pods are of an earlier template.
pub fn outdated_and_ready(store: &Store, kind: KindId, workload: &Object) -> usize {
    let counts =
        |(pod, is_latest): &(Object, bool)| !is_latest && !pod.is_terminating() && pod.condition_is_true("Ready");
    pods_of(store, kind, workload).into_iter().filter(counts).count()
}

/// `is_due_to_pods` says that the workload's own trouble has its cause in them. Otherwise only a Pod that is failing right
/// now counts: one that has failed for good is history.
pub(super) fn add(store: &Store, kind: KindId, workload: &Object, is_due_to_pods: bool, verdict: &mut Verdict) {
    if kind == KindId::JOB && verdict.is_healthy() {
        return;
    }
    let pods = pods_of(store, kind, workload).into_iter().filter(|(pod, _)| !pod.is_terminating());
    let judged = pods.map(|(pod, is_latest)| (Health::of(&pod), pod, is_latest));
    let troubled = judged.filter(|(it, ..)| it.status == HealthStatus::Degraded || is_due_to_pods && !it.is_healthy());
    let rank = |(health, pod, is_latest): &(Health, Object, bool)| {
        (health.status == HealthStatus::Degraded, *is_latest, health.status, pod.metadata()["creationTimestamp"].text())
    };
    let Some((health, pod, is_latest)) = troubled.max_by_key(rank) else { return };
    let status = &workload["status"];
    let keeps_failing =
        kind == KindId::JOB && status["failed"].int() >= FAILURES_OF_A_LOOP && status["succeeded"].int() == 0;
    let is_failing = health.status == HealthStatus::Degraded || keeps_failing;
    let key = pod.key(KindId::POD);
    let passed_on = if is_failing { HealthStatus::Degraded } else { HealthStatus::Progressing };
    verdict.blame(key.clone(), Verdict::of_itself(&key, health), passed_on, || "a Pod is failing".into());
    // The deploy that is under way may be the cure for an older Pod's crashes.
    let is_current = is_latest && verdict.rollout.is_none_or(|rollout| rollout.is_observed);
    verdict.crash.iter_mut().for_each(|crash| crash.is_loop = (crash.is_loop || keeps_failing) && is_current);
}
