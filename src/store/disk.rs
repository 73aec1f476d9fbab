//! The state on disk: one SQLite file, one daemon at a time.

use std::collections::BTreeMap;
use std::fs::{DirBuilder, File, OpenOptions, TryLockError};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rusqlite::{Connection, params};

use super::Change;
use crate::object::{KindId, Map, Object, Str, Value, json, share};

/// Rises whenever an older release could misread the file.
const FORMAT: i64 = 1;
const FILE: &str = "state.db";

const TABLES: &str = "
    CREATE TABLE objects (row INTEGER PRIMARY KEY, kind TEXT NOT NULL, json BLOB NOT NULL);
    CREATE TABLE notes (topic TEXT, key TEXT, json BLOB NOT NULL, PRIMARY KEY (topic, key));
    CREATE TABLE counters (name TEXT PRIMARY KEY, value INTEGER NOT NULL) WITHOUT ROWID;
    INSERT INTO counters VALUES ('version', 0);";

#[derive(Debug, thiserror::Error)]
pub enum DiskError {
    #[error("another daemon is using {0}; stop it, or give this one its own --state")]
    InUse(PathBuf),
    #[error("{path} has format {found}, and this release reads up to {FORMAT}; run a newer Setpoint")]
    Newer { path: PathBuf, found: i64 },
    #[error("{path} is damaged ({why}); restore a backup, or move the state folder away to start afresh")]
    Damaged { path: PathBuf, why: String },
    #[error("can't use {path}: {source}")]
    Io { path: PathBuf, source: std::io::Error },
    #[error("can't save the state in {path}: {source}")]
    Write { path: PathBuf, source: rusqlite::Error },
}

/// A store's whole contents.
#[derive(Clone, Default)]
pub struct Snapshot {
    pub version: u64,
    /// Each with its row, which orders them by creation.
    pub objects: Vec<(u64, KindId, Object)>,
    pub notes: Vec<(Str, Str, Value)>,
}

/// What one transaction holds.
#[derive(Default)]
pub(super) struct Batch {
    pub version: u64,
    pub changes: Vec<Arc<Change>>,
    pub notes: Vec<(Str, Str, Option<Value>)>,
}

impl Batch {
    pub fn is_empty(&self) -> bool {
        self.changes.is_empty() && self.notes.is_empty()
    }

    pub fn absorb(&mut self, later: Self) {
        self.version = self.version.max(later.version);
        self.changes.extend(later.changes);
        self.notes.extend(later.notes);
    }
}

pub fn is_state_folder(folder: &Path) -> bool {
    folder.join(FILE).exists() && folder.join("lock").exists()
}

pub(super) struct Disk {
    path: PathBuf,
    database: Connection,
    _lock: File,
}

impl Disk {
    pub fn open(folder: &Path) -> Result<(Self, Snapshot), DiskError> {
        let io = |source| DiskError::Io { path: folder.into(), source };
        let private = |path: &Path| OpenOptions::new().append(true).create(true).mode(0o600).open(path).map_err(io);
        DirBuilder::new().recursive(true).mode(0o700).create(folder).map_err(io)?;
        let lock = private(&folder.join("lock"))?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => DiskError::InUse(folder.into()),
            TryLockError::Error(source) => io(source),
        })?;
        let path = folder.join(FILE);
        private(&path)?;
        let damaged = |error: rusqlite::Error| DiskError::Damaged { path: path.clone(), why: error.to_string() };
        let database = Connection::open(&path).map_err(damaged)?;
        let found = database.pragma_query_value(None, "user_version", |row| row.get(0)).map_err(damaged)?;
        if found > FORMAT {
            return Err(DiskError::Newer { path, found });
        }
        prepare(&database, found == 0).map_err(|source| DiskError::Write { path: path.clone(), source })?;
        let snapshot = read(&database).map_err(damaged)?;
        Ok((Self { path, database, _lock: lock }, snapshot))
    }

    pub fn commit(&mut self, batch: &Batch) -> Result<(), DiskError> {
        write(&mut self.database, batch).map_err(|source| DiskError::Write { path: self.path.clone(), source })
    }
}

fn prepare(database: &Connection, is_new: bool) -> rusqlite::Result<()> {
    database.execute_batch(
        "PRAGMA page_size = 16384; PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL;
         PRAGMA synchronous = FULL; PRAGMA journal_size_limit = 33554432;",
    )?;
    if is_new {
        database.execute_batch(&format!("BEGIN; {TABLES} PRAGMA user_version = {FORMAT}; COMMIT;"))?;
    }
    Ok(())
}

fn read(database: &Connection) -> rusqlite::Result<Snapshot> {
    fn parsed<T: serde::de::DeserializeOwned>(row: &rusqlite::Row) -> rusqlite::Result<T> {
        serde_json::from_slice(row.get_ref(2)?.as_bytes()?)
            .map_err(|error| rusqlite::Error::FromSqlConversionFailure(2, rusqlite::types::Type::Blob, error.into()))
    }
    let version: i64 = database.query_row("SELECT value FROM counters WHERE name = 'version'", [], |row| row.get(0))?;
    let mut objects = database.prepare("SELECT row, kind, json FROM objects")?;
    let objects = objects.query_map([], |row| {
        let mut object: Map = parsed(row)?;
        share(&mut object);
        Ok((row.get::<_, i64>(0)? as u64, KindId::parse(row.get_ref(1)?.as_str()?), Object(object)))
    })?;
    let mut notes = database.prepare("SELECT topic, key, json FROM notes")?;
    let notes = notes
        .query_map([], |row| Ok((row.get_ref(0)?.as_str()?.into(), row.get_ref(1)?.as_str()?.into(), parsed(row)?)))?;
    Ok(Snapshot {
        version: version as u64,
        objects: objects.collect::<Result<_, _>>()?,
        notes: notes.collect::<Result<_, _>>()?,
    })
}

fn write(database: &mut Connection, batch: &Batch) -> rusqlite::Result<()> {
    let transaction = database.transaction()?;
    let run = |sql, values: &[&dyn rusqlite::ToSql]| transaction.prepare_cached(sql)?.execute(values);
    let latest: BTreeMap<u64, &Arc<Change>> = batch.changes.iter().map(|change| (change.row, change)).collect();
    let mut text = Vec::new();
    for (row, change) in latest {
        let row = row as i64;
        match &change.new {
            Some(object) => {
                text.clear();
                json::write(&mut text, object);
                run("INSERT OR REPLACE INTO objects VALUES (?, ?, ?)", params![row, change.key.kind.as_str(), text])?
            }
            None => run("DELETE FROM objects WHERE row = ?", params![row])?,
        };
    }
    for (topic, key, value) in &batch.notes {
        let (topic, key) = (topic.as_str(), key.as_str());
        match value.as_ref().map(json::to_string) {
            Some(text) => run("INSERT OR REPLACE INTO notes VALUES (?, ?, ?)", params![topic, key, text.as_bytes()])?,
            None => run("DELETE FROM notes WHERE topic = ? AND key = ?", params![topic, key])?,
        };
    }
    run("UPDATE counters SET value = ? WHERE name = 'version'", params![batch.version as i64])?;
    transaction.commit()
}
