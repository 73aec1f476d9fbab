//! File notifications. They only trigger a scan, which finds out what changed. The one fact that is taken from them is
//! which files a program is still writing.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use notify::event::{AccessKind, EventKind, ModifyKind};
use notify::{Config, Event, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};
use parking_lot::Mutex;

use super::scan::{Inode, inode};
use crate::sensors::entries_leading_to;

/// A file that is left open counts as written once it has been still for this long.
const LONGEST_PAUSE: Duration = Duration::from_secs(3);

/// What matters in one watched folder: every entry, or only some names.
#[derive(Clone, PartialEq, Eq, Debug)]
pub enum Interest {
    Everything,
    Names(Vec<OsString>),
}

/// The folders to watch, by their real paths.
#[derive(Default)]
pub struct Places(HashMap<PathBuf, Interest>);

impl Places {
    pub fn add_folder(&mut self, folder: &Path) {
        self.0.extend(folder.canonicalize().ok().map(|real| (real, Interest::Everything)));
    }

    /// Watches for a file or folder to appear, change or be swapped, also by way of a link above it.
    pub fn add_entry(&mut self, path: &Path) {
        for (folder, name) in entries_leading_to(path) {
            if let Interest::Names(names) = self.0.entry(folder).or_insert(Interest::Names(Vec::new())) {
                names.push(name);
            }
        }
    }

    fn cares_for(&self, path: &Path) -> bool {
        self.0.contains_key(path)
            || match path.parent().and_then(|folder| self.0.get(folder)).zip(path.file_name()) {
                Some((Interest::Names(names), name)) => names.iter().any(|wanted| wanted == name),
                _ => true,
            }
    }
}

#[derive(Default)]
struct Shared {
    places: Places,
    /// Files that were written to and not closed yet.
    open: HashMap<PathBuf, Instant>,
    /// Watched folders that were removed or moved, and whose watch is therefore over.
    lost: Vec<PathBuf>,
}

impl Shared {
    /// Whether the event is a reason to scan.
    fn note(&mut self, event: &Event) -> bool {
        let mut matters = event.paths.is_empty();
        for path in event.paths.iter().filter(|path| self.places.cares_for(path)) {
            match event.kind {
                EventKind::Modify(ModifyKind::Data(_)) => {
                    // A log that grows beside the manifests must not cause a scan for each line.
                    matters |= self.open.insert(path.clone(), Instant::now()).is_none();
                    continue;
                }
                EventKind::Access(AccessKind::Close(_)) => drop(self.open.remove(path)),
                EventKind::Remove(_) | EventKind::Modify(ModifyKind::Name(_)) => {
                    self.open.remove(path);
                    self.lost.extend(self.places.0.contains_key(path).then(|| path.clone()));
                }
                _ => {}
            }
            matters = true;
        }
        matters
    }
}

pub struct Watch {
    watcher: notify::Result<RecommendedWatcher>,
    shared: Arc<Mutex<Shared>>,
    watched: HashMap<PathBuf, Inode>,
    failure: Option<String>,
}

impl Watch {
    pub fn new(wake: impl Fn() + Send + 'static) -> Self {
        let shared = Arc::new(Mutex::new(Shared::default()));
        let noted = shared.clone();
        let handler = move |event: notify::Result<Event>| {
            if event.map_or(true, |event| noted.lock().note(&event)) {
                wake();
            }
        };
        // By default opening a file is an event too, and each scan would cause the next.
        let config = Config::default().with_event_kinds(EventKindMask::CORE | EventKindMask::ACCESS_CLOSE);
        Self { watcher: RecommendedWatcher::new(handler, config), shared, watched: HashMap::new(), failure: None }
    }

    /// Watches these places and no others. True if one is new, as it may have changed before the watch began.
    pub fn follow(&mut self, places: Places) -> bool {
        let watcher = match &mut self.watcher {
            Ok(watcher) => watcher,
            Err(error) => {
                self.failure = Some(error.to_string());
                return false;
            }
        };
        let wanted: HashMap<_, _> =
            places.0.keys().filter_map(|path| Some((path.clone(), inode(&path.metadata().ok()?)))).collect();
        let lost = {
            let mut shared = self.shared.lock();
            shared.places = places;
            std::mem::take(&mut shared.lost)
        };
        for (path, _) in self.watched.extract_if(|path, known| wanted.get(path) != Some(known) || lost.contains(path)) {
            // The watch may have ended with its folder.
            watcher.unwatch(&path).ok();
        }
        let before = self.watched.len();
        self.failure = None;
        for (path, inode) in wanted {
            let Entry::Vacant(unwatched) = self.watched.entry(path) else { continue };
            match watcher.watch(unwatched.key(), RecursiveMode::NonRecursive) {
                Ok(()) => _ = unwatched.insert(inode),
                Err(error) if unwatched.key().exists() => self.failure = Some(error.to_string()),
                Err(_) => {}
            }
        }
        self.watched.len() > before
    }

    /// Why some changes will go unannounced.
    pub fn failure(&self) -> Option<&str> {
        self.failure.as_deref()
    }

    /// The files that a program has begun to write and not finished.
    pub fn being_written(&self) -> Vec<Inode> {
        let open = &mut self.shared.lock().open;
        open.retain(|_, last_write| last_write.elapsed() < LONGEST_PAUSE);
        open.keys().filter_map(|path| path.metadata().ok()).map(|about| inode(&about)).collect()
    }
}
