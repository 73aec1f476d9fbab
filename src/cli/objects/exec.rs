//! `setpoint exec`.

use std::time::Duration;

use clap::Args;

use super::pods::Pods;
use super::streams::Session;
use super::waiting::{WaitState, Waiter};
use crate::cli::client::{Client, Resource, object};
use crate::cli::{Failure, Outcome};
use crate::object::{Map, Object, Value};

/// A spare Pod ends after this many seconds, even if the command that made it was killed.
const SPARE_POD_LIFE: i64 = 86_400;
/// Its image may have to be pulled.
const TIME_TO_START: Duration = Duration::from_secs(300);

const EXAMPLES: &str = "\
Examples:
  setpoint exec db-0 -- redis-cli ping
  setpoint exec -it deployment/web -- sh    A shell with a Pod's environment and folder
  setpoint exec -i db-0 -- redis-cli < commands.txt

The command's output is passed on as it is, and its exit code is this one's. For an App or a workload with nothing running, it
runs in a Pod of its own, with the same variables, folder and volumes.";

/// Run a command beside a Pod's container
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Exec {
    /// A Pod's name, or a workload's name or `KIND/NAME` for one of its running Pods
    #[arg(value_name = "POD")]
    word: String,
    /// The command and its arguments
    #[arg(required = true, last = true)]
    command: Vec<String>,
    /// The container [default: the first]
    #[arg(short, long, value_name = "NAME")]
    container: Option<String>,
    /// Pass standard input on
    #[arg(short = 'i', long)]
    stdin: bool,
    /// Give the command a terminal
    #[arg(short, long)]
    tty: bool,
    /// The Pod's namespace
    #[arg(short, long, default_value = "default")]
    namespace: String,
}

impl Exec {
    pub fn run(self, client: &Client) -> Outcome {
        let mut named = Pods::named(client, &self.namespace, &self.word)?;
        let pods = named.list(client, Some(&self.namespace))?;
        let best = likeliest(&pods, self.container.as_deref());
        let is_usable = best.is_some_and(|pod| is_running(pod, self.container.as_deref()));
        match (self.template(client, matches!(named, Pods::One(_)) || is_usable)?, best) {
            (Some(template), _) => self.in_spare_pod(client, &template),
            (None, Some(pod)) => self.in_pod(client, pod),
            (None, None) => Err(Failure::new(format!("{} has no Pods", self.word))),
        }
    }

    fn in_pod(&self, client: &Client, pod: &Object) -> Outcome {
        let container = self.container.as_deref().unwrap_or(pod["spec"]["containers"][0]["name"].str());
        Session { pod, container, stdin: self.stdin, tty: self.tty, command: Some(&self.command) }.run(client)
    }

    /// The Pod for the workload that is named, as a spare. An App's workload has the App's name.
    fn template(&self, client: &Client, has_pod: bool) -> Result<Option<Value>, Failure> {
        let (kind, name) = self.word.split_once('/').unwrap_or(("", &self.word));
        let kind =
            Some(kind).filter(|kind| !kind.is_empty() && !has_pod).map(|kind| client.resource(kind)).transpose()?;
        let all = [("apps/v1", "Deployment"), ("batch/v1", "CronJob"), ("batch/v1", "Job")]
            .map(|(api, kind)| Resource::known(api, kind));
        let is_meant =
            |it: &&Resource| !has_pod && kind.as_ref().is_none_or(|kind| kind.kind == "App" || kind.kind == it.kind);
        for resource in all.iter().filter(is_meant) {
            if let Some(workload) = client.find(resource, &self.namespace, name)? {
                return Ok(Some(spare_pod(&workload, self.container.as_deref())));
            }
        }
        Ok(None)
    }

    fn in_spare_pod(&self, client: &Client, template: &Value) -> Outcome {
        let pods = Resource::pods();
        let pod = object(&client.post(&pods.path(Some(&self.namespace), None), &[], template)?);
        let state_of = |pod: Option<&Object>| {
            let Some(pod) = pod else { return WaitState::Failed("it was deleted".into()) };
            let state = &pod["status"]["containerStatuses"][0]["state"];
            let (waiting, ended) = (&state["waiting"], &state["terminated"]);
            match waiting["reason"].str() {
                _ if is_running(pod, None) => WaitState::Done,
                _ if !ended.is_null() => WaitState::Failed(format!("it can't run `sleep`: {}", ended["message"].str())),
                reason if reason.contains("Err") => WaitState::Failed(waiting["message"].str().into()),
                _ => WaitState::Waiting("starting".into(), None),
            }
        };
        let started =
            Waiter::new(client, Some(TIME_TO_START)).quiet().until(&pods, (&self.namespace, pod.name()), state_of);
        let outcome = started.and_then(|_| self.in_pod(client, &pod));
        client.delete(&pods.path_of(&pod), &value!({ "gracePeriodSeconds": 1 }))?;
        outcome
    }
}

/// The Pod that is best to run a command in, or to attach to.
pub fn likeliest<'a>(pods: &'a [Object], container: Option<&str>) -> Option<&'a Object> {
    let age = |pod: &Object| std::cmp::Reverse(pod.metadata()["creationTimestamp"].text());
    pods.iter().min_by_key(|pod| {
        (!is_running(pod, container), pod.is_terminating(), !pod.condition_is_true("Ready"), age(pod))
    })
}

fn is_running(pod: &Object, container: Option<&str>) -> bool {
    let name = container.unwrap_or(pod["spec"]["containers"][0]["name"].str());
    let lists = ["containerStatuses", "initContainerStatuses", "ephemeralContainerStatuses"];
    lists.iter().any(|list| !pod["status"][*list].item_with("name", name)["state"]["running"].is_null())
}

/// It has one container that only sleeps, and no label by which a Service or a workload would take it for its own.
fn spare_pod(workload: &Object, container: Option<&str>) -> Value {
    let spec = Some(&workload["spec"]["jobTemplate"]["spec"]).filter(|it| !it.is_null()).unwrap_or(&workload["spec"]);
    let (mut metadata, mut pod_spec) = (spec["template"]["metadata"].clone(), spec["template"]["spec"].clone());
    let all = &pod_spec["containers"];
    let mut own =
        container.map(|name| all.item_with("name", name)).filter(|it| !it.is_null()).unwrap_or(&all[0]).clone();
    for field in ["args", "readinessProbe", "livenessProbe", "startupProbe", "lifecycle", "tty", "stdin"] {
        own.map_mut().remove(field);
    }
    own.map_mut().set("command", value!(["sleep", SPARE_POD_LIFE.to_string()]));
    pod_spec.map_mut().set("containers", vec![own]);
    pod_spec.map_mut().set("restartPolicy", "Never");
    pod_spec.map_mut().remove("initContainers");

    let selects = |key: &str| {
        key == "app"
            || key.ends_with("job-name")
            || key.ends_with("controller-uid")
            || !spec["selector"]["matchLabels"][key].is_null()
    };
    let labels: Map = metadata["labels"].entries().iter().filter(|(key, _)| !selects(key)).cloned().collect();
    let owner = map! { "apiVersion": &workload["apiVersion"], "kind": &workload["kind"], "name": workload.name(), "uid": workload.uid() };
    let fields = metadata.map_mut();
    fields.set("labels", labels);
    fields.set("generateName", format!("{}-exec-", workload.name()));
    fields.set("ownerReferences", vec![owner]);
    fields.child("annotations").remove("setpoint.local/after");
    value!({ "apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": pod_spec })
}
