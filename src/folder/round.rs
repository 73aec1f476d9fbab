//! Applies the files that are due: each whole or not at all, and what others depend on first.

use std::collections::BTreeMap;

use foldhash::HashSet;

use super::Folder;
use super::apply::{self, Effect, Mode, Rank, Rejection, rank};
use super::file::{Draft, MOST_ERRORS};
use super::manifest::Manifest;
use super::report::{Change, Remark};
use crate::object::{ObjectKey, Str};

const CONSEQUENCE: &str = "nothing in this file is applied until it is fixed; what it defined stays as it was";

/// Reads a file by its name. None means that it is gone.
type Reader<'a> = &'a dyn Fn(&Folder, &Str) -> Option<Draft>;

impl Folder {
    pub(super) fn apply_due(&mut self, read: Reader) -> Vec<Change> {
        let mut changes = Vec::new();
        loop {
            let mut drafts = self.read_due(read);
            let made = self.apply_drafts(&mut drafts);
            let broken: Vec<Str> = drafts
                .iter()
                .filter(|(_, draft)| !draft.file.errors.is_empty())
                .map(|(name, _)| name.clone())
                .collect();
            for (name, Draft { mut file, .. }) in drafts {
                file.errors.truncate(MOST_ERRORS);
                file.errors.last_mut().into_iter().for_each(|error| error.notes.push(CONSEQUENCE.into()));
                self.files.insert(name, file);
            }
            let others_may_follow = made.iter().any(|change| rank(change.key.kind) <= Rank::Rule);
            changes.extend(made);
            if !broken.is_empty() {
                changes.extend(self.restore_last_good(&broken));
            }
            if others_may_follow {
                self.retry();
            }
            if self.due.is_empty() {
                return changes;
            }
        }
    }

    /// Also reads the files that share an object with one of them, or did so.
    fn read_due(&mut self, read: Reader) -> BTreeMap<Str, Draft> {
        let (mut drafts, mut revisited) = (BTreeMap::new(), HashSet::default());
        while let Some(name) = self.due.pop_first() {
            if self.being_written.contains(&name) {
                // It is read when the writer is done, even if that changes nothing.
                self.files.entry(name).and_modify(|file| file.stamp = None);
                continue;
            }
            if drafts.contains_key(&name) {
                continue;
            }
            let (mut draft, before) = (read(self, &name), self.files.remove(&name).unwrap_or_default());
            let defines = draft.as_ref().map_or(&[][..], |draft| &draft.file.defines);
            self.release(&name, &before.defines);
            for key in before.defines.iter().chain(defines) {
                // Once for each object, or a thousand copies of a file would take a million steps.
                if self.claims.contains_key(key) && revisited.insert(key.clone()) {
                    self.revisit(key);
                }
            }
            defines.iter().for_each(|key| self.claims.entry(key.clone()).or_default().push(name.clone()));
            if let Some(draft) = &mut draft {
                draft.file.succeed(before);
            }
            drafts.extend(draft.map(|draft| (name, draft)));
        }
        self.set_settings_aside(&mut drafts);
        drafts
    }

    pub(super) fn release(&mut self, name: &Str, defined: &[ObjectKey]) {
        for key in defined {
            let Some(files) = self.claims.get_mut(key) else { continue };
            files.retain(|file| file != name);
            if files.is_empty() {
                self.claims.remove(key);
            }
        }
    }

    /// Marks the files that define an object.
    pub(super) fn revisit(&mut self, key: &ObjectKey) {
        self.due.extend(self.claims.get(key).into_iter().flatten().cloned());
    }

