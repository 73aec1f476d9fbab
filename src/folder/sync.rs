//! One sync: scan the folder, find the files that have changed since the last, apply them and prune.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::time::Duration;

use foldhash::HashSet;

use super::Folder;
use super::file::{FileState, ParsedFile};
use super::report::Change;
use super::scan::{Inode, ListedFile, Stamp, is_manifest, scan};
use super::text::ReadError;
use super::watch::Places;
use crate::object::Str;

impl Folder {
    /// `open_files` gives the files that a program is still writing. It is called after the scan, so
    /// that it knows of every write that the scan saw.
    pub(super) fn sync(&mut self, now: Duration, open_files: impl FnOnce() -> Vec<Inode>) -> Vec<Change> {
        let listing = scan(&self.root, self.files.len());
        let open_files = open_files();
        let is_open = |stamp: Option<Stamp>| stamp.is_some_and(|stamp| open_files.contains(&stamp.inode));
        // Half of the patterns would let in what the rest keep out.
        if let Some(patterns) = listing.ignore_files.iter().find(|path| is_open(Stamp::of(path))) {
            self.being_written = [patterns.to_string_lossy().as_ref().into()].into();
            return Vec::new();
        }
        self.listing = listing;
        for (name, path) in self.unsaved.keys().map(|name| (name, self.root.join(name))) {
            if !path.exists() && is_manifest(path.as_os_str()) {
                self.listing.files.insert(name.into(), ListedFile { path, stamp: None });
            }
        }
        let open = self.listing.files.iter().filter(|(_, found)| is_open(found.stamp));
        self.being_written = open.map(|(name, _)| name.clone()).collect();
        let mut still_there = 0;
        for (name, file) in &self.files {
            let Some(found) = self.listing.files.get(name) else {
                self.dirty.insert(name.clone());
                continue;
            };
            still_there += 1;
            let mut is_same = file.stamp.is_some() && Stamp::proves_same(file.stamp, found.stamp);
            for source in &file.settings_files {
                let stamp = Stamp::of(&source.path);
                is_same &= Stamp::proves_same(source.stamp, stamp);
                self.being_written.extend(is_open(stamp).then(|| name.clone()));
            }
            self.dirty.extend((!is_same).then(|| name.clone()));
        }
        if still_there < self.listing.files.len() {
            self.dirty.extend(self.listing.files.keys().filter(|name| !self.files.contains_key(*name)).cloned());
        }
        let mut changes = self.apply_pending(now);
        self.prune(now, &mut changes);
        changes
    }

    /// Applies the dirty files, and deletes nothing: that takes a fresh scan.
    pub(super) fn apply_pending(&mut self, now: Duration) -> Vec<Change> {
        if !self.dirty.is_empty() {
            (self.before_applying)();
        }
        let changes = self.apply_dirty(&|folder, name| folder.read(name, now));
        self.find_orphans(now);
        changes
    }

    fn read(&self, name: &Str, now: Duration) -> Option<ParsedFile> {
        let found = self.listing.files.get(name)?;
        let unsaved = self.unsaved.get(name.as_str());
        let mut parsed = match ParsedFile::read(&found.path, unsaved, self.shown(name), self.store.kinds(), now) {
            Ok(parsed) => parsed,
            Err(ReadError::Io(error)) if error.kind() == ErrorKind::NotFound && !found.path.is_symlink() => {
                return None;
            }
            // Without a stamp it is tried again at each sync, as the cause may lie outside the file.
            Err(error @ ReadError::Io(_)) => return Some(ParsedFile::unread(self.shown(name), &error)),
            Err(error) => ParsedFile::unread(self.shown(name), &error),
        };
        parsed.file.stamp = found.stamp;
        Some(parsed)
    }

    /// A YAML or JSON file that a manifest takes settings from is no manifest itself.
    pub(super) fn set_settings_aside(&mut self, parsed_files: &mut BTreeMap<Str, ParsedFile>) {
        let inode = |stamp: Option<Stamp>| stamp.map(|stamp| stamp.inode);
        let files = self.files.values().chain(parsed_files.values().map(|parsed| &parsed.file));
        let named = files.flat_map(|file| {
            let settings_files = file.settings_files.iter().filter_map(|source| inode(source.stamp));
            settings_files.filter(|source| Some(*source) != inode(file.stamp))
        });
        let named: HashSet<Inode> = named.collect();
        let holds_settings = |file: &FileState| inode(file.stamp).is_some_and(|inode| named.contains(&inode));
        let mistaken = self.files.iter().filter(|(_, file)| file.holds_settings != holds_settings(file));
        self.dirty.extend(mistaken.map(|(name, _)| name.clone()));
        for (name, parsed) in parsed_files.iter_mut().filter(|(_, parsed)| holds_settings(&parsed.file)) {
            let FileState { stamp, settings_files, defines, .. } = std::mem::take(&mut parsed.file);
            self.forget_definitions(name, &defines);
            defines.iter().for_each(|key| self.mark_files_of(key));
            parsed.file = FileState { stamp, settings_files, holds_settings: true, ..FileState::default() };
            parsed.manifests.clear();
        }
    }

    /// The paths to watch: wherever a change could alter what the folder defines.
    pub(super) fn places(&self) -> Places {
        let mut places = Places::default();
        self.listing.folders.iter().for_each(|folder| places.add_folder(folder));
        self.listing.ignore_files.iter().chain([&self.root]).for_each(|path| places.add_entry(path));
        self.files.values().flat_map(|file| &file.settings_files).for_each(|source| places.add_entry(&source.path));
        places
    }
}
