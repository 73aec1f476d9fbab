//! What became of a folder: the changes made for it, and whatever keeps it from being applied.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::object::{Diagnostic, ObjectKey, Str};

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Action {
    Created,
    Updated,
    /// Deleted in order to be made again, as an immutable field changed.
    Replaced,
    Deleted,
    /// It has left the folder, but may not be deleted. It is an ordinary object from now on.
    Kept,
}

#[derive(Clone, PartialEq, Eq, Debug)]
pub struct Change {
    pub action: Action,
    pub key: ObjectKey,
    /// Relative to the folder.
    pub file: Str,
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { key, file, .. } = self;
        match self.action {
            Action::Created => write!(f, "created {key} from {file}"),
            Action::Updated => write!(f, "updated {key} from {file}"),
            Action::Replaced => write!(f, "replacing {key}, as {file} changes an immutable field"),
            Action::Deleted => write!(f, "deleted {key}, which was in {file}"),
            Action::Kept => write!(f, "kept {key}, which was in {file} and may not be pruned"),
        }
    }
}

/// One line of a report: an object, its file, and what is the matter with it.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Debug, Serialize, Deserialize)]
pub struct Remark {
    /// Such as `Deployment/web`.
    pub object: String,
    pub file: String,
    pub reason: String,
}

impl Remark {
    pub fn new(object: impl ToString, file: &str, reason: impl ToString) -> Self {
        Self { object: object.to_string(), file: file.into(), reason: reason.to_string() }
    }
}

impl fmt::Display for Remark {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.file.as_str() {
            "" => write!(f, "{}: {}", self.object, self.reason),
            file => write!(f, "{} ({file}): {}", self.object, self.reason),
        }
    }
}

#[derive(Clone, Default, PartialEq, Eq, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub files: usize,
    pub objects: usize,
    pub errors: Vec<Diagnostic>,
    pub warnings: Vec<Diagnostic>,
    /// Objects that will be applied, or deleted, once something else has happened.
    pub waiting: Vec<Remark>,
    /// Objects that have left the folder and are kept all the same.
    pub held: Vec<Remark>,
    /// What needs nothing but a moment: files being written, and deletions within their grace.
    pub pending: Vec<Remark>,
    /// Why the store takes no writes, if it doesn't.
    pub disk_fault: Option<String>,
}
