//! Backups, and putting one in the state's place. Each file appears whole or not at all.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use jiff::Timestamp;

use super::database::Database;
use super::{DiskError, FILE, LOG, Snapshot, io_at, is_state_folder, lock, make_private_folder};

/// Versions go on from well above the replaced state's, so that no client takes an old one for a new one.
const VERSION_LEAP: u64 = 1_000_000;
const REPLACED: &str = "replaced-";

/// The folders in which restores have kept what they replaced.
pub fn replaced_states(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries
        .filter(|entry| entry.file_name().to_string_lossy().starts_with(REPLACED))
        .map(|entry| entry.path())
        .collect()
}

/// The contents of a state folder that no daemon is using.
pub fn read_state(folder: &Path) -> Result<Snapshot, DiskError> {
    if !is_state_folder(folder) {
        return Err(DiskError::NoState(folder.into()));
    }
    let _lock = lock(folder)?;
    Ok(Database::read(&folder.join(FILE))?.1)
}

pub fn write_backup(path: &Path, snapshot: &Snapshot) -> Result<(), DiskError> {
    if path.symlink_metadata().is_ok() {
        return Err(DiskError::Exists(path.into()));
    }
    Draft::write(path, snapshot)?.finish()
}

pub fn read_backup(path: &Path) -> Result<Snapshot, DiskError> {
    match Database::read(path) {
        Err(DiskError::Damaged { path, why }) => Err(DiskError::BadBackup { path, why }),
        outcome => Ok(outcome?.1),
    }
}

/// A database beside its final place. It is removed unless it gets there.
struct Draft {
    path: PathBuf,
    target: PathBuf,
}

impl Draft {
    fn write(target: &Path, snapshot: &Snapshot) -> Result<Self, DiskError> {
        let target = std::path::absolute(target).map_err(io_at(target))?;
        let draft = Self { path: super::drafts::beside(&target), target };
        Database::create(&draft.path, snapshot).map_err(|error| match error {
            DiskError::Io { source, .. } => io_at(&draft.target)(source),
            DiskError::Full(_) => DiskError::Full(draft.target.clone()),
            error => error,
        })?;
        Ok(draft)
    }

    fn finish(self) -> Result<(), DiskError> {
        fs::rename(&self.path, &self.target).map_err(io_at(&self.target))?;
        self.target.parent().map_or(Ok(()), sync)
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        drop(fs::remove_file(&self.path));
    }
}

fn sync(path: &Path) -> Result<(), DiskError> {
    File::open(path).and_then(|file| file.sync_all()).map_err(io_at(path))
}

/// A state that is ready to take the place of the present one. Making it ready needs no lock.
pub struct Replacement {
    folder: PathBuf,
    draft: Draft,
}

impl Replacement {
    /// `present` is the version of the state that it will replace, as far as that is known.
    pub fn of_backup(folder: &Path, backup: Snapshot, present: u64) -> Result<Self, DiskError> {
        make_private_folder(folder)?;
        Self::prepare(folder, &Snapshot { version: backup.version.max(present) + VERSION_LEAP, ..backup })
    }

    pub(super) fn prepare(folder: &Path, snapshot: &Snapshot) -> Result<Self, DiskError> {
        Ok(Self { folder: folder.into(), draft: Draft::write(&folder.join(FILE), snapshot)? })
    }

    pub(super) fn put_in_place(self) -> Result<(), DiskError> {
        self.draft.finish()
    }

    /// Returns the folder in which the replaced state is kept, if there was one.
    pub fn install(self) -> Result<Option<PathBuf>, DiskError> {
        let folder = self.folder.clone();
        let _lock = lock(&folder)?;
        let present: Vec<_> = [FILE, LOG].into_iter().filter(|name| folder.join(name).exists()).collect();
        let kept = folder.join(format!("{REPLACED}{}", Timestamp::now().strftime("%Y%m%d-%H%M%S%.3f")));
        for name in &present {
            let (from, to) = (folder.join(name), kept.join(name));
            make_private_folder(&kept)?;
            fs::hard_link(&from, &to).or_else(|_| fs::copy(&from, &to).map(drop)).map_err(io_at(&to))?;
            sync(&kept)?;
        }
        // The old log must never meet the new file.
        if present.contains(&LOG) {
            fs::remove_file(folder.join(LOG)).map_err(io_at(&folder))?;
            sync(&folder)?;
        }
        self.put_in_place()?;
        Ok((!present.is_empty()).then_some(kept))
    }
}
