//! `setpoint backup` and `setpoint restore`. Each asks the daemon if one is running, and uses the files if not.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use clap::Args;

use super::archive::{Workspace, is_archive};
use crate::cli::client::{Client, ClientError};
use crate::cli::output::{Output, clean, counted, print_json, print_line, warn};
use crate::cli::{Failure, Folders, Outcome};
use crate::node::running_pods;
use crate::object::{KindId, Value};
use crate::store::disk::{self, DiskError, Replacement};

const RESTART_LIMIT: Duration = Duration::from_secs(120);

/// Save every object to a file, whether or not the daemon is running
///
/// The file holds Secrets and the key to ServiceAccounts' tokens. It does not hold manifests, scripts or logs.
#[derive(Args)]
#[command(
    after_help = "Examples:\n  setpoint backup ~/shop-$(date +%F).db\n  setpoint backup --volumes ~/shop-$(date +%F).tar"
)]
pub struct Backup {
    /// The file to make; it must not exist
    file: PathBuf,
    /// Also the data of claims and Apps, in a tar file. Stop a database first: its files are copied one by one
    #[arg(long)]
    volumes: bool,
    #[command(flatten)]
    output: Output,
}

/// Replace every object with those of a backup, whether or not the daemon is running
///
/// The replaced state is kept in the state folder. A running daemon starts over and adopts the Pods that the backup
/// knows. The manifests folder is then applied as it is now. A backup with volumes needs `setpoint down` first.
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
        let (objects, volumes) = match self.volumes {
            true => self.with_volumes(&folders.state).map(|(objects, volumes)| (objects, Some(volumes)))?,
            false => (save_objects(&folders.state, &self.file)?, None),
        };
        let file = self.file.to_string_lossy();
        match self.output.is_json() {
            true => print_json(&serde_json::json!({ "file": file, "objects": objects, "volumes": volumes })),
            false => print_line(format_args!("saved {objects} objects{} in {}", and_volumes(volumes), clean(&file))),
        }
        Ok(())
    }

    fn with_volumes(&self, state: &Path) -> Result<(i64, usize), Failure> {
        let target = std::path::absolute(&self.file)?;
        if target.symlink_metadata().is_ok() {
            return Err(DiskError::Exists(self.file.clone()).into());
        }
        let folder = target.parent().unwrap_or(&target);
        let real = folder.canonicalize().map_err(|error| Failure::new(format!("{}: {error}", folder.display())))?;
        if state.join("volumes").canonicalize().is_ok_and(|volumes| real.starts_with(volumes)) {
            return Err(Failure::new("a backup can't be inside a volume that it holds; put it elsewhere"));
        }
        let workspace = Workspace::inside(folder)?;
        let objects = save_objects(state, &workspace.objects())?;
        warn_of_gaps(&disk::read_backup(&workspace.objects())?, running_pods(state) > 0);
        Ok((objects, workspace.pack(state, &target)?))
    }
}

fn save_objects(state: &Path, file: &Path) -> Result<i64, Failure> {
    match disk::read_state(state) {
        Err(DiskError::InUse(_)) => Ok(Client::connect(state)?.post(
            "/setpoint/v1/backup",
            &[("file", &for_daemon(file)?)],
            &Value::Null,
        )?["objects"]
            .int()),
        snapshot => {
            let snapshot = snapshot?;
            disk::write_backup(file, &snapshot)?;
            Ok(snapshot.objects.len() as i64)
        }
    }
}

/// Names the data that a backup lacks, or may hold in a torn state.
fn warn_of_gaps(snapshot: &disk::Snapshot, pods_are_running: bool) {
    for (_, kind, object) in &snapshot.objects {
        let is_own = object.annotation("pv.kubernetes.io/provisioned-by") == Some("setpoint.local/folder");
        if *kind == KindId::PERSISTENT_VOLUME && !is_own {
            warn(format_args!("the data of the volume {} is not in the state folder, and is left out", object.name()));
        }
        if *kind == KindId::POD && pods_are_running && object["status"]["phase"] == "Running" {
            for claim in object["spec"]["volumes"]
                .items()
                .iter()
                .filter_map(|it| it["persistentVolumeClaim"]["claimName"].as_str())
            {
                warn(format_args!(
                    "{} is using {claim}, so that is not copied at one instant; stop a database first",
                    object.name()
                ));
            }
        }
    }
}

fn and_volumes(count: Option<usize>) -> String {
    count.map_or(String::new(), |count| format!(" and {}", counted(count, "volume")))
}

impl Restore {
    pub fn run(self, folders: &Folders) -> Outcome {
        let state = &folders.state;
        let (objects, volumes, kept) = if is_archive(&self.file) {
            self.with_volumes(state)?
        } else {
            let backup = disk::read_backup(&self.file)?;
            let objects = backup.objects.len();
            match disk::read_state(state) {
                Err(DiskError::InUse(_)) => (objects, None, self.through_daemon(state)?),
                // Whatever is wrong with the present state, it is about to be replaced.
                present => (
                    objects,
                    None,
                    Replacement::of_backup(state, backup, present.map_or(0, |it| it.version))?.install()?,
                ),
            }
        };
        let (file, kept) = (self.file.to_string_lossy(), kept.as_deref().map(Path::to_string_lossy));
        if self.output.is_json() {
            print_json(&serde_json::json!({ "file": file, "objects": objects, "volumes": volumes, "replaced": kept }));
            return Ok(());
        }
        print_line(format_args!("restored {objects} objects{} from {}", and_volumes(volumes), clean(&file)));
        if let Some(kept) = kept {
            print_line(format_args!("the replaced state is in {}", clean(&kept)));
        }
        Ok(())
    }

    /// Gives how many objects and volumes there are, and where what they replace is kept.
    fn with_volumes(&self, state: &Path) -> Result<(usize, Option<usize>, Option<PathBuf>), Failure> {
        let present = disk::read_state(state);
        if matches!(present, Err(DiskError::InUse(_))) || running_pods(state) > 0 {
            return Err(Failure::new(
                "this backup has volumes, which can't be replaced under running programs; run `setpoint down` first",
            ));
        }
        // Nothing is touched until all of it has been unpacked and read.
        let workspace = Workspace::inside(state)?;
        workspace.unpack(&self.file)?;
        let backup = disk::read_backup(&workspace.objects())?;
        let objects = backup.objects.len();
        let kept = Replacement::of_backup(state, backup, present.map_or(0, |it| it.version))?.install()?;
        let _lock = disk::lock(state)?;
        let for_volumes =
            kept.clone().unwrap_or_else(|| state.join(format!("volumes-replaced-{}", std::process::id())));
        let volumes = workspace.install_volumes(state, &for_volumes)?;
        Ok((objects, Some(volumes), Some(for_volumes).filter(|folder| folder.exists())))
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
