//! Backing up and restoring the state of a running daemon.

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, SystemTime};

use tokio::signal::unix::{SignalKind, signal};

use super::{Daemon, NOTES, StartError, log};
use crate::handlers::{Endpoint, HandlerError, Reply};
use crate::object::Map;
use crate::store::Store;
use crate::store::disk::{self, DiskError, Replacement};

/// Time for the reply to leave. A client that misses it sees the new daemon all the same.
const FAREWELL: Duration = Duration::from_millis(100);

/// The note that says where a backup is being written, so that a crash leaves no draft there for good.
const BACKUP_FOLDER: &str = "backup-folder";

pub fn start(daemon: &mut Daemon) -> Result<(), StartError> {
    // With a handler, a write past a limit on file sizes fails instead of ending the process.
    drop(signal(SignalKind::from_raw(libc::SIGXFSZ)).map_err(StartError::new)?);

    let unfinished = daemon.store.note(NOTES, BACKUP_FOLDER).map(|folder| PathBuf::from(folder.str()));
    for folder in unfinished.iter().chain([&daemon.settings.state]) {
        disk::drafts::remove_stale(folder, 1, SystemTime::now());
    }
    daemon.store.set_note(NOTES, BACKUP_FOLDER, None);

    let store = daemon.store.clone();
    let backup = move |query: &Map| {
        let (snapshot, file) = (store.snapshot(), file(query)?);
        store.set_note(NOTES, BACKUP_FOLDER, file.parent().and_then(Path::to_str).map(Into::into));
        // A backup is most wanted when the state's own disk is failing.
        _ = store.durable_blocking();
        let written = disk::write_backup(file, &snapshot);
        store.set_note(NOTES, BACKUP_FOLDER, None);
        written.map_err(refused)?;
        Ok(Reply::Json(value!({ "objects": snapshot.objects.len() })))
    };
    daemon.endpoints.push(Endpoint { path: "/setpoint/v1/backup", writes: true, answer: Box::new(backup) });

    // Once an upgrade has replaced the program, the system no longer tells where it was.
    let program = std::env::current_exe().map_err(StartError::new)?;
    let (store, folder) = (daemon.store.clone(), daemon.settings.state.clone());
    let restore = move |query: &Map| {
        let backup = disk::read_backup(file(query)?).map_err(refused)?;
        let replacement = Replacement::of_backup(&folder, backup, store.version()).map_err(refused)?;
        // The file's return tells the client that the new daemon serves.
        std::fs::remove_file(folder.join("kubeconfig")).ok();
        let (store, program) = (store.clone(), program.clone());
        std::thread::Builder::new().name("restore".into()).spawn(move || start_over(&store, replacement, program))?;
        Ok(Reply::Json(value!({})))
    };
    daemon.endpoints.push(Endpoint { path: "/setpoint/v1/restore", writes: true, answer: Box::new(restore) });
    Ok(())
}

fn file(query: &Map) -> Result<&Path, HandlerError> {
    let path = Some(Path::new(query["file"].str())).filter(|path| path.is_absolute());
    path.ok_or_else(|| HandlerError::Refused("`file` must be an absolute path".into()))
}

fn refused(error: DiskError) -> HandlerError {
    HandlerError::Refused(error.to_string())
}

/// Becomes a new daemon under the same pid. As after a crash, the Pods run on and are adopted.
fn start_over(store: &Store, replacement: Replacement, program: PathBuf) {
    std::thread::sleep(FAREWELL);
    store.close();
    match replacement.install() {
        Ok(kept) => {
            tracing::info!("restored a backup; the replaced state is in {}", kept.unwrap_or_default().display())
        }
        Err(error) => tracing::error!("the backup was not restored: {error}"),
    }
    log::flush();
    let error = Command::new(program).args(std::env::args_os().skip(1)).exec();
    tracing::error!("can't start again ({error}); run `setpoint run`, which will adopt the Pods");
    log::flush();
    std::process::exit(1);
}
