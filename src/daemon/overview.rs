//! What the dashboard draws: a line for each object, with its owner and its health, and the latest Events.
//!
//! A reader passes the `version` and `errors` of its last answer as `since` and `errors`, and gets only the lines that may
//! have changed. Deletions are
//! not listed: a reader that holds more lines than `total` asks for everything again.

use std::cmp::Reverse;

use foldhash::{HashMap, HashSet};

use super::{Daemon, judge};
use crate::folder::FILE_ANNOTATION;
use crate::handlers::{Endpoint, Reply};
use crate::health::{Judge, Verdict, outdated_and_ready};
use crate::kinds::Kind;
use crate::object::{KindId, Map, OWNER_LABEL, Object, Str, Value, hash_of};
use crate::reconcile::Reconciler;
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

pub fn endpoint(daemon: &Daemon, reconciler: &Reconciler) -> Endpoint {
    let (store, manifests) = (daemon.store.clone(), daemon.settings.manifests.display().to_string());
    let reconciler = reconciler.clone();
    let answer = move |query: &Map| {
        let judge = judge(&store, &reconciler);
        // A controller can begin or cease to throw without any change in the store.
        let errors =
            judge.script_errors().iter().fold(0, |sum: u64, error| sum.wrapping_add(hash_of(error))).to_string();
        let is_comparable = query["errors"].is_null() || query["errors"] == errors.as_str();
        let mut overview = overview(&judge, query["since"].str().parse().ok().filter(|_| is_comparable).unwrap_or(0));
        overview.set("errors", errors);
        overview.set("manifests", manifests.as_str());
        Ok(Reply::Json(overview.into()))
    };
    Endpoint { path: "/setpoint/v1/overview", writes: false, answer: Box::new(answer) }
}

fn owner_of(object: &Object) -> Option<&str> {
    let reference = object.controller().or(object.owners().first());
    reference.map(|owner| &owner["uid"]).unwrap_or(&object.labels()[OWNER_LABEL]).as_str()
}

/// The uids of the objects that have changed, and of all their owners, whose verdicts follow from them.
fn affected<'a>(objects: impl Iterator<Item = &'a Object> + Clone, since: u64) -> HashSet<&'a str> {
    let owners: HashMap<&str, &str> = objects.clone().filter_map(|it| Some((it.uid(), owner_of(it)?))).collect();
    let mut found = HashSet::default();
    for object in objects.filter(|object| object.version() > since) {
        let mut next = Some(object.uid());
        while let Some(uid) = next.filter(|uid| found.insert(*uid)) {
            next = owners.get(uid).copied();
        }
    }
    found
}

fn overview(judge: &Judge, since: u64) -> Map {
    let (store, version) = (judge.store(), judge.store().version());
    let mut overview = map! { "version": version };
    if since == version {
        return overview;
    }
    let kinds =
        store.kinds_in_use().into_iter().filter(|id| *id != KindId::EVENT).filter_map(|id| store.kinds().by_id(id));
    let tables: Vec<_> = kinds.map(|kind| (store.list(&Query::all(kind.id)), kind)).collect();
    let affected = affected(tables.iter().flat_map(|(objects, _)| objects), if since > version { 0 } else { since });
    let (mut total, mut lines, mut names) = (0, Vec::new(), Map::new());
    for (objects, kind) in &tables {
        total += objects.len();
        lines.extend(objects.iter().filter(|it| affected.contains(it.uid())).map(|object| line(judge, kind, object)));
        let own = [&kind.singular, &kind.plural].into_iter().chain(&kind.short_names).chain(&kind.categories);
        names.set(kind.id.as_str(), own.map(|name| name.as_str()).collect::<Value>());
    }
    overview.set("kindNames", names);
    let mut events = store.list(&Query::all(KindId::EVENT));
    events.sort_by_cached_key(|event| Reverse(event.version()));
    events.truncate(EVENTS_SHOWN);
    overview.set("total", total);
    overview.set("lines", lines);
    overview.set("events", events);
    overview
}

fn line(judge: &Judge, kind: &Kind, object: &Object) -> Map {
    let (store, verdict) = (judge.store(), judge.of(&object.key(kind.id), object));
    let (is_healthy, counts) = (verdict.is_healthy(), counts(kind.id, object, &verdict));
    let text = match verdict.mark() {
        "good" => summary(store, kind, object),
        // The Pod that holds it up has a line of its own.
        "progressing" => verdict.message.clone(),
        _ => verdict.to_string(),
    };
    let mut line = map! {
        "uid": &object.metadata()["uid"],
        "kind": &kind.name,
        "group": kind.group(),
        "namespace": object.namespace(),
        "name": &object.metadata()["name"],
        "created": &object.metadata()["creationTimestamp"],
        "health": verdict.mark(),
        "status": verdict.status.name(),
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
    line.set_or_remove("owner", owner_of(object));
    line.set_or_remove("url", object["status"]["url"].as_str());
    let counts = counts.map(|[wanted, present, updated, ready]| {
        let old = if updated < present { outdated_and_ready(store, kind.id, object) } else { 0 };
        map! { "wanted": wanted, "present": present, "updated": updated, "ready": ready, "readyButOld": old }
    });
    line.set_or_remove("counts", counts);
    line
}

/// The Pods of a workload's bar: wanted, present, up to date and ready.
fn counts(kind: KindId, object: &Object, verdict: &Verdict) -> Option<[i64; 4]> {
    if kind == KindId::JOB {
        let succeeded = object["status"]["succeeded"].int();
        return Some([object["spec"]["completions"].as_int()?, succeeded, succeeded, succeeded]);
    }
    verdict.rollout.map(|rollout| [rollout.wanted, rollout.present, rollout.updated, rollout.ready])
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
                column.priority == 0
                    && column.name != "Name"
                    && !is_timed
                    && !cell.is_empty()
                    && *cell != "<none>"
                    && *cell != status["url"]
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
