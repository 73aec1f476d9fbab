//! Tells a script that was renamed from one that was removed, so that its successor takes over its finalizers and children.

use std::sync::Arc;

use similar::TextDiff;

use super::controller::{Loaded, Script};
use super::pass::Names;
use crate::object::{Str, Value};
use crate::store::Store;

/// By name, each user's controller that is gone: its `kind` and `text`, or else its `successor`.
const GONE: &str = "scripts/gone";
/// How alike two texts must be, as with git.
const LIKENESS: f32 = 0.5;
const LONGEST_COMPARISON: std::time::Duration = std::time::Duration::from_secs(1);

pub fn note_gone(store: &Store, script: &Script) {
    let last = map! { "kind": script.controls.kind_names(), "text": Str::unique(&script.unit.text) };
    store.set_note(GONE, &script.name, script.has_reconcile.then(|| last.into()));
}

/// Gives each script the names that it has had. `is_new` says whether one has not run before.
pub fn give_former_names(store: &Store, loaded: &mut Loaded, is_new: impl Fn(&str) -> bool) {
    for (name, last) in store.notes(GONE) {
        if loaded.iter().any(|(present, _)| *present == name) {
            store.set_note(GONE, &name, None);
        } else if let Some(successor) = successor(loaded, &last, &is_new) {
            store.set_note(GONE, &name, Some(value!({ "successor": &successor })));
            for (earlier, _) in store.notes(GONE).iter().filter(|(_, it)| it["successor"] == name.as_str()) {
                store.set_note(GONE, earlier, Some(value!({ "successor": &successor })));
            }
        }
    }
    recall_former_names(store, loaded);
}

pub fn recall_former_names(store: &Store, loaded: &mut Loaded) {
    let gone = store.notes(GONE);
    for script in loaded.iter_mut().filter_map(|(_, script)| Arc::get_mut(script.as_mut().ok()?)) {
        let former =
            gone.iter().filter(|(name, it)| it["successor"] == script.name.as_str() && !script.has_had_name(name));
        script.names = Names::new(script.names.writers.iter().chain(former.map(|(name, _)| name)).cloned().collect());
    }
}

/// A controller of the same kind with the same text, or else the new one whose text is most alike.
fn successor(loaded: &Loaded, last: &Value, is_new: impl Fn(&str) -> bool) -> Option<Str> {
    let scripts = loaded.iter().filter_map(|(_, script)| script.as_ref().ok());
    let peers =
        scripts.filter(|it| it.has_reconcile && !it.is_built_in() && last["kind"] == it.controls.kind_names().as_str());
    let likeness = |script: &Script| match last["text"].str() {
        text if text == script.unit.text => 1.0,
        text if is_new(&script.name) => {
            TextDiff::configure().timeout(LONGEST_COMPARISON).diff_lines(text, &*script.unit.text).ratio()
        }
        _ => 0.0,
    };
    let best = peers.map(|script| (likeness(script), script)).max_by(|a, b| a.0.total_cmp(&b.0));
    best.filter(|(likeness, _)| *likeness >= LIKENESS).map(|(_, script)| script.name.clone())
}
