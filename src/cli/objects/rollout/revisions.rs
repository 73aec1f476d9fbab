//! A workload's earlier templates: a Deployment keeps them as ReplicaSets, the others as ControllerRevisions.

use jiff::Timestamp;

use super::{Workload, owned};
use crate::cli::client::Resource;
use crate::cli::objects::selection::warn_if_controlled;
use crate::cli::output::{Table, age, print_json, print_yaml};
use crate::cli::{Failure, Outcome};
use crate::object::{Map, Object, Value, json, patch, time};

const NUMBER: &str = "deployment.kubernetes.io/revision";
const CAUSE: &str = "kubernetes.io/change-cause";
/// The spec that an owner such as an App made a workload from, as JSON, less what a rollback should leave alone.
const OWNER_SPEC: &str = "setpoint.local/owner-spec";
/// What else the owner made it from, such as a commit. A rollback hands that back in `RESTORED_STATE`.
const OWNER_STATE: &str = "setpoint.local/owner-state";
/// On an owner: when it was last rolled back, and to what.
const RESTORED: &str = "setpoint.local/restored";
const RESTORED_STATE: &str = "setpoint.local/restored-state";

#[derive(serde::Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Revision {
    pub revision: i64,
    pub created: Value,
    change_cause: Option<String>,
    pub template: Value,
    #[serde(skip)]
    pub is_serving: bool,
    #[serde(skip)]
    owner_spec: Option<Map>,
    #[serde(skip)]
    owner_state: Option<String>,
}

fn owner_spec(object: &Object) -> Option<Map> {
    json::parse(object.annotation(OWNER_SPEC)?.as_bytes()).ok()?.as_map().cloned()
}

impl Revision {
    fn of(record: &Object) -> Self {
        let mut template = match record["kind"].str() {
            "ReplicaSet" => record["spec"]["template"].clone(),
            _ => record["data"]["spec"]["template"].clone(),
        };
        template.map_mut().remove("$patch");
        template.map_mut().child("metadata").child("labels").remove("pod-template-hash");
        Self {
            revision: record
                .annotation(NUMBER)
                .and_then(|number| number.parse().ok())
                .unwrap_or(record["revision"].int()),
            created: record.metadata()["creationTimestamp"].clone(),
            change_cause: record.annotation(CAUSE).map(String::from),
            template,
            is_serving: record["status"]["availableReplicas"].int() > 0,
            owner_spec: owner_spec(record),
            owner_state: record.annotation(OWNER_STATE).map(String::from),
        }
    }

    /// The fields in which its template differs from an earlier one's.
    fn changes_since(&self, earlier: &Self) -> String {
        let mut fields = Vec::new();
        differences("", &earlier.template, &self.template, &mut fields);
        fields.join(", ")
    }
}

fn differences(path: &str, before: &Value, after: &Value, found: &mut Vec<String>) {
    let step = |name: &str| match name {
        "spec" | "metadata" | "containers" => path.to_owned(),
        _ if path.is_empty() => name.to_owned(),
        _ => format!("{path}.{name}"),
    };
    match (before, after) {
        _ if before == after => {}
        (Value::Map(_) | Value::Null, Value::Map(_)) | (Value::Map(_), Value::Null) => {
            let removed = before.entries().iter().filter(|(key, _)| after[key.as_str()].is_null());
            for (key, _) in after.entries().iter().chain(removed) {
                differences(&step(key), &before[key.as_str()], &after[key.as_str()], found);
            }
        }
        (Value::List(old), Value::List(new))
            if old.len() == new.len() && new.iter().all(|item| !item["name"].is_empty()) =>
        {
            for (old, new) in old.iter().zip(new.iter()) {
                differences(&step(new["name"].str()), old, new, found);
            }
        }
        _ => found.push(if path.is_empty() { "containers".into() } else { path.into() }),
    }
}

