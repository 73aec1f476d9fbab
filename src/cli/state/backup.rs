//! `setpoint backup` and `setpoint restore`. Each asks the daemon if one is running, and uses the files if not.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use clap::Args;

use crate::cli::client::{Client, ClientError};
use crate::cli::output::{Output, clean, print_json, print_line};
use crate::cli::{Failure, Folders, Outcome};
use crate::object::Value;
use crate::store::disk::{self, DiskError, Replacement};

const RESTART_LIMIT: Duration = Duration::from_secs(120);

/// Save every object to a file, whether or not the daemon is running
///
/// The file holds Secrets and the key to ServiceAccounts' tokens. It does not hold manifests, scripts, logs or the data in volumes.
#[derive(Args)]
#[command(after_help = "Example:\n  setpoint backup ~/shop-$(date +%F).db")]
pub struct Backup {
    /// The file to make; it must not exist
    file: PathBuf,
    #[command(flatten)]
    output: Output,
}

/// Replace every object with those of a backup, whether or not the daemon is running
///
/// The replaced state is kept in the state folder. A running daemon starts over and adopts the Pods that the backup
/// knows. The manifests folder is then applied as it is now.
#[derive(Args)]
#[command(after_help = "Example:\n  setpoint restore ~/shop-2026-01-31.db")]
pub struct Restore {
    /// A file made by `setpoint backup`
    file: PathBuf,
    #[command(flatten)]
    output: Output,
}

impl Backup {
    pub fn run(self, folders: &Folders) -> Outcome {
        let objects = match disk::read_state(&folders.state) {
            Err(DiskError::InUse(_)) => {
                let client = Client::connect(&folders.state)?;
                client.post("/setpoint/v1/backup", &[("file", &for_daemon(&self.file)?)], &Value::Null)?["objects"]
                    .int()
            }
            state => {
                let state = state?;
                disk::write_backup(&self.file, &state)?;
                state.objects.len() as i64
            }
        };
        let file = self.file.to_string_lossy();
        match self.output.is_json() {
            true => print_json(&serde_json::json!({ "file": file, "objects": objects })),
            false => print_line(format_args!("saved {objects} objects in {}", clean(&file))),
        }
        Ok(())
    }
}

impl Restore {
    pub fn run(self, folders: &Folders) -> Outcome {
        let (backup, state) = (disk::read_backup(&self.file)?, &folders.state);
        let objects = backup.objects.len();
        let kept = match disk::read_state(state) {
            Err(DiskError::InUse(_)) => self.through_daemon(state)?,
            // Whatever is wrong with the present state, it is about to be replaced.
            present => Replacement::of_backup(state, backup, present.map_or(0, |it| it.version))?.install()?,
        };
        let (file, kept) = (self.file.to_string_lossy(), kept.as_deref().map(Path::to_string_lossy));
        if self.output.is_json() {
            print_json(&serde_json::json!({ "file": file, "objects": objects, "replaced": kept }));
            return Ok(());
        }
        print_line(format_args!("restored {objects} objects from {}", clean(&file)));
        if let Some(kept) = kept {
            print_line(format_args!("the replaced state is in {}", clean(&kept)));
        }
        Ok(())
    }

    fn through_daemon(&self, state: &Path) -> Result<Option<PathBuf>, Failure> {
        let kept_before = disk::replaced_states(state);
        match Client::connect(state)?.post("/setpoint/v1/restore", &[("file", &for_daemon(&self.file)?)], &Value::Null)
        {
            Ok(_) | Err(ClientError::Connection(_)) => {}
            Err(error) => return Err(error.into()),
        }
        let started = Instant::now();
        while !state.join("kubeconfig").exists() {
            if started.elapsed() > RESTART_LIMIT {
                return Err(Failure::new("the daemon has not come back; its log says why"));
            }
            std::thread::sleep(Duration::from_millis(20));
        }
        let kept = disk::replaced_states(state).into_iter().find(|folder| !kept_before.contains(folder));
        kept.map(Some).ok_or_else(|| Failure::new("the backup was not restored; the daemon's log says why"))
    }
}

fn for_daemon(file: &Path) -> Result<String, Failure> {
    let path = std::path::absolute(file)?.into_os_string().into_string();
    path.map_err(|_| Failure::Usage("the file's path must be valid UTF-8".into()))
}
