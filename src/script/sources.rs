//! The texts of scripts: the built-in ones, and over them those of the user's folder.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use include_dir::{Dir, include_dir};

use super::layers::Layer;
use super::layout::{self, Layout};
use crate::object::Diagnostic;

static BUILT_IN: Dir = include_dir!("$CARGO_MANIFEST_DIR/controllers");

const LARGEST_FILE: u64 = 1 << 20;
const DEEPEST_FOLDER: usize = 8;
/// The built-ins that the first release lacked. A user's script may have had such a name before, and for another kind.
const LATER_BUILT_INS: [&str; 7] =
    ["alert", "file", "limitrange", "pod-security", "stack", "statefulset-name", "webhookrequest"];
/// After the name of a built-in that runs beside a user's script of its name.
pub const SHADOWED: &str = ".built-in";

/// Starts the line that `setpoint controllers eject` puts at the end of a copy.
pub const EJECTED: &str = "// Ejected from Setpoint ";

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Origin {
    BuiltIn,
    /// A user's file that differs from the built-in of its name.
    Replacement,
    /// A built-in with a user's `EXTENDS` over it.
    Extension,
    User,
}

impl Origin {
    pub fn name(self) -> &'static str {
        match self {
            Self::BuiltIn => "built-in",
            Self::Replacement => "replaces built-in",
            Self::Extension => "extends built-in",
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
    /// What the files say of themselves, as of the last change to `own`.
    layout: Layout,
    /// Whether they are compiled so as to note the lines that run.
    pub is_covered: bool,
    /// Where the paths in Apps and Files start, if that is known: above the manifests folder.
    pub project: Option<PathBuf>,
}

impl Sources {
    pub fn empty(folder: &Path) -> Self {
        let here = std::env::current_dir().unwrap_or_default();
        let inside = folder.strip_prefix(here).ok().filter(|inside| inside.file_name().is_some());
        Self { folder: inside.unwrap_or(folder).into(), ..Self::default() }
    }

    pub fn for_manifests(self, manifests: &Path) -> Self {
        Self { project: std::path::absolute(manifests).ok().and_then(|it| Some(it.parent()?.into())), ..self }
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
        Ok(sources.with_unsaved([]))
    }

    /// The built-ins with these files over them.
    pub fn with_only(&self, files: impl IntoIterator<Item = (String, String)>) -> Self {
        Self { folder: self.folder.clone(), ..Self::default() }.with_unsaved(files)
    }

    /// With these texts in place of what is on disk.
    pub fn with_unsaved(&self, files: impl IntoIterator<Item = (String, String)>) -> Self {
        let mut sources = self.clone();
        sources.own.extend(files.into_iter().map(|(path, text)| (path, Ok(text))));
        sources.layout =
            Layout::of(sources.own.iter().map(|(path, text)| (path.as_str(), text.as_deref().unwrap_or(""))));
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
        let is_hidden = LATER_BUILT_INS.contains(&name) && self.origin(&self.path_of(name)) == Origin::Replacement;
        is_hidden.then(|| format!("{name}{SHADOWED}"))
    }

    pub fn origin(&self, path: &str) -> Origin {
        match Self::built_in(path) {
            _ if self.layout.extensions.values().any(|target| target == path) && !self.replaces(path) => {
                Origin::Extension
            }
            _ if self.replaces(path) => Origin::Replacement,
            Some(_) => Origin::BuiltIn,
            None => Origin::User,
        }
    }

    /// Whether the user has a file at a built-in's path that is neither an unchanged copy nor an extension.
    fn replaces(&self, path: &str) -> bool {
        let differs = |(own, ours): (&Result<String, String>, &str)| own.as_deref().map(without_mark) != Ok(ours);
        self.own.get(path).zip(Self::built_in(path)).is_some_and(differs) && !self.layout.extensions.contains_key(path)
    }

    /// The file that this one's `EXTENDS` names, or else itself.
    pub fn target_of<'a>(&'a self, path: &'a str) -> &'a str {
        self.layout.extensions.get(path).map_or(path, String::as_str)
    }

    /// The texts that make up a file, the lowest first. A user's module lies over the built-in of its name, and each
    /// `EXTENDS` over that. Empty if there is no such file.
    pub fn layers(&self, path: &str) -> Result<Vec<Layer>, Diagnostic> {
        let own = |path: &str| {
            let layer = |text| Layer::new(path, self.label(path), text, self.origin(path) == Origin::BuiltIn);
            self.text(path).transpose().map(|text| text.map(layer))
        };
        let extending = self.layout.extensions.iter().filter(|(_, target)| *target == path).map(|(path, _)| path);
        let built_in = Self::built_in(path).map(|text| Layer::new(path, format!("built-in/{path}"), text.into(), true));
        let mut layers = Vec::from_iter(match self.origin(path) {
            Origin::BuiltIn | Origin::User if !self.layout.extensions.contains_key(path) => own(path)?,
            Origin::Replacement if !path.contains('/') => None,
            _ => built_in,
        });
        layers.extend(if self.replaces(path) { own(path)? } else { None });
        for path in extending.filter(|_| Self::built_in(path).is_some()) {
            layers.extend(own(path)?.map(|layer| Layer { is_built_in: false, extends: true, ..layer }));
        }
        Ok(layers)
    }

    /// The file that an `import` in `importer` means. A package's own files come first.
    pub fn imported(&self, importer: &str, given: &str) -> String {
        let path = layout::file_named(given);
        let inside = self.layout.package_of(importer).map(|package| format!("{package}/{path}"));
        self.target_of(&inside.filter(|inside| self.own.contains_key(inside)).unwrap_or(path)).to_owned()
    }

    /// The folder of the package that a file is in.
    pub fn package_of<'a>(&self, path: &'a str) -> Option<&'a str> {
        self.layout.package_of(path)
    }

    /// Of a controller's main file.
    pub fn path_of(&self, name: &str) -> String {
        self.layout.packaged.get(name).cloned().unwrap_or_else(|| format!("{name}.rhai"))
    }

    /// Whether any of the user's files changes what a built-in does.
    pub fn changes_built_ins(&self) -> bool {
        self.own_paths().any(|path| Self::built_in(self.target_of(path)).is_some())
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
        // A file whose `EXTENDS` names nothing stays, so that its error is told.
        let is_apart = |path: &&str| Self::built_in(path).is_some() || Self::built_in(self.target_of(path)).is_none();
        let at_top = self.paths().into_iter().filter(is_apart).filter_map(|path| path.strip_suffix(".rhai"));
        let mut names: Vec<_> =
            at_top.filter(is_controller).chain(self.layout.packaged.keys().map(String::as_str)).collect();
        names.sort_unstable();
        names
    }
}

/// A copy as it was before `eject` marked it.
pub fn without_mark(text: &str) -> &str {
    let mark = text.rfind(EJECTED).filter(|at| text[*at..].lines().count() == 1 && text[..*at].ends_with("\n\n"));
    mark.map_or(text, |at| &text[..at - 1])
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