    fn apply_drafts(&mut self, drafts: &mut BTreeMap<Str, Draft>) -> Vec<Change> {
        let mut queue = Vec::new();
        for (name, draft) in drafts.iter_mut() {
            let manifests = std::mem::take(&mut draft.manifests);
            self.check(name, draft, &manifests);
            if draft.file.errors.is_empty() {
                queue.extend(manifests.into_iter().map(|(number, manifest)| (name.clone(), number, manifest)));
            }
        }
        queue.sort_by_key(|(_, _, manifest)| rank(manifest.key.kind));
        let mut changes = Vec::new();
        for (name, number, manifest) in queue {
            let Some(draft) = drafts.get_mut(&name).filter(|draft| draft.file.errors.is_empty()) else { continue };
            match apply::put(&self.store, &mut self.ledger, &manifest, &name, Mode::Write) {
                Ok(Effect { action, waits }) => {
                    let change = |action| Change { action, key: manifest.key.clone(), file: name.clone() };
                    changes.extend(action.map(change));
                    if let Some(reason) = waits {
                        draft.file.doubt_name(&manifest.key.name);
                        draft.file.waiting.push(Remark::new(&manifest.key, &draft.sheet.file, reason));
                    }
                }
                Err(rejection) => reject(draft, number, &manifest, &rejection),
            }
        }
        changes
    }

    /// Finds the file's errors before any of it is written.
    fn check(&mut self, name: &Str, draft: &mut Draft, manifests: &[(usize, Manifest)]) {
        // A lone object needs no rehearsal, as its write is all or nothing.
        let rehearse = manifests.len() > 1 || !draft.file.errors.is_empty();
        let mut seen = HashSet::default();
        for (number, manifest) in manifests {
            let key = &manifest.key;
            if let Some(other) = self.claims.get(key).into_iter().flatten().find(|file| *file != name) {
                let message = format!("{key} is defined in both {} and {}", draft.sheet.file, self.shown(other));
                draft.blame_name(*number, message, "remove or rename one of them");
            } else if !seen.insert(key) {
                draft.blame_name(
                    *number,
                    format!("{key} is defined twice in this file"),
                    "remove or rename one of them",
                );
            } else if rehearse
                && let Err(rejection) = apply::put(&self.store, &mut self.ledger, manifest, name, Mode::Rehearse)
            {
                reject(draft, *number, manifest, &rejection);
            }
        }
    }

    /// An object that is deleted while its file is broken comes back as it last was.
    fn restore_last_good(&mut self, broken: &[Str]) -> Vec<Change> {
        let lost = self
            .ledger
            .iter()
            .filter(|(_, record)| record.uid.is_empty() && broken.binary_search(&record.file).is_ok());
        let manifests = lost.filter_map(|(key, record)| {
            let kind = self.store.kinds().find(record.applied["apiVersion"].str(), record.applied["kind"].str())?;
            Some((record.file.clone(), Manifest { kind, key: key.clone(), object: record.applied.clone() }))
        });
        let mut manifests: Vec<_> = manifests.collect();
        manifests.sort_by_key(|(_, manifest)| (rank(manifest.key.kind), manifest.key.clone()));
        let mut changes = Vec::new();
        for (file, manifest) in manifests {
            let effect = apply::put(&self.store, &mut self.ledger, &manifest, &file, Mode::Write);
            let action = effect.ok().and_then(|effect| effect.action);
            changes.extend(action.map(|action| Change { action, key: manifest.key.clone(), file: file.clone() }));
        }
        changes
    }
}

fn reject(draft: &mut Draft, number: usize, manifest: &Manifest, rejection: &Rejection) {
    let key = &manifest.key;
    draft.blame(number, |sheet, document| {
        let placed =
            |errors: &[_]| errors.iter().map(|error| sheet.field_error(&document.node, key, error)).collect::<Vec<_>>();
        match rejection {
            Rejection::Invalid(errors) => placed(errors),
            Rejection::Immutable(errors) => {
                let namespace = if ["", "default"].contains(&key.namespace.as_str()) {
                    String::new()
                } else {
                    format!(" -n {}", key.namespace)
                };
                let command = format!("setpoint delete {} {}{namespace}", key.kind.name().to_lowercase(), key.name);
                let way_out = format!("undo the change, or run `{command}` to have it made anew from this file");
                placed(errors).into_iter().map(|error| error.note(&way_out)).collect()
            }
            Rejection::Refused(reason) => vec![sheet.error(document.node.at, format!("{key} is refused: {reason}"))],
        }
    });
}
