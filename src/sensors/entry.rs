//! What is known of a file without reading it.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use crate::object::Value;

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Sort {
    File,
    Folder,
    /// Such as a socket, or a link that leads nowhere.
    Other,
}

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Entry {
    pub sort: Sort,
    pub size: u64,
    /// In nanoseconds since 1970.
    pub modified: i128,
    pub mode: u32,
    pub inode: u64,
}

impl Entry {
    /// A folder's size and time change with all that is in it, so they are left out.
    pub const FOLDER: Self = Self { sort: Sort::Folder, size: 0, modified: 0, mode: 0, inode: 0 };

    pub fn of(about: &Metadata) -> Self {
        let modified = i128::from(about.mtime()) * 1_000_000_000 + i128::from(about.mtime_nsec());
        let sort = if about.is_file() { Sort::File } else { Sort::Other };
        let file = Self { sort, size: about.len(), modified, mode: about.mode() & 0o7777, inode: about.ino() };
        if about.is_dir() { Self::FOLDER } else { file }
    }

    /// Of what a link leads to.
    pub fn at(path: &Path) -> Option<Self> {
        path.metadata().or_else(|_| path.symlink_metadata()).ok().map(|about| Self::of(&about))
    }

    /// The time since it was last written to.
    pub fn age(&self) -> Duration {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        now.saturating_sub(Duration::from_nanos(self.modified.try_into().unwrap_or_default()))
    }

    /// As a script gets it.
    pub fn described(&self, path: &Path) -> Value {
        let sort = ["file", "folder", "other"][self.sort as usize];
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let mut about = map! { "name": &*name, "path": &*path.to_string_lossy(), "type": sort };
        if self.sort != Sort::Folder {
            about.set("mode", format!("{:04o}", self.mode));
            about.set("modified", (self.modified / 1000) as f64 / 1e6);
            about.set("size", self.size as i64);
        }
        about.into()
    }
}
