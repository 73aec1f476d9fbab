//! Everything that the dashboard can learn from the daemon.

use std::collections::HashSet;
use std::io::Read;

use crate::cli::Failure;
use crate::cli::client::{Client, ClientError, JSON, Resource};
use crate::cli::objects::history::{self, Whose};
use crate::cli::objects::{Description, Pods, last_seen};
use crate::cli::output::without_colours;
use crate::folder::Report;
use crate::kinds::Health;
use crate::node::EndedRun;
use crate::object::{Diagnostic, Map, Object, Value, yaml};

const LOG_LINES: &str = "500";
const LOG_BYTES: usize = 1_000_000;
const MOST_LOGS: usize = 6;

pub fn answer(client: &Client, path: &str, query: &Map) -> Result<Option<Value>, ClientError> {
    let [kind, namespace, name] = ["kind", "namespace", "name"].map(|parameter| query[parameter].str());
    let describe = || {
        let resource = client.resource(kind)?;
        Description::gather(client, &resource, client.fetch(&resource, namespace, name)?)
    };
    Ok(Some(match path {
        "/overview" => client.get("/setpoint/v1/overview", &["since", "errors"].map(|it| (it, query[it].str())))?,
        "/folder" => folder(client)?,
        "/controllers" => client.get("/setpoint/v1/controllers", &[])?,
        "/offenders" => value!({ "count": client.get("/setpoint/v1/offenders", &[("recent", "true")])? }),
        "/why" => client.get("/setpoint/v1/why", &[("kind", kind), ("namespace", namespace), ("name", name)])?,
        // With no name, these would be about a list, whose Secrets nothing would hide.
        _ if name.is_empty() => return Ok(None),
        "/object" => {
            let object = describe()?.object;
            value!({ "yaml": yaml::render(&object.clone().into()), "object": object })
        }
        "/events" => events(client, describe()?.events, &Family::of(client, kind, namespace, name)?)?,
        "/logs" => logs(client, &Family::of(client, kind, namespace, name)?, query["crashed"] == "true")?,
        _ => return Ok(None),
    }))
}

fn folder(client: &Client) -> Result<Value, ClientError> {
    let mut report: Report =
        serde_json::from_reader(client.open(JSON, "/setpoint/v1/folder", &[])?).map_err(ClientError::lost)?;
    (report.errors, report.warnings) = (Diagnostic::grouped(&report.errors), Diagnostic::grouped(&report.warnings));
    serde_json::to_value(report).and_then(serde_json::from_value).map_err(ClientError::lost)
}

/// The Pods that an object stands for, and the runs of theirs and of their forerunners that have ended.
struct Family {
    namespace: Option<String>,
    /// The least healthy first.
    pods: Vec<Object>,
    ended: Vec<EndedRun>,
}

impl Family {
    fn of(client: &Client, kind: &str, namespace: &str, name: &str) -> Result<Self, ClientError> {
        let refused = |failure: Failure| ClientError::Refused { code: 404, message: failure.message() };
        let (word, scope) = (format!("{kind}/{name}"), Some(namespace).filter(|it| !it.is_empty()));
        let mut chosen = Pods::named(client, namespace, &word).map_err(refused)?;
        let mut pods = chosen.list(client, scope).map_err(refused)?;
        pods.sort_by_cached_key(|pod| std::cmp::Reverse(Health::of(pod).status));
        let ended = Whose::of(client, Some(&word), Some(&chosen))?.runs(client, scope, None)?;
        Ok(Self { namespace: scope.map(String::from), pods, ended })
    }
}

/// The object's own Events and its Pods' warnings, oldest first.
fn events(client: &Client, mut events: Vec<Object>, family: &Family) -> Result<Value, ClientError> {
    let ended = family.ended.iter().map(|run| run.origin.uid.as_str());
    let uids: HashSet<&str> = family.pods.iter().map(Object::uid).chain(ended).collect();
    let of_pods = [("fieldSelector", "involvedObject.kind=Pod,type=Warning")];
    let warnings = client.list(&Resource::known("v1", "Event"), family.namespace.as_deref(), &of_pods)?;
    events.extend(warnings.into_iter().filter(|event| uids.contains(event["involvedObject"]["uid"].str())));
    events.sort_by_key(|event| (last_seen(event), event.version()));
    events.dedup();
    Ok(events.into())
}

/// The output of the present Pods, or else of the latest run that crashed.
fn logs(client: &Client, family: &Family, wants_crash: bool) -> Result<Value, ClientError> {
    let (crash, tail) = (family.ended.iter().rfind(|run| history::has_crashed(run)), ("tailLines", LOG_LINES));
    let log = |pod: &str, container: &str, output: Result<String, ClientError>| match output {
        Ok(text) => Ok(value!({ "title": format!("{pod} / {container}"), "text": text })),
        Err(refusal @ ClientError::Refused { .. }) => {
            Ok(value!({ "title": format!("{pod} / {container}"), "refusal": refusal.to_string() }))
        }
        Err(error) => Err(error),
    };
    let mut logs = Vec::new();
    if let Some(run) = crash.filter(|_| wants_crash).or(family.ended.last().filter(|_| family.pods.is_empty())) {
        logs.push(log(&run.origin.pod, &run.container, history::output(client, &run.id, &[tail]).and_then(newest))?);
    } else {
        for pod in family.pods.iter().take(MOST_LOGS) {
            let path = format!("{}/log", Resource::pods().path_of(pod));
            for container in ["initContainers", "containers"].into_iter().flat_map(|list| pod["spec"][list].items()) {
                let name = container["name"].str();
                logs.push(log(
                    pod.name(),
                    name,
                    client.open(JSON, &path, &[("container", name), tail]).and_then(newest),
                )?);
            }
        }
    }
    let crash = crash.map(|run| map! { "code": run.exit_code.map(i64::from), "ended": &run.ended });
    Ok(value!({ "logs": logs, "crash": crash, "morePods": family.pods.len().saturating_sub(MOST_LOGS) }))
}

/// Output that is too long loses its start.
fn newest(mut output: impl Read) -> Result<String, ClientError> {
    let mut bytes = Vec::new();
    output.read_to_end(&mut bytes).map_err(ClientError::lost)?;
    Ok(without_colours(&String::from_utf8_lossy(&bytes[bytes.len().saturating_sub(LOG_BYTES)..])).into_owned())
}
