//! Tells when something outside the store has changed that a pass has looked at: a file, a folder, or a program's output.
//! Depends on `object` and `linux`.

mod entry;
mod files;
mod glob;
mod programs;
mod snapshot;
mod watches;

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use self::entry::{Entry, Sort};
pub use self::files::Files;
pub use self::glob::Glob;
pub use self::programs::{Launch, Programs};
pub use self::snapshot::scan;
pub use self::watches::entries_leading_to;
use crate::object::{ObjectKey, Str};

/// The controller and the object of a pass.
pub type Reader = (Str, ObjectKey);

/// Something outside the store that a pass can subscribe to. Paths are as the script gives them.
#[derive(Clone, PartialEq, Eq, Hash, Debug)]
pub enum Topic {
    File(PathBuf),
    /// The names in it.
    Folder(PathBuf),
    Glob(Glob),
    /// Each reader has a process of its own. With the program, and a hash of its arguments and variables.
    Program(Reader, Str, u64),
}

impl Topic {
    /// The same, with its path starting at `project`.
    pub fn under(self, project: &Path) -> Self {
        match self {
            Self::File(path) => Self::File(project.join(path)),
            Self::Folder(path) => Self::Folder(project.join(path)),
            Self::Glob(glob) => Self::Glob(Glob { pattern: project.join(glob.pattern), ..glob }),
            Self::Program(..) => self,
        }
    }

    /// Whether a write to this file could matter to it.
    pub fn covers(&self, file: &Path) -> bool {
        match self {
            Self::File(own) => own == file,
            Self::Folder(own) => file.starts_with(own),
            Self::Glob(glob) => glob.matcher().is_ok_and(|matcher| file.ancestors().any(|it| matcher.finds(it))),
            Self::Program(..) => false,
        }
    }
}

impl fmt::Display for Topic {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::File(path) => write!(f, "the file {}", path.display()),
            Self::Folder(path) => write!(f, "the names in {}", path.display()),
            Self::Glob(glob) => write!(f, "the files {}", glob.pattern.display()),
            Self::Program(_, program, _) => write!(f, "the output of {program}"),
        }
    }
}

/// Whoever knows which passes have subscribed to what.
pub trait Audience: Send + Sync {
    /// `cause` is for people. A change that a pass has made itself is not told to that `author`.
    fn tell(&self, topic: &Topic, cause: &str, author: Option<&Reader>);

    fn listens_to(&self, topic: &Topic) -> bool;
}

pub struct Sensors {
    pub files: Files,
    pub programs: Programs,
}

impl Sensors {
    /// Nothing is started until a pass needs it. Relative paths start at `project`, and `scratch` is a folder of the daemon's.
    pub fn new(project: &Path, scratch: &Path, audience: Arc<dyn Audience>) -> Self {
        Self { files: Files::new(project, scratch, audience.clone()), programs: Programs::new(audience) }
    }

    /// For a topic that has lost its last listener. It may have found another since.
    pub fn release(&self, topic: Topic) {
        if matches!(topic, Topic::Program(..)) { self.programs.release(&topic) } else { self.files.release(topic) }
    }
}
