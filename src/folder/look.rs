//! One look at the folder: which files have changed since the last.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::time::Duration;

use foldhash::HashSet;

use super::Folder;
use super::file::{Draft, File};
use super::report::Change;
use super::scan::{Inode, Stamp, scan};
use super::text::ReadError;
use super::watch::Places;
use crate::object::Str;

impl Folder {
    /// `open_files` gives the files that a program is still writing. It is asked after the scan, to be the fresher.
    pub(super) fn look(&mut self, now: Duration, open_files: impl FnOnce() -> Vec<Inode>) -> Vec<Change> {
        self.listing = scan(&self.root, self.files.len());
        let open_files = open_files();
        let is_open = |stamp: Option<Stamp>| stamp.is_some_and(|stamp| open_files.contains(&stamp.inode));
        let open = self.listing.files.iter().filter(|(_, found)| is_open(found.stamp));
        self.being_written = open.map(|(name, _)| name.clone()).collect();
        let mut still_there = 0;
        for (name, file) in &self.files {
            let Some(found) = self.listing.files.get(name) else {
                self.due.insert(name.clone());
                continue;
            };
            still_there += 1;
            let mut is_same = file.stamp.is_some() && Stamp::proves_same(file.stamp, found.stamp);
            for source in &file.sources {
                let stamp = Stamp::of(&source.path);
                is_same &= Stamp::proves_same(source.stamp, stamp);
                self.being_written.extend(is_open(stamp).then(|| name.clone()));
            }
            self.due.extend((!is_same).then(|| name.clone()));
        }
        if still_there < self.listing.files.len() {
            self.due.extend(self.listing.files.keys().filter(|name| !self.files.contains_key(*name)).cloned());
        }
        let mut changes = self.catch_up(now);
        self.prune(now, &mut changes);
        changes
    }

    /// Applies the files that are due, and deletes nothing: that takes a fresh scan.
    pub(super) fn catch_up(&mut self, now: Duration) -> Vec<Change> {
        let changes = self.apply_due(&|folder, name| folder.read(name, now));
        self.find_orphans(now);
        changes
    }

    fn read(&self, name: &Str, now: Duration) -> Option<Draft> {
        let found = self.listing.files.get(name)?;
        let mut draft = match Draft::read(&found.path, self.shown(name), self.store.kinds(), now) {
            Ok(draft) => draft,
            Err(ReadError::Io(error)) if error.kind() == ErrorKind::NotFound && !found.path.is_symlink() => {
                return None;
            }
            // Without a stamp it is tried again at each look, as the cause may lie outside the file.
            Err(error @ ReadError::Io(_)) => return Some(Draft::unread(self.shown(name), &error)),
            Err(error) => Draft::unread(self.shown(name), &error),
        };
        draft.file.stamp = found.stamp;
        Some(draft)
    }

    /// A YAML or JSON file that a manifest takes settings from is no manifest itself.
    pub(super) fn set_settings_aside(&mut self, drafts: &mut BTreeMap<Str, Draft>) {
        let inode = |stamp: Option<Stamp>| stamp.map(|stamp| stamp.inode);
        let files = self.files.values().chain(drafts.values().map(|draft| &draft.file));
        let named = files.flat_map(|file| {
            let sources = file.sources.iter().filter_map(|source| inode(source.stamp));
            sources.filter(|source| Some(*source) != inode(file.stamp))
        });
        let named: HashSet<Inode> = named.collect();
        let holds_settings = |file: &File| inode(file.stamp).is_some_and(|inode| named.contains(&inode));
        let mistaken = self.files.iter().filter(|(_, file)| file.holds_settings != holds_settings(file));
        self.due.extend(mistaken.map(|(name, _)| name.clone()));
        for (name, draft) in drafts.iter_mut().filter(|(_, draft)| holds_settings(&draft.file)) {
            let File { stamp, sources, defines, .. } = std::mem::take(&mut draft.file);
            self.release(name, &defines);
            defines.iter().for_each(|key| self.revisit(key));
            draft.file = File { stamp, sources, holds_settings: true, ..File::default() };
            draft.manifests.clear();
        }
    }

    /// Wherever a change could alter what the folder says.
    pub(super) fn places(&self) -> Places {
        let mut places = Places::default();
        self.listing.folders.iter().for_each(|folder| places.add_folder(folder));
        places.add_entry(&self.root);
        self.files.values().flat_map(|file| &file.sources).for_each(|source| places.add_entry(&source.path));
        places
    }
}
