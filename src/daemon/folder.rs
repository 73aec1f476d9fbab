//! Follows the manifests folder, and serves what became of it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::controllers::Controllers;
use super::{Daemon, StartError, Stop};
use crate::folder::{self, Action, Change, Drift, Follower, Report};
use crate::handlers::{Endpoint, Reply};
use crate::object::Map;
use crate::script::limits;

/// Returns once the folder has been applied for the first time.
pub async fn start(daemon: &mut Daemon, controllers: &Arc<Controllers>) -> Result<Stop, StartError> {
    let root = as_typed(&daemon.settings.manifests);
    let scripts = controllers.clone();
    let load_rules = move || limits::with_large_stack(|| scripts.refresh());
    let follower = Arc::new(Follower::new(&daemon.store, &root, daemon.declaring.clone(), load_rules));
    let own = follower.clone();
    tokio::task::spawn_blocking(move || own.report()).await.map_err(StartError::new)?;
    let own = follower.clone();
    limits::spawn("folder", move || own.run()).map_err(StartError::new)?;

    let (own, scripts, folder) = (follower.clone(), controllers.clone(), root.clone());
    serve(daemon, "/setpoint/v1/folder", false, move |_| with_rules(own.report(), &scripts, &folder));
    let own = follower.clone();
    serve(daemon, "/setpoint/v1/confirm", true, move |_| {
        let told = |change: Change| map! { "object": change.key.to_string(), "file": change.file };
        let deleted = own.confirm().into_iter().filter(|change| change.action == Action::Deleted);
        map! { "deleted": deleted.map(told).collect::<Vec<_>>() }
    });
    let scripts = controllers.clone();
    serve(daemon, "/setpoint/v1/health", false, move |_| folder::health_report(&scripts.judge(), &root));
    let store = daemon.store.clone();
    serve(daemon, "/setpoint/v1/drift", false, move |query| {
        let is = |field: &str, text: &str| query[field].is_empty() || query[field] == text;
        let asked = |it: &Drift| is("kind", &it.kind) && is("namespace", &it.namespace) && is("name", &it.name);
        folder::drift(&store).into_iter().filter(asked).collect::<Vec<_>>()
    });
    Ok(Box::pin(async move { drop(tokio::task::spawn_blocking(move || follower.stop()).await) }))
}

/// Adds what controllers could not make of the files, and what is wrong with the rules themselves.
fn with_rules(mut report: Report, scripts: &Controllers, root: &Path) -> Report {
    let of_rules = scripts.rules.findings(&scripts.store);
    let refused = folder::blame(&scripts.store, root, &scripts.reconciler.refused_writes());
    report.errors.extend(of_rules.errors.into_iter().chain(refused));
    report.warnings.extend(of_rules.warnings);
    report
}

/// Messages name files from the working directory, if they are in it.
fn as_typed(path: &Path) -> PathBuf {
    let inside = std::env::current_dir().ok().and_then(|here| Some(Path::new(".").join(path.strip_prefix(here).ok()?)));
    inside.unwrap_or_else(|| path.into())
}

fn serve<T: serde::Serialize>(
    daemon: &mut Daemon,
    path: &'static str,
    writes: bool,
    answer: impl Fn(&Map) -> T + Send + Sync + 'static,
) {
    let answer = move |query: &Map| {
        let value = serde_json::to_value(answer(query)).and_then(serde_json::from_value);
        Ok(Reply::Json(value.map_err(std::io::Error::from)?))
    };
    daemon.endpoints.push(Endpoint { path, writes, answer: Box::new(answer) });
}
