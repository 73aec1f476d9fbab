//! Deletes the objects that have left the folder, after a grace and unless something holds them.

use std::cmp::Reverse;
use std::path::Path;
use std::time::Duration;

use foldhash::HashMap;

use super::apply::apply_order;
use super::holds::{Hold, Until};
use super::removal::{self, Removal};
use super::report::{Change, Remark, Report};
use super::{FileState, Folder, cascade, shown};
use crate::object::ObjectKey;

/// Editors and `git checkout` put a file back within this time.
pub const GRACE: Duration = Duration::from_secs(2);
/// Each object that vanishes puts off the deletion of the others, so that a slow `rm -r` is seen as one change. No
/// deletion is put off for longer than this.
const LONGEST_GRACE: Duration = Duration::from_secs(10);

/// An object of the inventory that no file defines.
pub struct Orphan {
    /// When it was first missed.
    vanished: Duration,
    /// Whether the folder defined other objects too, just before that.
    had_company: bool,
    state: PruneState,
}

enum PruneState {
    /// Its grace began at this time.
    Scheduled(Duration),
    Held(Hold),
}

impl Folder {
    /// An object whose file has a fault is no orphan: the file keeps what it last defined.
    pub(super) fn find_orphans(&mut self, now: Duration) {
        let before = std::mem::take(&mut self.orphans);
        let undefined = self.inventory.iter().filter(|(key, _)| !self.defined_in.contains_key(key));
        let orphans =
            undefined.filter(|(_, record)| !self.files.get(&record.file).is_some_and(FileState::is_incomplete));
        let orphans: HashMap<_, _> =
            orphans.map(|(key, _)| (key.clone(), before.get(key).map_or(now, |known| known.vanished))).collect();
        let mut holds = self.holds(&orphans);
        for (key, vanished) in orphans {
            let state = match (
                holds.remove(&key).or_else(|| self.held_by_rule(&key)),
                before.get(&key).map(|known| &known.state),
            ) {
                (Some(hold), _) => PruneState::Held(hold),
                (None, Some(PruneState::Scheduled(since))) => PruneState::Scheduled(*since),
                (None, _) => PruneState::Scheduled(now),
            };
            let had_company = before.get(&key).map_or(self.last_defined > 1, |known| known.had_company);
            self.orphans.insert(key, Orphan { vanished, had_company, state });
        }
        self.last_defined = self.defined_in.len();
    }

    fn held_by_rule(&self, key: &ObjectKey) -> Option<Hold> {
        let live = removal::live_object(&self.store, key, self.inventory.get(key)?)?;
        let ruling = removal::delete(&self.store, key, &live, true).err()?.ruling?;
        let fault =
            ruling.denials.first().filter(|_| Removal::of_itself(&self.store, key, &live) == Removal::Delete)?;
        Some(Hold::new(Until::Mended, format!("its deletion is refused by {fault}")))
    }

    fn scheduled(&self) -> impl Iterator<Item = (&ObjectKey, Duration)> {
        self.orphans.iter().filter_map(|(key, orphan)| match orphan.state {
            PruneState::Scheduled(since) => Some((key, since)),
            PruneState::Held(_) => None,
        })
    }

    fn held(&self, until: Until) -> impl Iterator<Item = &ObjectKey> {
        let is_held = move |orphan: &Orphan| matches!(&orphan.state, PruneState::Held(hold) if hold.until == until);
        self.orphans.iter().filter(move |(_, orphan)| is_held(orphan)).map(|(key, _)| key)
    }

    /// When the next deletion is due.
    pub(super) fn prune_time(&self) -> Option<Duration> {
        let times = || self.scheduled().map(|(_, since)| since);
        Some((times().max()? + GRACE).min(times().min()? + LONGEST_GRACE))
    }

