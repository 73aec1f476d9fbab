//! How far a workload's rollout has come, from its status.

use crate::cli::objects::waiting::Verdict;
use crate::object::Object;

/// Whether an object's controller has acted on it as it is now.
pub fn judge_owner(owner: Option<&Object>) -> Verdict {
    let Some(owner) = owner else { return Verdict::Failed("it has been deleted".into()) };
    match owner["status"]["observedGeneration"].as_int() {
        _ if owner.condition_is_true("ReconcileFailed") => {
            Verdict::Failed(owner.condition("ReconcileFailed")["message"].str().into())
        }
        Some(seen) if seen < owner.generation() => Verdict::Waiting("its change is not seen yet".into(), None),
        _ => Verdict::Done,
    }
}

pub fn judge(workload: Option<&Object>) -> Verdict {
    let Some(workload) = workload else { return Verdict::Failed("it has been deleted".into()) };
    let (spec, status) = (&workload["spec"], &workload["status"]);
    if status["observedGeneration"].int() < workload.generation() {
        return Verdict::Waiting("its change is not seen yet".into(), None);
    }
    if workload.condition("Progressing")["reason"] == "ProgressDeadlineExceeded" {
        let name = workload.name();
        return Verdict::Failed(format!(
            "it has passed its progress deadline; `setpoint why deployment/{name}` may tell why"
        ));
    }
    if spec["updateStrategy"]["type"] == "OnDelete" {
        return Verdict::Failed("with the OnDelete strategy, nothing rolls until you delete its Pods".into());
    }
    let [wanted, present, updated, available] = match workload["kind"].str() {
        "DaemonSet" => {
            ["desiredNumberScheduled", "currentNumberScheduled", "updatedNumberScheduled", "numberAvailable"]
                .map(|count| status[count].int())
        }
        _ => [&spec["replicas"], &status["replicas"], &status["updatedReplicas"], &status["availableReplicas"]]
            .map(|count| count.int()),
    };
    let to_update = (wanted - spec["updateStrategy"]["rollingUpdate"]["partition"].int()).max(0);
    if updated >= to_update && present <= wanted && available >= wanted {
        return Verdict::Done;
    }
    let old = (present - updated - (wanted - to_update)).max(0);
    let mut what = format!("{updated} of {to_update} up to date, {available} available, {old} old");
    if spec["paused"].is_true() {
        what.push_str(" (paused)");
    }
    // Old Pods are presumed to be the available ones.
    Verdict::Waiting(what, Some((updated.min(to_update) + (available - old).clamp(0, wanted), to_update + wanted)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::object::Value;

    fn is_done(spec: Value, [seen, present, updated, available]: [i64; 4]) -> bool {
        let status = value!({
            "observedGeneration": seen, "replicas": present, "updatedReplicas": updated, "availableReplicas": available,
        });
        matches!(
            judge(Some(&Object(map! { "metadata": { "generation": 2 }, "spec": spec, "status": status }))),
            Verdict::Done
        )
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
