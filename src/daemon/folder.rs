//! Follows the manifests folder, and serves what became of it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{Daemon, StartError, Stop, judge};
use crate::folder::{self, Action, Change, Drift, Follower};
use crate::handlers::{Endpoint, Reply};
use crate::object::Map;
use crate::reconcile::Reconciler;

/// Returns once the folder has been applied for the first time.
pub async fn start(daemon: &mut Daemon, reconciler: &Reconciler) -> Result<Stop, StartError> {
    let root = as_typed(&daemon.settings.manifests);
    let follower = Arc::new(Follower::new(&daemon.store, &root, daemon.declaring.clone()));
    let own = follower.clone();
    tokio::task::spawn_blocking(move || own.report()).await.map_err(StartError::new)?;
    let own = follower.clone();
    std::thread::Builder::new().name("folder".into()).spawn(move || own.run()).map_err(StartError::new)?;

    let own = follower.clone();
    serve(daemon, "/setpoint/v1/folder", false, move |_| own.report());
    let own = follower.clone();
    serve(daemon, "/setpoint/v1/confirm", true, move |_| {
        let told = |change: Change| map! { "object": change.key.to_string(), "file": change.file };
        let deleted = own.confirm().into_iter().filter(|change| change.action == Action::Deleted);
        map! { "deleted": deleted.map(told).collect::<Vec<_>>() }
    });
    let (store, reconciler) = (daemon.store.clone(), reconciler.clone());
    serve(daemon, "/setpoint/v1/health", false, move |_| folder::health_report(&judge(&store, &reconciler), &root));
    let store = daemon.store.clone();
    serve(daemon, "/setpoint/v1/drift", false, move |query| {
        let is = |field: &str, text: &str| query[field].is_empty() || query[field] == text;
        let asked = |it: &Drift| is("kind", &it.kind) && is("namespace", &it.namespace) && is("name", &it.name);
        folder::drift(&store).into_iter().filter(asked).collect::<Vec<_>>()
    });
    Ok(Box::pin(async move { drop(tokio::task::spawn_blocking(move || follower.stop()).await) }))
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
