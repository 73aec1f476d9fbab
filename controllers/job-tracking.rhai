// Lets a deleted Pod go when the Job that was to count it is gone or has ended.

import "lib/finalizers" as finalizers;
import "lib/jobs" as jobs;
import "lib/owners" as owners;

const CONTROLS = #{
    apiVersion: "v1", kind: "Pod",
    fields: #{ "metadata.finalizers": "batch.kubernetes.io/job-tracking", "metadata.deletionTimestamp": #{ not: () } },
    wake: ["metadata.ownerReferences"],
};

fn reconcile(pod) {
    let wake = ["metadata.uid", "metadata.deletionTimestamp", "status.conditions"];
    if !will_be_counted(pod, #{ wake: wake }) && !will_be_counted(pod, #{ wake: wake, fresh: true }) {
        finalizers::release(pod, jobs::TRACKING);
    }
}

fn will_be_counted(pod, options) {
    let owner = owners::controller_of(pod);
    let job = if owner?.kind == "Job" { lookup("Job", owner.name, options) };
    job != () && owners::is_controlled_by(pod, job) && !job.is_terminating() && jobs::ending(job) == ()
}
