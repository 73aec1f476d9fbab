// Deletes a Job, and its Pods with it, `ttlSecondsAfterFinished` after it has completed or failed.

import "lib/jobs" as jobs;

const CONTROLS = #{
    apiVersion: "batch/v1", kind: "Job",
    fields: #{ "spec.ttlSecondsAfterFinished": #{ not: () }, "metadata.deletionTimestamp": () },
    wake: ["spec.ttlSecondsAfterFinished", "status.conditions"],
};

fn reconcile(job) {
    let ending = jobs::ending(job);
    if ending == () {
        return;
    }
    let expiry = time(ending.lastTransitionTime ?? job.metadata.creationTimestamp) + job.spec.ttlSecondsAfterFinished;
    if now() < expiry {
        wake_at(expiry);
    } else {
        // Only this very version: someone may just have extended its life.
        delete(job, #{ unchanged: true, propagation: "Foreground" });
    }
}
