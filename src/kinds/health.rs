//! Whether an object works, judged from the object alone. Each kind gives its rule in `Rules::health`.
//!
//! Scripts get this as `health`. The `health` module adds what the object's dependents and controllers show.

use serde::{Deserialize, Serialize};

use super::Registry;
use super::custom;
use super::workload::Rollout;
use crate::object::{Object, Value};

/// From best to worst.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Debug, Serialize, Deserialize)]
pub enum HealthStatus {
    Healthy,
    /// On its way, with nothing known to be wrong.
    Progressing,
    /// Something is wrong, such as a crash loop, but it is retried and may yet recover.
    Degraded,
    /// It has been given up on, and needs a change to recover.
    Failed,
}

impl HealthStatus {
    pub const ALL: [Self; 4] = [Self::Healthy, Self::Progressing, Self::Degraded, Self::Failed];

    /// As scripts get it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Healthy => "Healthy",
            Self::Progressing => "Progressing",
            Self::Degraded => "Degraded",
            Self::Failed => "Failed",
        }
    }
}

/// Whether a program's end is what is wrong with a Pod.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Debug)]
pub enum Crashes {
    None,
    Some,
    /// Three or more in a row, which leaves little hope for the next try.
    Loop,
}

#[derive(Clone, PartialEq, Eq, Debug)]
pub struct Health {
    pub status: HealthStatus,
    /// What is wrong or missing, for people. Empty if it is healthy.
    pub message: String,
    /// Whether the message is only a symptom, whose cause the health of one of its Pods may give.
    pub cause_is_in_pods: bool,
    /// For the kinds that keep replicas of a template. A workload can be healthy with its rollout paused halfway.
    pub rollout: Option<Rollout>,
    pub crashes: Crashes,
}

impl Health {
    pub(super) const HEALTHY: Self = Self {
        status: HealthStatus::Healthy,
        message: String::new(),
        cause_is_in_pods: false,
        rollout: None,
        crashes: Crashes::None,
    };

    /// What holds for every kind is decided here, and overrides the kind's own rule.
    pub fn of(object: &Object) -> Self {
        let built_in = Registry::new().find(object["apiVersion"].str(), object["kind"].str());
        let health = built_in.map_or(custom::RULES.health, |kind| kind.rules.health)(object);
        match object.is_terminating() {
            true => Self { rollout: health.rollout, ..Self::terminating(object) },
            false => health,
        }
    }

    pub fn is_healthy(&self) -> bool {
        self.status == HealthStatus::Healthy
    }

    pub(super) fn progressing(message: impl Into<String>) -> Self {
        Self { status: HealthStatus::Progressing, message: message.into(), ..Self::HEALTHY }
    }

    pub(super) fn degraded(message: impl Into<String>) -> Self {
        Self { status: HealthStatus::Degraded, message: message.into(), ..Self::HEALTHY }
    }

    pub(super) fn failed(message: impl Into<String>) -> Self {
        Self { status: HealthStatus::Failed, message: message.into(), ..Self::HEALTHY }
    }

    pub(super) fn unobserved() -> Self {
        Self::progressing("its controller has not seen its latest change yet")
    }

    pub(super) fn caused_by_pods(self) -> Self {
        Self { cause_is_in_pods: true, ..self }
    }

    fn terminating(object: &Object) -> Self {
        match object.finalizers().iter().map(Value::str).collect::<Vec<_>>().join(", ").as_str() {
            "" => Self::progressing("it is being deleted"),
            finalizers => Self::progressing(format!("it is being deleted, and waits for {finalizers}")),
        }
    }
}

/// Whether its status says that it describes an earlier generation. Not every controller says.
pub fn has_stale_status(object: &Object) -> bool {
    object["status"]["observedGeneration"].as_int().is_some_and(|observed| observed < object.generation())
}

/// `Reason: message`, of a condition or of a container's state.
pub(super) fn reason_and_message(part: &Value) -> String {
    let texts = [part["reason"].str(), part["message"].str()];
    texts.into_iter().filter(|text| !text.is_empty()).collect::<Vec<_>>().join(": ")
}

#[cfg(test)]
mod tests {
    use super::HealthStatus::{Degraded, Failed, Healthy, Progressing};
    use super::*;
    use crate::object::yaml;

    /// Each case is an object's `spec` and `status` in YAML, its verdict, and a part of its message.
    #[track_caller]
    fn check(api_version: &str, kind: &str, cases: &[(&str, HealthStatus, &str)]) {
        for (fields, status, said) in cases {
            let mut object = Object(yaml::read_one(&format!("{{{fields}}}")).unwrap().map_mut().clone());
            object.set("apiVersion", api_version);
            object.set("kind", kind);
            object.metadata_mut().set("generation", 2);
            let health = Health::of(&object);
            assert_eq!((health.status, health.message.is_empty()), (*status, *status == Healthy), "{fields}");
            assert!(health.message.contains(said), "{fields}: {}", health.message);
        }
    }

    fn workload(spec: &str, [present, updated, available]: [u32; 3], condition: &str) -> String {
        format!(
            "spec: {{replicas: 2, {spec}}}, status: {{observedGeneration: 2, replicas: {present}, \
             updatedReplicas: {updated}, availableReplicas: {available}, conditions: [{condition}]}}"
        )
    }

