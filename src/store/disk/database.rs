//! The format of the SQLite file, which the state and its backups share.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use rusqlite::config::DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE;
use rusqlite::{Connection, ErrorCode, OpenFlags, Row, params};

use super::{Batch, DiskError, Snapshot, io_at, private_file};
use crate::object::{KindId, Map, Object, Value, json, share};

/// Rises whenever an older release could misread the file.
pub const FORMAT: i64 = 1;
const APPLICATION: i32 = i32::from_be_bytes(*b"Setp");

/// SQLite notices a broken structure, but not a changed byte within a value. That is what `crc` is for.
const TABLES: &str = "
    CREATE TABLE objects (row INTEGER PRIMARY KEY, kind TEXT NOT NULL, json BLOB NOT NULL, crc INTEGER NOT NULL);
    CREATE TABLE notes (topic TEXT, key TEXT, json BLOB NOT NULL, crc INTEGER NOT NULL, PRIMARY KEY (topic, key));
    CREATE TABLE counters (name TEXT PRIMARY KEY, value INTEGER NOT NULL) WITHOUT ROWID;
    INSERT INTO counters VALUES ('version', 0);";

/// Free pages are used again, so the file is only compacted at a start that finds this much, and most of it, free.
const WORTH_COMPACTING: i64 = 16 << 20;
const PAGE_BYTES: i64 = 16 << 10;

pub struct Database {
    path: PathBuf,
    connection: Connection,
}

