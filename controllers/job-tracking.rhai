// Lets a deleted Pod go when the Job that was to count it is gone or has ended.

import "lib/finalizers" as finalizers;
import "lib/jobs" as jobs;
import "lib/owners" as owners;

const CONTROLS = #{
    apiVersion: "v1", kind: "Pod",
    fields: #{ "metadata.finalizers": jobs::TRACKING, "metadata.deletionTimestamp": #{ not: () } },
    wake: ["metadata.ownerReferences"],
};

const FATE = ["metadata.deletionTimestamp", "status.conditions"];

fn reconcile(pod) {
    let owner = owners::controller_of(pod);
    let job = if owner?.kind == "Job" { resolve(owner, #{ wake: FATE }) };
    if job == () || job.is_terminating() || jobs::ending(job) != () {
        finalizers::release(pod, jobs::TRACKING);
    }
}
