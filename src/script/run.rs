//! The steps of a pass around the script's own `reconcile` and `finalize`, and how it ends.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use super::controller::Script;
use super::error::{ScriptError, Slip};
use super::limits::Halt;
use super::pass::{Pass, PassOutcome, Subject, with};
use super::value::ScriptResult;
use super::{host, migration};
use crate::kinds::Kind;
use crate::object::{FieldError, Object, ObjectKey, Problem};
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
    let object = kind.present(stored.clone());
    let misfits = migration::misfits(&pass.store, script, &kind, &stored);
    let migrates = script.controls.migrates && (!misfits.is_empty() || migration::is_of_old_version(&kind, &stored));
    pass.subject = Some(Subject {
        controller: script.clone(),
        kind: kind.clone(),
        key: key.clone(),
        object: object.clone(),
        latest: object.clone(),
        own_versions: Vec::new(),
    });
    pass.hand_over(&kind, &[object]);
    let function = Cell::new("migrate");
    let work = || {
        if migrates {
            migration::migrate(script, stored)?;
        }
        steps(script, if migrates { &[] } else { &misfits }, &function)
    };
    let (mut pass, result, halt) = pass.enter(|| catch_unwind(AssertUnwindSafe(work)));
    script.unit.report_slips();
    // After a conflict, the pass starts over and will reach the others.
    pass.memory.series.retain(|_, series| std::mem::take(&mut series.is_used) || halt == Some(Halt::Conflict));
    let mut error = match (halt, result) {
        (Some(Halt::Conflict), _) => return (pass, PassOutcome::Conflict),
        (Some(Halt::Crash), _) => return (pass, PassOutcome::Crash),
        (Some(Halt::NamespaceTerminating), _) => return (pass, PassOutcome::Done),
        (_, Ok(result)) => match script.unit.failure(function.get(), result, halt) {
            Ok(None) => {
                pass.memory.next_lines = std::mem::take(&mut pass.lines_taken);
                return (pass, PassOutcome::Done);
            }
            Ok(Some(error)) | Err(error) => error,
        },
        (_, Err(_)) => Box::new(ScriptError::internal(&script.unit.label)),
    };
    error.refused = refused_write(&pass, script, key, &error).map(Box::new);
    error.slip = slip(&pass, &error).filter(|_| !script.is_built_in()).map(Box::new);
    hide_secrets(&pass, &mut error);
    (pass, PassOutcome::Failed(error))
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

/// The slip that the pass failed on, if it was one.
fn slip(pass: &Pass, error: &ScriptError) -> Option<Slip> {
    let is_last = |message: &String| *message == error.diagnostic.message;
    let is_mistyped = |cause: &FieldError| matches!(cause.problem, Problem::Unknown | Problem::WrongType);
    let write = pass.refused.as_deref().filter(|(_, it)| is_last(&it.message) && it.causes.iter().any(is_mistyped));
    let kind = pass.unknown_kind.take().filter(|unknown| is_last(&unknown.1));
    write.map(|_| Slip::MistypedWrite).or(kind.map(|unknown| unknown.0))
}

/// Gives an error if the object is set aside for its `misfits`. `function` is kept at the one that is running.
fn steps(script: &Script, misfits: &[FieldError], function: &Cell<&str>) -> ScriptResult<Option<Box<ScriptError>>> {
    let (names, object) = (&script.names, with(|pass| Ok(pass.subject()?.latest.clone()))?);
    let is_released = script.lacks_labels(&object) && !object.is_terminating();
    function.set("reconcile");
    if !object.is_terminating() && !is_released {
        if !misfits.is_empty() {
            return migration::set_aside(script, misfits).map(|error| Some(Box::new(error)));
        }
        return script.call("reconcile", with(|pass| renew_finalizers(pass, script))?).map(|_| None);
    }
    // A misfit is finalized all the same, or it could never be deleted.
    if !script.has_finalize {
        if script.controls.selects(&object) && misfits.is_empty() {
            drop(script.call("reconcile", object.clone())?);
        }
    } else if names.finalizers.iter().any(|name| object.has_finalizer(name)) {
        function.set("finalize");
        if script.call("finalize", object.clone())?.as_bool() != Ok(true) {
            return Ok(None);
        }
    }
    with(|pass| {
        // Whoever asks for orphans wants all of them kept.
        if is_released || names.holds_for_children(&object) && !object.has_finalizer("orphan") {
            host::delete_children(pass, is_released)?;
        }
        pass.swap_finalizers(&names.all_finalizers().cloned().collect::<Vec<_>>(), None).map(|_| None)
    })
}

/// Leaves the object with the finalizers that the script needs today, under today's name.
fn renew_finalizers(pass: &mut Pass, script: &Script) -> ScriptResult<Object> {
    let names = &script.names;
    if !names.former().is_empty() && names.holds_for_children(&pass.subject()?.latest) {
        pass.swap_finalizers(&names.children_finalizers, names.children_finalizers.first())?;
    }
    // On a cluster, a script that needs none has no right to take one off.
    let may_remove = script.has_finalize || !names.former().is_empty() || !pass.store.is_remote();
    pass.swap_finalizers(
        if may_remove { &names.finalizers } else { &[] },
        names.finalizers.first().filter(|_| script.has_finalize),
    )
}
