//! Whether what the folder asked for works: the health of each object, with the Pod that holds it up.

use std::fmt;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::{FILE_ANNOTATION, Remark, shown};
use crate::kinds::{Health, HealthStatus};
use crate::object::{KindId, Object, ObjectKey};
use crate::store::{Query, Store};

/// The objects that are not healthy, as `status` lists them.
#[derive(Default, Serialize, Deserialize)]
pub struct HealthReport {
    /// Those that `status --wait` waits for.
    pub progressing: Vec<Remark>,
    pub failed: Vec<Remark>,
}

pub fn health_report(store: &Store, root: &Path) -> HealthReport {
    let mut report = HealthReport::default();
    for kind in store.kinds_in_use().into_iter().filter(|kind| *kind != KindId::EVENT) {
        for object in store.list(&Query::all(kind)).iter().filter(|object| is_reported(kind, object)) {
            let health = Health::of(object);
            let list = match health.status {
                HealthStatus::Healthy => continue,
                HealthStatus::Progressing | HealthStatus::Degraded => &mut report.progressing,
                HealthStatus::Failed => &mut report.failed,
            };
            let file = file_of(object).map(|name| shown(root, name)).unwrap_or_default();
            list.push(Remark::new(object.key(kind), &file, Diagnosis::of(store, object, health)));
        }
    }
    report
}

/// A controller may copy its object's annotations to what it makes.
fn file_of(object: &Object) -> Option<&str> {
    object.annotation(FILE_ANNOTATION).filter(|_| object.controller().is_none())
}

/// Objects from files, those that are being deleted, and the workloads that no built-in owner speaks for.
fn is_reported(kind: KindId, object: &Object) -> bool {
    match kind {
        _ if object.is_terminating() => true,
        KindId::DEPLOYMENT | KindId::STATEFUL_SET | KindId::DAEMON_SET => true,
        KindId::REPLICA_SET | KindId::JOB | KindId::POD => object.controller().is_none(),
        // A file can declare a Node, but only an agent can make it ready.
        KindId::NODE => false,
        _ => file_of(object).is_some(),
    }
}

/// An object's health, with its cause if that is in a Pod. It prints as the messages of both.
pub struct Diagnosis {
    pub health: Health,
    /// The first of its Pods that is not healthy.
    pub cause: Option<(ObjectKey, Health)>,
}

impl Diagnosis {
    pub fn of(store: &Store, object: &Object, health: Health) -> Self {
        let cause = health.cause_is_in_pods.then(|| unhealthy_pod(store, object)).flatten();
        Self { health, cause }
    }
}

impl fmt::Display for Diagnosis {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.health.message)?;
        self.cause.iter().try_for_each(|(pod, health)| write!(f, "; Pod/{}: {}", pod.name, health.message))
    }
}

fn unhealthy_pod(store: &Store, owner: &Object) -> Option<(ObjectKey, Health)> {
    let owned =
        |kind, owner: &Object| store.list(&Query::all(kind).in_namespace(owner.namespace()).owned_by(owner.uid()));
    let sets = owned(KindId::REPLICA_SET, owner);
    let pods = sets.iter().chain([owner]).flat_map(|owner| owned(KindId::POD, owner));
    let mut judged = pods.filter(|pod| !pod.is_terminating()).map(|pod| (pod.key(KindId::POD), Health::of(&pod)));
    judged.find(|(_, health)| !health.is_healthy())
}
