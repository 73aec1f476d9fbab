//! Which scripts should be running, given what is in the folder now and what worked before.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::controller::{Script, load};
use super::definition::define_kinds;
use super::renames;
use super::sources::Sources;
use crate::object::{Diagnostic, Map, Str};
use crate::store::Store;

/// The notes that keep each user's controller's last good texts, so that they outlast a restart.
const LAST_GOOD: &str = "scripts";

pub struct Entry {
    /// The script that runs, which is an earlier one if there is an error.
    pub script: Option<Arc<Script>>,
    pub error: Option<Diagnostic>,
}

#[derive(Default)]
pub struct ScriptSet {
    pub entries: BTreeMap<Str, Entry>,
}

impl ScriptSet {
    /// What follows from these sources. Scripts that have not changed are the same `Arc`s as here.
    pub fn updated(&self, store: &Store, sources: &Sources, wanted: impl Fn(&str) -> bool) -> Self {
        let (mut entries, mut all) = (BTreeMap::new(), load(sources, wanted));
        forget_gone(store, sources);
        renames::give_former_names(store, &mut all, |name| store.note(LAST_GOOD, name).is_none());
        for (name, loaded) in all {
            let running = self.entries.get(&name).and_then(|entry| entry.script.clone());
            let entry = match loaded {
                Ok(script) => {
                    Entry { script: running.filter(|old| old.is_same(&script)).or(Some(script)), error: None }
                }
                Err(error) => {
                    Entry { script: running.or_else(|| last_good(store, sources, &name)), error: Some(error) }
                }
            };
            entries.insert(name, entry);
        }
        let mut script_set = Self { entries };
        for (name, error) in define_kinds(store, &script_set.scripts()) {
            let fallback = self.entries.get(&name).and_then(|entry| entry.script.clone());
            if let Some(entry) = script_set.entries.get_mut(&name) {
                entry.script = fallback.or_else(|| last_good(store, sources, &name));
                entry.error.get_or_insert(error);
            }
        }
        script_set.remember(store);
        script_set
    }

    /// The users' files as they last worked, for a folder that can't be read.
    pub fn last_sources(store: &Store, folder: &std::path::Path) -> Sources {
        let kept = store.notes(LAST_GOOD);
        let files = kept.iter().flat_map(|(_, files)| files.entries());
        Sources::empty(folder).with_only(files.map(|(path, text)| (path.to_string(), text.str().to_owned())))
    }

    pub fn scripts(&self) -> Vec<Arc<Script>> {
        self.entries.values().filter_map(|entry| entry.script.clone()).collect()
    }

    pub fn errors(&self) -> Vec<Diagnostic> {
        Diagnostic::in_order(self.entries.values().filter_map(|entry| entry.error.clone()))
    }

    fn remember(&self, store: &Store) {
        for (name, entry) in &self.entries {
            if let (Some(script), None) = (&entry.script, &entry.error) {
                let own = script.unit.all_layers().filter(|layer| !layer.is_built_in);
                let texts: Map = own.map(|file| (&file.path, Str::unique(&file.text))).collect();
                store.set_note(LAST_GOOD, name, (!texts.is_empty()).then(|| texts.into()));
            }
        }
    }
}

fn forget_gone(store: &Store, sources: &Sources) {
    let present = sources.controllers();
    for (name, _) in store.notes(LAST_GOOD).into_iter().filter(|(name, _)| !present.contains(&name.as_str())) {
        last_good(store, sources, &name).iter().for_each(|script| renames::note_gone(store, script));
        store.set_note(LAST_GOOD, &name, None);
    }
}

/// With nothing kept, this is the built-in of that name, if there is one.
fn last_good(store: &Store, sources: &Sources, name: &str) -> Option<Arc<Script>> {
    let kept = store.note(LAST_GOOD, name).unwrap_or_default();
    let sources =
        sources.with_only(kept.entries().iter().map(|(path, text)| (path.to_string(), text.str().to_owned())));
    let mut loaded = load(&sources, |it| it == name);
    renames::recall_former_names(store, &mut loaded);
    loaded.pop()?.1.ok()
}
