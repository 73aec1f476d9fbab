//! Whether what the folder asked for works: each workload as its own status tells, with the Pod that holds it up.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::{FILE_ANNOTATION, Remark, shown};
use crate::object::{KindId, Object, Value};
use crate::store::{Query, Store};

#[derive(Clone, PartialEq, Eq, Debug)]
pub enum Health {
    Good,
    /// Time may mend it.
    Progressing(String),
    Failed(String),
}

#[derive(Default, Serialize, Deserialize)]
pub struct Survey {
    pub progressing: Vec<Remark>,
    pub failed: Vec<Remark>,
}

/// Judges every object from a file, and every workload that no built-in owner speaks for.
pub fn survey(store: &Store, root: &Path) -> Survey {
    let mut survey = Survey::default();
    for kind in store.kinds_in_use().into_iter().filter(|kind| *kind != KindId::EVENT) {
        for object in store.list(&Query::all(kind)) {
            let file = object.annotation(FILE_ANNOTATION).filter(|_| object.controller().is_none());
            let is_workload = match kind {
                KindId::DEPLOYMENT | KindId::STATEFUL_SET | KindId::DAEMON_SET => true,
                KindId::REPLICA_SET | KindId::JOB | KindId::POD => object.controller().is_none(),
                _ => false,
            };
            let remark =
                |reason| Remark::new(object.key(kind), &file.map(|name| shown(root, name)).unwrap_or_default(), reason);
            match (file.is_some() || is_workload || object.is_terminating()).then(|| health(store, kind, &object)) {
                Some(Health::Progressing(reason)) => survey.progressing.push(remark(reason)),
                Some(Health::Failed(reason)) => survey.failed.push(remark(reason)),
                _ => {}
            }
        }
    }
    survey
}

pub fn health(store: &Store, kind: KindId, object: &Object) -> Health {
    let (spec, status) = (&object["spec"], &object["status"]);
    let counts = |wanted: &Value, fields: &[&str]| replicas(store, object, wanted.int(), fields);
    let observed = status["observedGeneration"].as_int();
    let is_observed = observed.is_some_and(|observed| observed >= object.generation());
    let rolls_by_itself = spec["updateStrategy"]["type"] == "RollingUpdate"
        && spec["updateStrategy"]["rollingUpdate"]["partition"].int() == 0;
    match kind {
        _ if object.is_terminating() => Health::Progressing(leaving(object)),
        KindId::POD => pod(object),
        KindId::JOB => job(store, object),
        KindId::DEPLOYMENT | KindId::STATEFUL_SET | KindId::DAEMON_SET | KindId::REPLICA_SET if !is_observed => {
            unseen()
        }
        KindId::DEPLOYMENT if spec["paused"].is_true() => counts(&spec["replicas"], &["availableReplicas"]),
        KindId::DEPLOYMENT => match counts(&spec["replicas"], &["availableReplicas", "updatedReplicas", "replicas"]) {
            Health::Progressing(why) if object.condition("Progressing")["reason"] == "ProgressDeadlineExceeded" => {
                Health::Failed(format!("its rollout has passed its deadline; {why}"))
            }
            health => health,
        },
        KindId::STATEFUL_SET if rolls_by_itself => {
            counts(&spec["replicas"], &["availableReplicas", "updatedReplicas", "replicas"])
        }
        KindId::STATEFUL_SET | KindId::REPLICA_SET => counts(&spec["replicas"], &["availableReplicas", "replicas"]),
        KindId::DAEMON_SET if rolls_by_itself => {
            counts(&status["desiredNumberScheduled"], &["numberAvailable", "updatedNumberScheduled"])
        }
        KindId::DAEMON_SET => counts(&status["desiredNumberScheduled"], &["numberAvailable"]),
        KindId::PERSISTENT_VOLUME_CLAIM if status["phase"] == "Lost" => Health::Failed("its volume is lost".into()),
        _ if !store.kinds().by_id(kind).is_some_and(|kind| kind.is_custom) => Health::Good,
        _ if observed.is_some() && !is_observed => unseen(),
        _ if object.condition_is_true("Failed") => Health::Failed(told(object.condition("Failed"))),
        _ if object.condition("Ready")["status"] == "False" => Health::Progressing(told(object.condition("Ready"))),
        _ => Health::Good,
    }
}

