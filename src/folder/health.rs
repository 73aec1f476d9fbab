//! Whether what the folder asked for works: the verdict on each object that `status` speaks for.

use std::fmt;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::{Remark, shown};
use crate::health::{Crash, Judge, Source, file_of, verdicts};
use crate::kinds::HealthStatus;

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