    pub(super) fn prune(&mut self, now: Duration, changes: &mut Vec<Change>) {
        if self.prune_time().is_none_or(|due| now < due) || !self.being_written.is_empty() {
            return;
        }
        match self.reason_to_hold_all() {
            Some(reason) => {
                let keys = self.scheduled().map(|(key, _)| key).chain(self.held(Until::Unused));
                for key in keys.cloned().collect::<Vec<_>>() {
                    self.inventory.update(&key, |record| record.hold = reason.into());
                }
                self.find_orphans(now);
            }
            None => {
                let due = self.scheduled().filter(|(_, since)| *since + GRACE <= now);
                self.remove(due.map(|(key, _)| key.clone()).collect(), changes);
            }
        }
    }

    /// Such a hold is saved in the inventory, as a folder that is being filled again proves nothing either.
    fn reason_to_hold_all(&self) -> Option<&'static str> {
        let leaving = || self.scheduled().map(|(key, _)| key).chain(self.held(Until::Unused));
        if self.listing.unlisted.iter().any(|(folder, _)| folder.is_empty()) {
            Some("the folder was missing or could not be listed")
        } else if self.defined_in.is_empty()
            && leaving().count() > 1
            && leaving().any(|key| self.orphans[key].had_company)
        {
            Some("the folder was suddenly empty")
        } else {
            None
        }
    }

    /// Carries out the deletions that wait for `setpoint confirm`, or are about to.
    pub fn confirm(&mut self) -> Vec<Change> {
        let is_emptied = self.reason_to_hold_all().is_some();
        let about_to_be_held = self.scheduled().map(|(key, _)| key).filter(|_| is_emptied);
        let mut changes = Vec::new();
        self.remove(self.held(Until::Confirmed).chain(about_to_be_held).cloned().collect(), &mut changes);
        changes
    }

    fn remove(&mut self, mut keys: Vec<ObjectKey>, changes: &mut Vec<Change>) {
        keys.sort_by_key(|key| (Reverse(apply_order(key.kind)), key.clone()));
        let decide = |key: &ObjectKey| {
            let live = removal::live_object(&self.store, key, self.inventory.get(key)?)?;
            Some((Removal::of(&self.store, key, &live), live))
        };
        let removals: Vec<_> = keys.iter().map(decide).collect();
        let deleted = removals.iter().flatten().filter(|(removal, _)| *removal == Removal::Delete);
        let marked = cascade::mark_claims(&self.store, &deleted.map(|(_, live)| live.clone()).collect::<Vec<_>>());
        for (key, removal) in keys.into_iter().zip(removals) {
            let carry_out =
                |()| removal.map_or(Ok(None), |(removal, live)| removal.carry_out(&self.store, &key, &live));
            match marked.clone().and_then(carry_out) {
                Ok(action) => {
                    let file = self.inventory.get(&key).map(|record| record.file.clone()).unwrap_or_default();
                    self.inventory.forget(&key);
                    self.orphans.remove(&key);
                    changes.extend(action.map(|action| Change { action, key, file }));
                }
                Err(refusal) => {
                    let hold = Hold::new(Until::Mended, refusal);
                    self.orphans.entry(key).and_modify(|orphan| orphan.state = PruneState::Held(hold));
                }
            }
        }
    }

    pub(super) fn report_orphans(&self, report: &mut Report) {
        let mut in_use = Vec::new();
        for (key, orphan) in &self.orphans {
            let Some(record) = self.inventory.get(key) else { continue };
            let root = if record.former_root.is_empty() { &*self.root } else { Path::new(record.former_root.as_str()) };
            let (list, reason) = match &orphan.state {
                PruneState::Scheduled(_) => {
                    (&mut report.pending, "it has left the folder and is about to be deleted".into())
                }
                PruneState::Held(Hold { until: Until::Confirmed, reason }) => {
                    (&mut report.held, format!("{reason}; to delete it, run `setpoint confirm`"))
                }
                PruneState::Held(Hold { until: Until::Unused, reason }) => (&mut in_use, reason.clone()),
                PruneState::Held(Hold { until: Until::Mended, reason }) => (&mut report.held, reason.clone()),
            };
            list.push(Remark::new(key, &shown(root, &record.file), reason));
        }
        // Not among the held ones, which fail `status --wait`: a rollout may be about to replace the Pod.
        in_use.sort();
        report.waiting.extend(in_use);
    }
}
