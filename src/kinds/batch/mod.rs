//! Jobs and CronJobs.

mod cron_job;
mod job;

pub use cron_job::CRON_JOB;
pub use job::JOB;

use super::schema::Defaulter;

pub const DEFAULTS: &[(&str, Defaulter)] = &[
    // On the Job and not on its spec, which gets no defaults in a CronJob's template.
    ("batch.v1.Job", job::defaults),
    ("batch.v1.PodFailurePolicyOnPodConditionsPattern", |pattern| {
        if pattern["status"].is_empty() {
            pattern.set("status", "True");
        }
    }),
    ("batch.v1.CronJobSpec", |spec| {
        spec.set_default("concurrencyPolicy", "Allow");
        spec.set_default("suspend", false);
        spec.set_default("successfulJobsHistoryLimit", 3);
        spec.set_default("failedJobsHistoryLimit", 1);
    }),
];
