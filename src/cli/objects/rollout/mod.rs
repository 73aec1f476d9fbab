//! `setpoint rollout`.

mod progress;
mod revisions;
pub mod rollback;

use std::time::Duration;

use clap::{Args, Subcommand};
use jiff::Timestamp;

use super::selection::Scope;
use super::waiting::{Waiter, parse_duration};
use crate::cli::client::{Client, Resource};
use crate::cli::output::Output;
use crate::cli::{Failure, Outcome};
use crate::object::{Object, time};

const EXAMPLES: &str = "\
Examples:
  setpoint rollout status deployment/web     Follow a rollout to its end
  setpoint rollout history deployment/web
  setpoint rollout undo deployment/web       Back to the revision before
  setpoint rollout restart app/shop          Replace every Pod, a few at a time

An undo or a pause holds until the object's file changes that field.";

const KINDS: [&str; 3] = ["Deployment", "StatefulSet", "DaemonSet"];

/// Follow, pause or take back the rollout of a Deployment, StatefulSet or DaemonSet
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Rollout {
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// Wait until every replica is up to date and available
    Status {
        #[command(flatten)]
        workloads: Workloads,
        /// When to give up; 0 looks once [default: never]
        #[arg(long, value_name = "TIME", value_parser = parse_duration)]
        timeout: Option<Duration>,
    },
    /// List the revisions that can be returned to
    History {
        #[command(flatten)]
        workloads: Workloads,
        /// Show this revision's Pod template
        #[arg(long, value_name = "N")]
        revision: Option<i64>,
    },
    /// Return to an earlier revision
    Undo {
        #[command(flatten)]
        workloads: Workloads,
        /// The revision [default: the one before this]
        #[arg(long, value_name = "N")]
        to_revision: Option<i64>,
    },
    /// Hold a Deployment's rollout where it is
    Pause(Workloads),
    /// Let a paused Deployment go on
    Resume(Workloads),
    /// Replace every Pod, as a change to the template would
    Restart(Workloads),
}

#[derive(Args)]
struct Workloads {
    /// `KIND NAME…` or `KIND/NAME…`; an App or another owner stands for its workloads
    #[arg(required = true, value_name = "WHAT")]
    words: Vec<String>,
    #[command(flatten)]
    scope: Scope,
    #[command(flatten)]
    output: Output,
}

struct Workload<'a> {
    client: &'a Client,
    resource: Resource,
    object: Object,
    output: &'a Output,
}

impl Rollout {
    pub fn run(self, client: &Client) -> Outcome {
        match &self.action {
            Action::Status { workloads, timeout } => {
                let waiter = Waiter::new(client, *timeout);
                // Until an owner has seen its own change, its workloads look finished.
                let named = workloads.scope.chosen(client, &workloads.words)?;
                for (resource, object) in &named {
                    waiter.until(resource, (object.namespace(), object.name()), progress::owner_state)?;
                }
                workloads.each(client, |workload| workload.follow(&waiter, &named))
            }
            Action::History { workloads, revision } => workloads.each(client, |workload| workload.history(*revision)),
            Action::Undo { workloads, to_revision } => workloads.each(client, |workload| workload.undo(*to_revision)),
            Action::Pause(workloads) => workloads.each(client, |workload| workload.set_paused(true)),
            Action::Resume(workloads) => workloads.each(client, |workload| workload.set_paused(false)),
            Action::Restart(workloads) => workloads.each(client, Workload::restart),
        }
    }
}

impl Workloads {
    fn each<'a>(&'a self, client: &'a Client, act: impl Fn(&Workload<'a>) -> Outcome) -> Outcome {
        for (resource, object) in self.scope.chosen(client, &self.words)? {
            let label = resource.label(object.name());
            let found = match KINDS.contains(&resource.kind.as_str()) {
                true => vec![(resource, object)],
                false => owned_workloads(client, &object)?,
            };
            if found.is_empty() {
                return Err(Failure::new(format!("{label} is no Deployment, StatefulSet or DaemonSet, and owns none")));
            }
            for (resource, object) in found {
                act(&Workload { client, resource, object, output: &self.output })?;
            }
        }
        Ok(())
    }
}

fn owned_workloads(client: &Client, owner: &Object) -> Result<Vec<(Resource, Object)>, Failure> {
    let mut found = Vec::new();
    for resource in KINDS.map(|kind| Resource::known("apps/v1", kind)) {
        found.extend(owned(client, &resource, owner)?.into_iter().map(|object| (resource.clone(), object)));
    }
    Ok(found)
}

fn owned(client: &Client, resource: &Resource, owner: &Object) -> Result<Vec<Object>, Failure> {
    let mut objects = client.list(resource, Some(owner.namespace()).filter(|name| !name.is_empty()), &[])?;
    objects.retain(|object| object.controller().is_some_and(|reference| reference["uid"] == owner.uid()));
    Ok(objects)
}

impl Workload<'_> {
    fn label(&self) -> String {
        self.resource.label(self.object.name())
    }

    fn path(&self) -> String {
        self.resource.path_of(&self.object)
    }

    /// Right counts are not enough: the verdict also knows of Pods that keep crashing, and of an owner's own trouble.
    fn follow(&self, waiter: &Waiter, named: &[(Resource, Object)]) -> Outcome {
        let place = (self.object.namespace(), self.object.name());
        let done = waiter.until(&self.resource, place, progress::rollout_state)?;
        waiter.until_healthy(&self.resource, &self.object)?;
        for (resource, owner) in named {
            if self.object.controller().is_some_and(|reference| reference["uid"] == owner.uid()) {
                waiter.until_healthy(resource, owner)?;
            }
        }
        self.output.report(&done, &self.label(), "successfully rolled out");
        Ok(())
    }

    fn set_paused(&self, paused: bool) -> Outcome {
        if self.resource.kind != "Deployment" {
            return Err(Failure::new(format!("{} can't be paused or resumed; only a Deployment can", self.label())));
        }
        let changed = self.client.patch(&self.path(), &value!({ "spec": { "paused": paused.then_some(true) } }))?;
        self.output.report(&changed, &self.label(), if paused { "paused" } else { "resumed" });
        Ok(())
    }

    fn restart(&self) -> Outcome {
        self.refuse_if_paused()?;
        let annotations = value!({ "kubectl.kubernetes.io/restartedAt": time::format_micro(Timestamp::now()) });
        let changes = value!({ "spec": { "template": { "metadata": { "annotations": annotations } } } });
        self.output.report(&self.client.patch(&self.path(), &changes)?, &self.label(), "restarted");
        Ok(())
    }

    fn refuse_if_paused(&self) -> Outcome {
        match self.object["spec"]["paused"].is_true() {
            true => Err(Failure::new(format!("{0} is paused; first run `setpoint rollout resume {0}`", self.label()))),
            false => Ok(()),
        }
    }
}
