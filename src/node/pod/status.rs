//! A Pod's status, worded as the kubelet words it.

use jiff::Timestamp;

use super::Pod;
use super::container::{Container, End, Role, State};
use crate::kinds::pod::is_finished;
use crate::node::WRITER;
use crate::node::runtime::Runtime;
use crate::object::{Map, Object, Value, time};
use crate::store::{Reason, Subresource};

pub const PAST_DEADLINE: &str = "Pod was active on the node longer than the specified deadline";
const DISRUPTED: &str = "Pod was terminated because Setpoint or its machine stopped";

/// What the worker knows and the containers don't.
pub struct Report {
    pub started: Timestamp,
    pub is_initialized: bool,
    /// Why the Pod's address or volumes aren't there.
    pub obstacle: Option<String>,
    pub verdict: Option<Verdict>,
    /// Nothing of it runs, or ever will.
    pub is_over: bool,
}

/// Why a Pod has failed, whatever its exit codes.
#[derive(Clone, Copy, PartialEq)]
pub enum Verdict {
    PastDeadline,
    Disrupted,
}

/// Says whether the store has the status, or no longer has a use for it.
pub fn write(pod: &Pod, report: &Report) -> bool {
    let containers = pod.containers();
    let states: Vec<_> = containers.iter().map(|container| (&**container, container.state.lock().clone())).collect();
    let outcome = pod.node.store.update(&pod.key, Subresource::Status, WRITER, |object| {
        if pod.uid == object.uid() {
            describe(pod, report, &states, object);
        }
    });
    match outcome {
        Err(refusal) if refusal.reason != Reason::NotFound => {
            if pod.node.store.disk_fault().is_none() {
                pod.warn_once("FailedStatus", &format!("The Pod's status was refused: {refusal}"));
            }
            false
        }
        _ => true,
    }
}

fn describe(pod: &Pod, report: &Report, states: &[(&Container, State)], object: &mut Object) {
    let phase = if is_finished(object) { object["status"]["phase"].text() } else { phase(report, states).into() };
    let conditions = conditions(report, states, object, &phase);
    let generation = object.generation();
    let status = object.child("status");
    status.set("phase", phase);
    status.set("conditions", conditions);
    status.set("startTime", time::format(report.started));
    if generation > 0 {
        status.set("observedGeneration", generation);
    }
    for (field, address) in [("hostIP", pod.node.address), ("podIP", pod.network.address())] {
        if !address.is_unspecified() && status[field] != address.to_string().as_str() {
            status.set(field, address.to_string());
            status.set(format!("{field}s"), value!([{ "ip": address.to_string() }]));
        }
    }
    for list in [Role::Init, Role::Main, Role::Debug].map(Role::status_field) {
        let members = states.iter().filter(|(container, _)| container.role.status_field() == list);
        let entries: Value =
            members.map(|(container, state)| container_status(pod, report, container, state)).collect();
        status.set_or_remove(list, Some(entries).filter(|entries| !entries.is_empty()));
    }
    if let Some(verdict) = report.verdict.filter(|_| report.is_over) {
        let (reason, message) = match verdict {
            Verdict::PastDeadline => ("DeadlineExceeded", PAST_DEADLINE),
            Verdict::Disrupted => ("Terminated", DISRUPTED),
        };
        status.set("reason", reason);
        status.set("message", message);
    }
}

fn phase(report: &Report, states: &[(&Container, State)]) -> &'static str {
    let mut main = states.iter().filter(|(container, _)| container.role == Role::Main).map(|(_, state)| state);
    match report.is_over {
        true if report.verdict.is_none() && main.clone().all(State::has_succeeded) => "Succeeded",
        true => "Failed",
        false if main.all(|state| state.attempts > 0) => "Running",
        false => "Pending",
    }
}

fn is_ready(container: &Container, state: &State) -> bool {
    match container.role {
        Role::Init => state.has_succeeded(),
        Role::Debug => false,
        Role::Main | Role::Sidecar => state.is_ready,
    }
}

