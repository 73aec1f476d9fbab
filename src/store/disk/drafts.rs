//! A file is replaced in one step by writing a draft beside it. A crash can leave the draft, which the next start removes.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use walkdir::{DirEntry, WalkDir};

const PREFIX: &str = ".setpoint-";
/// A search gives up after this many files and folders.
const MOST_SEARCHED: usize = 200_000;

pub fn beside(target: &Path) -> PathBuf {
    target.with_file_name(format!("{PREFIX}{:016x}", fastrand::u64(..)))
}

pub fn is_name_of_draft(name: &str) -> bool {
    // SQLite may have put a journal beside its draft, and the first release wrote no leading zeros.
    let number = name.strip_prefix(PREFIX).map(|name| name.trim_end_matches("-journal"));
    number.is_some_and(|number| {
        (12..=16).contains(&number.len()) && number.bytes().all(|digit| digit.is_ascii_hexdigit())
    })
}

fn is_draft(entry: &DirEntry) -> bool {
    entry.file_type().is_file() && entry.file_name().to_str().is_some_and(is_name_of_draft)
}

/// Removes the drafts that were last written before `started`, down to `depth` levels below `folder`.
pub fn remove_stale(folder: &Path, depth: usize, started: SystemTime) {
    let is_searched = |entry: &DirEntry| !["node_modules", ".git"].iter().any(|name| entry.file_name() == *name);
    let entries = WalkDir::new(folder).max_depth(depth).into_iter().filter_entry(is_searched);
    for draft in entries.take(MOST_SEARCHED).flatten().filter(is_draft) {
        if draft.metadata().is_ok_and(|about| about.modified().is_ok_and(|at| at < started)) {
            _ = fs::remove_file(draft.path());
        }
    }
}
