//! The record of what a pass did, for `why` and for tests' stories. It names fields and never holds their values.

use std::fmt;

use rhai::NativeCallContext;

use super::layers;
use crate::object::{Map, ObjectKey, Str, Value};

const MOST_RECORDS: usize = 12;
const MOST_FIELDS: usize = 6;

/// A place in a script.
#[derive(Clone, Debug)]
pub struct Line {
    pub file: Str,
    pub number: usize,
}

impl Line {
    pub fn of(call: &NativeCallContext) -> Option<Self> {
        let (file, number) = layers::place(call.call_source()?, call.call_position().line()?);
        Some(Self { file: file.into(), number })
    }
}

impl fmt::Display for Line {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.number)
    }
}

#[derive(Clone, Debug)]
pub struct WriteRecord {
    /// `created`, `changed` or `deleted`.
    pub verb: &'static str,
    pub key: ObjectKey,
    pub fields: Box<[Str]>,
    /// `None` for the host's own, such as adding a finalizer.
    pub line: Option<Line>,
}

impl fmt::Display for WriteRecord {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {}", self.verb, self.key)?;
        if self.fields.is_empty() { Ok(()) } else { write!(f, ": {}", self.fields.join(", ")) }
    }
}

#[derive(Clone, Default, Debug)]
pub struct WriteLog {
    /// The first few.
    pub records: Vec<WriteRecord>,
    pub writes: usize,
    pub creates: usize,
}

impl WriteLog {
    pub fn add(&mut self, record: impl FnOnce() -> WriteRecord) {
        self.writes += 1;
        if self.records.len() < MOST_RECORDS {
            self.records.push(record());
        }
    }
}

/// The first few paths at which two versions of an object differ.
pub fn changed_fields(before: &Map, after: &Map) -> Box<[Str]> {
    let mut found = Vec::new();
    differences(before, after, &mut String::new(), &mut |path, _, _| {
        found.push(path.into());
        found.len() < MOST_FIELDS
    });
    found.into()
}

/// Visits each difference with both values, down to lists, for as long as `visit` says so. Bookkeeping is left out.
pub fn differences(
    before: &Map,
    after: &Map,
    path: &mut String,
    visit: &mut impl FnMut(&str, &Value, &Value) -> bool,
) -> bool {
    let gone = before.iter().filter(|(key, _)| !after.contains(key));
    after.iter().chain(gone).all(|(key, _)| {
        let (old, new) = (&before[key], &after[key]);
        if old == new
            || (path == "metadata" && matches!(key.as_str(), "resourceVersion" | "generation" | "managedFields"))
        {
            return true;
        }
        let length = path.len();
        path.extend([if length == 0 { "" } else { "." }, key]);
        let goes_on = match (old, new) {
            (Value::Map(old), Value::Map(new)) => differences(old, new, path, visit),
            (Value::Null, Value::Map(new)) if !new.is_empty() => differences(&Map::new(), new, path, visit),
            _ => visit(path, old, new),
        };
        path.truncate(length);
        goes_on
    })
}
