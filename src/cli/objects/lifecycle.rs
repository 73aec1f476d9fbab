//! `setpoint stop`, `start` and `restart`. An App is told by an annotation, on which its script acts.

use std::time::Duration;

use clap::Args;
use jiff::Timestamp;

use super::selection::{Scope, warn_if_controlled};
use super::waiting::{WaitState, Waiter};
use crate::cli::client::{Client, Resource, object};
use crate::cli::output::Output;
use crate::cli::{Failure, Outcome};
use crate::object::{Object, Value, time};

pub const EXAMPLES: &str = "\
Examples:
  setpoint restart api          Replace its Pods, as an edit would
  setpoint restart migrate      Run an App that runs once, or on a schedule, now
  setpoint stop worker redis    They stay stopped until `start`, also under the next daemon
  setpoint start api            With all that it comes after
  setpoint stop shop            Every App of a Stack";

/// On a workload that is stopped: its replicas before that.
const REPLICAS_BEFORE: &str = "setpoint.local/replicas-before-stop";
/// Beyond a Pod's grace period.
const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Args)]
pub struct Names {
    /// Apps, Stacks, Deployments, StatefulSets or CronJobs, as `NAME` or `KIND/NAME`
    #[arg(required = true, value_name = "NAME")]
    words: Vec<String>,
    /// The namespace to look in
    #[arg(short, long, default_value = "default")]
    namespace: String,
    #[command(flatten)]
    output: Output,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Action {
    Stop,
    Start,
    Restart,
}

impl Action {
    /// As the report and the App's annotation have it.
    fn done(self) -> &'static str {
        ["stopped", "started", "restarted"][self as usize]
    }
}

impl Names {
    pub fn run(self, client: &Client, action: Action) -> Outcome {
        act(client, action, &self.namespace, &self.words, |object, label, what| self.output.report(object, label, what))
    }
}

fn apps() -> Resource {
    Resource::known("setpoint.local/v1", "App")
}

/// `report` gets each object that has been acted on, with its label and what was done.
pub fn act(
    client: &Client,
    action: Action,
    namespace: &str,
    words: &[String],
    report: impl Fn(&Object, &str, &str),
) -> Outcome {
    let scope = Scope { namespace: namespace.into(), all_namespaces: false, selector: String::new() };
    let subjects = match words {
        [kind, _, ..] if !kind.contains('/') && scope.one(client, kind).is_err() && client.resource(kind).is_ok() => {
            scope.subjects(client, words)?
        }
        _ => words.iter().map(|word| scope.one(client, word)).collect::<Result<_, _>>()?,
    };
    let (all, mut named, mut workloads) =
        (client.list(&apps(), Some(namespace), &[]).unwrap_or_default(), Vec::new(), Vec::new());
    for subject in subjects {
        let (object, resource) = (
            client.fetch(&subject.resource, namespace, subject.name.as_deref().unwrap_or_default())?,
            subject.resource,
        );
        let is_meant = |app: &&Object| {
            app.uid() == object.uid() || app.controller().is_some_and(|owner| owner["uid"] == object.uid())
        };
        match (resource.kind.as_str(), action) {
            ("App" | "Stack", _) if resource.group() == "setpoint.local" => {
                named.extend(all.iter().filter(is_meant).map(|app| (app, resource.kind == "App")))
            }
            ("Deployment" | "StatefulSet" | "CronJob", _) | ("DaemonSet", Action::Restart) => {
                workloads.push((resource, object))
            }
            _ => {
                let label = resource.label(object.name());
                return Err(Failure::new(format!(
                    "{label} can't be {}; name an App, a Stack, a Deployment, a StatefulSet or a CronJob",
                    action.done()
                )));
            }
        }
    }

    let mut in_order = Vec::new();
    named.iter().for_each(|(app, _)| add_with_needs(app, &all, &mut Vec::new(), &mut in_order));
    if action == Action::Stop {
        in_order.reverse();
    }
    for app in in_order {
        let is_stopped = matches!(app["status"]["phase"].str(), "Stopped" | "Stopping");
        let action = match named.iter().filter(|(it, _)| it.uid() == app.uid()).map(|(_, by_itself)| *by_itself).max() {
            // A restart of a whole Stack is not meant to start its nightly work, or what has been left off.
            Some(false) if action == Action::Restart && (is_stopped || !app["spec"]["schedule"].is_null()) => continue,
            Some(false) if action == Action::Start && app["spec"]["stopped"].is_true() => continue,
            Some(_) => action,
            None if action != Action::Stop && is_stopped => Action::Start,
            None => continue,
        };
        let (changed, what) = tell(client, app, action)?;
        report(&changed, &apps().label(app.name()), &what);
    }
    for (resource, object) in workloads {
        let (changed, what) = change_workload(client, &resource, &object, action)?;
        report(&changed, &resource.label(object.name()), &what);
    }
    Ok(())
}

