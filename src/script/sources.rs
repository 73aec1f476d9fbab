//! The texts of scripts: the built-in ones, and over them those of the user's folder.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use include_dir::{Dir, include_dir};

use crate::object::Diagnostic;

static BUILT_IN: Dir = include_dir!("$CARGO_MANIFEST_DIR/controllers");

const LARGEST_FILE: u64 = 1 << 20;
const DEEPEST_FOLDER: usize = 8;
/// The built-ins that the first release lacked. A user's script may have had such a name before, and for another kind.
const LATER_BUILT_INS: [&str; 3] = ["limitrange", "pod-security", "statefulset-name"];
/// After the name of a built-in that runs beside a user's script of its name.
pub const SHADOWED: &str = ".built-in";

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Origin {
    BuiltIn,
    /// A user's file that differs from the built-in of its name.
    Replacement,
    User,
}

impl Origin {
    pub fn name(self) -> &'static str {
        match self {
            Self::BuiltIn => "built-in",
            Self::Replacement => "replaces built-in",
            Self::User => "user",
        }
    }
}

/// Paths are relative to the controllers folder, as in `lib/pods.rhai`.
#[derive(Clone, Default, PartialEq, Eq, Debug)]
pub struct Sources {
    /// The folder as messages name it.
    folder: PathBuf,
    /// A file that can't be read is here too, with the reason.
    own: BTreeMap<String, Result<String, String>>,
    /// Whether they are compiled so as to note the lines that run.
    pub is_covered: bool,
}

impl Sources {
    pub fn empty(folder: &Path) -> Self {
        let here = std::env::current_dir().unwrap_or_default();
        let inside = folder.strip_prefix(here).ok().filter(|inside| inside.file_name().is_some());
        Self { folder: inside.unwrap_or(folder).into(), ..Self::default() }
    }

    /// A missing folder holds no scripts; one that can't be read is an error, since it may hold any.
    pub fn read(folder: &Path) -> Result<Self, Diagnostic> {
        let mut sources = Self::empty(folder);
        let is_wanted = |entry: &walkdir::DirEntry| entry.depth() == 0 || !is_hidden(entry.path());
        let walk = walkdir::WalkDir::new(folder).follow_links(true).max_depth(DEEPEST_FOLDER);
        for entry in walk.into_iter().filter_entry(is_wanted) {
            let path = match &entry {
                Ok(entry) if entry.file_type().is_dir() => continue,
                Ok(entry) => entry.path(),
                Err(error) => error.path().unwrap_or(folder),
            };
            let relative = path.strip_prefix(folder).ok().and_then(Path::to_str);
            match (relative.filter(|name| name.ends_with(".rhai") && !is_hidden(path)), &entry) {
                (Some(name), _) => drop(sources.own.insert(name.into(), read_text(path))),
                (None, Err(error)) if error.io_error().is_some_and(|error| error.kind() != io::ErrorKind::NotFound) => {
                    return Err(Diagnostic::new(path.display().to_string(), format!("can't read the folder: {error}")));
                }
                _ => {}
            }
        }
        Ok(sources)
    }

    /// The built-ins with these files over them.
    pub fn with_only(&self, files: impl IntoIterator<Item = (String, String)>) -> Self {
        Self { folder: self.folder.clone(), ..Self::default() }.with_unsaved(files)
    }

    /// With these texts in place of what is on disk.
    pub fn with_unsaved(&self, files: impl IntoIterator<Item = (String, String)>) -> Self {
        let mut sources = self.clone();
        sources.own.extend(files.into_iter().map(|(path, text)| (path, Ok(text))));
        sources
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn own_paths(&self) -> impl Iterator<Item = &str> {
        self.own.keys().map(String::as_str)
    }

    pub fn built_in(path: &str) -> Option<&'static str> {
        BUILT_IN.get_file(path.replace(SHADOWED, ""))?.contents_utf8()
    }

    /// The name under which the built-in that this script of the user's hides can still run.
    pub fn alias_of_shadowed(&self, name: &str) -> Option<String> {
        let is_hidden = LATER_BUILT_INS.contains(&name) && self.origin(&format!("{name}.rhai")) == Origin::Replacement;
        is_hidden.then(|| format!("{name}{SHADOWED}"))
    }

    pub fn origin(&self, path: &str) -> Origin {
        match (self.own.get(path), Self::built_in(path)) {
            (Some(own), Some(ours)) if own.as_deref() != Ok(ours) => Origin::Replacement,
            (_, Some(_)) => Origin::BuiltIn,
            (_, None) => Origin::User,
        }
    }

    /// The file as messages name it.
    pub fn label(&self, path: &str) -> String {
        if self.own.contains_key(path) {
            self.folder.join(path).display().to_string()
        } else {
            format!("built-in/{path}")
        }
    }

    /// `None` if there is no such file.
    pub fn text(&self, path: &str) -> Option<Result<Cow<'static, str>, Diagnostic>> {
        match self.own.get(path) {
            Some(Ok(text)) => Some(Ok(text.clone().into())),
            Some(Err(why)) => Some(Err(Diagnostic::new(self.label(path), why))),
            None => Self::built_in(path).map(|text| Ok(text.into())),
        }
    }

    /// Every file, in order.
    pub fn paths(&self) -> Vec<&str> {
        let ours = BUILT_IN.files().chain(BUILT_IN.dirs().flat_map(Dir::files)).filter_map(|file| file.path().to_str());
        let mut paths: Vec<&str> = ours.filter(|path| path.ends_with(".rhai")).chain(self.own_paths()).collect();
        paths.sort_unstable();
        paths.dedup();
        paths
    }

    /// The names of the controllers, in order.
    pub fn controllers(&self) -> Vec<&str> {
        let is_controller = |name: &&str| !name.contains('/') && !name.ends_with(".test");
        let mut names: Vec<_> =
            self.paths().into_iter().filter_map(|path| path.strip_suffix(".rhai")).filter(is_controller).collect();
        names.sort_unstable();
        names
    }
}

pub fn is_test_file(path: &str) -> bool {
    path.ends_with(".test.rhai")
}

/// Editors keep their lock and swap files under such names.
fn is_hidden(path: &Path) -> bool {
    path.file_name()
        .is_some_and(|name| name.as_encoded_bytes().starts_with(b".") || name.as_encoded_bytes().starts_with(b"#"))
}

fn read_text(path: &Path) -> Result<String, String> {
    let about = path.metadata().map_err(|error| format!("can't read the file: {error}"))?;
    if !about.is_file() || about.len() > LARGEST_FILE {
        return Err(format!("a script must be a plain file of at most {} MiB", LARGEST_FILE >> 20));
    }
    let bytes = std::fs::read(path).map_err(|error| format!("can't read the file: {error}"))?;
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) if !text.contains('\0') => Ok(text.replace("\r\n", "\n")),
        _ => Err("the file is not UTF-8 text; save it as UTF-8".into()),
    }
}
