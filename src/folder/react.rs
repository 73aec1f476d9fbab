//! What the folder does about changes in the store: it brings deleted objects back, and lets waiting ones in.

use super::apply::{self, Rank, rank};
use super::{FILE_ANNOTATION, Folder};
use crate::object::{KindId, Object, ObjectKey, Str};
use crate::store::Change;

/// Whether `Folder::notice` may have a use for the change.
pub fn matters(change: &Change) -> bool {
    let kind = change.key.kind;
    match (&change.old, &change.new) {
        (Some(old), None) => old.annotation(FILE_ANNOTATION).is_some() || kind != KindId::POD && kind != KindId::EVENT,
        _ if rank(kind) > Rank::Rule => false,
        (Some(old), Some(new)) => kind == KindId::RESOURCE_QUOTA || old["spec"] != new["spec"],
        (None, _) => true,
    }
}

impl Folder {
    /// Marks the files that the changes give work to.
    pub(super) fn notice(&mut self, changes: &[std::sync::Arc<Change>]) {
        for change in changes {
            let Some(old) = &change.old else { continue };
            if change.key.kind == KindId::HORIZONTAL_POD_AUTOSCALER {
                self.take_back_replicas(old);
            }
            if change.new.is_none() {
                self.notice_deletion(&change.key, old);
            }
        }
        if changes.iter().any(|change| rank(change.key.kind) == Rank::Ground) {
            self.retry();
        } else if changes.iter().any(|change| rank(change.key.kind) == Rank::Rule) {
            self.retry_waiting();
        }
    }

    fn notice_deletion(&mut self, key: &ObjectKey, old: &Object) {
        if apply::has_expired(key, old, self.store.now()) && self.ledger.get(key).is_some_and(|it| it.uid == old.uid())
        {
            return;
        }
        if let Some(record) = self.ledger.get(key).filter(|record| record.uid == old.uid()) {
            self.due.extend(self.files.contains_key(&record.file).then(|| record.file.clone()));
            self.ledger.update(key, |record| record.uid = Str::default());
        }
        self.revisit(key);
    }

    /// Once no autoscaler is left for an object, its file's `replicas` counts as newly written.
    fn take_back_replicas(&mut self, autoscaler: &Object) {
        let target = &autoscaler["spec"]["scaleTargetRef"];
        let Some(kind) = self.store.kinds().named(target["kind"].str()) else { return };
        let key = ObjectKey::new(kind.id, autoscaler.namespace(), target["name"].str());
        if self.store.get(&key).is_some_and(|live| !apply::is_autoscaled(&self.store, &key, &live)) {
            self.ledger.update(&key, |record| record.applied.update("spec", |spec| drop(spec.remove("replicas"))));
            self.revisit(&key);
        }
    }

    /// Marks the files that a new kind or Namespace could help.
    pub(super) fn retry(&mut self) {
        self.due.extend(self.files.iter().filter(|(_, file)| file.may_get_further()).map(|(name, _)| name.clone()));
    }

    pub(super) fn retry_waiting(&mut self) {
        self.due.extend(self.files.iter().filter(|(_, file)| !file.waiting.is_empty()).map(|(name, _)| name.clone()));
    }
}
