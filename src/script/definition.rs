//! The kinds that scripts define, which are stored as CustomResourceDefinitions like any other.

use std::sync::Arc;

use super::controller::Script;
use crate::object::{Diagnostic, KindId, Map, Object, ObjectKey, Str, patch};
use crate::store::{Op, Reason, Refusal, Store, Write};

/// On a definition, the controller that it came from.
pub const DEFINED_BY: &str = "setpoint.local/defined-by";
const WRITER: &str = "scripts";

/// The definition of each kind that these scripts control and that is not built in, with the script that gives it.
pub fn definitions(scripts: &[Arc<Script>]) -> Vec<(&Script, Map)> {
    let mut all: Vec<(&Script, Map)> =
        scripts.iter().filter_map(|script| Some((&**script, script.controls.definition.clone()?))).collect();
    // Of the scripts that share a kind, the one that describes it defines it.
    all.sort_by_key(|(script, _)| (script.controls.kind, !script.controls.describes_kind));
    all.dedup_by_key(|(script, _)| script.controls.kind);
    all.iter_mut().for_each(|(script, config)| config.set_at(&["metadata", "annotations", DEFINED_BY], &script.name));
    all
}

/// Defines the kinds that these scripts control and nobody else has defined. Returns each refusal with its script's name.
pub fn define_kinds(store: &Store, scripts: &[Arc<Script>]) -> Vec<(Str, Diagnostic)> {
    let refused = |(script, config): (&Script, Map)| {
        let why = define(store, script, config).err()?;
        Some((script.name.clone(), script.at_controls(format!("can't define the kind: {why}"))))
    };
    definitions(scripts).into_iter().filter_map(refused).collect()
}

fn define(store: &Store, script: &Script, mut config: Map) -> Result<(), Refusal> {
    let definitions = store.kind(KindId::CUSTOM_RESOURCE_DEFINITION)?;
    let known = script.controls.kind.and_then(|id| store.kinds().by_id(id));
    let name = config["metadata"]["name"].text();
    let held_as = known.as_ref().map_or(ObjectKey::new(definitions.id, "", &name), |kind| kind.definition_key());
    let held = match store.fetch(&held_as) {
        // A cluster has the kind, and keeps its definition to itself.
        Err(refusal) if refusal.reason == Reason::Forbidden && known.is_some() => return Ok(()),
        outcome => outcome?,
    };
    if let Some(held) = &held {
        let managers = held.metadata()["managedFields"].items();
        let is_ours = managers.iter().all(|entry| entry["manager"] == WRITER || entry["fieldsV1"]["f:spec"].is_null());
        let definer = held.annotation(DEFINED_BY).filter(|_| is_ours);
        keep_stored_versions(&mut config, held);
        let is_installed = store.is_remote() && patch::merge(held, &config) == held.0;
        if is_installed || !definer.is_some_and(|name| script.has_had_name(name) || script.controls.describes_kind) {
            return Ok(());
        }
    }
    match store.write(Write::new(definitions, "", &name, Op::Apply { config, force: true }, WRITER)) {
        Err(refusal) if refusal.reason == Reason::Forbidden && held.is_some() && store.is_remote() => {
            tracing::warn!("the definition {name} differs from {}; apply `setpoint bundle` again", script.unit.label);
            Ok(())
        }
        outcome => outcome.map(drop),
    }
}

/// Objects may still be stored in a version that the script has left behind. It stays in the definition, and is not served.
fn keep_stored_versions(config: &mut Map, held: &Object) {
    for name in held["status"]["storedVersions"].items() {
        if config["spec"]["versions"].item_with("name", name.str()).is_null() {
            let mut version = held["spec"]["versions"].item_with("name", name.str()).clone();
            ["served", "storage"].into_iter().for_each(|flag| version.map_mut().set(flag, false));
            config.child("spec").entry("versions").list_mut().push(version);
        }
    }
}