    #[test]
    fn a_deployment_is_healthy_once_rolled_out_or_paused_with_enough_pods() {
        let late = "{type: Progressing, reason: ProgressDeadlineExceeded}";
        let refused = "{type: ReplicaFailure, status: 'True', reason: FailedCreate, message: over quota}";
        let cases: &[(&str, _, _)] = &[
            (&workload("", [2, 2, 2], ""), Healthy, ""),
            ("spec: {replicas: 0}, status: {observedGeneration: 1}", Progressing, "has not seen"),
            (&workload("", [2, 2, 1], ""), Progressing, "1 of 2 Pods are available"),
            (&workload("", [3, 1, 2], ""), Progressing, "1 of 2 Pods are up to date"),
            (&workload("", [3, 2, 2], ""), Progressing, "3 Pods where 2 are wanted"),
            (&workload("paused: true", [3, 1, 2], ""), Healthy, ""),
            (&workload("", [0, 0, 0], refused), Progressing, "available; FailedCreate: over quota"),
            (&workload("", [3, 1, 2], late), Failed, "passed its deadline; 1 of 2"),
        ];
        check("apps/v1", "Deployment", cases);
    }

    #[test]
    fn pods_that_a_stateful_set_is_not_to_update_may_stay_old() {
        let cases: &[(&str, _, _)] = &[
            (&workload("updateStrategy: {type: RollingUpdate}", [2, 1, 2], ""), Progressing, "up to date"),
            (&workload("updateStrategy: {rollingUpdate: {partition: 1}}", [2, 1, 2], ""), Healthy, ""),
            (&workload("updateStrategy: {type: OnDelete}", [2, 0, 2], ""), Healthy, ""),
        ];
        check("apps/v1", "StatefulSet", cases);
    }

    #[test]
    fn a_pod_is_degraded_by_its_state_and_never_by_the_words_of_a_message() {
        let state = |state: &str| format!("status: {{containerStatuses: [{{name: c, state: {{{state}}}}}]}}");
        let unplaced =
            |why| format!("status: {{conditions: [{{type: PodScheduled, status: 'False', reason: {why}}}]}}");
        let cases: &[(&str, _, _)] = &[
            ("status: {phase: Succeeded}", Healthy, ""),
            ("status: {phase: Failed, reason: Evicted}", Failed, "Evicted"),
            (&state("running: {}"), Progressing, "not ready"),
            (&state("waiting: {reason: ContainerCreating, message: pulling Errbit}"), Progressing, "Errbit"),
            (&state("waiting: {reason: CrashLoopBackOff}"), Degraded, "CrashLoopBackOff"),
            (&state("waiting: {reason: CreateContainerConfigError}"), Degraded, "ConfigError"),
            (&state("terminated: {exitCode: 3}"), Degraded, "c exited with code 3"),
            (&state("terminated: {exitCode: 137, reason: OOMKilled}"), Degraded, "out of memory"),
            (&unplaced("Unschedulable"), Degraded, "Unschedulable"),
            (&unplaced("SchedulingGated"), Progressing, "SchedulingGated"),
        ];
        check("v1", "Pod", cases);
    }

    #[test]
    fn other_kinds_go_by_their_conditions_or_are_healthy() {
        let failed = "status: {conditions: [{type: Failed, status: 'True', reason: Broken}]}";
        let unready = "status: {conditions: [{type: Ready, status: 'False', reason: Starting}]}";
        let deleted = "metadata: {deletionTimestamp: now, finalizers: [a.b/c]}";
        let stale = "status: {observedGeneration: 1}";
        check("batch/v1", "Job", &[(failed, Failed, "Broken"), ("", Progressing, "not finished")]);
        check("example.com/v1", "Job", &[(failed, Failed, "Broken"), ("", Healthy, "")]);
        check("example.com/v1", "Site", &[(unready, Progressing, "Starting"), (stale, Progressing, "has not seen")]);
        let says = |status| {
            format!(
                "status: {{conditions: [{{type: Healthy, status: '{status}', reason: Lag}}, {{type: Ready, status: 'False'}}]}}"
            )
        };
        check("example.com/v1", "Site", &[(&says("True"), Healthy, ""), (&says("False"), Degraded, "Lag")]);
        let runs = |status: &str| format!("status: {{lastScheduleTime: '2030-01-02T00:00:00Z', {status}}}");
        let cases: &[(&str, _, _)] = &[
            (&runs("lastSuccessfulTime: '2030-01-02T00:00:00Z'"), Healthy, ""),
            (&runs("active: [{}]"), Healthy, ""),
            (&runs("lastSuccessfulTime: '2030-01-01T00:00:09Z'"), Degraded, "its last run"),
        ];
        check("batch/v1", "CronJob", cases);
        check("v1", "Node", &[(unready, Degraded, "not ready")]);
        check("v1", "PersistentVolumeClaim", &[("status: {phase: Lost}", Failed, "lost"), ("", Healthy, "")]);
        check("v1", "Service", &[(failed, Healthy, ""), (deleted, Progressing, "waits for a.b/c")]);
    }
}
