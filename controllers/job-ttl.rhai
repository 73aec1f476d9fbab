// Deletes a Job, and its Pods with it, `ttlSecondsAfterFinished` after it has completed or failed.

import "lib/jobs" as jobs;

const CONTROLS = #{
    apiVersion: "batch/v1", kind: "Job",
    fields: #{ "spec.ttlSecondsAfterFinished": #{ not: () }, "metadata.deletionTimestamp": () },
    wake: ["spec.ttlSecondsAfterFinished", "status.conditions"],
};

fn reconcile(job) {
    let ending = jobs::ending(job);
    let ended = ending?.lastTransitionTime ?? job.metadata.creationTimestamp;
    if ending != () && has_come(time(ended) + job.spec.ttlSecondsAfterFinished) {
        // Only this very version: someone may just have extended its life.
        delete(job, #{ unchanged: true, propagation: "Foreground" });
    }
}
