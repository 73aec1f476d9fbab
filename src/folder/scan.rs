//! Lists the manifests in a folder, and says what it could not see.

use std::cmp::Reverse;
use std::collections::VecDeque;
use std::ffi::OsStr;
use std::fs::{self, Metadata};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use foldhash::{HashMap, HashSet};

use super::foreign::{self, Foreign};
use super::ignore::{self, Patterns};
use crate::object::Str;
use crate::store::disk;

/// Files and folders of any name. It stops a scan that a link has led into a whole disk.
pub const MAX_ENTRIES: usize = 500_000;

/// A file's device and inode, which are the same through every link.
pub type Inode = (u64, u64);

pub fn inode(about: &Metadata) -> Inode {
    (about.dev(), about.ino())
}

/// A file's size, times and inode, by which a change is found without reading it.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Stamp {
    pub inode: Inode,
    bytes: u64,
    modified: (i64, i64),
    changed: (i64, i64),
    /// File times are coarse, so a second write soon after the first can leave the same stamp.
    is_fresh: bool,
}

impl Stamp {
    fn new(about: &Metadata, now: SystemTime) -> Self {
        let changed = SystemTime::UNIX_EPOCH + Duration::new(about.ctime().unsigned_abs(), about.ctime_nsec() as u32);
        let tick = Duration::from_millis(if about.ctime_nsec() == 0 { 2000 } else { 20 });
        Self {
            inode: inode(about),
            bytes: about.len(),
            modified: (about.mtime(), about.mtime_nsec()),
            changed: (about.ctime(), about.ctime_nsec()),
            is_fresh: now.duration_since(changed).unwrap_or_else(|ahead| ahead.duration()) < tick,
        }
    }

    pub fn of(path: &Path) -> Option<Self> {
        path.metadata().ok().map(|about| Self::new(&about, SystemTime::now()))
    }

    /// Whether a file that had the stamp `before` when it was read is known to be the same now.
    pub fn proves_same(before: Option<Self>, now: Option<Self>) -> bool {
        before == now && !before.is_some_and(|stamp| stamp.is_fresh)
    }
}

pub struct ListedFile {
    pub path: PathBuf,
    /// None for a link that leads nowhere.
    pub stamp: Option<Stamp>,
}

/// Names are relative to the folder.
#[derive(Default)]
pub struct Listing {
    pub files: HashMap<Str, ListedFile>,
    /// Folders that could not be listed. The folder itself has the empty name.
    pub unlisted: Vec<(Str, io::Error)>,
    /// Links that lead nowhere, and so may stand for a folder that is not mounted.
    pub dangling: Vec<Str>,
    /// Every folder in which a change could alter this listing.
    pub folders: Vec<PathBuf>,
    /// The `.setpointignore` files that were followed, and the place of the project's own.
    pub ignore_files: Vec<PathBuf>,
    /// Other tools' files, in the folder or beside it. A chart comes after any that is inside it.
    pub foreign: Vec<(PathBuf, Foreign)>,
}

/// `expected` is about how many files there will be.
pub fn scan(root: &Path, expected: usize) -> Listing {
    let mut scan = Scan {
        now: SystemTime::now(),
        listing: Listing::default(),
        seen: HashSet::default(),
        links: VecDeque::new(),
        entries: 0,
    };
    scan.listing.files.reserve(expected);
    scan.seen.reserve(expected);
    // The project's folder, above the manifests, may have patterns too.
    let project = root.parent().filter(|_| root.file_name().is_some());
    scan.listing.ignore_files.extend(project.map(|project| project.join(ignore::FILE)));
    let above = project.map_or(Ok(Patterns::default()), |project| Patterns::default().with_those_of(project));
    for (project, name) in project.into_iter().flat_map(|project| foreign::AT_THE_TOP.map(|name| (project, name))) {
        let path = project.join(name);
        let is_heeded = path.exists() && above.as_ref().is_ok_and(|patterns| !patterns.skips(&path, false));
        if is_heeded && !foreign::was_imported(name, root) {
            scan.listing.foreign.extend(Foreign::of(name).map(|foreign| (path, foreign)));
        }
    }
    match root.metadata().and_then(|about| Ok((about, above?))) {
        Ok((about, above)) => scan.folder("", root, &about, &above),
        Err(error) => scan.listing.unlisted.push((Str::default(), error)),
    }
    // Links come last, so that a file that is both in the folder and linked to goes by its own name.
    while let Some((name, path, patterns)) = scan.links.pop_front() {
        scan.link(&name, path, &patterns);
    }
    scan.listing.foreign.sort_by_cached_key(|(path, _)| (Reverse(path.components().count()), path.clone()));
    scan.listing
}

