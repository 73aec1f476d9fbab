//! Whether what the folder asked for works: the verdict on each object that `status` speaks for.

use std::fmt;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::{FILE_ANNOTATION, Remark, shown};
use crate::health::{Crash, Judge, Source, Verdict};
use crate::kinds::HealthStatus;
use crate::object::{KindId, Object, ObjectKey};
use crate::store::Query;

/// The objects that are not healthy, as `status` lists them.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct HealthReport {
    /// Those that `status --wait` waits for, whether on their way or being retried.
    pub progressing: Vec<Unhealthy>,
    pub failed: Vec<Unhealthy>,
    /// Those whose only trouble is a scheduled run. They don't hold up a deploy.
    pub scheduled: Vec<Unhealthy>,
    /// Those whose only trouble is a controller that throws, on them or on a dependent.
    pub script_errors: Vec<Unhealthy>,
}

#[derive(Serialize, Deserialize)]
pub struct Unhealthy {
    #[serde(flatten)]
    pub remark: Remark,
    /// `None` only from a daemon of the first release.
    pub status: Option<HealthStatus>,
    pub crash: Option<Crash>,
}

impl fmt::Display for Unhealthy {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.remark.fmt(f)
    }
}

/// Each object that `status` speaks for, healthy or not.
pub fn verdicts(judge: &Judge) -> impl Iterator<Item = (ObjectKey, Object, Verdict)> {
    let store = judge.store();
    let kinds = store.kinds_in_use().into_iter().filter(|kind| *kind != KindId::EVENT);
    let objects = kinds.flat_map(|kind| store.list(&Query::all(kind)).into_iter().map(move |object| (kind, object)));
    objects.filter(|(kind, object)| is_reported(judge, *kind, object)).map(|(kind, object)| {
        let key = object.key(kind);
        let verdict = judge.of(&key, &object);
        (key, object, verdict)
    })
}

pub fn health_report(judge: &Judge, root: &Path) -> HealthReport {
    let mut report = HealthReport::default();
    for (key, object, verdict) in verdicts(judge) {
        let list = match (verdict.status, verdict.source) {
            (HealthStatus::Healthy, _) => continue,
            (HealthStatus::Failed, _) => &mut report.failed,
            (_, Source::Schedule) => &mut report.scheduled,
            (_, Source::Script) => &mut report.script_errors,
            (_, Source::Workload) => &mut report.progressing,
        };
        let file = file_of(&object).map(|name| shown(root, name)).unwrap_or_default();
        list.push(Unhealthy {
            remark: Remark::new(key, &file, &verdict),
            status: Some(verdict.status),
            crash: verdict.crash,
        });
    }
    report
}

/// A controller may copy its object's annotations to what it makes.
fn file_of(object: &Object) -> Option<&str> {
    object.annotation(FILE_ANNOTATION).filter(|_| object.controller().is_none())
}

/// Objects from files, those that are being deleted or that a controller fails on, and the workloads that no built-in owner
/// speaks for.
fn is_reported(judge: &Judge, kind: KindId, object: &Object) -> bool {
    let errors = judge.script_errors();
    match kind {
        _ if object.is_terminating() || !errors.is_empty() && errors.contains_key(&object.key(kind)) => true,
        KindId::DEPLOYMENT | KindId::STATEFUL_SET | KindId::DAEMON_SET | KindId::CRON_JOB => true,
        KindId::REPLICA_SET | KindId::JOB | KindId::POD => object.controller().is_none(),
        // A file can declare a Node, but only an agent can make it ready.
        KindId::NODE => false,
        _ if file_of(object).is_some() => true,
        _ => object.controller().is_none() && judge.store().kinds().by_id(kind).is_some_and(|kind| kind.is_custom),
    }
}
