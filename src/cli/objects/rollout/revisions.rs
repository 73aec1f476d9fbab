//! A workload's earlier templates: a Deployment keeps them as ReplicaSets, the others as ControllerRevisions.

use jiff::Timestamp;

use super::{Workload, owned};
use crate::cli::client::Resource;
use crate::cli::objects::selection::warn_if_controlled;
use crate::cli::output::{Table, print_json, print_yaml};
use crate::cli::{Failure, Outcome};
use crate::object::{Object, Value, time};

const NUMBER: &str = "deployment.kubernetes.io/revision";
const CAUSE: &str = "kubernetes.io/change-cause";

#[derive(serde::Serialize)]
#[serde(rename_all = "camelCase")]
struct Revision {
    revision: i64,
    created: Value,
    change_cause: Option<String>,
    template: Value,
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
    fn revisions(&self) -> Result<Vec<Revision>, Failure> {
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
                    let age =
                        time::parse(&revision.created).map(|then| Timestamp::now().as_second() - then.as_second());
                    let changes = revisions[..place].last().map(|earlier| revision.changes_since(earlier));
                    let cells = [
                        Some(revision.revision.to_string()),
                        age.map(time::age),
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

    pub(super) fn undo(&self, wanted: Option<i64>) -> Outcome {
        self.refuse_if_paused()?;
        let revisions = self.revisions()?;
        let present = &self.object["spec"]["template"];
        // The present template may have no revision yet, so "the one before" is the newest that differs from it.
        let target = match wanted.filter(|number| *number != 0) {
            Some(number) => self.numbered(&revisions, number)?,
            None => (revisions.iter().rfind(|revision| revision.template != *present))
                .ok_or_else(|| Failure::new(format!("{} has no earlier revision", self.label())))?,
        };
        let mut template = target.template.clone();
        template.map_mut().set("$patch", "replace");
        let changes = value!({
            "metadata": { "uid": self.object.uid(), "annotations": { (CAUSE): target.change_cause.as_deref() } },
            "spec": { "template": template },
        });
        let changed = self.client.patch_as("application/strategic-merge-patch+json", &self.path(), &changes)?;
        warn_if_controlled(&self.object);
        self.output.report(&changed, &self.label(), &format!("rolled back to revision {}", target.revision));
        Ok(())
    }
}
