//! Why an object that has left the folder is not deleted yet.

use std::time::Duration;

use foldhash::{HashMap, HashSet};

use super::apply::{ApplyOrder, apply_order};
use super::cascade::{self, Fate};
use super::inventory::Record;
use super::prune::GRACE;
use super::removal::{self, Removal};
use super::{FileState, Folder};
use crate::kinds::pod::is_finished;
use crate::object::{Filter, KindId, Object, ObjectKey, Str};
use crate::store::Query;

/// What ends a hold. Of several holds on one object, the last in this order counts.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Until {
    /// The user runs `setpoint confirm`.
    Confirmed,
    /// Nothing uses it any longer. Deleted now it would only linger, and keep its file from making it again.
    Unused,
    /// The user mends the folder.
    Mended,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Hold {
    pub until: Until,
    pub reason: String,
}

impl Hold {
    pub fn new(until: Until, reason: impl ToString) -> Self {
        Self { until, reason: reason.to_string() }
    }
}

/// The holds that have been found so far.
#[derive(Default)]
struct Holds(HashMap<ObjectKey, Hold>);

impl Holds {
    fn add(&mut self, key: &ObjectKey, hold: Hold) {
        if self.0.get(key).is_none_or(|known| known.until < hold.until) {
            self.0.insert(key.clone(), hold);
        }
    }

    /// Holds `key` for as long as `other` is held.
    fn add_like(&mut self, key: &ObjectKey, other: &ObjectKey, reason: impl FnOnce() -> String) {
        if let Some(until) = self.0.get(other).map(|hold| hold.until) {
            self.add(key, Hold { until, reason: reason() });
        }
    }
}

impl Folder {
    /// `orphans` has the time at which each left the folder.
    pub(super) fn holds(&self, orphans: &HashMap<ObjectKey, Duration>) -> HashMap<ObjectKey, Hold> {
        let incomplete: Vec<_> = self.files.iter().filter(|(_, file)| file.is_incomplete()).collect();
        let (mut holds, mut doomed) = (Holds::default(), HashSet::default());
        for (key, vanished) in orphans {
            let Some(record) = self.inventory.get(key) else { continue };
            holds.0.extend(self.lack_of_proof(key, record, *vanished, &incomplete).map(|hold| (key.clone(), hold)));
            let live = removal::live_object(&self.store, key, record);
            if live.is_some_and(|live| Removal::of_itself(&self.store, key, &live) == Removal::Delete) {
                doomed.insert(key);
            }
        }
        // A held Namespace keeps its Pods, a Pod its claims, a claim its volume, and a held claim its Namespace.
        self.hold_containers(&doomed, &mut holds);
        for kind in [KindId::PERSISTENT_VOLUME_CLAIM, KindId::PERSISTENT_VOLUME] {
            doomed.iter().filter(|key| key.kind == kind).for_each(|key| self.hold_if_used(key, &doomed, &mut holds));
        }
        self.hold_containers(&doomed, &mut holds);
        holds.0
    }

    /// Why the folder can't prove that the object is gone from it.
    fn lack_of_proof(
        &self,
        key: &ObjectKey,
        record: &Record,
        vanished: Duration,
        incomplete: &[(&Str, &FileState)],
    ) -> Option<Hold> {
        let is_above =
            |folder: &&Str| record.file.strip_prefix(folder.as_str()).is_some_and(|rest| rest.starts_with('/'));
        if !record.hold.is_empty() {
            return Some(Hold::new(Until::Confirmed, &record.hold));
        }
        if let Some(link) = self.listing.dangling.iter().find(is_above) {
            return Some(Hold::new(Until::Confirmed, format!("the link {link} leads nowhere")));
        }
        if let Some((folder, _)) = self.listing.unlisted.iter().find(|(folder, _)| !folder.is_empty()) {
            return Some(Hold::new(Until::Confirmed, format!("it may be in {folder}, which cannot be listed")));
        }
        let (name, _) =
            incomplete.iter().find(|(_, file)| file.may_have_gained(key, vanished.saturating_sub(GRACE)))?;
        Some(Hold::new(Until::Mended, format!("it may have moved into {name}; fix or remove that file")))
    }

    /// Deleting a Namespace or a definition deletes all that is in it, so it waits for whatever of the folder's stays.
    fn hold_containers(&self, doomed: &HashSet<&ObjectKey>, holds: &mut Holds) {
        if !doomed.iter().any(|key| apply_order(key.kind) == ApplyOrder::Container) {
            return;
        }
        let defined = self.defined_in.iter().filter_map(|(key, files)| Some((key, files.first()?)));
        let mut known: Vec<_> = defined.chain(self.inventory.iter().map(|(key, record)| (key, &record.file))).collect();
        // So that each sync names the same object.
        known.sort();
        for (key, file) in known {
            for container in cascade::containers(&self.store, key).filter(|container| doomed.contains(container)) {
                let remedy = match self.files.get(file) {
                    Some(state) if !state.errors.is_empty() => format!("fix or remove {file}"),
                    Some(state) if state.is_incomplete() || self.defined_in.contains_key(key) => {
                        format!("put it back, or remove that object from {file} too")
                    }
                    _ => {
                        holds.add_like(&container, key, || format!("{key} would go with it, and is held"));
                        continue;
                    }
                };
                holds.add(&container, Hold::new(Until::Mended, format!("{key} would go with it; {remedy}")));
            }
        }
    }

    fn hold_if_used(&self, key: &ObjectKey, doomed: &HashSet<&ObjectKey>, holds: &mut Holds) {
        for user in self.users_of(key) {
            let reason = || format!("it has left the folder, and is deleted once {user} no longer uses it");
            match cascade::fate(&self.store, &user, &|key, _| doomed.contains(key)) {
                Fate::Stays => holds.add(key, Hold::new(Until::Unused, reason())),
                Fate::DeletedWith(owner) => {
                    holds.add_like(key, &owner, || format!("{user} uses it, and {owner} is held"))
                }
                Fate::Leaving => {}
            }
        }
    }

    /// The running Pods that mount a claim, or the claim that is bound to a volume.
    fn users_of(&self, key: &ObjectKey) -> Vec<ObjectKey> {
        let (query, path) = match key.kind {
            KindId::PERSISTENT_VOLUME => (Query::all(KindId::PERSISTENT_VOLUME_CLAIM), "spec.volumeName"),
            _ => (Query::all(KindId::POD).in_namespace(&key.namespace), "spec.volumes.persistentVolumeClaim.claimName"),
        };
        let query = query.filtered(Filter::from_map(&map! { (path): &key.name }).expect("the paths are written here"));
        let is_active =
            |it: &&Object| query.kind != KindId::POD || !it["spec"]["nodeName"].is_empty() && !is_finished(it);
        self.store.list(&query).iter().filter(is_active).map(|user| user.key(query.kind)).collect()
    }
}
