//! What the built-in workloads would make of their templates, so that a rule for Pods can refuse the file that a user wrote.

use crate::kinds::Part;
use crate::object::{KindId, Object, Value};
use crate::store::Store;

pub struct Template {
    /// The kind that holds it, as `KindId::as_str` spells it.
    pub holder: &'static str,
    pub path: &'static str,
    pub makes: KindId,
    /// The `apiVersion` and `kind` of the owner that such an object has.
    owner: (&'static str, &'static str),
}

const fn pods(holder: &'static str, path: &'static str, owner: (&'static str, &'static str)) -> Template {
    Template { holder, path, makes: KindId::POD, owner }
}

pub const TEMPLATES: &[Template] = &[
    pods("Deployment.apps", "spec.template", ("apps/v1", "ReplicaSet")),
    pods("ReplicaSet.apps", "spec.template", ("apps/v1", "ReplicaSet")),
    pods("StatefulSet.apps", "spec.template", ("apps/v1", "StatefulSet")),
    pods("DaemonSet.apps", "spec.template", ("apps/v1", "DaemonSet")),
    pods("ReplicationController", "spec.template", ("v1", "ReplicationController")),
    pods("Job.batch", "spec.template", ("batch/v1", "Job")),
    pods("CronJob.batch", "spec.jobTemplate.spec.template", ("batch/v1", "Job")),
    Template { holder: "CronJob.batch", path: "spec.jobTemplate", makes: KindId::JOB, owner: ("batch/v1", "CronJob") },
];

impl Template {
    /// None for a ReplicaSet or a Job that has its template from its owner, where it was tried already.
    pub fn all_in(kind: KindId, object: &Object) -> impl Iterator<Item = &'static Self> {
        let is_copy =
            || object.controller().is_some_and(|owner| matches!(owner["kind"].str(), "Deployment" | "CronJob"));
        TEMPLATES.iter().filter(move |template| template.holder == kind.as_str() && !is_copy())
    }

    pub fn make(&self, store: &Store, holder: &Object) -> Option<Object> {
        let kind = store.kinds().by_id(self.makes)?;
        let mut made = Object(self.path.split('.').try_fold(&holder.0, |map, key| map[key].as_map())?.clone());
        let (api_version, owner) = self.owner;
        let owner = value!({ "apiVersion": api_version, "kind": owner, "name": holder.name(), "uid": holder.uid(), "controller": true });
        made.set("apiVersion", &kind.api_version);
        made.set("kind", &kind.name);
        let metadata = made.metadata_mut();
        metadata.set("name", format!("{}-xxxxx", holder.name()));
        metadata.set("namespace", holder.namespace());
        metadata.set("ownerReferences", Value::from_iter([owner]));
        for field in ["uid", "creationTimestamp"] {
            metadata.set_or_remove(field, &holder.metadata()[field]);
        }
        self.fill_defaults(store, &mut made);
        Some(made)
    }

    pub fn fill_defaults(&self, store: &Store, made: &mut Object) {
        if let Some(kind) = store.kinds().by_id(self.makes) {
            kind.prepare(made, None, Part::Main, store.now());
        }
        if self.makes == KindId::POD {
            made.child("spec").set_default("serviceAccountName", "default");
        }
    }
}