struct Scan {
    now: SystemTime,
    listing: Listing,
    seen: HashSet<Inode>,
    links: VecDeque<(String, PathBuf, Patterns)>,
    entries: usize,
}

impl Scan {
    fn folder(&mut self, name: &str, path: &Path, about: &Metadata, above: &Patterns) {
        if self.seen.insert(inode(about))
            && let Err(error) = self.list(name, path, above)
        {
            self.listing.unlisted.push((Str::unique(name), error));
        }
    }

    fn list(&mut self, folder: &str, path: &Path, above: &Patterns) -> io::Result<()> {
        let (mut folders, mut links) = (Vec::new(), Vec::new());
        self.listing.folders.push(path.into());
        let entries = fs::read_dir(path)?;
        let patterns = above.with_those_of(path)?;
        for entry in entries {
            self.entries += 1;
            if self.entries > MAX_ENTRIES {
                return Err(io::Error::other(format!(
                    "there are more than the limit of {MAX_ENTRIES} files and folders"
                )));
            }
            let entry = entry?;
            let own_name = entry.file_name();
            if own_name == ignore::FILE {
                self.listing.ignore_files.push(entry.path());
            }
            let kind = entry.file_type()?;
            let is_folder = || kind.is_dir() || kind.is_symlink() && entry.path().is_dir();
            if is_hidden(&own_name) || patterns.skips(&entry.path(), is_folder()) {
                continue;
            }
            let foreign = own_name.to_str().and_then(Foreign::of).filter(|_| !kind.is_dir());
            self.listing.foreign.extend(foreign.map(|foreign| (entry.path(), foreign)));
            let name = || joined(folder, &own_name);
            match kind {
                kind if kind.is_symlink() => links.push((name(), entry.path())),
                kind if kind.is_dir() && disk::is_state_folder(&entry.path()) => {}
                kind if kind.is_dir() => folders.push((name(), entry.path())),
                _ if is_manifest(&own_name) => match entry.metadata() {
                    Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                    about => self.file(&name(), entry.path(), Some(&about?)),
                },
                _ => {}
            }
        }
        links.sort();
        self.links.extend(links.into_iter().map(|(name, path)| (name, path, patterns.clone())));
        folders.sort();
        for (name, path) in folders {
            match path.metadata() {
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                about => self.folder(&name, &path, &about?, &patterns),
            }
        }
        Ok(())
    }

    fn file(&mut self, name: &str, path: PathBuf, about: Option<&Metadata>) {
        self.seen.extend(about.map(inode));
        let stamp = about.map(|about| Stamp::new(about, self.now));
        self.listing.files.insert(Str::unique(name), ListedFile { path, stamp });
    }

    fn link(&mut self, name: &str, path: PathBuf, patterns: &Patterns) {
        let is_manifest = path.file_name().is_some_and(is_manifest);
        match path.metadata() {
            Ok(about) if about.is_dir() => self.folder(name, &path, &about, patterns),
            Ok(about) if is_manifest && !self.seen.contains(&inode(&about)) => {
                self.listing.folders.extend(path.canonicalize().ok().and_then(|real| Some(real.parent()?.into())));
                self.file(name, path, Some(&about));
            }
            Ok(_) => {}
            Err(_) if is_manifest => self.file(name, path, None),
            Err(_) => self.listing.dangling.push(Str::unique(name)),
        }
    }
}

fn joined(folder: &str, name: &OsStr) -> String {
    let name = name.to_str().map_or_else(|| name.as_bytes().escape_ascii().to_string().into(), std::borrow::Cow::from);
    if folder.is_empty() { name.into() } else { format!("{folder}/{name}") }
}

fn is_hidden(name: &OsStr) -> bool {
    matches!(name.as_bytes(), [b'.' | b'#' | b'~', ..] | b"lost+found" | b"__MACOSX")
}

pub fn is_manifest(name: &OsStr) -> bool {
    let name = name.to_string_lossy().to_ascii_lowercase();
    matches!(name.rsplit_once('.'), Some((stem, "yaml" | "yml" | "json")) if stem != "kustomization")
}