impl Workload<'_> {
    /// Oldest first.
    pub(super) fn revisions(&self) -> Result<Vec<Revision>, Failure> {
        let kind = if self.resource.kind == "Deployment" { "ReplicaSet" } else { "ControllerRevision" };
        let records = owned(self.client, &Resource::known("apps/v1", kind), &self.object)?;
        let mut revisions: Vec<Revision> = records.iter().map(Revision::of).collect();
        revisions.sort_by_key(|revision| revision.revision);
        Ok(revisions)
    }

    fn numbered<'r>(&self, revisions: &'r [Revision], number: i64) -> Result<&'r Revision, Failure> {
        revisions.iter().find(|revision| revision.revision == number).ok_or_else(|| {
            Failure::new(format!(
                "{0} has no revision {number}; `setpoint rollout history {0}` lists them",
                self.label()
            ))
        })
    }

    pub(super) fn history(&self, shown: Option<i64>) -> Outcome {
        let revisions = self.revisions()?;
        match (shown, self.output.is_json()) {
            (Some(number), true) => print_json(self.numbered(&revisions, number)?),
            (Some(number), false) => print_yaml(&self.numbered(&revisions, number)?.template),
            (None, true) => print_json(&revisions),
            (None, false) => {
                let mut table = Table::new(["Revision", "Age", "Changed", "Change-cause"]);
                for (place, revision) in revisions.iter().enumerate() {
                    let changes = revisions[..place].last().map(|earlier| revision.changes_since(earlier));
                    let cells = [
                        Some(revision.revision.to_string()),
                        Some(age(time::parse(&revision.created))),
                        changes,
                        revision.change_cause.clone(),
                    ];
                    table.row(cells.map(|cell| cell.unwrap_or_else(|| "-".into())));
                }
                table.print();
            }
        }
        Ok(())
    }

    pub(super) fn present_in<'r>(&self, revisions: &'r [Revision]) -> Option<&'r Revision> {
        revisions.iter().rfind(|revision| revision.template == self.object["spec"]["template"])
    }

    /// Then its owner's latest version has never reached it.
    pub(super) fn has_failed_build(&self) -> Result<bool, Failure> {
        let Some(owner) = self.object.controller().filter(|_| self.object.annotation(OWNER_STATE).is_some()) else {
            return Ok(false);
        };
        let owner = self.client.find(&self.client.resource_of(owner)?, self.object.namespace(), owner["name"].str())?;
        Ok(owner.is_some_and(|owner| owner.condition("Failed")["reason"] == "BuildFailed"))
    }

    pub(super) fn undo(&self, wanted: Option<i64>) -> Outcome {
        let revisions = self.revisions()?;
        // The present template may have no revision yet, so "the one before" is the newest that differs from it.
        let target = match wanted.filter(|number| *number != 0) {
            Some(number) => Some(self.numbered(&revisions, number)?),
            None if self.has_failed_build()? => self.present_in(&revisions),
            None => revisions.iter().rfind(|revision| revision.template != self.object["spec"]["template"]),
        };
        let target = target.ok_or_else(|| Failure::new(format!("{} has no earlier revision", self.label())))?;
        let (label, changed) = self.restore(target)?;
        self.output.report(&changed, &label, &format!("rolled back to revision {}", target.revision));
        Ok(())
    }

    /// Gives the object that it has changed, with its label.
    pub(super) fn restore(&self, target: &Revision) -> Result<(String, Value), Failure> {
        self.refuse_if_paused()?;
        // An owner would put its own template back at once, so it is the one to roll back.
        if let (Some(owner), Some(now), Some(then)) =
            (self.object.controller(), owner_spec(&self.object), &target.owner_spec)
            && (now != *then || target.owner_state.is_some())
        {
            let (resource, name) = (self.client.resource_of(owner)?, owner["name"].str());
            let path = resource.path(Some(self.object.namespace()), Some(name));
            // After a failed build, the owner is ahead of what its workload was made from.
            let mut now = if target.owner_state.is_some() {
                self.client.get(&path, &[])?["spec"].as_map().cloned().unwrap_or_default()
            } else {
                now
            };
            now.remove("replicas");
            let annotations = value!({ (RESTORED): time::format_micro(Timestamp::now()), (RESTORED_STATE): target.owner_state.as_deref() });
            let metadata = value!({ "annotations": annotations, "uid": &owner["uid"] });
            let changed =
                self.client.patch(&path, &value!({ "metadata": metadata, "spec": patch::difference(&now, then) }))?;
            return Ok((resource.label(name), changed));
        }
        let mut template = target.template.clone();
        template.map_mut().set("$patch", "replace");
        let changes = value!({
            "metadata": { "uid": self.object.uid(), "annotations": { (CAUSE): target.change_cause.as_deref() } },
            "spec": { "template": template },
        });
        let changed = self.client.patch_as("application/strategic-merge-patch+json", &self.path(), &changes)?;
        warn_if_controlled(&self.object);
        Ok((self.label(), changed))
    }
}
