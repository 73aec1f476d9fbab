//! A test's files, which are kept in memory. A folder is there for as long as a file is under it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use jiff::Timestamp;

use crate::object::Value;
use crate::sensors::{Entry, Glob, Sort};

#[derive(Default)]
pub struct FakeFiles(BTreeMap<PathBuf, (Vec<u8>, Entry)>);

impl FakeFiles {
    pub fn content(&self, path: &Path) -> Result<Option<&[u8]>, String> {
        match self.0.get(path) {
            None if self.entry(path).is_some() => Err(format!("{}: it is not a plain file", path.display())),
            file => Ok(file.map(|(content, _)| &content[..])),
        }
    }

    pub fn entry(&self, path: &Path) -> Option<Entry> {
        let folder = || self.0.keys().any(|file| file.starts_with(path)).then_some(Entry::FOLDER);
        self.0.get(path).map(|(_, entry)| *entry).or_else(folder)
    }

    pub fn names_in(&self, folder: &Path) -> Value {
        let name = |path: &PathBuf| Some(path.strip_prefix(folder).ok()?.iter().next()?.to_str()?.to_owned());
        self.0.keys().filter_map(name).collect::<BTreeSet<_>>().into_iter().map(Value::from).collect()
    }

    pub fn find(&self, glob: &Glob) -> Result<Value, String> {
        let matcher = glob.matcher()?;
        let paths = self.0.keys().flat_map(|file| file.ancestors()).filter(|path| path.file_name().is_some());
        let found: BTreeSet<&Path> = paths.filter(|path| matcher.finds(path)).collect();
        Ok(found.into_iter().filter_map(|path| Some(self.entry(path)?.described(path))).collect())
    }

    /// Returns whether that changed anything.
    pub fn write(&mut self, path: &Path, content: &[u8], mode: Option<u32>, now: Timestamp) -> bool {
        let held = self.0.get(path);
        let mode = mode.or(held.map(|(_, entry)| entry.mode)).unwrap_or(0o644);
        if held.is_some_and(|(held, entry)| held == content && entry.mode == mode) {
            return false;
        }
        // The clock may stand still, and a real file's time would differ all the same.
        let modified = held.map_or(0, |(_, entry)| entry.modified + 1_000_000).max(now.as_nanosecond());
        self.0.insert(
            path.into(),
            (content.into(), Entry { sort: Sort::File, size: content.len() as u64, modified, mode, inode: 0 }),
        );
        true
    }

    pub fn remove(&mut self, path: &Path) -> bool {
        self.0.remove(path).is_some()
    }
}