/// Adds an App after all that it comes after. `way` has the Apps that have led to it.
fn add_with_needs<'a>(app: &'a Object, all: &'a [Object], way: &mut Vec<&'a Object>, in_order: &mut Vec<&'a Object>) {
    if !way.contains(&app) && !in_order.contains(&app) {
        way.push(app);
        for needed in all.iter().filter(|other| app["spec"]["after"].items().iter().any(|name| name == other.name())) {
            add_with_needs(needed, all, way, in_order);
        }
        in_order.extend(way.pop());
    }
}

/// Returns once the App's script has acted, and for a stop once its Pods have ended.
fn tell(client: &Client, app: &Object, action: Action) -> Result<(Object, String), Failure> {
    let runs_now = action == Action::Restart && !app["spec"]["schedule"].is_null();
    let (key, now) = (
        format!("setpoint.local/{}", if runs_now { "started" } else { action.done() }),
        time::format_micro(Timestamp::now()),
    );
    client.patch(&apps().path_of(app), &value!({ "metadata": { "annotations": { (key): &now } } }))?;
    let state_of = |app: Option<&Object>| {
        let Some(app) = app else { return WaitState::Failed("it was deleted".into()) };
        match app["status"]["phase"].str() {
            _ if app["status"]["lastCommand"].str() < now.as_str() => {
                WaitState::Waiting("its controller has not acted".into(), None)
            }
            "Failed" if app.condition("Failed")["reason"].str().starts_with("Invalid") => {
                WaitState::Failed(app.condition("Failed")["message"].str().into())
            }
            phase if action == Action::Stop && phase != "Stopped" => {
                WaitState::Waiting("it is still stopping".into(), None)
            }
            "Waiting" if runs_now => WaitState::Waiting(app.condition("Ready")["message"].str().into(), None),
            _ => WaitState::Done,
        }
    };
    let patience = PATIENCE + Duration::from_secs(app["spec"]["stopTimeout"].int().clamp(0, 86_400) as u64);
    let changed = Waiter::new(client, Some(patience))
        .quiet()
        .until(&apps(), (app.namespace(), app.name()), state_of)?
        .unwrap_or_default();
    let cron_jobs = Resource::known("batch/v1", "CronJob");
    let what = if runs_now {
        run_now(client, &client.fetch(&cron_jobs, app.namespace(), app.name())?)?
    } else {
        action.done().into()
    };
    Ok((changed, what))
}

fn change_workload(
    client: &Client,
    resource: &Resource,
    workload: &Object,
    action: Action,
) -> Result<(Object, String), Failure> {
    let (replicas, before) = (workload["spec"]["replicas"].as_int(), workload.annotation(REPLICAS_BEFORE));
    let mut changes = match (resource.kind.as_str(), action) {
        ("CronJob", Action::Restart) => return Ok((workload.clone(), run_now(client, workload)?)),
        ("CronJob", _) => map! { "spec": { "suspend": action == Action::Stop } },
        (_, Action::Stop) if replicas != Some(0) => {
            map! { "metadata": { "annotations": { (REPLICAS_BEFORE): replicas.unwrap_or(1).to_string() } }, "spec": { "replicas": 0 } }
        }
        (_, Action::Start | Action::Restart) if replicas == Some(0) => {
            let replicas: i64 = before.and_then(|count| count.parse().ok()).unwrap_or(1);
            map! { "metadata": { "annotations": { (REPLICAS_BEFORE): Value::Null } }, "spec": { "replicas": replicas } }
        }
        _ => map! {},
    };
    if action == Action::Restart {
        changes.set_at(
            &["spec", "template", "metadata", "annotations", "kubectl.kubernetes.io/restartedAt"],
            time::format_micro(Timestamp::now()),
        );
    }
    warn_if_controlled(workload);
    Ok((object(&client.patch(&resource.path_of(workload), &changes.into())?), action.done().into()))
}

/// Gives a CronJob a run out of turn, and says so.
fn run_now(client: &Client, cron: &Object) -> Result<String, Failure> {
    if let Some(job) =
        cron["status"]["active"][0]["name"].as_str().filter(|_| cron["spec"]["concurrencyPolicy"] == "Forbid")
    {
        return Err(Failure::new(format!("{} is running already, as job/{job}", cron.name())));
    }
    let mut job = object(&cron["spec"]["jobTemplate"]);
    let owner = map! { "apiVersion": "batch/v1", "controller": true, "kind": "CronJob", "name": cron.name(), "uid": cron.uid() };
    job.metadata_mut().set("generateName", format!("{}-now-", cron.name()));
    job.metadata_mut().set("ownerReferences", vec![owner]);
    let annotations = job.metadata_mut().child("annotations");
    annotations.set("cronjob.kubernetes.io/instantiate", "manual");
    // With this it counts as a run, to which the concurrency policy applies.
    annotations.set("batch.kubernetes.io/cronjob-scheduled-timestamp", time::format(Timestamp::now()));
    let made = client.post(&Resource::known("batch/v1", "Job").path(Some(cron.namespace()), None), &[], &job.into())?;
    Ok(format!("runs now, as job/{}", made["metadata"]["name"].str()))
}
