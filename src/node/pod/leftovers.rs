//! Ends and removes what no worker looks after.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;

use super::container::runs_in;
use super::files;
use super::worker::LAST_GRACE;
use crate::node::context::Node;
use crate::node::run::{self, Run};
use crate::node::runtime;
use crate::node::shim::record::Entry;

/// Kubernetes' default. Without a daemon, a Pod's own grace period is not at hand.
const USUAL_GRACE: Duration = Duration::from_secs(30);

/// Ends the Pods that outlived the last daemon of this state folder, and says how many there were.
/// They start again with the next daemon.
pub fn stop_pods(state: &Path) -> io::Result<usize> {
    let folders = std::fs::read_dir(state.join("pods")).into_iter().flatten().flatten();
    let ends = folders.map(|folder| async move { end_runs(&folder.path(), USUAL_GRACE).await });
    let ended = tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(join_all(ends));
    Ok(ended.into_iter().filter(|was_running| *was_running).count())
}

/// How many Pods of this state folder have a running container, with or without a daemon.
pub fn running_pods(state: &Path) -> usize {
    let folders = std::fs::read_dir(state.join("pods")).into_iter().flatten().flatten().map(|entry| entry.path());
    let is_running = |folder: &PathBuf| {
        runs_in(folder).any(|(name, attempt)| run::is_held(&folder.join(format!("{name}.{attempt}"))))
    };
    folders.filter(is_running).count()
}

/// For a Pod whose object went while no daemon was there.
pub async fn remove_orphan(node: Arc<Node>, folder: PathBuf) {
    end_runs(&folder, LAST_GRACE).await;
    remove_folder(&node, folder).await;
}

/// Says whether any was running.
async fn end_runs(folder: &Path, grace: Duration) -> bool {
    let runs = runs_in(folder).filter_map(|(name, attempt)| Run::find(&folder.join(format!("{name}.{attempt}"))));
    let ends = runs.filter(|run| run.shim().is_some()).map(|run| async move {
        run.note(Entry::Interrupted);
        run.terminate();
        let _ = tokio::time::timeout(grace / 2, run.ended()).await;
        run.terminate_all();
        let _ = tokio::time::timeout(grace / 2, run.ended()).await;
        run.kill();
        run.ended().await;
    });
    let ended = join_all(ends).await;
    runtime::clean_up(folder).await;
    !ended.is_empty()
}

pub(super) async fn remove_folder(node: &Node, folder: PathBuf) {
    let _permit = node.folder_removals.acquire().await;
    let path = folder.clone();
    if let Ok(Err(error)) = tokio::task::spawn_blocking(move || files::remove_all(&path)).await
        && !runtime::remove_foreign_files(&folder).await
    {
        tracing::warn!("cannot remove {}: {error}", folder.display());
    }
}
