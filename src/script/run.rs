//! The steps of a pass around the script's own `reconcile` and `finalize`, and how it ends.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use super::controller::Script;
use super::error::ScriptError;
use super::host;
use super::limits::Halt;
use super::pass::{Pass, PassOutcome, Subject, with};
use super::value::ScriptResult;
use crate::kinds::Kind;
use crate::object::{FieldError, Object, ObjectKey};
use crate::store::{Fault, RefusedWrite};

const LONGEST_MESSAGE: usize = 1000;

/// `stored` is the object under `key`.
pub fn run_pass(
    mut pass: Box<Pass>,
    script: &Arc<Script>,
    kind: Arc<Kind>,
    key: &ObjectKey,
    stored: Object,
) -> (Box<Pass>, PassOutcome) {
    let object = kind.present(stored);
    pass.secrets.note(key.kind, std::slice::from_ref(&object));
    let latest = object.clone();
    pass.subject = Some(Subject {
        controller: script.clone(),
        kind,
        key: key.clone(),
        object: object.clone(),
        latest,
        own_versions: Vec::new(),
    });
    let (pass, result, halt) = pass.enter(|| catch_unwind(AssertUnwindSafe(|| steps(script, object))));
    let mut error = match (halt, result) {
        (Some(Halt::Conflict), _) => return (pass, PassOutcome::Conflict),
        (Some(Halt::Crash), _) => return (pass, PassOutcome::Crash),
        (None, Ok(Ok(()))) | (Some(Halt::NamespaceTerminating), _) => return (pass, PassOutcome::Done),
        (Some(Halt::Limit(limit)), _) => ScriptError::at_limit(&script.unit.label, limit),
        (None, Ok(Err(error))) => script.unit.explain(*error),
        (None, Err(_)) => ScriptError::internal(&script.unit.label),
    };
    error.refused = refused_write(&pass, script, key, &error).map(Box::new);
    hide_secrets(&pass, &mut error);
    (pass, PassOutcome::Failed(Box::new(error)))
}

pub(super) fn hide_secrets(pass: &Pass, error: &mut ScriptError) {
    // It is cut only now, since half of a secret would not be recognised.
    let message = pass.secrets.hide(&error.diagnostic.message);
    error.diagnostic.message = message[..message.floor_char_boundary(LONGEST_MESSAGE)].to_owned();
}

/// The write that the pass failed on, if a rule refused it. What a built-in script makes is invalid only if the user's
/// object is, so that counts too.
fn refused_write(pass: &Pass, script: &Script, key: &ObjectKey, error: &ScriptError) -> Option<RefusedWrite> {
    let (kind, refusal) = pass.refused.as_deref().filter(|(_, it)| it.message == error.diagnostic.message)?;
    let as_fault = |cause: &FieldError| Fault::new(&"".into(), &cause.field, pass.secrets.hide(&cause.message()));
    let faults: Vec<Fault> = match &refusal.ruling {
        Some(ruling) => {
            ruling.denials.iter().map(|it| Fault { message: pass.secrets.hide(&it.message), ..it.clone() }).collect()
        }
        None if script.is_built_in() => refusal.causes.iter().map(as_fault).collect(),
        None => Vec::new(),
    };
    (!faults.is_empty()).then(|| RefusedWrite { subject: key.clone(), kind: *kind, faults })
}

fn steps(script: &Script, object: Object) -> ScriptResult<()> {
    if !object.is_terminating() {
        let object = if script.has_finalize { with(|pass| pass.add_finalizer(&script.finalizer))? } else { object };
        return script.call("reconcile", object).map(drop);
    }
    if !script.has_finalize {
        if script.controls.selects(&object) {
            drop(script.call("reconcile", object.clone())?);
        }
    } else if object.has_finalizer(&script.finalizer) && script.call("finalize", object.clone())?.as_bool() != Ok(true)
    {
        return Ok(());
    }
    with(|pass| {
        // Whoever asks for orphans wants all of them kept.
        if object.has_finalizer(&script.children_finalizer) && !object.has_finalizer("orphan") {
            host::delete_cross_namespace_children(pass)?;
        }
        pass.remove_finalizers(&[&script.finalizer, &script.children_finalizer])
    })
}
