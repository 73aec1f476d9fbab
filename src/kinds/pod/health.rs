//! A Pod's health, from its phase, its conditions and the first of its containers that is not running.

use crate::kinds::health::{Health, reason_and_message};
use crate::object::{Object, Value};

/// The reasons for which a container waits in an ordinary start. Any other is a fault.
const STARTING: [&str; 3] = ["", "ContainerCreating", "PodInitializing"];

pub fn of(pod: &Object) -> Health {
    let (status, scheduled) = (&pod["status"], pod.condition("PodScheduled"));
    let containers = status["initContainerStatuses"].items().iter().chain(status["containerStatuses"].items());
    let container = || containers.clone().find_map(unless_running);
    match status["phase"].str() {
        "Succeeded" => Health::HEALTHY,
        "Failed" => Health::failed(container().map_or_else(|| reason_and_message(status), |health| health.message)),
        _ if pod.condition_is_true("Ready") => Health::HEALTHY,
        _ if scheduled["status"] == "False" => match scheduled["reason"].str() {
            "Unschedulable" | "SchedulerError" => Health::degraded(reason_and_message(scheduled)),
            _ => Health::progressing(reason_and_message(scheduled)),
        },
        _ => container().unwrap_or_else(|| Health::progressing("it is not ready")),
    }
}

/// `None` for a container that runs, or that has ended well.
fn unless_running(container: &Value) -> Option<Health> {
    let failure = |end: &Value| match end["exitCode"].int() {
        0 => None,
        _ if end["reason"] == "StartError" => Some(reason_and_message(end)),
        _ if end["reason"] == "OOMKilled" => Some(format!("{} ran out of memory", container["name"].str())),
        code => Some(format!("{} exited with code {code}", container["name"].str())),
    };
    let waiting = &container["state"]["waiting"];
    if waiting.is_null() {
        return failure(&container["state"]["terminated"]).map(Health::degraded);
    }
    Some(match (waiting["reason"].str(), failure(&container["lastState"]["terminated"])) {
        ("CrashLoopBackOff", Some(cause)) => Health::degraded(format!("CrashLoopBackOff: {cause}")),
        (reason, _) if STARTING.contains(&reason) => Health::progressing(reason_and_message(waiting)),
        _ => Health::degraded(reason_and_message(waiting)),
    })
}