#[derive(Debug, thiserror::Error)]
enum Flaw {
    #[error("{0}")]
    Sqlite(#[from] rusqlite::Error),
    #[error("{0}")]
    Column(#[from] rusqlite::types::FromSqlError),
    #[error("it is not a Setpoint database")]
    Foreign,
    #[error("a record does not match its checksum")]
    Checksum,
    #[error("its pages do not fit together")]
    Structure,
    #[error("it has format {0}")]
    Newer(i64),
}

impl Database {
    /// Writes a new file, which needs no other beside it.
    pub fn create(path: &Path, snapshot: &Snapshot) -> Result<(), DiskError> {
        let file = private_file(path).and_then(|file| file.set_len(0).map(|()| file)).map_err(io_at(path))?;
        let fill = || {
            let connection = connect(path)?;
            connection.execute_batch(&format!(
                "PRAGMA page_size = {PAGE_BYTES}; PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; BEGIN; {TABLES}
                 PRAGMA application_id = {APPLICATION}; PRAGMA user_version = {FORMAT};"
            ))?;
            let objects = snapshot.objects.iter().map(|(row, kind, object)| (*row, *kind, Some(object)));
            let notes = snapshot.notes.iter().map(|(topic, key, value)| (topic.as_str(), key.as_str(), Some(value)));
            write(&connection, snapshot.version, objects, notes)?;
            connection.execute_batch("COMMIT")
        };
        fill().map_err(|error| write_error(path, error))?;
        file.sync_all().map_err(io_at(path))
    }

    /// Reads all of it, and changes nothing.
    pub fn read(path: &Path) -> Result<(Self, Snapshot), DiskError> {
        let damaged = |why: String| DiskError::Damaged { path: path.into(), why };
        let about = path.metadata().map_err(io_at(path))?;
        // SQLite would take an empty file for a new database, and delete its log.
        if !about.is_file() || about.len() == 0 {
            return Err(damaged(if about.is_file() { "it is empty" } else { "it is not a file" }.into()));
        }
        std::fs::File::open(path).map_err(io_at(path))?;
        let open = || {
            let connection = connect(path)?;
            connection.set_db_config(SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
            let snapshot = read(&connection)?;
            Ok((Self { path: path.into(), connection }, snapshot))
        };
        open().map_err(|flaw| match flaw {
            Flaw::Newer(found) => DiskError::Newer { path: path.into(), found },
            Flaw::Sqlite(error) if is_about_the_disk(&error) => io_at(path)(std::io::Error::other(error)),
            flaw => damaged(flaw.to_string()),
        })
    }

    pub fn start_writing(&mut self) -> Result<(), DiskError> {
        let connection = &self.connection;
        let start = || {
            connection.set_db_config(SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false)?;
            connection.execute_batch(
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA journal_size_limit = 33554432;",
            )?;
            let (free, all) = (pragma(connection, "freelist_count")?, pragma(connection, "page_count")?);
            if free * PAGE_BYTES > WORTH_COMPACTING && free > all / 2 {
                // It needs room, and can wait for a start that has some.
                drop(connection.execute_batch("VACUUM; PRAGMA wal_checkpoint(TRUNCATE);"));
            }
            Ok(())
        };
        start().map_err(|error| write_error(&self.path, error))
    }

    pub fn commit(&mut self, batch: &Batch) -> Result<(), DiskError> {
        let latest: BTreeMap<u64, _> = batch.changes.iter().map(|change| (change.row, change)).collect();
        let objects = latest.iter().map(|(row, change)| (*row, change.key.kind, change.new.as_ref()));
        let notes = batch.notes.iter().map(|(topic, key, value)| (topic.as_str(), key.as_str(), value.as_ref()));
        let committed = self.connection.transaction().and_then(|transaction| {
            write(&transaction, batch.version, objects, notes)?;
            transaction.commit()
        });
        committed.map_err(|error| write_error(&self.path, error))
    }
}

fn connect(path: &Path) -> rusqlite::Result<Connection> {
    // Absolute, so that no name is taken for a URI.
    let path = std::path::absolute(path).unwrap_or_else(|_| path.into());
    let connection =
        Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
    connection.execute_batch("PRAGMA locking_mode = EXCLUSIVE")?;
    Ok(connection)
}

fn pragma(connection: &Connection, name: &str) -> rusqlite::Result<i64> {
    connection.pragma_query_value(None, name, |row| row.get(0))
}

fn is_about_the_disk(error: &rusqlite::Error) -> bool {
    use ErrorCode::*;
    let code = error.sqlite_error_code();
    matches!(code, Some(CannotOpen | PermissionDenied | ReadOnly | DiskFull | DatabaseBusy | SystemIoFailure))
}

fn write_error(path: &Path, source: rusqlite::Error) -> DiskError {
    match source.sqlite_error_code() {
        Some(ErrorCode::DiskFull) => DiskError::Full(path.into()),
        _ => DiskError::Write { path: path.into(), source },
    }
}

fn crc(parts: &[&[u8]]) -> u32 {
    let mut crc = flate2::Crc::new();
    parts.iter().for_each(|part| crc.update(part));
    crc.sum()
}

fn read(connection: &Connection) -> Result<Snapshot, Flaw> {
    match (pragma(connection, "application_id")?, pragma(connection, "user_version")?) {
        (application, _) if application != i64::from(APPLICATION) => return Err(Flaw::Foreign),
        (_, format) if format > FORMAT => return Err(Flaw::Newer(format)),
        _ => {}
    }
    let version: i64 =
        connection.query_row("SELECT value FROM counters WHERE name = 'version'", [], |row| row.get(0))?;
    let mut snapshot = Snapshot { version: version as u64, ..Snapshot::default() };
    each_row(connection, "SELECT * FROM objects", |row| {
        let (number, kind) = (row.get::<_, i64>(0)?, row.get_ref(1)?.as_str()?);
        let mut object: Map = checked(row, &number.to_le_bytes(), kind.as_bytes())?;
        share(&mut object);
        snapshot.objects.push((number as u64, KindId::parse(kind), Object(object)));
        Ok(())
    })?;
    each_row(connection, "SELECT * FROM notes", |row| {
        let (topic, key) = (row.get_ref(0)?.as_str()?, row.get_ref(1)?.as_str()?);
        snapshot.notes.push((topic.into(), key.into(), checked(row, topic.as_bytes(), key.as_bytes())?));
        Ok(())
    })?;
    // This finds rows that the reads above were led past, and a bad list of free pages, which a write would trust.
    match connection.query_row("PRAGMA quick_check(1)", [], |row| row.get::<_, String>(0))?.as_str() {
        "ok" => Ok(snapshot),
        _ => Err(Flaw::Structure),
    }
}

fn each_row(connection: &Connection, sql: &str, mut visit: impl FnMut(&Row) -> Result<(), Flaw>) -> Result<(), Flaw> {
    let mut statement = connection.prepare(sql)?;
    let mut rows = statement.query([])?;
    while let Some(row) = rows.next()? {
        visit(row)?;
    }
    Ok(())
}

fn checked<T: serde::de::DeserializeOwned>(row: &Row, first: &[u8], second: &[u8]) -> Result<T, Flaw> {
    let text = row.get_ref(2)?.as_bytes()?;
    if crc(&[first, second, text]) != row.get::<_, u32>(3)? {
        return Err(Flaw::Checksum);
    }
    serde_json::from_slice(text).map_err(|_| Flaw::Foreign)
}

/// An object or a note that is `None` is deleted.
fn write<'a>(
    connection: &Connection,
    version: u64,
    objects: impl Iterator<Item = (u64, KindId, Option<&'a Object>)>,
    notes: impl Iterator<Item = (&'a str, &'a str, Option<&'a Value>)>,
) -> rusqlite::Result<()> {
    let run = |sql, values: &[&dyn rusqlite::ToSql]| connection.prepare_cached(sql)?.execute(values);
    let mut text = Vec::new();
    for (row, kind, object) in objects {
        let (row, kind) = (row as i64, kind.as_str());
        let Some(object) = object else {
            run("DELETE FROM objects WHERE row = ?", params![row])?;
            continue;
        };
        text.clear();
        json::write_map(&mut text, object);
        let crc = crc(&[&row.to_le_bytes(), kind.as_bytes(), &text]);
        run("INSERT OR REPLACE INTO objects VALUES (?, ?, ?, ?)", params![row, kind, text, crc])?;
    }
    for (topic, key, value) in notes {
        let Some(value) = value else {
            run("DELETE FROM notes WHERE topic = ? AND key = ?", params![topic, key])?;
            continue;
        };
        text.clear();
        json::write(&mut text, value);
        let crc = crc(&[topic.as_bytes(), key.as_bytes(), &text]);
        run("INSERT OR REPLACE INTO notes VALUES (?, ?, ?, ?)", params![topic, key, text, crc])?;
    }
    run("UPDATE counters SET value = ? WHERE name = 'version'", params![version as i64]).map(drop)
}
