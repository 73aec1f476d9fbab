//! An object's health, as the commands and the dashboard judge it.

use rhai::plugin::*;

use crate::kinds::{Health, Rollout};
use crate::object::Object;
use crate::script::value::{ScriptResult, to_dynamic, to_map};

#[export_module]
pub mod functions {
    /// Whether an object works, as `setpoint status` judges it: a map with `status` and a `message` for people. The
    /// status is `"Healthy"`, `"Progressing"`, `"Degraded"` (something is wrong, and is being retried) or `"Failed"`.
    ///
    /// For a Deployment, StatefulSet, DaemonSet or ReplicaSet it also has `rollout`: how many Pods are `wanted`,
    /// `present`, `updated`, `ready` and `available`, and whether the rollout is `complete`.
    #[rhai_fn(return_raw)]
    pub fn health(object: Dynamic) -> ScriptResult<Dynamic> {
        let object = Object(to_map(&object)?);
        if object["apiVersion"].str().is_empty() || object["kind"].str().is_empty() {
            return Err(
                "`health` needs a whole object, with its `apiVersion` and `kind`; a lookup may have found none".into(),
            );
        }
        let Health { status, message, rollout, .. } = Health::of(&object);
        let mut verdict = map! { "status": status.name(), "message": message };
        let counts = rollout.map(|rollout @ Rollout { wanted, present, updated, ready, available, .. }| {
            map! {
                "wanted": wanted, "present": present, "updated": updated, "ready": ready, "available": available,
                "complete": rollout.is_complete(),
            }
        });
        verdict.set_or_remove("rollout", counts);
        Ok(to_dynamic(&verdict.into()))
    }
}
