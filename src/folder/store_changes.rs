//! What the folder does about changes in the store: it brings deleted objects back, and lets waiting ones in.

use foldhash::HashSet;

use super::apply::{self, ApplyOrder, apply_order};
use super::{FILE_ANNOTATION, Folder};
use crate::object::{KindId, Object, ObjectKey, Str};
use crate::store::{Change, Query};

/// Whether `Folder::handle_changes` may have a use for the change.
pub fn matters(change: &Change) -> bool {
    let kind = change.key.kind;
    match (&change.old, &change.new) {
        (Some(old), None) => old.annotation(FILE_ANNOTATION).is_some() || kind != KindId::POD && kind != KindId::EVENT,
        _ if apply_order(kind) > ApplyOrder::Policy => false,
        (Some(old), Some(new)) => kind == KindId::RESOURCE_QUOTA || old["spec"] != new["spec"],
        (None, _) => true,
    }
}

impl Folder {
    /// Marks as dirty the files that may have to be applied again after these changes.
    pub(super) fn handle_changes(&mut self, changes: &[std::sync::Arc<Change>]) {
        for change in changes {
            let Some(old) = &change.old else { continue };
            if change.key.kind == KindId::HORIZONTAL_POD_AUTOSCALER {
                self.take_back_replicas(old);
            }
            if change.new.is_none() {
                self.handle_deletion(&change.key, old);
            } else if change.key.kind == KindId::CUSTOM_RESOURCE_DEFINITION {
                self.mark_files_of_kind(KindId::new(old["spec"]["group"].str(), old["spec"]["names"]["kind"].str()));
            }
        }
        self.retry_denied_on(changes.iter().map(|change| &change.key));
        if changes.iter().any(|change| apply_order(change.key.kind) == ApplyOrder::Container) {
            self.retry();
        } else if changes.iter().any(|change| apply_order(change.key.kind) == ApplyOrder::Policy) {
            self.retry_waiting();
        }
    }

    fn handle_deletion(&mut self, key: &ObjectKey, old: &Object) {
        if apply::has_expired(key, old, self.store.now())
            && self.inventory.get(key).is_some_and(|it| it.uid == old.uid())
        {
            return;
        }
        if let Some(record) = self.inventory.get(key).filter(|record| record.uid == old.uid()) {
            self.dirty.extend(self.files.contains_key(&record.file).then(|| record.file.clone()));
            self.inventory.update(key, |record| record.uid = Str::default());
        }
        self.mark_files_of(key);
    }

    /// What fitted the kind's old definition may not fit the new one.
    pub(super) fn mark_files_of_kind(&mut self, kind: KindId) {
        let files = self.defined_in.iter().filter(|(key, _)| key.kind == kind).flat_map(|(_, files)| files);
        self.dirty.extend(files.cloned());
    }

    /// Once no autoscaler is left for an object, its file's `replicas` counts as newly written.
    fn take_back_replicas(&mut self, autoscaler: &Object) {
        let target = &autoscaler["spec"]["scaleTargetRef"];
        let Some(kind) = self.store.kinds().named(target["kind"].str()) else { return };
        let key = ObjectKey::new(kind.id, autoscaler.namespace(), target["name"].str());
        if self.store.get(&key).is_some_and(|live| !apply::is_autoscaled(&self.store, &key, &live)) {
            self.inventory.update(&key, |record| record.applied.update("spec", |spec| drop(spec.remove("replicas"))));
            self.mark_files_of(&key);
        }
    }

    /// Marks as dirty the files that a new kind or Namespace could help.
    pub(super) fn retry(&mut self) {
        self.dirty.extend(self.files.iter().filter(|(_, file)| file.may_get_further()).map(|(name, _)| name.clone()));
    }

    /// Also those that a rule has refused.
    pub(super) fn retry_waiting(&mut self) {
        let waiting = self.files.iter().filter(|(_, file)| !file.waiting.is_empty() || file.denied_on.is_some());
        self.dirty.extend(waiting.map(|(name, _)| name.clone()));
    }

    /// Marks as dirty the files that a rule has refused after it read one of these objects.
    pub(super) fn retry_denied_on<'a>(&mut self, changed: impl Iterator<Item = &'a ObjectKey> + Clone) {
        let is_changed = |read: &Query| changed.clone().any(|key| read.may_find(key));
        if changed.clone().next().is_some() {
            let denied = self.files.iter().filter(|(_, file)| file.denied_on.iter().flatten().any(is_changed));
            self.dirty.extend(denied.map(|(name, _)| name.clone()));
        }
    }

    /// The kinds that rules read as they refused files.
    pub(super) fn awaited_kinds(&self) -> HashSet<KindId> {
        self.files.values().flat_map(|file| file.denied_on.iter().flatten()).map(|read| read.kind).collect()
    }
}
