//! Files to desired objects: read a folder of manifests, apply what changed, prune what left. Depends on `store`.
//!
//! `Folder::sync` is one step: scan, apply the files that changed, prune. It is told the time, so tests own the clock.
//! `Follower` calls it on notifications and by the real clock.

mod apply;
mod apply_files;
mod blame;
mod cascade;
mod drift;
mod exported;
mod file;
mod follow;
mod foreign;
mod health;
mod holds;
mod ignore;
mod ineffective;
mod inventory;
mod manifest;
mod paths;
pub mod portable;
mod prune;
mod removal;
mod report;
mod scan;
mod settings;
mod side_by_side;
mod source_text;
mod store_changes;
mod sync;
#[cfg(test)]
mod tests;
mod watch;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::Duration;

use foldhash::HashMap;

pub use blame::{blame, blame_unsaved, invalid_apps};
pub use drift::{Drift, drift};
pub use follow::Follower;
pub use foreign::import_heading;
pub use health::{HealthReport, Unhealthy, health_report};
pub use paths::{logical_path, shell_directory};
pub use report::{Action, Change, Remark, Report};
pub use watch::{Places, Watch};

use self::file::{FileState, ParsedFile};
use self::foreign::Foreign;
use self::inventory::Inventory;
use self::prune::Orphan;
use self::scan::Listing;
use self::source_text::SourceText;
pub use crate::object::FILE_ANNOTATION;
use crate::object::{Diagnostic, ObjectKey, Str};
use crate::store::Store;
use crate::textfile::{self as text, dotenv};

/// What an editor holds of files in place of what is on disk, by their names relative to the folder.
pub type Unsaved = BTreeMap<String, String>;

/// The manifests folder, as last seen. Files go by their names relative to `root`.
struct Folder {
    store: Store,
    root: PathBuf,
    /// What was applied from which file. It alone outlives the daemon.
    inventory: Inventory,
    /// What the last scan found on disk.
    listing: Listing,
    /// Each file as it was last read.
    files: BTreeMap<Str, FileState>,
    /// The inverse of each file's `defines`. More than one file for an object is an error.
    defined_in: HashMap<ObjectKey, Vec<Str>>,
    /// Files to read and apply again.
    dirty: BTreeSet<Str>,
    /// Files that a program has open for writing. They are not read, and nothing is pruned, until it is done.
    being_written: BTreeSet<Str>,
    /// The objects of the inventory that have left the folder, and are not deleted yet.
    orphans: HashMap<ObjectKey, Orphan>,
    /// How many objects the folder defined when orphans were last looked for.
    last_defined: usize,
    unsaved: Unsaved,
    /// Whether the objects that nothing depends on may be applied side by side. Only a check leaves their order to chance.
    any_order: bool,
    before_applying: Box<dyn Fn() + Send + Sync>,
}

/// Applies a folder once, and prunes without a grace. Returns what changed, and what kept the rest from being applied.
pub fn apply_folder(store: &Store, root: &Path) -> (Vec<Change>, Report) {
    let mut folder = Folder::open(store, root);
    let mut changes = folder.sync(Duration::ZERO, Vec::new);
    folder.prune(prune::GRACE, &mut changes);
    (changes, folder.report())
}

/// As `apply_folder` to a store that has seen no folder, with some files as an editor holds them. Where the
/// scripts' rules allow `any_order`, many files are applied on every core.
pub fn apply_for_check(store: &Store, root: &Path, unsaved: &Unsaved, any_order: bool) -> Report {
    let mut folder = Folder { unsaved: unsaved.clone(), any_order, ..Folder::new(store, root, Inventory::unsaved()) };
    folder.sync(Duration::ZERO, Vec::new);
    folder.report()
}

/// Applies YAML as if it were a file called `name`, all of it or nothing. It prunes nothing and is not remembered.
/// An object that would have to wait, as for its kind, is an error here.
pub fn apply_text(store: &Store, name: &str, text: &str) -> Result<Vec<Change>, Vec<Diagnostic>> {
    let mut folder = Folder::new(store, Path::new(""), Inventory::transient());
    folder.dirty.insert(name.into());
    let source = || SourceText { file: name.into(), text: text.into() };
    let changes = folder.apply_dirty(&|_, _| Some(ParsedFile::parse(source(), None, store.kinds(), Duration::ZERO)));
    let Report { mut errors, waiting, .. } = folder.report();
    errors.extend(waiting.iter().map(|wait| Diagnostic::new(name, format!("{}: {}", wait.object, wait.reason))));
    if errors.is_empty() { Ok(changes) } else { Err(errors) }
}

/// A file of the folder at `root`, as the user would name it.
fn shown(root: &Path, name: &str) -> String {
    let root = root.strip_prefix(".").unwrap_or(root);
    let path = if name.is_empty() { Path::new(".").join(root) } else { root.join(name) };
    path.display().to_string()
}

impl Folder {
    fn open(store: &Store, root: &Path) -> Self {
        let mut inventory = Inventory::load(store);
        inventory.enter(root);
        Self::new(store, root, inventory)
    }

    fn new(store: &Store, root: &Path, inventory: Inventory) -> Self {
        Self {
            store: store.clone(),
            root: root.into(),
            last_defined: inventory.iter().count(),
            inventory,
            listing: Listing::default(),
            files: BTreeMap::new(),
            defined_in: HashMap::default(),
            dirty: BTreeSet::new(),
            being_written: BTreeSet::new(),
            orphans: HashMap::default(),
            unsaved: Unsaved::new(),
            any_order: false,
            before_applying: Box::new(|| {}),
        }
    }

    fn shown(&self, name: &str) -> String {
        shown(&self.root, name)
    }

    /// A chart or a Compose file has errors as a manifest, and one line takes the place of them all.
    fn report_foreign_files(&self, report: &mut Report) {
        for (path, foreign) in &self.listing.foreign {
            let shown = path.strip_prefix(".").unwrap_or(path);
            let covered = if *foreign == Foreign::Chart { shown.parent().unwrap_or(shown) } else { shown };
            let replaced = report.errors.extract_if(.., |error| Path::new(&error.file).starts_with(covered)).count();
            let notice = foreign.notice(shown.display().to_string());
            if replaced > 0 {
                report.errors.push(notice);
            } else if !self.listing.files.values().any(|listed| listed.path == *path) {
                report.warnings.push(notice);
            }
        }
    }

    fn report(&self) -> Report {
        let open = self.being_written.iter();
        let pending = open.map(|name| Remark::new(self.shown(name), "", "it is still being written")).collect();
        let files = || self.files.values().filter(|file| !file.holds_settings);
        let mut report = Report {
            files: files().count(),
            objects: self.defined_in.len(),
            errors: files().flat_map(|file| file.errors.iter().cloned()).collect(),
            warnings: files().flat_map(|file| file.warnings.iter().cloned()).collect(),
            waiting: files().flat_map(|file| file.waiting.iter().cloned()).collect(),
            held: Vec::new(),
            pending,
            disk_fault: self.store.disk_fault().map(|refusal| refusal.message),
        };
        for (name, error) in &self.listing.unlisted {
            let error = Diagnostic::new(self.shown(name), format!("cannot list this folder: {error}"));
            let is_absent = name.is_empty() && !self.root.exists();
            match self.inventory.iter().next() {
                None if is_absent => report.warnings.push(error.note("create it, or name another with --manifests")),
                _ => report.errors.push(error.note("what it defined stays as it was")),
            }
        }
        self.report_foreign_files(&mut report);
        self.report_orphans(&mut report);
        report.held.sort();
        report.pending.sort();
        report
    }
}
