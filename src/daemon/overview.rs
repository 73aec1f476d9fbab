//! What the dashboard draws: a line for each object, with its owner and its health, and the latest Events.
//!
//! A reader passes the `version` of its last answer as `since`, and gets only the lines that changed. Deletions are
//! not listed: a reader that holds more lines than `total` asks for everything again.

use std::cmp::Reverse;

use super::Daemon;
use crate::folder::{Diagnosis, FILE_ANNOTATION};
use crate::handlers::{Endpoint, Reply};
use crate::kinds::{Health, HealthStatus, Kind};
use crate::object::{KindId, Map, Object, Str, Value};
use crate::store::{Query, Store};

const EVENTS_SHOWN: usize = 100;
const KEYS_SHOWN: usize = 20;
/// Kinds that the page hides, while they are healthy, unless a file defines them or it is asked for everything.
const BOOKKEEPING: [&str; 9] = [
    "ControllerRevision",
    "CustomResourceDefinition",
    "EndpointSlice",
    "Endpoints",
    "Lease",
    "Namespace",
    "Node",
    "PriorityClass",
    "StorageClass",
];

pub fn endpoint(daemon: &Daemon) -> Endpoint {
    let (store, manifests) = (daemon.store.clone(), daemon.settings.manifests.display().to_string());
    let answer = move |query: &Map| {
        let mut overview = overview(&store, query["since"].str().parse().unwrap_or(0));
        overview.set("manifests", manifests.as_str());
        Ok(Reply::Json(overview.into()))
    };
    Endpoint { path: "/setpoint/v1/overview", writes: false, answer: Box::new(answer) }
}

fn overview(store: &Store, since: u64) -> Map {
    let version = store.version();
    let mut overview = map! { "version": version };
    if since == version {
        return overview;
    }
    let (mut total, mut lines) = (0, Vec::new());
    for kind in
        store.kinds_in_use().into_iter().filter(|id| *id != KindId::EVENT).filter_map(|id| store.kinds().by_id(id))
    {
        let objects = store.list(&Query::all(kind.id));
        total += objects.len();
        let changed = objects.iter().filter(|object| object.version() > since || since > version);
        lines.extend(changed.map(|object| line(store, &kind, object)));
    }
    let mut events = store.list(&Query::all(KindId::EVENT));
    events.sort_by_cached_key(|event| Reverse(event.version()));
    events.truncate(EVENTS_SHOWN);
    overview.set("total", total);
    overview.set("lines", lines);
    overview.set("events", events);
    overview
}

fn line(store: &Store, kind: &Kind, object: &Object) -> Map {
    let health = Health::of(object);
    let (is_healthy, counts) = (health.is_healthy(), counts(kind.id, object, &health));
    let (colour, text) = match health.status {
        HealthStatus::Healthy => ("good", summary(store, kind, object)),
        // The Pod that holds it up has a line of its own, which stays up to date.
        HealthStatus::Progressing => ("progressing", health.message),
        HealthStatus::Degraded | HealthStatus::Failed => ("failed", Diagnosis::of(store, object, health).to_string()),
    };
    let mut line = map! {
        "uid": &object.metadata()["uid"],
        "kind": &kind.name,
        "group": kind.group(),
        "namespace": object.namespace(),
        "name": &object.metadata()["name"],
        "created": &object.metadata()["creationTimestamp"],
        "health": colour,
        "text": Str::unique(&text),
    };
    let is_retired =
        kind.id == KindId::REPLICA_SET && object.controller().is_some() && counts.is_some_and(|it| it == [0; 4]);
    let is_built_in = BOOKKEEPING.contains(&kind.name.as_str())
        || object.namespace().starts_with("kube-") && counts.is_none() && kind.id != KindId::POD
        || matches!(
            (kind.name.as_str(), object.name()),
            ("ServiceAccount", "default") | ("ConfigMap", "kube-root-ca.crt") | ("Service", "kubernetes")
        );
    let is_declared = object.annotation(FILE_ANNOTATION).is_some() && object.controller().is_none();
    line.set_or_remove("minor", (is_healthy && (is_retired || is_built_in && !is_declared)).then_some(true));
    line.set_or_remove("owner", object.controller().or(object.owners().first()).map(|owner| &owner["uid"]));
    let counts = counts.map(|[wanted, present, updated, ready]| {
        map! { "wanted": wanted, "present": present, "updated": updated, "ready": ready }
    });
    line.set_or_remove("counts", counts);
    line
}

/// The Pods of a workload's bar: wanted, present, up to date and ready.
fn counts(kind: KindId, object: &Object, health: &Health) -> Option<[i64; 4]> {
    if kind == KindId::JOB {
        let succeeded = object["status"]["succeeded"].int();
        return Some([object["spec"]["completions"].as_int()?, succeeded, succeeded, succeeded]);
    }
    health.rollout.map(|rollout| [rollout.wanted, rollout.present, rollout.updated, rollout.ready])
}

/// What `get` shows of it, less whatever changes with the time alone.
fn summary(store: &Store, kind: &Kind, object: &Object) -> String {
    let status = &object["status"];
    match kind.id {
        KindId::POD => {
            let restarts: i64 = status["containerStatuses"].items().iter().map(|it| it["restartCount"].int()).sum();
            let parts = [status["phase"].str(), status["podIP"].str(), &format!("restarts {restarts}")];
            parts[..if restarts > 0 { 3 } else { 2 }].join(" · ").trim_end_matches([' ', '·']).into()
        }
        KindId::DEPLOYMENT | KindId::REPLICA_SET => {
            let revision =
                object.annotation("deployment.kubernetes.io/revision").map(|number| format!("revision {number}"));
            let paused = object["spec"]["paused"].is_true().then(|| "paused".into());
            revision.into_iter().chain(paused).collect::<Vec<_>>().join(" · ")
        }
        KindId::STATEFUL_SET | KindId::DAEMON_SET => String::new(),
        KindId::CONFIG_MAP | KindId::SECRET => {
            let keys = ["data", "binaryData"].into_iter().flat_map(|field| object[field].entries());
            keys.take(KEYS_SHOWN).map(|(key, _)| key.as_str()).collect::<Vec<_>>().join(", ")
        }
        KindId::SERVICE if object["spec"]["type"] == "ClusterIP" && object["spec"]["clusterIP"] != "None" => {
            let ports: Vec<_> = object["spec"]["ports"].items().iter().map(|port| port["port"].to_string()).collect();
            format!("{}:{}", object["spec"]["clusterIP"].str(), ports.join(", "))
        }
        _ => {
            let cells = kind.columns().into_iter().zip(kind.cells(object, store.now()));
            let shown = cells.filter(|(column, cell)| {
                let is_timed =
                    column.value_type == "date" || matches!(&*column.name, "Age" | "Duration" | "Last Schedule");
                column.priority == 0 && column.name != "Name" && !is_timed && !cell.is_empty() && *cell != "<none>"
            });
            let spelt = shown.map(|(column, cell)| match cell {
                Value::Str(text) if !matches!(text.as_str(), "True" | "False") && text.parse::<i64>().is_err() => {
                    text.to_string()
                }
                other => format!(
                    "{} {}",
                    column.name.to_lowercase(),
                    other.as_str().map_or_else(|| other.to_string(), String::from)
                ),
            });
            spelt.collect::<Vec<_>>().join(" · ")
        }
    }
}
