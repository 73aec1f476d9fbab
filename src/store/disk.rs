//! The state on disk: one SQLite file, one daemon at a time. A file that can't be trusted is never written to.

mod backup;
mod database;
pub mod drafts;
#[cfg(test)]
mod tests;

use std::fs::{self, DirBuilder, File, OpenOptions, TryLockError};
use std::io;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::{FallocateFlags, fallocate};
use rustix::io::Errno;

pub use backup::{Replacement, read_backup, read_state, replaced_states, write_backup};

use self::database::{Database, FORMAT};
use super::change::Change;
use crate::object::{KindId, Object, Str, Value};

const FILE: &str = "state.db";
/// SQLite keeps the latest commits here.
const LOG: &str = "state.db-wal";
const LOCK: &str = "lock";
/// Room that is given up when the disk fills, so that what is under way can still be saved.
const RESERVE: &str = "reserve";
const RESERVE_BYTES: u64 = 2 << 20;

#[derive(Debug, thiserror::Error)]
pub enum DiskError {
    #[error("another daemon is using {0}; stop it, or give this one its own --state")]
    InUse(PathBuf),
    #[error("{path} has format {found}, and this release reads up to {FORMAT}; run a newer Setpoint")]
    Newer { path: PathBuf, found: i64 },
    #[error(
        "{path} is damaged ({why}) and has been left as it is; \
         run `setpoint restore BACKUP`, or move the state folder away to start afresh"
    )]
    Damaged { path: PathBuf, why: String },
    #[error("{path} is not a whole Setpoint backup ({why}); nothing was changed")]
    BadBackup { path: PathBuf, why: String },
    #[error("{0} exists already; a backup never replaces a file, so give it another name")]
    Exists(PathBuf),
    #[error("there is no state in {0}; name the state folder with --state")]
    NoState(PathBuf),
    #[error("can't use {path}: {source}")]
    Io { path: PathBuf, source: io::Error },
    #[error("can't save the state in {path}: {source}")]
    Write { path: PathBuf, source: rusqlite::Error },
    #[error("the disk that holds {0} is full")]
    Full(PathBuf),
}

fn io_at(path: &Path) -> impl Fn(io::Error) -> DiskError {
    move |source| DiskError::Io { path: path.into(), source }
}

/// A store's whole contents.
#[derive(Clone, Default)]
pub struct Snapshot {
    pub version: u64,
    /// Each with its row, which orders them by creation.
    pub objects: Vec<(u64, KindId, Object)>,
    pub notes: Vec<(Str, Str, Value)>,
}

impl Snapshot {
    pub fn note(&self, table: &str, key: &str) -> Option<&Value> {
        self.notes.iter().find(|note| note.0 == table && note.1 == key).map(|(.., value)| value)
    }
}

/// What one transaction holds.
#[derive(Default)]
pub(super) struct Batch {
    pub version: u64,
    pub changes: Vec<Arc<Change>>,
    /// The sum over `changes`.
    pub bytes: usize,
    pub notes: Vec<(Str, Str, Option<Value>)>,
}

impl Batch {
    pub fn is_empty(&self) -> bool {
        self.changes.is_empty() && self.notes.is_empty()
    }

    pub fn absorb(&mut self, later: Self) {
        self.version = self.version.max(later.version);
        self.changes.extend(later.changes);
        self.bytes += later.bytes;
        self.notes.extend(later.notes);
    }
}

pub fn is_state_folder(folder: &Path) -> bool {
    folder.join(FILE).exists() && folder.join(LOCK).exists()
}

pub(super) struct Disk {
    folder: PathBuf,
    database: Database,
    has_reserve: bool,
    _lock: File,
}

impl Disk {
    pub fn open(folder: &Path) -> Result<(Self, Snapshot), DiskError> {
        let (lock, path) = (lock_once_free(folder)?, folder.join(FILE));
        if path.symlink_metadata().is_err_and(|error| error.kind() == io::ErrorKind::NotFound) {
            if folder.join(LOG).exists() {
                return Err(DiskError::Damaged { path, why: format!("it is missing, but {LOG} is there") });
            }
            // It appears whole or not at all, so an empty file is always damage.
            Replacement::prepare(folder, &Snapshot::default())?.put_in_place()?;
        }
        let (mut database, snapshot) = Database::read(&path)?;
        database.start_writing()?;
        let mut disk = Self { folder: folder.into(), database, has_reserve: false, _lock: lock };
        // The journal asks again, and says so if there is still no room.
        drop(disk.ensure_reserve());
        Ok((disk, snapshot))
    }

    pub fn commit(&mut self, batch: &Batch) -> Result<(), DiskError> {
        match self.database.commit(batch) {
            Err(DiskError::Full(_)) if self.has_reserve && fs::remove_file(self.folder.join(RESERVE)).is_ok() => {
                self.has_reserve = false;
                self.database.commit(batch)
            }
            outcome => outcome,
        }
    }

    /// Fails while the disk is too full for the reserve, and as much again to work with.
    pub fn ensure_reserve(&mut self) -> Result<(), DiskError> {
        if self.has_reserve {
            return Ok(());
        }
        let path = self.folder.join(RESERVE);
        let file = private_file(&path).map_err(|error| match error.kind() {
            io::ErrorKind::StorageFull => DiskError::Full(self.folder.join(FILE)),
            _ => io_at(&path)(error),
        })?;
        let is_there = file.metadata().is_ok_and(|about| about.len() == RESERVE_BYTES);
        if !is_there {
            let outcome = fallocate(&file, FallocateFlags::empty(), 0, 2 * RESERVE_BYTES);
            let is_full = matches!(outcome, Err(Errno::NOSPC | Errno::DQUOT));
            // A file system that can't set room aside goes without.
            drop(file.set_len(if outcome.is_ok() { RESERVE_BYTES } else { 0 }));
            if is_full {
                return Err(DiskError::Full(self.folder.join(FILE)));
            }
        }
        self.has_reserve = true;
        Ok(())
    }
}

fn private_file(path: &Path) -> io::Result<File> {
    OpenOptions::new().write(true).create(true).truncate(false).mode(0o600).open(path)
}

fn make_private_folder(path: &Path) -> Result<(), DiskError> {
    DirBuilder::new().recursive(true).mode(0o700).create(path).map_err(io_at(path))
}

/// A daemon that is killed as it starts a program leaves its lock with that child, until the child has become the program.
fn lock_once_free(folder: &Path) -> Result<File, DiskError> {
    const TRIES: usize = 100;
    for _ in 1..TRIES {
        match lock(folder) {
            Err(DiskError::InUse(_)) => std::thread::sleep(std::time::Duration::from_millis(10)),
            outcome => return outcome,
        }
    }
    lock(folder)
}

/// Whoever holds the file is the only one who may use the folder.
pub fn lock(folder: &Path) -> Result<File, DiskError> {
    make_private_folder(folder)?;
    let lock = private_file(&folder.join(LOCK)).map_err(io_at(folder))?;
    lock.try_lock().map_err(|error| match error {
        TryLockError::WouldBlock => DiskError::InUse(folder.into()),
        TryLockError::Error(source) => io_at(folder)(source),
    })?;
    Ok(lock)
}
