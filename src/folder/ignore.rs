//! `.setpointignore` files, which say what to skip as `.gitignore` files do.

use std::io;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use ::ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::text::{self, ReadError};

pub const FILE: &str = ".setpointignore";
const MAX_BYTES: u64 = 256 << 10;

/// The patterns that apply in one folder: its own, and those of each folder above it, outermost first.
#[derive(Clone, Default)]
pub struct Patterns(Vec<(PathBuf, Rc<Gitignore>)>);

impl Patterns {
    /// Adds the patterns of `folder`, if it has any. A file that can't be used is an error, since what it is meant to
    /// keep out would otherwise be applied.
    pub fn with_those_of(&self, folder: &Path) -> io::Result<Self> {
        let path = folder.join(FILE);
        let failed = |cause: String| io::Error::other(format!("{}: {cause}", path.display()));
        let text = match text::read_bytes(&path, MAX_BYTES).and_then(|bytes| text::decode(&bytes)) {
            Err(ReadError::Io(error)) if error.kind() == io::ErrorKind::NotFound => return Ok(self.clone()),
            read => read.map_err(|error| failed(error.to_string()))?.text,
        };
        let mut patterns = GitignoreBuilder::new(".");
        for (number, line) in (1..).zip(text.lines()) {
            patterns.add_line(None, line).map_err(|error| failed(format!("line {number}: {error}")))?;
        }
        let patterns = patterns.build().map_err(|error| failed(error.to_string()))?;
        Ok(Self([&self.0[..], &[(folder.into(), patterns.into())]].concat()))
    }

    /// The nearest file that has a pattern for the path decides.
    pub fn skips(&self, path: &Path, is_folder: bool) -> bool {
        let decide = |(folder, patterns): &(PathBuf, Rc<Gitignore>)| {
            let found = patterns.matched(path.strip_prefix(folder).ok()?, is_folder);
            (!found.is_none()).then(|| found.is_ignore())
        };
        self.0.iter().rev().find_map(decide).unwrap_or(false)
    }
}