fn unseen() -> Health {
    Health::Progressing("its controller has not seen its latest change yet".into())
}

fn leaving(object: &Object) -> String {
    match object.finalizers().iter().map(Value::str).collect::<Vec<_>>().join(", ").as_str() {
        "" => "it is being deleted".into(),
        finalizers => format!("it is being deleted, and waits for {finalizers}"),
    }
}

/// The reason and message of a condition or of a container's state.
fn told(part: &Value) -> String {
    [part["reason"].str(), part["message"].str()]
        .into_iter()
        .filter(|text| !text.is_empty())
        .collect::<Vec<_>>()
        .join(": ")
}

fn replicas(store: &Store, workload: &Object, wanted: i64, fields: &[&str]) -> Health {
    let counts = fields.iter().map(|field| (*field, workload["status"][*field].int()));
    let Some((field, count)) = counts.into_iter().find(|(_, count)| *count != wanted) else { return Health::Good };
    let shortfall = match field {
        _ if count > wanted => format!("{count} Pods where {wanted} are wanted"),
        _ if field.starts_with("updated") => format!("{count} of {wanted} Pods are up to date"),
        _ => format!("{count} of {wanted} Pods are available"),
    };
    let refusal = workload.condition_is_true("ReplicaFailure").then(|| told(workload.condition("ReplicaFailure")));
    Health::Progressing(with_cause(shortfall, refusal.or_else(|| troubled_pod(store, workload))))
}

fn with_cause(effect: String, cause: Option<String>) -> String {
    cause.map_or_else(|| effect.clone(), |cause| format!("{effect}; {cause}"))
}

fn troubled_pod(store: &Store, owner: &Object) -> Option<String> {
    let owned =
        |kind, owner: &Object| store.list(&Query::all(kind).in_namespace(owner.namespace()).owned_by(owner.uid()));
    let sets = owned(KindId::REPLICA_SET, owner);
    let mut pods = sets.iter().chain([owner]).flat_map(|owner| owned(KindId::POD, owner));
    pods.find_map(|it| match pod(&it) {
        Health::Progressing(why) | Health::Failed(why) if !it.is_terminating() => {
            Some(format!("Pod/{}: {why}", it.name()))
        }
        _ => None,
    })
}

fn job(store: &Store, job: &Object) -> Health {
    match () {
        () if job.condition_is_true("Failed") => {
            Health::Failed(with_cause(told(job.condition("Failed")), troubled_pod(store, job)))
        }
        () if job.condition_is_true("Complete") || job["spec"]["suspend"].is_true() => Health::Good,
        () => Health::Progressing(with_cause("it has not finished".into(), troubled_pod(store, job))),
    }
}

fn pod(pod: &Object) -> Health {
    let status = &pod["status"];
    let containers = || status["initContainerStatuses"].items().iter().chain(status["containerStatuses"].items());
    let trouble = containers().find_map(container_trouble);
    match status["phase"].str() {
        "Succeeded" => Health::Good,
        "Failed" => Health::Failed(trouble.unwrap_or_else(|| told(status))),
        _ if pod.condition_is_true("Ready") => Health::Good,
        _ if pod.condition("PodScheduled")["status"] == "False" => {
            Health::Progressing(told(pod.condition("PodScheduled")))
        }
        _ => Health::Progressing(trouble.unwrap_or_else(|| "it is not ready".into())),
    }
}

fn container_trouble(container: &Value) -> Option<String> {
    let failure = |end: &Value| match end["exitCode"].int() {
        0 => None,
        _ if end["reason"] == "StartError" => Some(told(end)),
        _ if end["reason"] == "OOMKilled" => Some(format!("{} ran out of memory", container["name"].str())),
        code => Some(format!("{} exited with code {code}", container["name"].str())),
    };
    match &container["state"]["waiting"] {
        Value::Null => failure(&container["state"]["terminated"]),
        waiting => match failure(&container["lastState"]["terminated"]) {
            Some(cause) if waiting["reason"] == "CrashLoopBackOff" => Some(format!("CrashLoopBackOff: {cause}")),
            _ => Some(told(waiting)),
        },
    }
}
