//! What `rollout status` says of a workload's rollout, and when it stops waiting.

use crate::cli::objects::waiting::WaitState;
use crate::kinds::{Health, HealthStatus, Rollout, has_stale_status};
use crate::object::Object;

const UNOBSERVED: &str = "its change is not seen yet";

/// Whether an object's controller has acted on it as it is now.
pub fn owner_state(owner: Option<&Object>) -> WaitState {
    match owner {
        None => WaitState::Failed("it has been deleted".into()),
        Some(owner) if owner.condition_is_true("ReconcileFailed") => {
            WaitState::Failed(owner.condition("ReconcileFailed")["message"].str().into())
        }
        Some(owner) if has_stale_status(owner) => WaitState::Waiting(UNOBSERVED.into(), None),
        Some(owner) => match Health::of(owner) {
            Health { status: HealthStatus::Failed, rollout: None, message, .. } => WaitState::Failed(message),
            _ => WaitState::Done,
        },
    }
}

pub fn rollout_state(workload: Option<&Object>) -> WaitState {
    let Some((name, rollout)) = workload.and_then(|it| Some((it.name(), Health::of(it).rollout?))) else {
        return WaitState::Failed("it has been deleted".into());
    };
    if !rollout.is_observed {
        WaitState::Waiting(UNOBSERVED.into(), None)
    } else if rollout.is_past_deadline {
        WaitState::Failed(format!("it has passed its progress deadline; `setpoint why deployment/{name}` may tell why"))
    } else if rollout.is_manual {
        WaitState::Failed("with the OnDelete strategy, nothing rolls until you delete its Pods".into())
    } else if rollout.is_complete() {
        WaitState::Done
    } else {
        under_way(rollout)
    }
}

fn under_way(rollout: Rollout) -> WaitState {
    let Rollout { wanted, updated, available, .. } = rollout;
    let (to_update, old) = (rollout.due_for_update(), rollout.outdated());
    let paused = if rollout.is_paused { " (paused)" } else { "" };
    // A Pod takes two steps: it is made, and it becomes available. Old Pods are presumed to be the available ones.
    let steps_done = updated.min(to_update) + (available - old).clamp(0, wanted);
    let what = format!("{updated} of {to_update} up to date, {available} available, {old} old{paused}");
    WaitState::Waiting(what, Some((steps_done, to_update + wanted)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::object::Value;

    fn is_done(spec: Value, [seen, present, updated, available]: [i64; 4]) -> bool {
        let status = value!({
            "observedGeneration": seen, "replicas": present, "updatedReplicas": updated, "availableReplicas": available,
        });
        let workload = map! {
            "apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": { "generation": 2 }, "spec": spec, "status": status,
        };
        matches!(rollout_state(Some(&Object(workload))), WaitState::Done)
    }

    #[test]
    fn a_rollout_is_done_only_when_every_count_is_current_and_right() {
        assert!(is_done(value!({ "replicas": 3 }), [2, 3, 3, 3]));
        for counts in [[1, 3, 3, 3], [2, 4, 3, 3], [2, 3, 2, 3], [2, 3, 3, 2]] {
            assert!(!is_done(value!({ "replicas": 3 }), counts), "{counts:?}");
        }
    }

    #[test]
    fn a_partition_leaves_its_pods_out_of_the_rollout() {
        let spec = value!({ "replicas": 3, "updateStrategy": { "rollingUpdate": { "partition": 2 } } });
        assert!(is_done(spec.clone(), [2, 3, 1, 3]) && !is_done(spec, [2, 3, 0, 3]));
    }
}
