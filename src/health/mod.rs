//! The one verdict on an object, which `status`, `tree`, `why`, `rollout status`, the dashboard and `/metrics` all read.
//! Depends on `store`.
//!
//! It starts from what the object itself says (`kinds::Health`), and adds what its dependents and its controllers show.
//! Readers act on its fields, and only ever print its message.

mod pods;
mod reported;

use std::fmt;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

pub use self::pods::outdated_and_ready;
pub use self::reported::{file_of, verdicts};
use crate::kinds::{Crashes, Health, HealthStatus, Rollout, has_stale_status};
use crate::object::{KindId, OWNER_LABEL, Object, ObjectKey, Selector, Value};
use crate::store::{Query, Store};

/// Owners can form a ring.
pub const DEEPEST: usize = 10;
/// The built-in kinds that run Pods.
const WORKLOADS: [KindId; 5] =
    [KindId::DEPLOYMENT, KindId::STATEFUL_SET, KindId::DAEMON_SET, KindId::REPLICA_SET, KindId::JOB];

/// Where the trouble lies, which decides what `status --wait` does about it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Debug)]
pub enum Source {
    /// A scheduled run. No deploy waits for the next one.
    Schedule,
    /// A controller whose last pass threw.
    Script,
    /// The object or its Pods.
    Workload,
}

/// A Pod whose program has ended badly.
#[derive(Clone, PartialEq, Eq, Hash, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Crash {
    pub namespace: String,
    pub pod: String,
    /// It has crashed at least three times in a row, and is of its owner's latest template.
    pub is_loop: bool,
}

#[derive(Clone, Debug)]
pub struct Verdict {
    pub status: HealthStatus,
    /// Empty if it is healthy.
    pub message: String,
    /// The dependent at the bottom of the trouble, with its own message.
    pub cause: Option<(ObjectKey, String)>,
    pub source: Source,
    pub crash: Option<Crash>,
    pub rollout: Option<Rollout>,
}

impl Verdict {
    pub fn is_healthy(&self) -> bool {
        self.status == HealthStatus::Healthy
    }

    /// `good`, `progressing` or `failed`: the three marks of `tree` and colours of the dashboard.
    pub fn mark(&self) -> &'static str {
        match self.status {
            HealthStatus::Healthy => "good",
            HealthStatus::Progressing => "progressing",
            HealthStatus::Degraded | HealthStatus::Failed => "failed",
        }
    }

    fn of_itself(key: &ObjectKey, health: Health) -> Self {
        let crash = (health.crashes != Crashes::None).then(|| Crash {
            namespace: key.namespace.to_string(),
            pod: key.name.to_string(),
            is_loop: health.crashes == Crashes::Loop,
        });
        let source = if key.kind == KindId::CRON_JOB { Source::Schedule } else { Source::Workload };
        Self { status: health.status, message: health.message, cause: None, source, crash, rollout: health.rollout }
    }

    /// Puts the trouble down to a dependent, and becomes at least as bad as `status`. `symptom` is the message if it had none.
    fn blame(&mut self, key: ObjectKey, dependent: Self, status: HealthStatus, symptom: impl FnOnce() -> String) {
        if self.is_healthy() {
            (self.message, self.source) = (symptom(), dependent.source);
        }
        self.status = self.status.max(status);
        self.crash = dependent.crash;
        self.cause = dependent.cause.or(Some((key, dependent.message)));
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.message)?;
        self.cause.iter().try_for_each(|(key, message)| write!(f, "; {}/{}: {message}", key.kind.name(), key.name))
    }
}

/// Gives verdicts as of about one moment.
pub struct Judge {
    store: Store,
    /// The error of each object on which a controller's last pass failed.
    script_errors: HashMap<ObjectKey, String>,
    /// The kinds in use that can make an owner of a custom kind unhealthy.
    dependent_kinds: Vec<KindId>,
}

/// What `owner` owns of these kinds, in any namespace.
pub fn dependents(store: &Store, kinds: &[KindId], owner: &Object) -> Vec<(ObjectKey, Object)> {
    let labels = Selector::from_labels(&value!({ OWNER_LABEL: owner.uid() }));
    let queries = kinds.iter().flat_map(|kind| {
        [Query::all(*kind).owned_by(owner.uid()), Query { labels: labels.clone(), ..Query::all(*kind) }]
    });
    queries.flat_map(|query| store.list(&query).into_iter().map(move |child| (child.key(query.kind), child))).collect()
}

fn is_custom(store: &Store, kind: KindId) -> bool {
    store.kinds().by_id(kind).is_some_and(|kind| kind.is_custom)
}

