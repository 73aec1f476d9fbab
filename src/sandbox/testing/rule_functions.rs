//! The functions with which tests try rules. Their doc comments are the function reference.

use rhai::plugin::*;
use rhai::{Array, FnPtr};

use super::functions::{functions::apply, shown};
use super::run::TestRun;
use crate::object::{Object, Value};
use crate::script::value::{ScriptResult, to_map, to_value};

/// Applies a manifest, or calls a function that writes.
fn attempt(call: &NativeCallContext, write: Dynamic) -> ScriptResult<Dynamic> {
    match write.clone().try_cast::<FnPtr>() {
        Some(function) => function.call_within_context(call, ()),
        None => apply(write),
    }
}

/// The message of the refusal that was thrown, if that is what this is.
fn refusal_in(error: &EvalAltResult) -> Option<String> {
    let EvalAltResult::ErrorRuntime(thrown, _) = error.unwrap_inner() else { return None };
    to_map(thrown).ok().filter(|thrown| thrown.contains("code")).map(|thrown| thrown["message"].str().into())
}

#[export_module]
pub mod functions {
    /// Fails the test unless the write is refused, with `text` in the message. `write` is a manifest as for `apply`, or
    /// a function that writes.
    ///
    /// ```rhai
    /// assert_refused(|| delete(database), "is protected");
    /// ```
    #[rhai_fn(return_raw, volatile)]
    pub fn assert_refused(call: NativeCallContext, write: Dynamic, text: &str) -> ScriptResult<()> {
        let run = TestRun::current()?;
        let instead = match attempt(&call, write) {
            Ok(_) => "the write went through".into(),
            Err(error) => match refusal_in(&error).ok_or(error)? {
                message if message.contains(text) => return Ok(()),
                message => format!("it was refused with: {message}"),
            },
        };
        run.fail(run.at(&call, format!("expected a refusal with {text:?}, but {instead}")))
    }

    /// Fails the test unless a rule amends the write, and the stored object then has the fields of `expected`. `write` is
    /// as for `assert_refused`, and a function must return the object. Returns it as stored.
    #[rhai_fn(return_raw, volatile)]
    pub fn assert_amended(call: NativeCallContext, write: Dynamic, expected: Dynamic) -> ScriptResult<Dynamic> {
        let (run, returned, expected) = (TestRun::current()?, attempt(&call, write)?, to_value(&expected)?);
        let stored = Object(to_map(&returned)?);
        let kind = run.store.kinds().find(stored["apiVersion"].str(), stored["kind"].str());
        if kind.is_none_or(|kind| run.store.amendments(&stored.key(kind.id)).is_empty()) {
            return run.fail(run.at(&call, "expected an amendment, but no rule changed the object"));
        }
        match first_difference(&expected, &stored.into(), "") {
            Some(difference) => run.fail(run.at(&call, difference)),
            None => Ok(returned),
        }
    }

    /// A line of text for each fault that `setpoint audit` would list.
    #[rhai_fn(return_raw, volatile)]
    pub fn audit() -> ScriptResult<Array> {
        let run = TestRun::current()?;
        let violations = run.rules.audit(&run.store).map_err(|refusal| refusal.message)?;
        Ok(violations.iter().map(|it| format!("{}/{}: {}", it.kind, it.name, it.fault).into()).collect())
    }

    /// Makes a write while no script's rule is in force, so that a test can begin with objects that are older than a rule.
    /// `write` is as for `assert_refused`.
    #[rhai_fn(return_raw, volatile)]
    pub fn without_rules(call: NativeCallContext, write: Dynamic) -> ScriptResult<Dynamic> {
        let run = TestRun::current()?;
        run.rules.set_scripts(&run.store, &[]);
        let outcome = attempt(&call, write);
        run.rules.set_scripts(&run.store, &run.sandbox()?.scripts);
        outcome
    }
}

/// A map may have more fields than are expected, at any depth. A list must have as many items.
fn first_difference(expected: &Value, actual: &Value, path: &str) -> Option<String> {
    match (expected, actual) {
        (Value::Map(fields), Value::Map(_)) => {
            fields.iter().find_map(|(key, it)| first_difference(it, &actual[key.as_str()], &format!("{path}.{key}")))
        }
        (Value::List(items), Value::List(others)) if items.len() == others.len() => {
            items.iter().enumerate().find_map(|(at, it)| first_difference(it, &others[at], &format!("{path}[{at}]")))
        }
        _ => (expected != actual).then(|| {
            format!("expected {} at {}, but got {}", shown(expected), path.trim_start_matches('.'), shown(actual))
        }),
    }
}
