//! How far a workload's Pods are from what it asks for, and the health that follows from that.

use crate::kinds::health::{Health, reason_and_message};
use crate::object::Object;

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Rollout {
    /// How many Pods it asks for.
    pub wanted: i64,
    /// Its Pods of any template.
    pub present: i64,
    /// Those of the latest template.
    pub updated: i64,
    pub ready: i64,
    /// Those that have been ready for `minReadySeconds`.
    pub available: i64,
    /// How many Pods a StatefulSet's partition leaves on their old template.
    pub partition: i64,
    /// False while the counts are those of an earlier generation.
    pub is_observed: bool,
    pub is_paused: bool,
    pub is_past_deadline: bool,
    /// The strategy `OnDelete`: a Pod is updated only when someone deletes it.
    pub is_manual: bool,
}

impl Rollout {
    /// Of a Deployment or a StatefulSet.
    fn of(workload: &Object) -> Self {
        let (spec, status) = (&workload["spec"], &workload["status"]);
        Self {
            wanted: spec["replicas"].int(),
            present: status["replicas"].int(),
            updated: status["updatedReplicas"].int(),
            ready: status["readyReplicas"].int(),
            available: status["availableReplicas"].int(),
            partition: spec["updateStrategy"]["rollingUpdate"]["partition"].int(),
            is_observed: status["observedGeneration"].as_int().is_some_and(|seen| seen >= workload.generation()),
            is_paused: spec["paused"].is_true(),
            is_past_deadline: workload.condition("Progressing")["reason"] == "ProgressDeadlineExceeded",
            is_manual: spec["updateStrategy"]["type"] == "OnDelete",
        }
    }

    /// How many Pods are to get the latest template.
    pub fn due_for_update(&self) -> i64 {
        (self.wanted - self.partition).max(0)
    }

    /// How many Pods of earlier templates have yet to go.
    pub fn outdated(&self) -> i64 {
        (self.present - self.updated - (self.wanted - self.due_for_update())).max(0)
    }

    pub fn is_complete(&self) -> bool {
        self.is_observed
            && self.updated >= self.due_for_update()
            && self.present <= self.wanted
            && self.available >= self.wanted
    }

    /// The first count that is not as wanted. Old Pods are no fault where the user has chosen to keep them.
    fn shortfall(&self) -> Option<String> {
        let Self { wanted, present, updated, available, .. } = *self;
        let updates_all = !self.is_paused && !self.is_manual && self.partition == 0;
        let counts = [
            (available, "available", true),
            (updated, "up to date", updates_all),
            (present, "available", !self.is_paused),
        ];
        let (count, state, _) = counts.into_iter().find(|(count, _, matters)| *matters && *count != wanted)?;
        Some(match count > wanted {
            true => format!("{count} Pods where {wanted} are wanted"),
            false => format!("{count} of {wanted} Pods are {state}"),
        })
    }

    fn health(self, workload: &Object) -> Health {
        let mut health = match self.shortfall() {
            _ if !self.is_observed => Health::unobserved(),
            None => Health::HEALTHY,
            Some(shortfall) => {
                let health = match self.is_past_deadline && !self.is_paused {
                    true => Health::failed(format!("its rollout has passed its deadline; {shortfall}")),
                    false => Health::progressing(shortfall),
                };
                match workload.condition("ReplicaFailure") {
                    refusal if refusal["status"] == "True" => {
                        Health { message: format!("{}; {}", health.message, reason_and_message(refusal)), ..health }
                    }
                    _ => health.caused_by_pods(),
                }
            }
        };
        health.rollout = Some(self);
        health
    }
}

/// Of a Deployment or a StatefulSet.
pub fn health(workload: &Object) -> Health {
    Rollout::of(workload).health(workload)
}

/// It has one template, so all of its Pods are up to date.
pub fn replica_set_health(set: &Object) -> Health {
    let rollout = Rollout::of(set);
    Rollout { updated: rollout.present, ..rollout }.health(set)
}

pub fn daemon_set_health(set: &Object) -> Health {
    let count = |field: &str| set["status"][field].int();
    let rollout = Rollout {
        wanted: count("desiredNumberScheduled"),
        present: count("currentNumberScheduled"),
        updated: count("updatedNumberScheduled"),
        ready: count("numberReady"),
        available: count("numberAvailable"),
        ..Rollout::of(set)
    };
    rollout.health(set)
}
