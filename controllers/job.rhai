// Runs a Job's Pods, `parallelism` at a time, until enough have succeeded or too many have failed.
// Every Pod is counted exactly once, even if it is deleted the moment it ends or Setpoint stops half-way.
// The rules for success, failure and retries are in lib/jobs.rhai.

import "lib/conditions" as conditions;
import "lib/finalizers" as finalizers;
import "lib/jobs" as jobs;
import "lib/owners" as owners;
import "lib/pods" as pods;

const CONTROLS = #{
    apiVersion: "batch/v1", kind: "Job", max_objects: 1_000_000,
    fields: #{ "spec.managedBy": [(), "kubernetes.io/job-controller"], "metadata.deletionTimestamp": () },
};

const UID = "metadata.uid";
const INDEX = "metadata.annotations[batch.kubernetes.io/job-completion-index]";
// A long Job has thousands of finished Pods. Only the few that are not yet counted are ever read.
const TRACKED = #{ fields: #{ "metadata.finalizers": jobs::TRACKING }, wake: ["status", "metadata.deletionTimestamp"] };

fn reconcile(job) {
    if jobs::ending(job) != () {
        release(children("Pod", TRACKED));
        return;
    }
    owners::claim(job, "Pod");
    let tracked = sort_out(job);
    let counts = count_up(job, tracked);
    let not_yet_counted = tracked.to_retry.filter(|pod| jobs::action_for(job, pod) != "Ignore").len();
    let verdict = jobs::verdict(job, counts + #{ failed: counts.failed + not_yet_counted }, tracked.failed);

    // First the ended Pods are written into the status, then they are released. The next pass finds
    // them released and turns them into numbers. A crash in between loses none and counts none twice.
    let status = report(job, counts, verdict);
    release(tracked.succeeded + tracked.failed);
    pods::delete_all(pods::owned(pods::ACTIVE + #{ "metadata.finalizers": #{ not: jobs::TRACKING } }));

    if verdict == () {
        adjust(job, counts, tracked);
    } else {
        wind_down(job, status, verdict, tracked);
    }
}

fn release(counted) {
    for pod in counted {
        finalizers::release(pod, jobs::TRACKING);
    }
}

// ---- Counting

// Where one Pod stands.
fn look_at(pod, job) {
    let state = switch pod.status?.phase {
        "Succeeded" => "succeeded",
        "Failed" => "failed",
        _ => if pod.is_terminating() { "stopping" } else { "active" },
    };
    // A Pod that is stopping counts as failed at once, unless the Job waits for it to end.
    let has_failed = state == "failed" || (state == "stopping" && job.spec.podReplacementPolicy != "Failed");
    let may_retry = has_failed && job.spec.backoffLimitPerIndex != () && pod_index(pod) < job.spec.completions
        && !jobs::fails_its_index(job, pod) && jobs::action_for(job, pod) != "FailJob";
    #{ pod: pod, state: state, has_failed: has_failed, may_retry: may_retry }
}

// The Pods that are not yet counted, in a list for each state.
fn sort_out(job) {
    // `each_child` looks again at every Pod when this changes, so it leaves out the status.
    let rules = job.only(["spec"]);
    let looks = each_child("Pod", TRACKED, |pod| look_at(pod, rules));
    let tracked = #{ all: looks.to_array().pluck("pod"), failed: [], to_retry: [] };
    for state in ["active", "stopping", "succeeded"] {
        tracked[state] = looks.where(#{ state: state }).to_array().pluck("pod");
    }
    let settled = index_set(job.status?.completedIndexes) + index_set(job.status?.failedIndexes);
    for look in looks.where(#{ has_failed: true }) {
        let is_open = look.may_retry && jobs::earlier_verdict(job) == () && pod_index(look.pod) !in settled;
        // A failed Pod carries its index's count of failures, so it is held until its successor has taken that over.
        if is_open && !has_successor(look.pod, tracked.all) {
            tracked.to_retry.push(look.pod);
        } else {
            tracked.failed.push(look.pod);
        }
    }
    tracked
}

fn pod_index(pod) { jobs::noted(pod, jobs::INDEX) }
fn tries_before(pod) { jobs::noted(pod, jobs::FAILURES) + jobs::noted(pod, jobs::IGNORED_FAILURES) }

fn has_successor(pod, others) {
    others.where(INDEX, pod.get_path(INDEX)).some(|other| tries_before(other) > tries_before(pod))
}

fn count_up(job, tracked) {
    let completed = completed_indexes(job, tracked);
    // An index can be added to a set any number of times, so an indexed Job needs no tally of its successes.
    let succeeded = tally_of(job, "succeeded", if jobs::is_indexed(job) { [] } else { tracked.succeeded }, tracked);
    let failed = tally_of(job, "failed", tracked.failed.filter(|pod| jobs::action_for(job, pod) != "Ignore"), tracked);
    if !tracked.succeeded.is_empty() {
        remember(tracked.succeeded.map(|pod| jobs::finish_time(pod)).highest());
    }
    #{
        active: tracked.active,
        succeeded: if jobs::is_indexed(job) { completed.len() } else { succeeded.total },
        failed: failed.total,
        uncounted: #{ succeeded: succeeded.uids, failed: failed.uids },
        completed: completed,
        given_up: failed_indexes(job, tracked).except(completed),
        start_time: start_time(job),
    }
}

// How many Pods have ended with this outcome in all, and the `uids` of those that have yet to be released.
fn tally_of(job, outcome, ended, tracked) {
    let written = #{ succeeded: [], failed: [] } + (job.status?.uncountedTerminatedPods ?? #{});
    let added = ended.pluck(UID).except(written.succeeded + written.failed);
    #{
        total: (job.status?[outcome] ?? 0) + written[outcome].len() + added.len(),
        uids: written[outcome].shared_with(tracked.all.pluck(UID)) + added,
    }
}

fn completed_indexes(job, tracked) {
    if !jobs::is_indexed(job) {
        return index_set(());
    }
    (index_set(job.status?.completedIndexes) + index_set(tracked.succeeded.pluck(INDEX))).below(job.spec.completions)
}

fn failed_indexes(job, tracked) {
    if job.spec.backoffLimitPerIndex == () {
        return index_set(());
    }
    let lost = tracked.failed.filter(|pod| jobs::fails_its_index(job, pod));
    (index_set(job.status?.failedIndexes) + index_set(lost.pluck(INDEX))).below(job.spec.completions)
}

// The deadline runs from the latest start, so time spent suspended is not held against the Job.
fn start_time(job) {
    let starts = job.spec.suspend != true && (job.status?.startTime == () || conditions::holds(job, "Suspended"));
    if starts { timestamp(now()) } else { job.status?.startTime }
}

fn report(job, counts, verdict) {
    let all = job.status?.conditions ?? [];
    let suspended = job.spec.suspend == true;
    if verdict != () {
        all = conditions::put(all, verdict);
    } else if suspended != conditions::holds(job, "Suspended") {
        let change = if suspended { "Suspended" } else { "Resumed" };
        let message = `Job ${change.to_lower()}`;
        all = conditions::put(all, conditions::make("Suspended", suspended, `Job${change}`, message));
        event(change, message);
    }
    let status = #{
        conditions: all.or_unset(),
        startTime: counts.start_time ?? if verdict != () { timestamp(now()) },
        active: counts.active.len(),
        ready: counts.active.count(pods::READY),
        terminating: pods::how_many(pods::UNFINISHED + #{ "metadata.deletionTimestamp": #{ not: () } }),
        succeeded: counts.succeeded - counts.uncounted.succeeded.len(),
        failed: counts.failed - counts.uncounted.failed.len(),
        uncountedTerminatedPods: counts.uncounted,
        completedIndexes: `${counts.completed}`.or_unset(),
        failedIndexes: if job.spec.backoffLimitPerIndex != () { `${counts.given_up}` },
    };
    set_status(status);
    status
}

// ---- Running

fn adjust(job, counts, tracked) {
    let active = counts.active;
    if jobs::is_indexed(job) {
        let misfits = misfits(job, counts);
        dismiss(misfits);
        active = active.without(UID, misfits.pluck(UID));
    }
    let wanted = wanted_active(job, counts);
    if active.len() > wanted {
        dismiss(pods::least_useful_first(active).take(active.len() - wanted));
        return;
    }
    // Under the policy "Failed", a Pod keeps its place until it has really stopped.
    let holding = if job.spec.podReplacementPolicy == "Failed" { active + tracked.stopping } else { active };
    let missing = min(wanted - holding.len(), pods::BURST);
    if missing > 0 && job.spec.backoffLimitPerIndex != () {
        start_indexes(job, counts, holding, missing, tracked.to_retry);
    } else if missing > 0 && has_waited_enough() {
        if jobs::is_indexed(job) {
            start_indexes(job, counts, holding, missing, []);
        } else {
            pods::create_all(repeated(pod_for(job), missing));
        }
    }
}

fn wanted_active(job, counts) {
    if job.spec.suspend == true {
        0
    } else if job.spec.completions != () {
        max(min(job.spec.parallelism, job.spec.completions - counts.succeeded), 0)
    } else if counts.succeeded > 0 {
        // The work queue is empty: the others may finish, but no more start.
        min(job.spec.parallelism, counts.active.len())
    } else {
        job.spec.parallelism
    }
}

// Pods whose index is out of range, or has a better Pod.
fn misfits(job, counts) {
    let beyond = counts.active.pluck(INDEX).filter(|index| whole_number(index) >= job.spec.completions);
    let found = counts.active.where(INDEX, beyond + [()]);
    for index in counts.active.pluck(INDEX).except(beyond).duplicates() {
        found += pods::least_useful_first(counts.active.where(INDEX, index)).take(1);
    }
    found
}

// Releasing a Pod before deleting it keeps it from being counted as a failure.
fn dismiss(unwanted) {
    release(unwanted);
    pods::delete_all(unwanted);
}

// Each failure since the last success doubles the wait.
fn has_waited_enough() {
    let last_success = recall() ?? 0;
    let failed = pods::owned(pods::LIVE + #{ "status.phase": "Failed" });
    let in_a_row = failed.filter(|pod| jobs::finish_time(pod) >= last_success);
    let failures = in_a_row.len();
    in_a_row.all(|pod| has_come(jobs::retry_time(pod, failures)))
}

fn start_indexes(job, counts, holding, missing, to_retry) {
    let resting = to_retry.filter(|pod| !has_come(jobs::retry_time(pod, tries_before(pod) + 1)));
    let taken = counts.completed + counts.given_up + index_set(holding.pluck(INDEX));
    let failed_before = to_retry.group_by(INDEX);
    // An index that waits to be tried again keeps its place.
    let indexes = taken.gaps(job.spec.completions, missing).except(resting.map(|pod| pod_index(pod)));
    pods::create_all(indexes.map(|index| indexed_pod_for(job, index, failed_before[`${index}`]?[0])));
}

fn pod_for(job) {
    let pod = pods::from_template(job, job.spec.template);
    pod.metadata.finalizers += [jobs::TRACKING];
    pod
}

fn indexed_pod_for(job, index, predecessor) {
    let pod = pod_for(job);
    // The index must survive the shortening of a long name.
    pod.metadata.generateName = `${job.metadata.name.sub_string(0, 56 - `${index}`.len())}-${index}-`;
    pod.metadata.labels[jobs::INDEX] = `${index}`;
    pod.metadata.annotations[jobs::INDEX] = `${index}`;
    pod.spec.hostname = `${job.metadata.name}-${index}`;
    for field in ["initContainers", "containers"].shared_with(pod.spec.keys()) {
        pod.spec[field] = pod.spec[field].map(|container| with_index_variable(container));
    }
    if job.spec.backoffLimitPerIndex != () {
        pod.metadata.annotations[jobs::FAILURES] = "0";
    }
    if predecessor != () {
        pod.metadata.annotations += predecessor.metadata.annotations.only([jobs::FAILURES, jobs::IGNORED_FAILURES]);
        let was_ignored = jobs::action_for(job, predecessor) == "Ignore";
        let counter = if was_ignored { jobs::IGNORED_FAILURES } else { jobs::FAILURES };
        pod.metadata.annotations[counter] = `${jobs::noted(predecessor, counter) + 1}`;
    }
    pod
}

fn with_index_variable(container) {
    let source = #{ fieldRef: #{ fieldPath: `metadata.labels['${jobs::INDEX}']` } };
    let variable = #{ name: "JOB_COMPLETION_INDEX", valueFrom: source };
    let env = container.env ?? [];
    if variable.name in env.pluck("name") { container } else { container + #{ env: env + [variable] } }
}

// ---- Ending

// The verdict becomes final only when every Pod has stopped and been counted.
fn wind_down(job, status, verdict, tracked) {
    let succeeded = verdict.type == "SuccessCriteriaMet";
    if succeeded { dismiss(tracked.active + tracked.stopping) } else { pods::delete_all(tracked.active) }
    if !tracked.all.is_empty() || status.terminating > 0 || pods::how_many(pods::UNFINISHED) > 0 {
        return;
    }
    let ending = conditions::make(if succeeded { "Complete" } else { "Failed" }, true, verdict.reason, verdict.message);
    let completed = if succeeded { timestamp(now()) };
    set_status(#{ conditions: conditions::put(status.conditions, ending), completionTime: completed });
    if succeeded { event("Completed", "Job completed") } else { warn(verdict.reason, verdict.message) }
}
