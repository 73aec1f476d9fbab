//! Applies the dirty files: each whole or not at all, and what others depend on first.

use std::collections::{BTreeMap, VecDeque};

use foldhash::{HashMap, HashSet};

use super::apply::{self, Applied, ApplyOrder, Mode, Rejection, apply_order};
use super::file::{MOST_ERRORS, ParsedFile};
use super::inventory::Inventory;
use super::manifest::Manifest;
use super::report::{Action, Change, Remark};
use super::source_text::locate_fault;
use super::{Folder, side_by_side};
use crate::kinds::Kind;
use crate::object::{KindId, ObjectKey, Str};
use crate::store::{Fault, Query, Store};

const CONSEQUENCE: &str = "nothing in this file is applied until it is fixed; what it defined stays as it was";

/// Reads a file by its name. None means that it is gone.
type Reader<'a> = &'a (dyn Fn(&Folder, &Str) -> Option<ParsedFile> + Sync);

/// An object to apply: its file's name, the number of its document, and itself.
type Pending = (Str, usize, Manifest);

impl Folder {
    pub(super) fn apply_dirty(&mut self, read: Reader) -> Vec<Change> {
        let mut changes = Vec::new();
        loop {
            let mut parsed_files = self.read_dirty(read);
            let made = self.apply_parsed(&mut parsed_files);
            let broken: Vec<Str> = parsed_files
                .iter()
                .filter(|(_, parsed)| !parsed.file.errors.is_empty())
                .map(|(name, _)| name.clone())
                .collect();
            for (name, ParsedFile { mut file, .. }) in parsed_files {
                file.errors.truncate(MOST_ERRORS);
                file.errors.last_mut().into_iter().for_each(|error| error.notes.push(CONSEQUENCE.into()));
                self.files.insert(name, file);
            }
            let others_may_follow = made.iter().any(|change| apply_order(change.key.kind) <= ApplyOrder::Policy);
            self.retry_denied_on(made.iter().map(|change| &change.key));
            let redefined = made
                .iter()
                .filter(|it| it.key.kind == KindId::CUSTOM_RESOURCE_DEFINITION && it.action == Action::Updated);
            for kind in
                redefined.filter_map(|change| Kind::defined_by(&self.store.get(&change.key)?)).collect::<Vec<_>>()
            {
                self.mark_files_of_kind(kind.id);
            }
            changes.extend(made);
            if !broken.is_empty() {
                changes.extend(self.restore_last_good(&broken));
            }
            if others_may_follow {
                self.retry();
            }
            if self.dirty.is_empty() {
                return changes;
            }
        }
    }

    /// Reads the dirty files, and each other file that defines an object that one of them defines or did define.
    fn read_dirty(&mut self, read: Reader) -> BTreeMap<Str, ParsedFile> {
        let (mut parsed_files, mut revisited) = (BTreeMap::new(), HashSet::default());
        let mut read_ahead = self.read_side_by_side(read);
        while let Some(name) = self.dirty.pop_first() {
            if self.being_written.contains(&name) {
                // Without a stamp it is read once the writer is done, even if it then looks unchanged.
                self.files.entry(name).and_modify(|file| file.stamp = None);
                continue;
            }
            if parsed_files.contains_key(&name) {
                continue;
            }
            let mut parsed = read_ahead.remove(&name).unwrap_or_else(|| read(self, &name));
            let before = self.files.remove(&name).unwrap_or_default();
            let defines = parsed.as_ref().map_or(&[][..], |parsed| &parsed.file.defines);
            self.forget_definitions(&name, &before.defines);
            for key in before.defines.iter().chain(defines) {
                // Once for each object, or a thousand copies of a file would take a million steps.
                if self.defined_in.contains_key(key) && revisited.insert(key.clone()) {
                    self.mark_files_of(key);
                }
            }
            defines.iter().for_each(|key| self.defined_in.entry(key.clone()).or_default().push(name.clone()));
            if let Some(parsed) = &mut parsed {
                parsed.file.carry_over(before);
            }
            parsed_files.extend(parsed.map(|parsed| (name, parsed)));
        }
        self.set_settings_aside(&mut parsed_files);
        parsed_files
    }

