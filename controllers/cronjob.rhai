// Starts a Job from a CronJob's template at each time of its schedule, and keeps a few finished ones.
// Of the runs that were missed only the latest is made up for, and no run ever starts twice.

import "lib/owners" as owners;

const CONTROLS = #{ apiVersion: "batch/v1", kind: "CronJob", fields: #{ "metadata.deletionTimestamp": () } };

// Marks the Jobs that are runs. One made by hand from the template neither holds a run back nor is replaced by one.
const SCHEDULED_FOR = "batch.kubernetes.io/cronjob-scheduled-timestamp";
const COMPLETE = #{ "status.conditions[type=Complete].status": "True" };
const FAILED = #{ "status.conditions[type=Failed].status": "True" };

fn reconcile(cron) {
    let last_run = cron.status?.lastScheduleTime;
    if cron.spec.suspend != true {
        let due = run_due(cron);
        if due != () && start(cron, due) {
            last_run = timestamp(due);
        }
        wait_for_next(cron);
    }
    report(cron, last_run);
    // Only now, for until the status has the run, its Job is the only proof that it took place.
    trim(COMPLETE, cron.spec.successfulJobsHistoryLimit);
    trim(FAILED, cron.spec.failedJobsHistoryLimit);
}

// The latest scheduled time that has come and has had no run, or `()`.
fn run_due(cron) {
    let since = time(cron.status?.lastScheduleTime ?? cron.metadata.creationTimestamp);
    let due = cron_last(cron.spec.schedule, cron.spec.timeZone, now());
    if due == () || due <= since {
        return;
    }
    let deadline = cron.spec.startingDeadlineSeconds;
    if deadline != () && now() - due >= deadline + 1 {
        warn("MissSchedule", `The run of ${timestamp(due)} was not started within ${deadline} s and is skipped`);
        return;
    }
    due
}

// Returns whether the run has its Job. The name comes from the time, so a second attempt finds the first.
fn start(cron, due) {
    // Kubernetes counts minutes, which would give all the runs of `@every 10s` within one the same name.
    let name = `${cron.metadata.name}-${if due % 60 == 0 { due / 60 } else { due }}`;
    if name in children("Job").pluck("metadata.name") {
        return true;
    }
    for job in running() {
        if cron.spec.concurrencyPolicy == "Forbid" {
            event("JobAlreadyActive", `Waiting for ${job.metadata.name}, as the concurrency policy is Forbid`);
            return false;
        }
        if cron.spec.concurrencyPolicy == "Replace" {
            delete(job, #{ propagation: "Background" });
            event("SuccessfulDelete", `Deleted job ${job.metadata.name}`);
        }
    }
    let template = cron.spec.jobTemplate;
    let metadata = template.metadata.only(["labels", "annotations"]).merged(#{
        name: name, ownerReferences: [owners::reference(cron)],
        annotations: #{}.plus(SCHEDULED_FOR, timestamp(due)),
    });
    create(#{ apiVersion: "batch/v1", kind: "Job", metadata: metadata, spec: template.spec });
    event("SuccessfulCreate", `Created job ${name}`);
    true
}

fn wait_for_next(cron) {
    let next = cron_next(cron.spec.schedule, cron.spec.timeZone, now());
    if next == () {
        warn("InvalidSchedule", `The schedule "${cron.spec.schedule}" never fires; check its day and month`);
    } else {
        wake_at(next);
    }
}

fn running() {
    let runs = children("Job").without(`metadata.annotations[${SCHEDULED_FOR}]`, ());
    runs.without(COMPLETE).without(FAILED).where("metadata.deletionTimestamp", ())
}

fn report(cron, last_run) {
    let successes = children("Job").where(COMPLETE).pluck("status.completionTime") + [cron.status?.lastSuccessfulTime];
    let active = running().map(|job| owners::pointer_to(job));
    set_status(#{ active: active.or_unset(), lastScheduleTime: last_run, lastSuccessfulTime: successes.highest() });
}

fn trim(outcome, limit) {
    let oldest_first = children("Job").where(outcome).order_by(["status.startTime", "metadata.name"]);
    for job in oldest_first.take(oldest_first.len() - limit) {
        delete(job, #{ propagation: "Background" });
    }
}
