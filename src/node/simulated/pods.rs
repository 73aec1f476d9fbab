//! What a node agent would report about a Pod.

use jiff::Timestamp;

use super::scenario::{BACK_OFF, Scenario, State, TERMINATED};
use super::{SIMULATE, Simulator, WRITER};
use crate::kinds::pod::is_finished;
use crate::object::{Object, ObjectKey, Str, Value, condition, time};
use crate::store::{DeleteOptions, Event, Refusal, Subresource};

impl Simulator {
    /// Returns when to look at the Pod again.
    pub(super) fn sync_pod(&mut self, key: &ObjectKey, pod: &Object) -> Result<Option<Timestamp>, Refusal> {
        let Some(host) = self.running.get(pod["spec"]["nodeName"].str()).cloned() else { return Ok(None) };
        if pod.annotation(SIMULATE) == Some("manual") {
            return Ok(None);
        }
        let scenario = Scenario::of(pod).unwrap_or_else(|fault| {
            let message = &fault.to_string();
            self.store.record(Event { about: pod, is_warning: true, reason: "BadAnnotation", message, source: WRITER });
            Scenario::default()
        });
        let now = self.store.now();
        match scenario.stopped_at(pod) {
            Some(stopped) if now < stopped && !is_finished(pod) => Ok(Some(stopped)),
            Some(_) => {
                // Only a Pod that a finalizer holds stays long enough for anyone to read how it ended.
                if !pod.finalizers().is_empty() {
                    self.show(key, pod, State::Exited(TERMINATED), &host)?;
                } else if pod.condition_is_true("Ready") {
                    self.show(key, pod, State::Running { is_ready: false }, &host)?;
                }
                let at_once =
                    DeleteOptions { grace_seconds: Some(0), uid: Some(pod.uid().into()), ..DeleteOptions::default() };
                self.store.delete(key, at_once, WRITER).map(|_| None)
            }
            None => {
                let (state, next) = scenario.state(pod, now);
                self.show(key, pod, state, &host).map(|()| next)
            }
        }
    }

    fn show(&mut self, key: &ObjectKey, pod: &Object, state: State, host: &Str) -> Result<(), Refusal> {
        if is_finished(pod) || shows(pod, state) {
            return Ok(());
        }
        let ip = match pod["status"]["podIP"].as_text() {
            Some(ip) => Some(ip.clone()),
            None if state == State::Pending => None,
            None if pod["spec"]["hostNetwork"].is_true() => Some(host.clone()),
            None => Some(self.pod_addresses.take()),
        };
        let now = self.store.now();
        let write = |held: &mut Object| {
            if held.uid() == pod.uid() && !is_finished(held) {
                report(held, state, host, ip.as_ref(), now);
            }
        };
        self.store.update(key, Subresource::Status, WRITER, write).map(drop)
    }
}

fn phase(pod: &Object, state: State) -> &'static str {
    match state {
        // A phase never goes back.
        State::Pending if pod["status"]["phase"] == "Pending" => "Pending",
        State::Pending | State::Running { .. } | State::CrashLooping { .. } => "Running",
        State::Exited(0) => "Succeeded",
        State::Exited(_) | State::PastDeadline => "Failed",
    }
}

/// Whether the containers are ready, and whether the Pod is, for which its readiness gates must be open too.
fn readiness(pod: &Object, state: State) -> (bool, bool) {
    let containers = state == State::Running { is_ready: true };
    let mut gates = pod["spec"]["readinessGates"].items().iter();
    (containers, containers && gates.all(|gate| pod.condition_is_true(gate["conditionType"].str())))
}

fn shows(pod: &Object, state: State) -> bool {
    let status = &pod["status"];
    let container = &status["containerStatuses"][0];
    let shown = (container["state"]["waiting"]["reason"] == BACK_OFF).then(|| container["restartCount"].int());
    shown == if let State::CrashLooping { restarts, .. } = state { Some(restarts) } else { None }
        && status["phase"] == phase(pod, state)
        && !status["startTime"].is_null()
        && (pod.condition_is_true("ContainersReady"), pod.condition_is_true("Ready")) == readiness(pod, state)
}

fn report(pod: &mut Object, state: State, host: &Str, ip: Option<&Str>, at: Timestamp) {
    let now = &time::format(at);
    let started = pod["status"]["startTime"].as_text().unwrap_or(now).clone();
    let (containers_ready, is_ready) = readiness(pod, state);
    let has_begun = state != State::Pending;
    let facts = [
        ("PodReadyToStartContainers", has_begun && !matches!(state, State::Exited(_) | State::PastDeadline)),
        ("Initialized", has_begun),
        ("Ready", is_ready),
        ("ContainersReady", containers_ready),
        ("PodScheduled", true),
    ];
    for (name, holds) in facts {
        if pod.condition(name)["status"] != if holds { "True" } else { "False" } {
            pod.set_condition(condition::new(name, holds), at);
        }
    }
    let (spec, phase) = (pod["spec"].clone(), phase(pod, state));
    let restarts = pod["status"]["containerStatuses"][0]["restartCount"].int();
    let main = |container| {
        let mut status = container_status(container, state, &started, now);
        status
            .map_mut()
            .set("restartCount", if let State::CrashLooping { restarts, .. } = state { restarts } else { restarts });
        status
    };
    let init = |container: &Value| {
        let is_done = has_begun && container["restartPolicy"] != "Always";
        if is_done {
            container_status(container, State::Exited(0), &started, &started)
        } else {
            container_status(container, state, &started, now)
        }
    };
    let status = pod.child("status");
    status.set("containerStatuses", spec["containers"].items().iter().map(main).collect::<Value>());
    if !spec["initContainers"].is_empty() {
        status.set("initContainerStatuses", spec["initContainers"].items().iter().map(init).collect::<Value>());
    }
    status.set("hostIP", host);
    status.set("hostIPs", value!([{ "ip": host }]));
    status.set("phase", phase);
    if let Some(ip) = ip {
        status.set("podIP", ip);
        status.set("podIPs", value!([{ "ip": ip }]));
    }
    status.set("startTime", &started);
    if state == State::PastDeadline {
        status.set("reason", "DeadlineExceeded");
        status.set("message", "The Pod has outlasted its activeDeadlineSeconds");
    }
}

fn container_status(container: &Value, state: State, started: &Str, now: &Str) -> Value {
    let ended = |code: i64| {
        let reason = if code == 0 { "Completed" } else { "Error" };
        value!({ "terminated": { "exitCode": code, "finishedAt": now, "reason": reason, "startedAt": started } })
    };
    let detail = match state {
        State::Pending => value!({ "waiting": { "reason": "ContainerCreating" } }),
        State::Running { .. } => value!({ "running": { "startedAt": started } }),
        State::Exited(code) => ended(code),
        State::CrashLooping { .. } => value!({ "waiting": { "reason": BACK_OFF } }),
        State::PastDeadline => ended(TERMINATED),
    };
    let (is_ready, is_started) = (state == State::Running { is_ready: true }, matches!(state, State::Running { .. }));
    let mut status = map! {
        "image": &container["image"], "imageID": "", "name": &container["name"],
        "ready": is_ready, "restartCount": 0, "started": is_started, "state": detail,
    };
    if let State::CrashLooping { code, .. } = state {
        status.set("lastState", ended(code));
    }
    status.into()
}