    /// Reads the dirty files on every core, if there are many. Those that it leaves out are still to be read.
    fn read_side_by_side(&self, read: Reader) -> HashMap<Str, Option<ParsedFile>> {
        let names: Vec<&Str> = self.dirty.difference(&self.being_written).collect();
        let threads = side_by_side::threads_for(names.len());
        if threads == 1 {
            return HashMap::default();
        }
        let read_all = |names: &[&Str]| names.iter().map(|it| ((*it).clone(), read(self, it))).collect::<Vec<_>>();
        side_by_side::map(names.chunks(names.len().div_ceil(threads)).collect(), read_all)
            .into_iter()
            .flatten()
            .collect()
    }

    pub(super) fn forget_definitions(&mut self, name: &Str, defined: &[ObjectKey]) {
        for key in defined {
            let Some(files) = self.defined_in.get_mut(key) else { continue };
            files.retain(|file| file != name);
            if files.is_empty() {
                self.defined_in.remove(key);
            }
        }
    }

    /// Marks as dirty the files that define an object.
    pub(super) fn mark_files_of(&mut self, key: &ObjectKey) {
        self.dirty.extend(self.defined_in.get(key).into_iter().flatten().cloned());
    }

    fn apply_parsed(&mut self, parsed_files: &mut BTreeMap<Str, ParsedFile>) -> Vec<Change> {
        let mut queue = Vec::new();
        for (name, parsed) in parsed_files.iter_mut() {
            let manifests = std::mem::take(&mut parsed.manifests);
            self.check(name, parsed, &manifests);
            if parsed.file.errors.is_empty() {
                queue.extend(manifests.into_iter().map(|(number, manifest)| (name.clone(), number, manifest)));
            }
        }
        queue.sort_by_key(|(_, _, manifest)| apply_order(manifest.key.kind));
        let threads = if self.any_order { side_by_side::threads_for(parsed_files.len()) } else { 1 };
        let is_early = |(.., manifest): &Pending| threads == 1 || apply_order(manifest.key.kind) < ApplyOrder::Other;
        let mut late = queue.split_off(queue.partition_point(is_early));
        // A quota lets in whatever comes first, and a policy may take any object as its parameter.
        if queue.iter().any(|(.., it)| [KindId::RESOURCE_QUOTA, KindId::POLICY_BINDING].contains(&it.key.kind)) {
            queue.append(&mut late);
        }
        let mut changes = apply_queue(&self.store, &mut self.inventory, parsed_files, queue);
        if !late.is_empty() {
            changes.append(&mut self.apply_side_by_side(parsed_files, late, threads));
        }
        changes
    }

    /// `queue` is in the order of its files.
    fn apply_side_by_side(
        &mut self,
        files: &mut BTreeMap<Str, ParsedFile>,
        mut queue: Vec<Pending>,
        threads: usize,
    ) -> Vec<Change> {
        let firsts: Vec<Str> = files.keys().step_by(files.len().div_ceil(threads)).cloned().collect();
        let take = |first: &Str| {
            let queue = queue.split_off(queue.partition_point(|(name, ..)| name < first));
            (self.inventory.split_off(queue.iter().map(|(.., it)| &it.key)), files.split_off(first), queue)
        };
        let shares: Vec<_> = firsts.iter().rev().map(take).collect();
        let (store, mut changes) = (&self.store, Vec::new());
        let apply = |(mut inventory, mut files, queue)| {
            (apply_queue(store, &mut inventory, &mut files, queue), inventory, files)
        };
        for (mut made, inventory, mut share) in side_by_side::map(shares, apply).into_iter().rev() {
            changes.append(&mut made);
            self.inventory.append(inventory);
            files.append(&mut share);
        }
        changes
    }

    /// Finds the file's errors before any of it is written.
    fn check(&mut self, name: &Str, parsed: &mut ParsedFile, manifests: &[(usize, Manifest)]) {
        // A lone object needs no dry run, as its write is all or nothing.
        let needs_dry_run = manifests.len() > 1 || !parsed.file.errors.is_empty();
        let mut seen = HashSet::default();
        for (number, manifest) in manifests {
            let key = &manifest.key;
            if let Some(other) = self.defined_in.get(key).into_iter().flatten().find(|file| *file != name) {
                let message = format!("{key} is defined in both {} and {}", parsed.source.file, self.shown(other));
                parsed.add_name_error(*number, message, "remove or rename one of them");
            } else if !seen.insert(key) {
                parsed.add_name_error(
                    *number,
                    format!("{key} is defined twice in this file"),
                    "remove or rename one of them",
                );
            } else if needs_dry_run
                && let Err(rejection) = apply::put(&self.store, &mut self.inventory, manifest, name, Mode::DryRun)
                && !matches!(&rejection, Rejection::Denied(ruling) if self.changes_any(manifests, key, &ruling.reads))
            {
                reject(parsed, *number, manifest, &rejection);
            }
        }
    }

