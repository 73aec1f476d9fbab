import "lib/testing" as t;

import "lib/jobs" as jobs;

const RUNS_ON = #{ "setpoint.local/simulate": "ready" };

fn status() { lookup("Job", "web").status }
fn ending() { jobs::ending(lookup("Job", "web"))?.reason }

fn end_index(index, outcome) {
    for pod in t::active().where(`metadata.labels[${jobs::INDEX}]`, `${index}`) {
        t::annotate("Pod", pod.metadata.name, #{ "setpoint.local/simulate": outcome });
    }
    advance("2m");
}

fn test_it_runs_its_completions_so_many_at_a_time_and_no_more() {
    invariant("two at a time", || t::active().len() <= 2);
    invariant("five in all", || count("Pod") <= 5);
    apply(t::job(#{}, #{ completions: 5, parallelism: 2 }));
    advance("2m");
    assert_eq([ending(), status().succeeded, list("Pod").pluck("metadata.finalizers")], ["CompletionsReached", 5, []]);
}

fn test_a_work_queue_ends_when_the_last_worker_does() {
    apply(t::job(RUNS_ON, #{ parallelism: 2 }));
    for expected in [(), "CompletionsReached"] {
        settle();
        t::annotate("Pod", t::active()[0].metadata.name, #{ "setpoint.local/simulate": "succeeded" });
        settle();
        assert_eq([ending(), count("Pod")], [expected, 2]);
    }
}

fn test_retries_wait_twice_as_long_each_time_up_to_the_limit() {
    apply(t::job(t::FAILS, #{ backoffLimit: 3 }));
    advance("5m");
    let starts = list("Pod").pluck("metadata.creationTimestamp").order_by().map(|at| time(at));
    for (wait, at) in [10, 20, 40] {
        assert(starts[at + 1] - starts[at] in wait..(2 * wait), `the starts were at ${starts}`);
    }
    assert_eq([ending(), status().failed], ["BackoffLimitExceeded", 4]);
}

fn test_a_deleted_pod_is_counted_once() {
    apply(t::job(RUNS_ON, #{}));
    settle();
    delete(t::active()[0]);
    advance("1m");
    assert_eq([status().failed, status().active, count("Pod")], [1, 1, 1]);
}

fn test_the_deadline_does_not_run_while_the_job_is_suspended() {
    apply(t::job(RUNS_ON, #{ activeDeadlineSeconds: 120 }));
    advance("1m");
    t::change("Job", "web", #{ spec: #{ suspend: true } });
    advance("1h");
    assert_eq([ending(), count("Pod"), status().failed ?? 0], [(), 0, 0]);
    t::change("Job", "web", #{ spec: #{ suspend: false } });
    advance(119);
    assert_eq(ending(), ());
    advance("1m");
    assert_eq([ending(), count("Pod")], ["DeadlineExceeded", 0]);
}

fn test_a_failure_policy_can_end_the_job_at_once() {
    let fatal = #{ action: "FailJob", onExitCodes: #{ operator: "In", values: [42] } };
    apply(t::job(t::FAILS + #{ "setpoint.local/simulate-exit-code": "42" }, #{ podFailurePolicy: #{ rules: [fatal] } }));
    advance("1m");
    assert_eq([ending(), count("Pod")], ["PodFailurePolicy", 1]);
}

fn test_each_index_has_its_own_limit() {
    apply(t::job(RUNS_ON, #{ completionMode: "Indexed", completions: 3, parallelism: 2, backoffLimitPerIndex: 1 }));
    invariant("one Pod for each index", || t::active().pluck("spec.hostname").duplicates().is_empty());
    settle();
    for step in [[0, "failed"], [1, "failed"], [0, "failed"], [1, "succeeded"], [2, "succeeded"]] {
        end_index(step[0], step[1]);
    }
    assert_eq([ending(), status().completedIndexes, status().failedIndexes, status().failed], ["FailedIndexes", "1,2", "0", 3]);
}

fn test_a_success_policy_stops_the_other_indexes() {
    let policy = #{ rules: [#{ succeededIndexes: "0" }] };
    apply(t::job(RUNS_ON, #{ completionMode: "Indexed", completions: 3, parallelism: 3, successPolicy: policy }));
    settle();
    end_index(0, "succeeded");
    assert_eq([ending(), count("Pod")], ["SuccessPolicy", 1]);
}

fn test_the_replacement_policy_failed_waits_for_a_pod_to_stop() {
    invariant("never two", || count("Pod", #{ fields: #{ "status.phase": ["Pending", "Running"] } }) <= 1);
    apply(t::job(RUNS_ON + #{ "setpoint.local/simulate-stopping": "25s" }, #{ podReplacementPolicy: "Failed" }));
    settle();
    delete(t::active()[0]);
    advance("2m");
    assert_eq([status().failed, status().active], [1, 1]);
}

fn test_a_job_that_something_else_manages_is_left_alone() {
    apply(t::job(#{}, #{ managedBy: "example.com/queue" }));
    settle();
    assert_eq(count("Pod"), 0);
}

fn test_an_index_that_waits_for_its_retry_keeps_its_place_and_its_failure_counts_at_once() {
    let indexed = #{ completionMode: "Indexed", completions: 2, parallelism: 1, backoffLimitPerIndex: 3 };
    apply(t::job(t::FAILS, indexed + #{ backoffLimit: 1 }));
    advance("10m");
    let started = list("Pod").pluck("metadata.annotations[batch.kubernetes.io/job-completion-index]");
    assert_eq([started, t::reason("Job", "web", "Failed")], [["0", "0"], "BackoffLimitExceeded"]);
}
