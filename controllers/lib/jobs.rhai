// What a Job's spec makes of its Pods' endings: which failures count, how long to wait before
// trying again, and when the whole Job has succeeded or failed.

import "lib/conditions" as conditions;

// Holds a Pod in the store until its Job has counted it.
export const TRACKING = "batch.kubernetes.io/job-tracking";
export const INDEX = "batch.kubernetes.io/job-completion-index";
// How often a Pod's index had failed before it, in ways that count and in ways that do not.
export const FAILURES = "batch.kubernetes.io/job-index-failure-count";
export const IGNORED_FAILURES = "batch.kubernetes.io/job-index-ignored-failure-count";

const FIRST_DELAY = 10;
const LONGEST_DELAY = 600;

// The condition that says how a Job has ended, or how it is going to once its Pods have stopped; else `()`.
fn ending(job) { conditions::one_of(job, ["Complete", "Failed"]) }
fn earlier_verdict(job) { conditions::one_of(job, ["FailureTarget", "SuccessCriteriaMet"]) }

fn is_indexed(job) { job.spec.completionMode == "Indexed" }
fn noted(pod, annotation) { whole_number(pod.metadata.annotations?[annotation]) ?? 0 }

// What a failed Pod means: "Count", "Ignore", "FailIndex" or "FailJob". The first rule that matches decides.
fn action_for(job, pod) {
    (job.spec.podFailurePolicy?.rules ?? []).find(|rule| rule_matches(rule, pod))?.action ?? "Count"
}

private fn rule_matches(rule, pod) {
    let exit_codes = rule.onExitCodes;
    if exit_codes == () {
        return rule.onPodConditions.some(|it| conditions::of(pod, it.type)?.status == (it.status ?? "True"));
    }
    let containers = (pod.status.containerStatuses ?? []) + (pod.status.initContainerStatuses ?? []);
    if exit_codes.containerName != () {
        containers = containers.where("name", exit_codes.containerName);
    }
    let codes = containers.pluck("state.terminated.exitCode").except([0]);
    codes.some(|code| (code in exit_codes.values) == (exit_codes.operator == "In"))
}

// Whether this failure was the last chance of the Pod's index.
fn fails_its_index(job, pod) {
    let action = action_for(job, pod);
    action == "FailIndex" || (action != "Ignore" && noted(pod, FAILURES) >= job.spec.backoffLimitPerIndex)
}

// When the next try may start, `pod` being the last of so many failures in a row.
fn retry_time(pod, failures) {
    finish_time(pod) + min(FIRST_DELAY * 2 ** min(failures - 1, 10), LONGEST_DELAY)
}

fn finish_time(pod) {
    let end = [pod].pluck("status.containerStatuses.state.terminated.finishedAt").highest();
    if end != () {
        time(end)
    } else if pod.is_terminating() {
        time(pod.metadata.deletionTimestamp) - (pod.metadata.deletionGracePeriodSeconds ?? 0)
    } else {
        time(conditions::of(pod, "Ready")?.lastTransitionTime ?? pod.metadata.creationTimestamp)
    }
}

// The FailureTarget or SuccessCriteriaMet condition that the Job has earned, or `()` while it is open.
// `counts` has `succeeded` and `failed`, the index sets `completed` and `given_up`, and the `active` Pods.
fn verdict(job, counts, failed_pods) {
    earlier_verdict(job) ?? failure(job, counts, failed_pods) ?? success(job, counts)
}

private fn failure(job, counts, failed_pods) {
    let spec = job.spec;
    let fatal = failed_pods.find(|pod| action_for(job, pod) == "FailJob");
    // With restartPolicy OnFailure, a retry shows as a restart and not as a failed Pod.
    let restarts = counts.active.total("status.containerStatuses.restartCount")
        + counts.active.total("status.initContainerStatuses.restartCount");
    let restarted_too_often = spec.template.spec.restartPolicy == "OnFailure" && restarts >= max(spec.backoffLimit, 1);
    let deadline = if spec.suspend != true && counts.start_time != () { spec.activeDeadlineSeconds };
    let given_up = counts.given_up.len();
    if fatal != () {
        failed("PodFailurePolicy", `Pod ${fatal.metadata.name} failed in a way that the policy calls fatal`)
    } else if counts.failed > spec.backoffLimit || restarted_too_often {
        failed("BackoffLimitExceeded", `The Job has failed more often than its backoffLimit of ${spec.backoffLimit}`)
    } else if deadline != () && has_come(time(counts.start_time) + deadline) {
        failed("DeadlineExceeded", `The Job has outlasted its deadline of ${deadline} s`)
    } else if spec.maxFailedIndexes != () && given_up > spec.maxFailedIndexes {
        failed("MaxFailedIndexesExceeded", `More than ${spec.maxFailedIndexes} indexes have failed`)
    } else if given_up > 0 && given_up + counts.succeeded >= spec.completions {
        failed("FailedIndexes", `These indexes have failed: ${counts.given_up}`)
    }
}

private fn success(job, counts) {
    for (rule, number) in job.spec.successPolicy?.rules ?? [] {
        let named = if rule.succeededIndexes != () { index_set(rule.succeededIndexes) };
        let reached = if named == () { counts.completed } else { counts.completed.shared_with(named) };
        if reached.len() >= (rule.succeededCount ?? named.len()) {
            return conditions::make("SuccessCriteriaMet", true, "SuccessPolicy", `Rule ${number} of the policy is met`);
        }
    }
    // Without `completions` the Pods share a work queue, and one success means that it is empty.
    if counts.succeeded >= (job.spec.completions ?? 1) && counts.active.is_empty() {
        conditions::make("SuccessCriteriaMet", true, "CompletionsReached", "Enough Pods have succeeded")
    }
}

private fn failed(reason, message) {
    conditions::make("FailureTarget", true, reason, message)
}
