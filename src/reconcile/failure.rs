//! Shows a script's failure on its object: as an Event, and on a custom kind also as a condition while it lasts.

use crate::object::{KindId, Object, ObjectKey, Value, condition};
use crate::script::Script;
use crate::script::pass::PassOutcome;
use crate::store::{Event, Store, Subresource};

const CONDITION: &str = "ReconcileFailed";

pub fn warn(store: &Store, script: &Script, about: &Object, reason: &str, message: &str) {
    // An Event about an Event would get a pass of its own, and fail in turn.
    if about["kind"] == KindId::EVENT.name() {
        tracing::warn!("{}: {message}", script.name);
    } else {
        store.record(Event { about, is_warning: true, reason, message, source: &script.name });
    }
}

pub fn show(store: &Store, script: &Script, key: &ObjectKey, object: &Object, outcome: &PassOutcome) {
    let is_ours = |condition: &Value| {
        condition["type"] == CONDITION
            && condition["message"].str().split_once(": ").is_some_and(|(name, _)| script.has_had_name(name))
    };
    let message = match outcome {
        PassOutcome::Failed(error) => Some(error.diagnostic.to_string()),
        PassOutcome::Done if is_ours(object.condition(CONDITION)) => None,
        _ => return,
    };
    if let Some(message) = &message {
        warn(store, script, object, "ReconcileError", message);
    }
    if !store
        .kinds()
        .by_id(key.kind)
        .is_some_and(|kind| kind.is_custom && kind.has_status && kind.has_status_field("conditions"))
    {
        return;
    }
    let change = |held: &mut Object| {
        let old = held.condition(CONDITION).clone();
        // Of several controllers that fail on one object, the first keeps the condition.
        if held.uid() != object.uid() || !(old.is_null() || is_ours(&old)) {
            return;
        }
        match &message {
            Some(message) => {
                let message = format!("{}: {message}", script.name);
                let failed =
                    map! { "message": message, "reason": "ReconcileError", "status": "True", "type": CONDITION };
                held.set_condition(failed, store.now());
            }
            None if old.is_null() => {}
            None => condition::remove(held.child("status"), CONDITION),
        }
    };
    if let Err(refusal) = store.update(key, Subresource::Status, &script.name, change) {
        tracing::debug!("can't show the failure on {key}: {refusal}");
    }
}
