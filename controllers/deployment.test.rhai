import "lib/pods" as pods;
import "lib/testing" as t;

fn start(spec) {
    apply(t::workload("Deployment", t::SLOW, spec));
    advance("1m");
}

fn release(version, annotations) {
    t::release("Deployment", version, annotations);
    advance("3m");
}

fn sizes() { by_revision().pluck("spec.replicas") }
fn by_revision() { list("ReplicaSet").order_by(["metadata.annotations[deployment.kubernetes.io/revision]"]) }
fn progress() { t::reason("Deployment", "web", "Progressing") }

fn test_a_rolling_update_stays_within_its_bounds() {
    start(#{ replicas: 4, strategy: #{ rollingUpdate: #{ maxSurge: 1, maxUnavailable: 1 } } });
    invariant("the surge is one", || t::active().len() <= 5);
    invariant("one is unavailable", || t::serving().len() >= 3);
    release("2", t::SLOW);
    assert_eq([t::versions(), sizes(), progress()], [["2", "2", "2", "2"], [0, 4], "NewReplicaSetAvailable"]);
}

fn test_a_rollover_leaves_a_broken_version_behind_without_losing_service() {
    start(#{ replicas: 2 });
    invariant("the surge is one", || t::active().len() <= 3);
    invariant("none is unavailable", || t::serving().len() >= 2);
    release("2", t::UNREADY);
    assert_eq(sizes(), [2, 1]);
    release("3", #{});
    assert_eq(sizes(), [0, 0, 2]);
}

fn test_recreate_never_runs_two_versions_at_once() {
    start(#{ replicas: 2, strategy: #{ type: "Recreate" } });
    invariant("one version at a time", || count("Pod", #{ labels: "version" }) in [0, count("Pod")]);
    release("2", #{});
    assert_eq(t::versions(), ["2", "2"]);
}

fn test_a_stuck_rollout_is_reported_at_its_deadline() {
    start(#{ replicas: 1, progressDeadlineSeconds: 300 });
    release("2", t::UNREADY);
    assert_eq(progress(), "ReplicaSetUpdated");
    advance("3m");
    assert_eq(progress(), "ProgressDeadlineExceeded");
}

fn test_a_paused_deployment_scales_but_does_not_roll_or_time_out() {
    start(#{ replicas: 1, progressDeadlineSeconds: 60 });
    t::change("Deployment", "web", #{ spec: #{ paused: true, replicas: 2 } });
    release("2", #{});
    assert_eq([sizes(), progress()], [[2], "DeploymentPaused"]);
    t::change("Deployment", "web", #{ spec: #{ paused: false } });
    advance("1m");
    assert_eq(sizes(), [0, 2]);
}

fn test_scaling_during_a_rollout_keeps_the_proportions() {
    start(#{ replicas: 10, strategy: #{ rollingUpdate: #{ maxSurge: 3, maxUnavailable: 2 } } });
    release("2", t::UNREADY);
    assert_eq(sizes(), [8, 5]);
    t::change("Deployment", "web", #{ spec: #{ replicas: 15 } });
    advance("1m");
    assert_eq(sizes(), [11, 7]);
}

fn test_a_rollback_renumbers_its_revision_and_history_is_limited() {
    start(#{ replicas: 1, revisionHistoryLimit: 1 });
    for version in ["2", "3", "2"] {
        release(version, #{});
    }
    assert_eq(by_revision().pluck("metadata.labels.version"), ["3", "2"]);
    assert_eq(lookup("Deployment", "web").metadata.annotations["deployment.kubernetes.io/revision"], "4");
}

fn test_the_old_annotation_rolls_back_too_and_the_set_remembers_its_earlier_number() {
    create(t::workload("Deployment", #{}, #{}));
    settle();
    release("2", #{});
    release("3", #{});
    t::annotate("Deployment", "web", #{ "deprecated.deployment.rollback.to": "0" });
    advance("2m");
    assert_eq(t::versions(), ["2"]);
    assert_eq(by_revision()[-1].metadata.annotations["deployment.kubernetes.io/revision-history"], "2");
}

fn test_no_revision_is_dropped_until_a_rollout_is_done() {
    start(#{ replicas: 1, revisionHistoryLimit: 1, strategy: #{ type: "Recreate" } });
    release("2", t::UNREADY);
    release("3", t::UNREADY);
    assert_eq(count("ReplicaSet"), 3);
    release("4", #{});
    assert_eq(by_revision().pluck("metadata.labels.version"), ["3", "4"]);
}

fn test_hazard_a_percentage_of_surge_rounds_up_and_of_unavailability_down() {
    start(#{ replicas: 5, strategy: #{ rollingUpdate: #{ maxSurge: "25%", maxUnavailable: "25%" } } });
    release("2", t::UNREADY);
    assert_eq(sizes(), [4, 3]);
}

fn test_hazard_bounds_that_both_come_to_zero_still_let_a_rollout_move() {
    start(#{ replicas: 2, strategy: #{ rollingUpdate: #{ maxSurge: 0, maxUnavailable: "1%" } } });
    invariant("one keeps serving", || t::serving().len() >= 1);
    release("2", #{});
    assert_eq(sizes(), [0, 2]);
}

// The hash is written out here so that no release can change it unnoticed.
fn test_hazard_a_new_default_or_another_order_of_fields_restarts_nothing() {
    start(#{ replicas: 1 });
    assert_eq(t::names("ReplicaSet"), ["web-nss7pzgmjb"]);
    let stored = lookup("Deployment", "web").spec.template;
    assert(pods::same_template(stored.merged(#{ spec: #{ dnsPolicy: () } }), stored));
}

fn test_a_rollout_raises_the_generation_once() {
    start(#{ replicas: 1 });
    release("2", #{});
    assert_eq(lookup("Deployment", "web").metadata.generation, 2);
}
