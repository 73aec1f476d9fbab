//! Deletes the objects that have left the folder, once the folder proves it.

use std::cmp::Reverse;
use std::time::Duration;

use super::apply::{self, apply_order};
use super::inventory::Record;
use super::report::{Action, Change, Remark};
use super::{FileState, Folder};
use crate::object::{KindId, ObjectKey, Str};

/// Editors and `git checkout` put a file back within this time.
pub const GRACE: Duration = Duration::from_secs(2);
/// Objects that keep vanishing put off each other's deletion, so that a slow `rm -r` is seen whole; but only so long.
const LONGEST_GRACE: Duration = Duration::from_secs(10);

const CONFIRM: &str = "to delete it, run `setpoint confirm`";

/// An object of the inventory that no file defines.
pub struct Orphan {
    vanished: Duration,
    state: PruneState,
}

enum PruneState {
    /// Nothing has spoken against deletion since this time.
    Scheduled(Duration),
    /// It takes a repair of the folder to know.
    Blocked(String),
    Unconfirmed(String),
}

impl Folder {
    /// Judges each object that no file defines. Those of a file with a fault are in its care, and no orphans.
    pub(super) fn find_orphans(&mut self, now: Duration) {
        let mut before = std::mem::take(&mut self.orphans);
        let incomplete: Vec<_> = self.files.iter().filter(|(_, file)| file.is_incomplete()).collect();
        let unclaimed = self.inventory.iter().filter(|(key, _)| !self.defined_in.contains_key(key));
        let orphans =
            unclaimed.filter(|(_, record)| !self.files.get(&record.file).is_some_and(FileState::is_incomplete));
        let judged = orphans.map(|(key, record)| {
            let known = before.remove(key).unwrap_or(Orphan { vanished: now, state: PruneState::Scheduled(now) });
            let state = match (self.objection(key, record, known.vanished, &incomplete), known.state) {
                (Some(objection), _) => objection,
                (None, PruneState::Scheduled(since)) => PruneState::Scheduled(since),
                (None, _) => PruneState::Scheduled(now),
            };
            (key.clone(), Orphan { vanished: known.vanished, state })
        });
        self.orphans = judged.collect();
    }

    fn objection(
        &self,
        key: &ObjectKey,
        record: &Record,
        vanished: Duration,
        incomplete: &[(&Str, &FileState)],
    ) -> Option<PruneState> {
        let is_above =
            |folder: &&Str| record.file.strip_prefix(folder.as_str()).is_some_and(|rest| rest.starts_with('/'));
        if !record.hold.is_empty() {
            return Some(PruneState::Unconfirmed(record.hold.to_string()));
        }
        if let Some(link) = self.listing.dangling.iter().find(is_above) {
            return Some(PruneState::Unconfirmed(format!("the link {link} leads nowhere")));
        }
        if let Some((folder, _)) = self.listing.unlisted.iter().find(|(folder, _)| !folder.is_empty()) {
            return Some(PruneState::Unconfirmed(format!("it may be in {folder}, which cannot be listed")));
        }
        if let Some((name, _)) =
            incomplete.iter().find(|(_, file)| file.may_have_gained(&key.name, vanished.saturating_sub(GRACE)))
        {
            return Some(PruneState::Blocked(format!("it may have moved into {name}; fix or remove that file")));
        }
        // Deleting these deletes all that is in them, the objects of broken files included.
        if key.kind == KindId::NAMESPACE || key.kind == KindId::CUSTOM_RESOURCE_DEFINITION {
            let is_inside = |other: &ObjectKey| match self.store.kinds().by_id(other.kind) {
                _ if key.kind == KindId::NAMESPACE => other.namespace == key.name,
                kind => kind.is_some_and(|kind| format!("{}.{}", kind.plural, kind.id.group()) == key.name.as_str()),
            };
            let is_broken = |name: &Str| self.files.get(name).is_some_and(|file| !file.errors.is_empty());
            if let Some((other, record)) =
                self.inventory.iter().find(|(other, record)| is_broken(&record.file) && is_inside(other))
            {
                return Some(PruneState::Blocked(format!("{other} would go with it; fix or remove {}", record.file)));
            }
        }
        None
    }

