//! A Pod's row in a table, above all the one word that sums up its state.

use jiff::Timestamp;

use crate::kinds::columns::{AGE, Cell, Cells, NONE, plucked, since};
use crate::object::{Object, Value};

pub const POD: Cells =
    &[("Ready", Cell::Computed(ready)), ("Status", Cell::Computed(status)), ("Restarts", Cell::Timed(restarts)), AGE];

pub const POD_WIDE: Cells = &[
    ("IP", Cell::Text("status.podIP", NONE)),
    ("Node", Cell::Text("spec.nodeName", NONE)),
    ("Nominated Node", Cell::Text("status.nominatedNodeName", NONE)),
    ("Readiness Gates", Cell::Computed(gates)),
];

pub const CONTAINERS: (&str, Cell) =
    ("Containers", Cell::Computed(|it| template_field(&it["spec"]["template"], "name")));
pub const IMAGES: (&str, Cell) = ("Images", Cell::Computed(|it| template_field(&it["spec"]["template"], "image")));

pub fn template_field(template: &Value, field: &str) -> String {
    plucked(&template["spec"]["containers"], field)
}

fn is_sidecar(pod: &Object, status: &Value) -> bool {
    pod["spec"]["initContainers"].item_with("name", status["name"].str())["restartPolicy"] == "Always"
}

/// The statuses of the containers that run for as long as the Pod does.
fn lasting(pod: &Object) -> impl Iterator<Item = &Value> {
    let sidecars = pod["status"]["initContainerStatuses"].items().iter().filter(|status| is_sidecar(pod, status));
    sidecars.chain(pod["status"]["containerStatuses"].items())
}

fn ready(pod: &Object) -> String {
    let sidecars =
        pod["spec"]["initContainers"].items().iter().filter(|init| init["restartPolicy"] == "Always").count();
    let ready =
        lasting(pod).filter(|status| status["ready"].is_true() && !status["state"]["running"].is_null()).count();
    format!("{ready}/{}", pod["spec"]["containers"].items().len() + sidecars)
}

fn ending(terminated: &Value) -> String {
    match (terminated["reason"].str(), terminated["signal"].int()) {
        ("", 0) => format!("ExitCode:{}", terminated["exitCode"].int()),
        ("", signal) => format!("Signal:{signal}"),
        (reason, _) => reason.into(),
    }
}

/// What holds the Pod in its init containers, if anything does.
fn initialising(pod: &Object) -> Option<String> {
    let passed = |status: &Value| {
        let terminated = &status["state"]["terminated"];
        (!terminated.is_null() && terminated["exitCode"].int() == 0)
            || (is_sidecar(pod, status) && status["started"].is_true())
    };
    let (index, status) =
        pod["status"]["initContainerStatuses"].items().iter().enumerate().find(|(_, status)| !passed(status))?;
    Some(match (&status["state"]["terminated"], status["state"]["waiting"]["reason"].str()) {
        (Value::Null, "" | "PodInitializing") => {
            format!("Init:{index}/{}", pod["spec"]["initContainers"].items().len())
        }
        (Value::Null, waiting) => format!("Init:{waiting}"),
        (terminated, _) => format!("Init:{}", ending(terminated)),
    })
}

fn trouble(pod: &Object) -> Option<String> {
    let statuses = pod["status"]["containerStatuses"].items();
    let reason = statuses.iter().find_map(|status| {
        match (status["state"]["waiting"]["reason"].str(), &status["state"]["terminated"]) {
            ("", Value::Null) => None,
            ("", terminated) => Some(ending(terminated)),
            (waiting, _) => Some(waiting.into()),
        }
    })?;
    if reason != "Completed" {
        return Some(reason);
    }
    // One container has completed. The Pod is not shown as Completed if another has failed or still runs.
    let running = statuses.iter().any(|status| status["ready"].is_true() && !status["state"]["running"].is_null());
    let failed =
        statuses.iter().map(|status| &status["state"]["terminated"]).find(|ended| ended["exitCode"].int() != 0);
    Some(match failed {
        _ if running && pod.condition_is_true("Ready") => "Running".into(),
        Some(failed) => ending(failed),
        None if running => "NotReady".into(),
        None => reason,
    })
}

fn status(pod: &Object) -> String {
    let status = &pod["status"];
    if pod.is_terminating() && status["reason"] == "NodeLost" {
        return "Unknown".into();
    }
    if pod.is_terminating() && !super::is_finished(pod) {
        return "Terminating".into();
    }
    let init = initialising(pod);
    let containers = (init.is_none() || pod.condition_is_true("Initialized")).then(|| trouble(pod)).flatten();
    containers.or(init).unwrap_or_else(|| match status["reason"].str() {
        _ if pod.condition("PodScheduled")["reason"] == "SchedulingGated" => "SchedulingGated".into(),
        "" => status["phase"].str().into(),
        reason => reason.into(),
    })
}

fn restarts(pod: &Object, now: Timestamp) -> String {
    let counted: Vec<&Value> = if initialising(pod).is_some() && !pod.condition_is_true("Initialized") {
        pod["status"]["initContainerStatuses"].items().iter().collect()
    } else {
        lasting(pod).collect()
    };
    let count: i64 = counted.iter().map(|status| status["restartCount"].int()).sum();
    let last =
        counted.iter().map(|status| &status["lastState"]["terminated"]["finishedAt"]).max_by_key(|time| time.str());
    match last.and_then(|time| since(time, now)) {
        Some(age) if count > 0 => format!("{count} ({age} ago)"),
        _ => count.to_string(),
    }
}

fn gates(pod: &Object) -> String {
    let gates = pod["spec"]["readinessGates"].items();
    let open = gates.iter().filter(|gate| pod.condition_is_true(gate["conditionType"].str())).count();
    if gates.is_empty() { NONE.into() } else { format!("{open}/{}", gates.len()) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_status_column_names_what_matters_most() {
        let shown = |init: Value, main: Value| {
            status(&Object(map! {
                "spec": { "initContainers": [{ "name": "init" }] },
                "status": { "phase": "Running", "initContainerStatuses": [{ "state": init }], "containerStatuses": [{ "state": main }] },
            }))
        };
        let (done, waiting) =
            (value!({ "terminated": { "exitCode": 0 } }), |why: &str| value!({ "waiting": { "reason": why } }));
        assert_eq!(shown(value!({ "running": {} }), waiting("PodInitializing")), "Init:0/1");
        assert_eq!(shown(value!({ "terminated": { "exitCode": 3 } }), waiting("PodInitializing")), "Init:ExitCode:3");
        assert_eq!(shown(done.clone(), waiting("CrashLoopBackOff")), "CrashLoopBackOff");
        assert_eq!(shown(done, value!({ "running": {} })), "Running");
    }
}