    /// Whether applying the file's other objects would change what one of these reads finds. If so, a rule's verdict in a
    /// dry run proves nothing.
    fn changes_any(&self, manifests: &[(usize, Manifest)], judged: &ObjectKey, reads: &[Query]) -> bool {
        let is_new = |it: &Manifest| self.inventory.get(&it.key).is_none_or(|record| record.applied != it.object);
        let is_read = |it: &Manifest| it.key != *judged && reads.iter().any(|read| read.may_find(&it.key));
        !reads.is_empty() && manifests.iter().any(|(_, manifest)| is_read(manifest) && is_new(manifest))
    }

    /// An object that is deleted while its file is broken comes back as it last was.
    fn restore_last_good(&mut self, broken: &[Str]) -> Vec<Change> {
        let lost = self
            .inventory
            .iter()
            .filter(|(_, record)| record.uid.is_empty() && broken.binary_search(&record.file).is_ok());
        let manifests = lost.filter_map(|(key, record)| {
            let kind = self.store.kinds().find(record.applied["apiVersion"].str(), record.applied["kind"].str())?;
            Some((record.file.clone(), Manifest { kind, key: key.clone(), object: record.applied.clone() }))
        });
        let mut manifests: Vec<_> = manifests.collect();
        manifests.sort_by_key(|(_, manifest)| (apply_order(manifest.key.kind), manifest.key.clone()));
        let mut changes = Vec::new();
        for (file, manifest) in manifests {
            let effect = apply::put(&self.store, &mut self.inventory, &manifest, &file, Mode::Write);
            let action = effect.ok().and_then(|effect| effect.action);
            changes.extend(action.map(|action| Change { action, key: manifest.key.clone(), file: file.clone() }));
        }
        changes
    }
}

fn apply_queue(
    store: &Store,
    inventory: &mut Inventory,
    parsed_files: &mut BTreeMap<Str, ParsedFile>,
    queue: Vec<Pending>,
) -> Vec<Change> {
    let mut changes = Vec::new();
    let (mut first_tries, mut queue) = (queue.len(), VecDeque::from(queue));
    while let Some((name, number, manifest)) = queue.pop_front() {
        let is_first_try = first_tries > 0;
        first_tries = first_tries.saturating_sub(1);
        let Some(parsed) = parsed_files.get_mut(&name).filter(|parsed| parsed.file.errors.is_empty()) else {
            continue;
        };
        match apply::put(store, inventory, &manifest, &name, Mode::Write) {
            Ok(Applied { action, waits, is_name_taken, warnings }) => {
                parsed.add_rule_warnings(number, &manifest.key, &warnings);
                let change = |action| Change { action, key: manifest.key.clone(), file: name.clone() };
                changes.extend(action.map(change));
                if let Some(reason) = waits {
                    // Otherwise the owner could not be pruned, if this object is what replaces it.
                    if !is_name_taken {
                        parsed.file.note_unresolved(&manifest.key.name);
                    }
                    parsed.file.waiting.push(Remark::new(&manifest.key, &parsed.source.file, reason));
                }
            }
            // What the rule read may be among the objects that are still to come.
            Err(Rejection::Denied(ruling)) if is_first_try && !ruling.reads.is_empty() => {
                queue.push_back((name, number, manifest));
            }
            Err(rejection) => reject(parsed, number, &manifest, &rejection),
        }
    }
    changes
}

fn reject(parsed: &mut ParsedFile, number: usize, manifest: &Manifest, rejection: &Rejection) {
    let key = &manifest.key;
    if let Rejection::Denied(ruling) = rejection {
        let reads = parsed.file.denied_on.get_or_insert_default();
        reads.extend(ruling.reads.iter().filter(|read| !reads.contains(read)).cloned().collect::<Vec<_>>());
    }
    parsed.add_errors(number, |source, document| {
        let placed = |errors: &[_]| {
            errors.iter().map(|error| source.field_error(&document.node, key, error)).collect::<Vec<_>>()
        };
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
            Rejection::Denied(ruling) => {
                let placed = |fault: &Fault| {
                    source.error(locate_fault(&document.node, &fault.path), format!("{key} is refused by {fault}"))
                };
                ruling.denials.iter().map(placed).collect()
            }
            Rejection::Refused(reason) => vec![source.error(document.node.at, format!("{key} is refused: {reason}"))],
        }
    });
}
