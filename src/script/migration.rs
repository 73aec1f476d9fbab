//! Keeps a script from an object that was stored under another schema, unless its `migrate` brings that up to date.

use super::controller::Script;
use super::error::{ErrorClass, ScriptError};
use super::host::retried_or_thrown;
use super::options::Wake;
use super::pass::with;
use super::value::{ScriptResult, to_map};
use crate::kinds::Kind;
use crate::object::{FieldError, Map, Object, patch};
use crate::store::{Op, Purpose, Query, Store, Write};

const MOST_NAMED: usize = 3;

/// Where a stored object differs from what the script may take for granted.
pub fn misfits(store: &Store, script: &Script, kind: &Kind, stored: &Object) -> Vec<FieldError> {
    // A script for every kind knows no schema. On a cluster, others' kinds are the API server's to judge.
    let is_held_to_it = script.controls.kind.is_some() && (script.controls.describes_kind || !store.is_remote());
    if is_held_to_it { kind.misfits(stored) } else { Vec::new() }
}

fn summary(errors: &[FieldError]) -> String {
    let more = (errors.len() > MOST_NAMED).then(|| format!("and {} more", errors.len() - MOST_NAMED));
    errors.iter().take(MOST_NAMED).map(ToString::to_string).chain(more).collect::<Vec<_>>().join("; ")
}

/// Has the pass woken by any change to its object, whatever the script's `wake` says.
pub fn set_aside(script: &Script, errors: &[FieldError]) -> ScriptResult<ScriptError> {
    with(|pass| pass.subject().map(|subject| pass.subscribe(&Query::one(&subject.key), &Wake::Always)))?;
    let diagnostic = script.at_controls(format!("the stored object no longer fits its schema: {}", summary(errors)));
    let diagnostic = diagnostic
        .hint("change the object, or give the script a migration")
        .note("until then it gets no pass, and its children stay");
    Ok(ScriptError::new(ErrorClass::Misfit, diagnostic))
}

/// Whether `migrate` is to be called for an object that fits.
pub fn is_of_old_version(kind: &Kind, stored: &Object) -> bool {
    stored["apiVersion"] != kind.api_version.as_str()
        && kind.to_stored(stored.clone())["apiVersion"] != stored["apiVersion"]
}

/// Stores what `migrate` makes of the object, and makes that the pass's object.
pub fn migrate(script: &Script, stored: Object) -> ScriptResult<()> {
    let returned = script.call("migrate", stored.clone())?;
    let mut new = to_map(&returned).map_err(|_| "`migrate` must return the object; end it with the object")?;
    new = patch::merge(&Map::new(), &new);
    with(|pass| {
        let (kind, key) = pass.subject().map(|subject| (subject.kind.clone(), subject.key.clone()))?;
        new.set("apiVersion", &kind.api_version);
        new.set_or_remove("status", &stored["status"]);
        new.set_at(&["metadata", "resourceVersion"], &stored.metadata()["resourceVersion"]);
        let errors = kind.misfits(&Object(new.clone()));
        if !errors.is_empty() {
            pass.subscribe(&Query::one(&key), &Wake::Always);
            return Err(format!("what `migrate` returns does not fit the schema: {}", summary(&errors)).into());
        }
        let write = Write::new(kind, &key.namespace, &key.name, Op::Replace(new), &pass.writer);
        let migrated =
            pass.send(Write { purpose: Purpose::Migration, ..write }, None)?.map_err(retried_or_thrown)?.object;
        pass.subject.iter_mut().for_each(|it| (it.object, it.latest) = (migrated.clone(), migrated.clone()));
        Ok(())
    })
}
