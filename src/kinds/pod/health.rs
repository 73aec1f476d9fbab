//! A Pod's health, from its phase, its conditions and the first of its containers that is not running.

use crate::kinds::health::{Crashes, Health, HealthStatus, reason_and_message};
use crate::object::{Object, Value};

/// The condition in which the node agent tells of trouble that the usual status would not show: a program that is running
/// now but keeps crashing, or a mistake that it has recognised.
pub const TROUBLE: &str = "setpoint.local/Trouble";
/// The reasons of that condition.
pub const KEEPS_CRASHING: &str = "KeepsCrashing";
pub const HAS_CRASHED: &str = "Crashed";
pub const WRONG_PORT: &str = "WrongPort";

/// The reasons for which a container waits in an ordinary start. Any other is a fault.
const STARTING: [&str; 3] = ["", "ContainerCreating", "PodInitializing"];
const BACK_OFF: &str = "CrashLoopBackOff";

pub fn of(pod: &Object) -> Health {
    let (status, scheduled, trouble) = (&pod["status"], pod.condition("PodScheduled"), pod.condition(TROUBLE));
    let containers = status["initContainerStatuses"].items().iter().chain(status["containerStatuses"].items());
    let told = trouble["message"].as_str().filter(|_| trouble["status"] == "True");
    let container = || containers.clone().find_map(|container| unless_running(container, told));
    match (status["phase"].str(), told) {
        ("Succeeded", _) => Health::HEALTHY,
        ("Failed", _) => match container() {
            Some(Health { message, crashes, .. }) => Health { crashes, ..Health::failed(message) },
            None => Health::failed(reason_and_message(status)),
        },
        (_, Some(told)) => container().filter(|it| it.status > HealthStatus::Progressing).unwrap_or_else(|| {
            let crashes = match trouble["reason"].str() {
                WRONG_PORT => Crashes::None,
                KEEPS_CRASHING if containers.clone().any(|it| it["restartCount"].int() >= 3) => Crashes::Loop,
                _ => Crashes::Some,
            };
            Health { crashes, ..Health::degraded(told) }
        }),
        _ if pod.condition_is_true("Ready") => Health::HEALTHY,
        _ if scheduled["status"] == "False" => match scheduled["reason"].str() {
            "Unschedulable" | "SchedulerError" => Health::degraded(reason_and_message(scheduled)),
            _ => Health::progressing(reason_and_message(scheduled)),
        },
        _ => container().unwrap_or_else(|| Health::progressing("it is not ready")),
    }
}

/// `None` for a container that runs, or that has ended well. `told` is the node agent's fuller account of a crash.
fn unless_running(container: &Value, told: Option<&str>) -> Option<Health> {
    let name = container["name"].str();
    let account = |end: &Value| match told.filter(|told| told.split(' ').next() == Some(name)) {
        _ if end["reason"] == "StartError" => reason_and_message(end),
        Some(told) => told.to_owned(),
        None if end["reason"] == "OOMKilled" => format!("{name} ran out of memory"),
        None => format!("{name} exited with code {}", end["exitCode"].int()),
    };
    let (waiting, end) = (&container["state"]["waiting"], &container["state"]["terminated"]);
    if waiting.is_null() {
        return (end["exitCode"].int() != 0)
            .then(|| Health { crashes: Crashes::Some, ..Health::degraded(account(end)) });
    }
    Some(match (waiting["reason"].str(), &container["lastState"]["terminated"]) {
        (BACK_OFF, last) if !last.is_null() => {
            let crashes = if container["restartCount"].int() >= 2 { Crashes::Loop } else { Crashes::Some };
            Health { crashes, ..Health::degraded(format!("{BACK_OFF}: {}", account(last))) }
        }
        (reason, _) if STARTING.contains(&reason) => Health::progressing(reason_and_message(waiting)),
        _ => Health::degraded(reason_and_message(waiting)),
    })
}
