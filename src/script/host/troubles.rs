//! What is not healthy, as `status` has it.

use rhai::Array;
use rhai::plugin::*;

use crate::health::{Judge, verdicts};
use crate::object::KindId;
use crate::script::options::Wake;
use crate::script::pass::{self, Pass, failing_passes};
use crate::script::value::ScriptResult;
use crate::store::Query;

impl Pass {
    fn troubles(&self) -> ScriptResult<Array> {
        if self.store.is_remote() || self.rule.is_some() {
            return Err("only a controller on one machine can call `troubles`; `health` judges one object".into());
        }
        let kinds = self.store.kinds().stored();
        let judged =
            kinds.iter().filter(|kind| !kind.is_computed && ![KindId::EVENT, KindId::LEASE].contains(&kind.id));
        judged
            .map(|kind| Query::all(kind.id))
            .chain([failing_passes()])
            .for_each(|it| self.subscribe(&it, &Wake::Always));
        let judge = Judge::new(&self.store, self.tracker.as_ref().map(|it| it.script_errors()).unwrap_or_default());
        let mut found: Vec<_> = verdicts(&judge).filter(|(.., verdict)| !verdict.is_healthy()).collect();
        found.sort_by(|a, b| a.0.cmp(&b.0));
        let described = found.into_iter().map(|(key, object, verdict)| {
            let mut trouble = map! {
                "apiVersion": &object["apiVersion"], "kind": key.kind.name(), "name": &key.name, "uid": object.uid(),
                "status": verdict.status.name(), "message": verdict.to_string(),
            };
            trouble.set_or_remove("namespace", &object.metadata()["namespace"]);
            trouble.set_or_remove("owner", object.controller().map(|owner| owner["uid"].clone()));
            Dynamic::from(trouble)
        });
        Ok(described.collect())
    }
}

#[export_module]
pub mod functions {
    /// All that `setpoint status` lists as not healthy, in every namespace, each as
    /// `#{ apiVersion, kind, namespace, name, uid, owner, status, message }`. `owner` is the uid of what controls it, and the
    /// message names the cause. Any change in the store wakes the pass.
    #[rhai_fn(return_raw, volatile)]
    pub fn troubles() -> ScriptResult<Array> {
        pass::with(|pass| pass.troubles())
    }
}
