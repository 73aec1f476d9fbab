//! Which topics care for which folders, and the notifications for those.

use std::collections::hash_map::Entry;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use foldhash::{HashMap, HashSet};
use notify::{RecommendedWatcher, RecursiveMode, Watcher};

pub type TopicId = u64;

/// A folder by its real path, and the one name in it that matters. With none, all do.
pub type Place = (PathBuf, Option<OsString>);

/// The entries whose change can make `path` appear, change or be swapped, also by way of a link above it.
pub fn entries_leading_to(path: &Path) -> Vec<(PathBuf, OsString)> {
    let Ok(path) = std::path::absolute(path) else { return Vec::new() };
    let steps = path.ancestors().enumerate().filter(|(up, step)| *up == 0 || step.is_symlink() || !step.exists());
    let entry = |step: PathBuf| Some((step.parent()?.canonicalize().ok()?, step.file_name()?.into()));
    steps.map(|(_, step)| step.to_owned()).chain(path.canonicalize().ok()).filter_map(entry).collect()
}

pub struct Watches {
    watcher: RecommendedWatcher,
    folders: HashMap<PathBuf, HashMap<Option<OsString>, HashSet<TopicId>>>,
}

impl Watches {
    pub fn new(watcher: RecommendedWatcher) -> Self {
        Self { watcher, folders: HashMap::default() }
    }

    /// A folder that has just gone is no error, since its going is told by the one above it.
    pub fn add(&mut self, (folder, name): &Place, topic: TopicId) -> Result<(), notify::Error> {
        let names = match self.folders.entry(folder.clone()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => match self.watcher.watch(folder, RecursiveMode::NonRecursive) {
                Ok(()) => new.insert(HashMap::default()),
                Err(_) if !folder.exists() => return Ok(()),
                Err(error) => return Err(error),
            },
        };
        names.entry(name.clone()).or_default().insert(topic);
        Ok(())
    }

    pub fn remove(&mut self, (folder, name): &Place, topic: TopicId) {
        let Some(names) = self.folders.get_mut(folder) else { return };
        if names.get_mut(name).is_some_and(|topics| topics.remove(&topic) && topics.is_empty()) {
            names.remove(name);
        }
        if names.is_empty() {
            self.forget(folder);
        }
    }

    /// For a folder that was removed or moved, so that another of its name gets a watch of its own. Gives its topics.
    pub fn forget(&mut self, folder: &Path) -> Vec<TopicId> {
        let Some(names) = self.folders.remove(folder) else { return Vec::new() };
        // The watch may have ended with its folder.
        _ = self.watcher.unwatch(folder);
        names.into_values().flatten().collect()
    }

    /// The topics that care for this very entry, and those that care for all of its folder.
    pub fn of(&self, path: &Path) -> [Vec<TopicId>; 2] {
        let names = path.parent().and_then(|folder| self.folders.get(folder));
        [path.file_name().map(OsString::from), None]
            .map(|name| names.and_then(|it| it.get(&name)).into_iter().flatten().copied().collect())
    }
}
