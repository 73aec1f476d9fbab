//! Matches PersistentVolumes with the folders that hold their data.

use std::collections::{BTreeSet, HashSet};
use std::fs::{self, Permissions};
use std::io::ErrorKind;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use serde::Serialize;
use walkdir::WalkDir;

use crate::cli::{Failure, Folders};
use crate::folder::logical_path;
use crate::object::{KindId, Object};

const RELEASED: &str = "Released";
/// Set by persistentvolumeclaim.rhai.
const KEPT_FOR: &str = "setpoint.local/kept-for";
/// How many files and folders of one volume are measured. Its path may be a whole disk.
const MOST_ENTRIES: usize = 1_000_000;

/// Its public fields are those of `-o json`.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Volume {
    /// The PersistentVolume's name, or the folder's if that is all that is left.
    pub name: String,
    /// `NAMESPACE/NAME` of the claim that has it or last had it.
    pub claim: Option<String>,
    /// The PersistentVolume's phase.
    pub status: String,
    /// Whether its claim was pruned, and gets it back on returning.
    #[serde(rename = "kept")]
    pub is_kept: bool,
    pub path: Option<String>,
    /// The space that it takes on disk, once measured.
    pub bytes: Option<u64>,
    /// Whether some of it could not be read, or was past the limit.
    #[serde(rename = "partial")]
    pub is_size_partial: bool,
    #[serde(skip)]
    pub object: Option<Object>,
    #[serde(skip)]
    folder: Option<PathBuf>,
    /// Whether the folder is one that Setpoint made in this project's state folder.
    #[serde(skip)]
    is_own: bool,
    /// A volume that is not released, and whose data is in the same folder.
    #[serde(skip)]
    shared_with: Option<String>,
}

/// Each PersistentVolume, and each folder that has outlived its own. `list` gives the objects of a kind.
pub fn volumes(
    folders: &Folders,
    list: impl Fn(KindId) -> Result<Vec<Object>, Failure>,
) -> Result<Vec<Volume>, Failure> {
    let home = folders.state.join("volumes");
    // Folders are listed first: one is made only after its PersistentVolume, which is then sure to be listed too.
    let entries = fs::read_dir(&home).into_iter().flatten().flatten();
    let mut unmatched: BTreeSet<PathBuf> = entries.map(|entry| entry.path()).filter(|path| path.is_dir()).collect();
    let objects = list(KindId::PERSISTENT_VOLUME)?;
    let claims: HashSet<String> = list(KindId::PERSISTENT_VOLUME_CLAIM)?.iter().map(|it| it.uid().into()).collect();
    let project = folders.manifests.parent().unwrap_or(&folders.manifests);
    let mut volumes: Vec<Volume> = objects.into_iter().map(|it| Volume::of(it, &home, project, &claims)).collect();
    for folder in volumes.iter().filter_map(|volume| volume.folder.as_ref()) {
        unmatched.remove(folder);
    }
    volumes.extend(unmatched.into_iter().map(Volume::of_folder));

    let real = |volume: &Volume| volume.folder.as_ref()?.canonicalize().ok();
    let in_use = volumes.iter().filter(|volume| volume.status != RELEASED);
    let in_use: Vec<_> = in_use.filter_map(|volume| Some((real(volume)?, volume.name.clone()))).collect();
    for volume in &mut volumes {
        volume.path = volume.folder.as_deref().map(|folder| logical_path(folder).display().to_string());
        if let Some(folder) = real(volume).filter(|_| volume.status == RELEASED) {
            volume.shared_with = in_use.iter().find(|(other, _)| other.starts_with(&folder)).map(|it| it.1.clone());
        }
    }
    volumes.sort_by(|a, b| (&a.claim, &a.name).cmp(&(&b.claim, &b.name)));
    Ok(volumes)
}