impl Judge {
    pub fn new(store: &Store, script_errors: HashMap<ObjectKey, String>) -> Self {
        let runs_pods = |kind| WORKLOADS.contains(&kind) || [KindId::POD, KindId::CRON_JOB].contains(&kind);
        let mut dependent_kinds = store.kinds_in_use();
        dependent_kinds.retain(|kind| runs_pods(*kind) || is_custom(store, *kind));
        Self { store: store.clone(), script_errors, dependent_kinds }
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    pub fn script_errors(&self) -> &HashMap<ObjectKey, String> {
        &self.script_errors
    }

    pub fn of(&self, key: &ObjectKey, object: &Object) -> Verdict {
        self.down_to(key, object, &mut Vec::new())
    }

    /// `above` has the owners that are being judged.
    fn down_to(&self, key: &ObjectKey, object: &Object, above: &mut Vec<ObjectKey>) -> Verdict {
        let health = Health::of(object);
        let is_due_to_pods = health.cause_is_in_pods;
        let mut verdict = Verdict::of_itself(key, health);
        if object.is_terminating() {
            verdict.source = Source::Workload;
        } else if WORKLOADS.contains(&key.kind) {
            pods::add(&self.store, key.kind, object, is_due_to_pods, &mut verdict);
        } else if key.kind == KindId::CRON_JOB {
            self.add_runs(object, &mut verdict);
        } else if is_custom(&self.store, key.kind) && above.len() < DEEPEST && !above.contains(key) {
            above.push(key.clone());
            self.add_dependents(object, &mut verdict, above);
            above.pop();
        }
        if let Some(error) = self.script_errors.get(key) {
            // A controller may throw until its workload is up, which is worth waiting for.
            if verdict.is_healthy() || verdict.source == Source::Schedule || has_stale_status(object) {
                verdict.source = Source::Script;
            }
            (verdict.status, verdict.message) = (verdict.status.max(HealthStatus::Degraded), error.clone());
        }
        verdict
    }

    /// A CronJob is as well as its last run that ended, and as any that is under way.
    fn add_runs(&self, cron: &Object, verdict: &mut Verdict) {
        let runs = dependents(&self.store, &[KindId::JOB], cron).into_iter().map(|(key, job)| {
            let failed_at = job.condition("Failed")["lastTransitionTime"].clone();
            (self.of(&key, &job), failed_at, key)
        });
        let is_news = |(run, failed_at, _): &(Verdict, Value, _)| match run.status {
            HealthStatus::Failed => failed_at.str() > cron["status"]["lastSuccessfulTime"].str(),
            status => status == HealthStatus::Degraded,
        };
        let latest = runs.filter(is_news).max_by_key(|(run, failed_at, _)| (run.status, failed_at.text()));
        if let Some((run, _, key)) = latest {
            let message = match run.status {
                HealthStatus::Failed => format!("its last run, Job/{}, failed", key.name),
                _ => format!("its run Job/{} is failing", key.name),
            };
            verdict.blame(key, run, HealthStatus::Degraded, String::new);
            (verdict.message, verdict.source) = (message, Source::Schedule);
        }
    }

    fn add_dependents(&self, owner: &Object, verdict: &mut Verdict, above: &mut Vec<ObjectKey>) {
        if owner.condition_is_true("Healthy") {
            return;
        }
        // A Job or a bare Pod that is under way or has ended is its owner's business, and may be kept only as history.
        let passed_on = |key: &ObjectKey, dependent: &Verdict| match dependent.status {
            HealthStatus::Degraded => HealthStatus::Degraded,
            _ if [KindId::JOB, KindId::POD].contains(&key.kind) => HealthStatus::Healthy,
            status => status,
        };
        let staying = dependents(&self.store, &self.dependent_kinds, owner).into_iter();
        let judged =
            staying.filter(|(_, it)| !it.is_terminating()).map(|(key, it)| (self.down_to(&key, &it, above), key));
        let counts = |(dependent, key): &(Verdict, ObjectKey)| {
            // What has been given up on can only have been brought down by the like.
            let is_bad_enough = verdict.status != HealthStatus::Failed || dependent.status == HealthStatus::Failed;
            is_bad_enough
                && !dependent.is_healthy()
                && (!verdict.is_healthy() || passed_on(key, dependent) != HealthStatus::Healthy)
        };
        let worst = judged.filter(counts).max_by_key(|(it, key)| (it.source, passed_on(key, it), it.status));
        if let Some((dependent, key)) = worst {
            let (status, symptom) = (passed_on(&key, &dependent), format!("its {} is not healthy", key.kind.name()));
            verdict.blame(key, dependent, status, || symptom);
        }
    }
}
