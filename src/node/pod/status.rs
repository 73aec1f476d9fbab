//! A Pod's status, worded as the kubelet words it.

use jiff::Timestamp;

use super::Pod;
use super::container::{Container, Role, State, Termination, Trouble};
use crate::kinds::pod::health::TROUBLE;
use crate::kinds::pod::is_finished;
use crate::node::events::WRITER;
use crate::node::runtime;
use crate::object::{Map, Object, Value, condition, time};
use crate::store::{Reason, Subresource};

pub const PAST_DEADLINE: &str = "Pod was active on the node longer than the specified deadline";
const DISRUPTED: &str = "Pod was terminated because Setpoint or its machine stopped";

/// What the worker knows and the containers don't.
pub struct WorkerStatus {
    /// The Pod's `startTime`.
    pub started: Timestamp,
    /// Every init container has succeeded, and every sidecar has started.
    pub is_initialized: bool,
    /// Why the Pod's address or volumes aren't there.
    pub setup_error: Option<String>,
    pub failure: Option<FailureReason>,
    /// Nothing of it runs, or ever will.
    pub is_over: bool,
}

/// Why a Pod has failed, whatever its exit codes.
#[derive(Clone, Copy, PartialEq)]
pub enum FailureReason {
    PastDeadline,
    Disrupted,
}

/// Says whether the store has the status, or no longer has a use for it.
pub fn write(pod: &Pod, report: &WorkerStatus) -> bool {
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

fn describe(pod: &Pod, report: &WorkerStatus, states: &[(&Container, State)], object: &mut Object) {
    let phase = if is_finished(object) { object["status"]["phase"].text() } else { phase(report, states).into() };
    let conditions = conditions(report, states, object, &phase);
    let generation = object.generation();
    let status = object.child("status");
    status.set("phase", phase);
    conditions.into_iter().for_each(|each| condition::set(status, each, Timestamp::now()));
    match states.iter().find_map(|(_, state)| state.trouble.as_ref()) {
        Some(Trouble { reason, message }) => {
            let told = map! { "type": TROUBLE, "status": "True", "reason": *reason, "message": message.as_str() };
            condition::set(status, told, Timestamp::now());
        }
        None => condition::remove(status, TROUBLE),
    }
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
    if let Some(failure) = report.failure.filter(|_| report.is_over) {
        let (reason, message) = match failure {
            FailureReason::PastDeadline => ("DeadlineExceeded", PAST_DEADLINE),
            FailureReason::Disrupted => ("Terminated", DISRUPTED),
        };
        status.set("reason", reason);
        status.set("message", message);
    }
}

fn phase(report: &WorkerStatus, states: &[(&Container, State)]) -> &'static str {
    let mut main = states.iter().filter(|(container, _)| container.role == Role::Main).map(|(_, state)| state);
    match report.is_over {
        true if report.failure.is_none() && main.clone().all(State::has_succeeded) => "Succeeded",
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

/// A condition's reason and message. `None` if the condition is true.
type WhyFalse = Option<(&'static str, String)>;

fn conditions(report: &WorkerStatus, states: &[(&Container, State)], object: &Object, phase: &str) -> Vec<Map> {
    let lacking = |reason, what: &str, lacks: &dyn Fn(&Container, &State) -> bool| -> WhyFalse {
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
    let cannot_start = (report.is_over || (report.setup_error.is_some() && !has_begun)).then(|| ("", String::new()));

    let build = |name: &str, holds: bool, (reason, message): (&str, String)| {
        let mut condition = condition::new(name, holds);
        condition.set_or_remove("reason", Some(reason).filter(|reason| !reason.is_empty()));
        condition.set_or_remove("message", Some(message).filter(|message| !message.is_empty()));
        condition
    };
    let usual = [
        ("PodReadyToStartContainers", cannot_start),
        ("Initialized", uninitialized),
        ("Ready", unready.clone().or(gated)),
        ("ContainersReady", unready),
        ("PodScheduled", None),
    ];
    let usual = usual.map(|(name, why_false)| build(name, why_false.is_none(), why_false.unwrap_or_default()));
    let disruption = (report.failure == Some(FailureReason::Disrupted))
        .then(|| build("DisruptionTarget", true, ("TerminationByKubelet", DISRUPTED.to_owned())));
    usual.into_iter().chain(disruption).collect()
}

fn container_status(pod: &Pod, report: &WorkerStatus, container: &Container, state: &State) -> Map {
    let id = |attempt: u32| {
        format!("{}://{}-{}.{attempt}", runtime::for_image(&state.image).name(), pod.uid, container.name)
    };
    let latest = state.attempts.saturating_sub(1);
    let ended = |end: &Option<Termination>, attempt| end.as_ref().map(|end| terminated(end, id(attempt)));
    let (end, previous_end) = (ended(&state.end, latest), ended(&state.previous_end, latest.saturating_sub(1)));
    let (now, before) = match (&state.run, &state.waiting, end) {
        (Some(run), ..) => (value!({ "running": { "startedAt": time::format(run.started) } }), previous_end),
        (None, None, Some(end)) => (end, previous_end),
        (None, _, None) if report.is_over && (pod.object().is_terminating() || report.failure.is_some()) => {
            let message = "The container could not be located when the pod was terminated";
            (
                value!({ "terminated": { "exitCode": 137, "reason": "ContainerStatusUnknown", "message": message } }),
                None,
            )
        }
        (None, Some(why), end) => (waiting(why.reason, Some(&why.message)), end),
        (None, None, None) => {
            let reason = if report.is_initialized { "ContainerCreating" } else { "PodInitializing" };
            (waiting(reason, report.setup_error.as_ref()), None)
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

fn terminated(end: &Termination, id: String) -> Value {
    let mut terminated = map! {
        "exitCode": i64::from(end.code), "reason": &end.reason, "containerID": id,
        "startedAt": time::format(end.started), "finishedAt": time::format(end.finished),
    };
    terminated.set_or_remove("message", Some(end.message.as_str()).filter(|message| !message.is_empty()));
    value!({ "terminated": terminated })
}