impl Volume {
    fn of(object: Object, home: &Path, project: &Path, claims: &HashSet<String>) -> Self {
        let (spec, reference) = (&object["spec"], &object["spec"]["claimRef"]);
        let given = spec["hostPath"]["path"].as_str().or(spec["local"]["path"].as_str()).map(Path::new);
        // The path is where the state folder was when the volume was made. It may have been moved or copied since.
        let is_provisioned = object.annotation("pv.kubernetes.io/provisioned-by") == Some("setpoint.local/folder");
        let own = given.and_then(Path::file_name).filter(|_| is_provisioned).map(|name| home.join(name));
        // The phase lags for a moment when a claim takes a kept volume back.
        let is_claimed = claims.contains(reference["uid"].str());
        let status = match object["status"]["phase"].str() {
            RELEASED if is_claimed => "Bound",
            phase => phase,
        };
        Self {
            name: object.name().into(),
            claim: reference["name"].as_str().map(|name| format!("{}/{name}", reference["namespace"].str())),
            status: status.into(),
            is_kept: status == RELEASED && object.annotation(KEPT_FOR) == reference["uid"].as_str(),
            is_own: own.is_some(),
            folder: own.or_else(|| given.map(|path| project.join(path))),
            object: Some(object),
            ..Self::default()
        }
    }

    /// The provisioner names a folder `NAMESPACE_CLAIM_UID`.
    fn of_folder(folder: PathBuf) -> Self {
        let name = folder.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let claim = match name.split('_').collect::<Vec<_>>()[..] {
            [namespace, claim, _] => Some(format!("{namespace}/{claim}")),
            _ => None,
        };
        Self { name, is_own: claim.is_some(), claim, status: RELEASED.into(), folder: Some(folder), ..Self::default() }
    }

    pub fn measure(&mut self) {
        let Some(folder) = self.folder.as_ref().filter(|folder| folder.exists()) else { return };
        let (mut entries, mut bytes, mut linked) =
            (WalkDir::new(folder).same_file_system(true).into_iter(), 0, HashSet::new());
        for about in entries.by_ref().take(MOST_ENTRIES).map(|entry| entry.and_then(|entry| entry.metadata())) {
            match about {
                Ok(about) if about.is_dir() || about.nlink() == 1 || linked.insert(about.ino()) => {
                    bytes += about.blocks() * 512
                }
                Ok(_) => {}
                Err(_) => self.is_size_partial = true,
            }
        }
        self.is_size_partial |= entries.next().is_some();
        self.bytes = Some(bytes);
    }

    /// Why it may not be deleted, and what to do instead.
    pub fn why_it_stays(&self) -> Option<String> {
        match (&self.claim, &self.shared_with) {
            (Some(claim), _) if self.status != RELEASED => {
                Some(format!("it is {} and belongs to the claim {claim}; remove that claim first", self.status))
            }
            _ if self.status != RELEASED => Some(format!("it is {}, and only a released volume can be", self.status)),
            (_, Some(other)) => Some(format!("the volume {other} uses the same folder; remove that first")),
            _ if !self.is_own => Some("Setpoint did not make its folder; remove the data yourself".into()),
            _ => None,
        }
    }

    pub fn remove_data(&self) -> Result<(), Failure> {
        let Some(folder) = &self.folder else { return Ok(()) };
        let removed = fs::remove_dir_all(folder).or_else(|_| {
            // Some programs make their folders read-only.
            let entries = WalkDir::new(folder).same_file_system(true).into_iter().flatten();
            for entry in entries.filter(|entry| entry.file_type().is_dir()) {
                fs::set_permissions(entry.path(), Permissions::from_mode(0o700)).ok();
            }
            fs::remove_dir_all(folder)
        });
        match removed {
            Err(error) if error.kind() != ErrorKind::NotFound => Err(Failure::new(format!(
                "cannot remove {}: {error}; a container's files may take root, or `podman unshare rm -r`",
                folder.display()
            ))),
            _ => Ok(()),
        }
    }
}
