//! Lists the runs that have ended, whether their Pods are still there or not, and serves their output.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::archive::{self, Archive, Origin};
use super::pod::Pods;
use super::{logs, run};
use crate::handlers::{Endpoint, HandlerError, LogRequest, Reply};
use crate::object::{Map, Str, time};

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct EndedRun {
    /// What its output is asked for by.
    pub id: String,
    #[serde(flatten)]
    pub origin: Origin,
    pub container: String,
    /// `None` if it was lost, as in a reboot.
    pub exit_code: Option<i32>,
    /// It ended only because the daemon or the machine stopped.
    pub was_interrupted: bool,
    /// Such times sort as text.
    pub ended: Str,
    /// It is the latest run of a Pod that is still there, and so what that Pod's log shows.
    pub is_current: bool,
}

struct History {
    pods: Arc<Pods>,
    archive: Arc<Archive>,
}

/// `runs` takes `namespace`, `pod` and `sinceSeconds`, all optional. `output` takes `run`, and `sinceSeconds`, `tailLines` and
/// `timestamps` as a Pod's log does.
pub fn endpoints(pods: &Arc<Pods>, archive: &Arc<Archive>) -> [Endpoint; 2] {
    let history = Arc::new(History { pods: pods.clone(), archive: archive.clone() });
    let own = history.clone();
    let list = move |query: &Map| {
        let runs = serde_json::to_value(own.list(query)).and_then(serde_json::from_value);
        Ok(Reply::Json(runs.map_err(std::io::Error::from)?))
    };
    [
        Endpoint { path: "/setpoint/v1/runs", writes: false, answer: Box::new(list) },
        Endpoint { path: "/setpoint/v1/output", writes: false, answer: Box::new(move |query| history.output(query)) },
    ]
}

fn since(query: &Map) -> Option<Timestamp> {
    Timestamp::now().checked_sub(jiff::SignedDuration::from_secs(query["sinceSeconds"].str().parse().ok()?)).ok()
}

fn split_id(id: &str) -> Option<(&str, &str, u32)> {
    let (uid, rest) = id.split_once('.')?;
    let (container, attempt) = rest.rsplit_once('.')?;
    Some((uid, container, attempt.parse().ok()?))
}

fn describe(id: String, origin: Origin, folder: &Path, is_current: bool) -> Option<EndedRun> {
    let record = run::read_record(folder);
    let ended =
        record.exited.map(|(_, at)| at).or(record.started.map(|(_, at)| at).filter(|_| !run::is_held(folder)))?;
    Some(EndedRun {
        container: split_id(&id)?.1.to_owned(),
        id,
        origin,
        exit_code: record.exited.map(|(code, _)| code),
        was_interrupted: record.interrupted,
        ended: time::format_micro(run::timestamp(ended)),
        is_current,
    })
}

impl History {
    /// Oldest first.
    fn list(&self, query: &Map) -> Vec<EndedRun> {
        let since = since(query).unwrap_or(Timestamp::UNIX_EPOCH);
        let is = |parameter: &str, name: &Str| query[parameter].is_empty() || query[parameter] == name.as_str();
        let is_wanted = |origin: &Origin| is("namespace", &origin.namespace) && is("pod", &origin.pod);
        let mut runs = Vec::new();
        for pod in self.pods.all().into_iter().filter(|pod| is_wanted(&pod.origin)) {
            for (name, attempt) in pod.runs() {
                let is_latest =
                    pod.containers().iter().any(|it| it.name == *name && it.state.lock().attempts == attempt + 1);
                let (id, folder) = (archive::folder_name(&pod.uid, &name, attempt), pod.run_folder(&name, attempt));
                runs.extend(describe(id, pod.origin.clone(), &folder, is_latest && !pod.is_gone()));
            }
        }
        let archived = |folder: PathBuf| {
            let origin = archive::read_origin(&folder).filter(is_wanted)?;
            describe(folder.file_name()?.to_str()?.to_owned(), origin, &folder, false)
        };
        runs.extend(self.archive.runs(since).into_iter().filter_map(archived));
        let since = time::format_micro(since);
        runs.retain(|run| run.ended >= since);
        runs.sort_by(|a, b| (&a.ended, &a.id).cmp(&(&b.ended, &b.id)));
        // One may have moved to the archive meanwhile.
        runs.dedup_by(|a, b| a.id == b.id);
        runs
    }

    fn output(&self, query: &Map) -> Result<Reply, HandlerError> {
        let id = query["run"].str();
        let in_its_pod = || {
            let (uid, container, attempt) = split_id(id)?;
            let pod = self.pods.get(uid)?;
            pod.runs().any(|run| run == (container.to_owned(), attempt)).then(|| pod.run_folder(container, attempt))
        };
        let folder = self.archive.find(id).or_else(in_its_pod);
        let folder =
            folder.ok_or_else(|| HandlerError::NotFound(format!("the output of the run {id:?} is no longer kept")))?;
        let (timestamps, tail_lines) = (query["timestamps"] == "true", query["tailLines"].str().parse().ok());
        let request = LogRequest { since: since(query), timestamps, tail_lines, ..LogRequest::default() };
        Ok(Reply::Output(logs::read(&folder, request)?))
    }
}