/// Why a condition is false: a reason and a message.
type Objection = Option<(&'static str, String)>;

fn conditions(report: &Report, states: &[(&Container, State)], object: &Object, phase: &str) -> Vec<Value> {
    let lacking = |reason, what: &str, lacks: &dyn Fn(&Container, &State) -> bool| -> Objection {
        let names: Vec<_> =
            states.iter().filter(|(it, state)| lacks(it, state)).map(|(it, _)| it.name.as_str()).collect();
        (!names.is_empty()).then(|| (reason, format!("containers with {what} status: [{}]", names.join(" "))))
    };
    let uninitialized = lacking("ContainersNotInitialized", "incomplete", &|container, state| match container.role {
        Role::Init => !report.is_initialized && !state.has_succeeded(),
        Role::Sidecar => !report.is_initialized && !state.has_started,
        Role::Main | Role::Debug => false,
    });
    let unready = match phase {
        "Succeeded" => Some(("PodCompleted", String::new())),
        "Failed" => Some(("PodFailed", String::new())),
        _ => lacking("ContainersNotReady", "unready", &|it, state| {
            matches!(it.role, Role::Main | Role::Sidecar) && !state.is_ready
        }),
    };
    let mut gates = object["spec"]["readinessGates"].items().iter().map(|gate| gate["conditionType"].str());
    let gated = gates.find(|gate| !object.condition_is_true(gate));
    let gated = gated
        .map(|gate| ("ReadinessGatesNotReady", format!("the status of pod readiness gate {gate:?} is not \"True\"")));
    let has_begun = states.iter().any(|(_, state)| state.attempts > 0);
    let cannot_start = (report.is_over || (report.obstacle.is_some() && !has_begun)).then(|| ("", String::new()));

    let mut all = object["status"]["conditions"].items().to_vec();
    let mut put = |name: &str, holds: bool, (reason, message): (&str, String)| {
        let status = if holds { "True" } else { "False" };
        let held = object.condition(name);
        let since = if held["status"] == status {
            held["lastTransitionTime"].clone()
        } else {
            time::format(Timestamp::now()).into()
        };
        let mut condition = map! { "type": name, "status": status };
        condition.set_or_remove("lastTransitionTime", since);
        condition.set_or_remove("reason", Some(reason).filter(|reason| !reason.is_empty()));
        condition.set_or_remove("message", Some(message).filter(|message| !message.is_empty()));
        match all.iter_mut().find(|other| other["type"] == name) {
            Some(place) => *place = condition.into(),
            None => all.push(condition.into()),
        }
    };
    for (name, objection) in [
        ("PodReadyToStartContainers", cannot_start),
        ("Initialized", uninitialized),
        ("Ready", unready.clone().or(gated)),
        ("ContainersReady", unready),
        ("PodScheduled", None),
    ] {
        put(name, objection.is_none(), objection.unwrap_or_default());
    }
    if report.verdict == Some(Verdict::Disrupted) {
        put("DisruptionTarget", true, ("TerminationByKubelet", DISRUPTED.to_owned()));
    }
    all
}

fn container_status(pod: &Pod, report: &Report, container: &Container, state: &State) -> Map {
    let id = |attempt: u32| {
        format!("{}://{}-{}.{attempt}", Runtime::for_image(&state.image).name(), pod.uid, container.name)
    };
    let latest = state.attempts.saturating_sub(1);
    let ended = |end: &Option<End>, attempt| end.as_ref().map(|end| terminated(end, id(attempt)));
    let (end, previous_end) = (ended(&state.end, latest), ended(&state.previous_end, latest.saturating_sub(1)));
    let (now, before) = match (&state.run, &state.waiting, end) {
        (Some(run), ..) => (value!({ "running": { "startedAt": time::format(run.started) } }), previous_end),
        (None, None, Some(end)) => (end, previous_end),
        (None, _, None) if report.is_over && (pod.object().is_terminating() || report.verdict.is_some()) => {
            let message = "The container could not be located when the pod was terminated";
            (
                value!({ "terminated": { "exitCode": 137, "reason": "ContainerStatusUnknown", "message": message } }),
                None,
            )
        }
        (None, Some(why), end) => (waiting(why.reason, Some(&why.message)), end),
        (None, None, None) => {
            let reason = if report.is_initialized { "ContainerCreating" } else { "PodInitializing" };
            (waiting(reason, report.obstacle.as_ref()), None)
        }
    };
    let mut status = map! {
        "name": &container.name,
        "image": &state.image,
        "imageID": &state.image_id,
        "ready": is_ready(container, state),
        "started": state.has_started,
        "restartCount": i64::from(latest),
        "state": now,
        "lastState": before.unwrap_or_else(|| Map::new().into()),
    };
    status.set_or_remove("containerID", (state.attempts > 0).then(|| id(latest)));
    status
}

fn waiting(reason: &str, message: Option<&String>) -> Value {
    let mut waiting = map! { "reason": reason };
    waiting.set_or_remove("message", message.map(String::as_str));
    value!({ "waiting": waiting })
}

fn terminated(end: &End, id: String) -> Value {
    let mut terminated = map! {
        "exitCode": i64::from(end.code), "reason": &end.reason, "containerID": id,
        "startedAt": time::format(end.started), "finishedAt": time::format(end.finished),
    };
    terminated.set_or_remove("message", Some(end.message.as_str()).filter(|message| !message.is_empty()));
    value!({ "terminated": terminated })
}