    fn free_orphans(&self) -> impl Iterator<Item = (&ObjectKey, Duration)> {
        self.orphans.iter().filter_map(|(key, orphan)| match orphan.state {
            PruneState::Scheduled(since) => Some((key, since)),
            _ => None,
        })
    }

    /// When the next deletion is due.
    pub(super) fn prune_time(&self) -> Option<Duration> {
        let times = || self.free_orphans().map(|(_, since)| since);
        Some((times().max()? + GRACE).min(times().min()? + LONGEST_GRACE))
    }

    pub(super) fn prune(&mut self, now: Duration, changes: &mut Vec<Change>) {
        if self.prune_time().is_none_or(|due| now < due) || !self.being_written.is_empty() {
            return;
        }
        match self.reason_to_hold_all() {
            Some(reason) => {
                for key in self.free_orphans().map(|(key, _)| key.clone()).collect::<Vec<_>>() {
                    self.inventory.update(&key, |record| record.hold = reason.into());
                }
                self.find_orphans(now);
            }
            None => {
                let due = self.free_orphans().filter(|(_, since)| *since + GRACE <= now);
                self.delete(due.map(|(key, _)| key.clone()).collect(), changes);
            }
        }
    }

    /// Such a hold lasts, as a folder that is being filled again proves nothing either.
    fn reason_to_hold_all(&self) -> Option<&'static str> {
        let mut files = self.free_orphans().filter_map(|(key, _)| Some(&self.inventory.get(key)?.file));
        let were_several = files.next().is_some_and(|first| files.any(|file| file != first));
        if self.listing.unlisted.iter().any(|(folder, _)| folder.is_empty()) {
            Some("the folder was missing or could not be listed")
        } else if were_several && self.defined_in.is_empty() {
            Some("the folder was suddenly empty")
        } else {
            None
        }
    }

    /// Carries out the deletions that wait for the user's word.
    pub fn confirm(&mut self) -> Vec<Change> {
        let emptied = self.reason_to_hold_all().is_some();
        let confirmed = self.orphans.iter().filter(|(_, orphan)| match orphan.state {
            PruneState::Scheduled(_) => emptied,
            PruneState::Blocked(_) => false,
            PruneState::Unconfirmed(_) => true,
        });
        let mut changes = Vec::new();
        self.delete(confirmed.map(|(key, _)| key.clone()).collect(), &mut changes);
        changes
    }

    fn delete(&mut self, mut keys: Vec<ObjectKey>, changes: &mut Vec<Change>) {
        keys.sort_by_key(|key| (Reverse(apply_order(key.kind)), key.clone()));
        for key in keys {
            let Some(record) = self.inventory.get(&key).cloned() else { continue };
            match apply::delete(&self.store, &key, &record) {
                Ok(deleted) => {
                    self.inventory.forget(&key);
                    self.orphans.remove(&key);
                    changes.extend(deleted.then_some(Change { action: Action::Deleted, key, file: record.file }));
                }
                Err(refusal) => {
                    self.orphans
                        .entry(key)
                        .and_modify(|orphan| orphan.state = PruneState::Blocked(refusal.to_string()));
                }
            }
        }
    }

    /// The deletions that are held, and those that are about to happen.
    pub(super) fn orphan_remarks(&self) -> (Vec<Remark>, Vec<Remark>) {
        let (mut held, mut pending) = (Vec::new(), Vec::new());
        for (key, orphan) in &self.orphans {
            let file = &self.inventory.get(key).map(|record| self.shown(&record.file)).unwrap_or_default();
            match &orphan.state {
                PruneState::Scheduled(_) => {
                    pending.push(Remark::new(key, file, "it has left the folder and is about to be deleted"))
                }
                PruneState::Blocked(reason) => held.push(Remark::new(key, file, reason)),
                PruneState::Unconfirmed(reason) => held.push(Remark::new(key, file, format!("{reason}; {CONFIRM}"))),
            }
        }
        (held, pending)
    }
}
