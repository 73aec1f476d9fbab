//! The one Rhai engine that all scripts run on, with its traps removed.

use std::sync::{Arc, LazyLock};

use rhai::plugin::*;
use rhai::{Array, Blob, Engine, EvalContext, Shared};

use super::value::ScriptResult;
use super::{host, imports, library, limits, pass, shared_map};
use crate::object::{Map, Quantity};

pub static ENGINE: LazyLock<Engine> = LazyLock::new(|| {
    let mut engine = Engine::new();
    engine
        .set_max_call_levels(limits::CALL_LEVELS)
        .set_max_expr_depths(128, 128)
        // The interner is one lock for all threads.
        .set_max_strings_interned(0)
        .set_module_resolver(imports::Imports)
        .disable_symbol("eval")
        .on_progress(|_| limits::step())
        .on_print(pass::print)
        .on_debug(|text, _, _| pass::print(text))
        .register_type_with_name::<Map>("map")
        .register_type_with_name::<Quantity>("quantity");
    #[expect(deprecated, reason = "Rhai marks its unstable hooks so")]
    engine.on_var(constant);

    // One module, because Rhai searches them in turn. Later functions replace earlier ones.
    let mut all = exported_module!(guarded);
    all.combine_flatten(shared_map::functions());
    for (_, module) in documented() {
        all.combine_flatten(module);
    }
    engine.register_global_module(Arc::new(all));
    engine
});

/// Setpoint's own functions, under the headings of the reference.
pub fn documented() -> Vec<(&'static str, Module)> {
    host::modules().into_iter().chain(library::modules()).collect()
}

/// Lets functions see the constants at the top of their file, which in plain Rhai need `global::`.
fn constant(name: &str, place_in_scope: usize, context: EvalContext) -> ScriptResult<Option<Dynamic>> {
    let constants: Option<&Shared<_>> = context.global_runtime_state().constants.as_ref();
    let Some(constants) = constants.filter(|_| place_in_scope == 0 && !context.scope().contains(name)) else {
        return Ok(None);
    };
    Ok(rhai::locked_read(constants).and_then(|constants| constants.get(name).cloned()))
}

/// Replaces those of Rhai's functions that block, or that take any amount of memory in one call.
#[export_module]
mod guarded {
    #[rhai_fn(return_raw, volatile, name = "sleep")]
    pub fn sleep_whole(_seconds: i64) -> ScriptResult<()> {
        sleep(0.0)
    }

    #[rhai_fn(return_raw, volatile)]
    pub fn sleep(_seconds: f64) -> ScriptResult<()> {
        Err("a script can't sleep; call `wake_after` and return".into())
    }

    #[rhai_fn(return_raw, name = "pad")]
    pub fn pad_array(array: &mut Array, length: i64, item: Dynamic) -> ScriptResult<()> {
        while (array.len() as i64) < length {
            limits::reserve_memory(size_of::<Dynamic>())?;
            array.push(item.clone());
        }
        Ok(())
    }

    #[rhai_fn(return_raw, name = "pad")]
    pub fn pad_text(text: &mut ImmutableString, length: i64, padding: &str) -> ScriptResult<()> {
        let missing = count(length).saturating_sub(text.chars().count());
        limits::reserve_memory(missing.saturating_mul(size_of::<char>()))?;
        text.make_mut().extend(padding.chars().cycle().take(missing));
        Ok(())
    }

    #[rhai_fn(return_raw, name = "pad")]
    pub fn pad_text_with_char(text: &mut ImmutableString, length: i64, padding: char) -> ScriptResult<()> {
        pad_text(text, length, &padding.to_string())
    }

    #[rhai_fn(return_raw, name = "pad")]
    pub fn pad_blob(blob: &mut Blob, length: i64, byte: i64) -> ScriptResult<()> {
        limits::reserve_memory(count(length))?;
        blob.resize(count(length).max(blob.len()), byte as u8);
        Ok(())
    }

    #[rhai_fn(return_raw, name = "blob")]
    pub fn filled_blob(length: i64, byte: i64) -> ScriptResult<Blob> {
        limits::reserve_memory(count(length)).map(|()| vec![byte as u8; count(length)])
    }

    #[rhai_fn(return_raw)]
    pub fn blob(length: i64) -> ScriptResult<Blob> {
        filled_blob(length, 0)
    }

    #[rhai_fn(return_raw)]
    pub fn replace(text: &mut ImmutableString, old: &str, new: &str) -> ScriptResult<()> {
        limits::reserve_memory(text.matches(old).count().saturating_mul(new.len()))?;
        *text = text.as_str().replace(old, new).into();
        Ok(())
    }

    #[rhai_fn(return_raw, name = "replace")]
    pub fn replace_char(text: &mut ImmutableString, old: char, new: &str) -> ScriptResult<()> {
        replace(text, &old.to_string(), new)
    }

    fn count(length: i64) -> usize {
        length.try_into().unwrap_or(0)
    }
}
