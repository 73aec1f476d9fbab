//! The one Rhai engine that all scripts run on, with its traps removed.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};

use rhai::{Dynamic, Engine, EvalContext, Module, Shared};

use super::results::Results;
use super::value::ScriptResult;
use super::{comparison, coverage, guards, host, imports, library, limits, observer, pass, shared_map};
use crate::object::{Map, Quantity, TextSet};

static SEES_EVERY_OPERATOR: AtomicBool = AtomicBool::new(false);

/// For a command that tries scripts, before it loads one. Rhai then takes no short cut for `+` on a text and a `()`, which
/// would keep that from the observer, and all operators are a little slower.
pub fn watch_operators() {
    SEES_EVERY_OPERATOR.store(true, Ordering::Relaxed);
}

pub static ENGINE: LazyLock<Engine> = LazyLock::new(|| {
    let mut engine = Engine::new_raw();
    engine
        .register_global_module(guards::STANDARD.clone())
        // A little over the limit, so that `limits` is the first to notice, at a place that has a line.
        .set_max_call_levels(limits::CALL_LEVELS + 8)
        .set_max_expr_depths(limits::DEEPEST_EXPRESSION, limits::DEEPEST_EXPRESSION)
        // The interner is one lock for all threads.
        .set_max_strings_interned(0)
        .set_module_resolver(imports::Imports)
        .set_fast_operators(!SEES_EVERY_OPERATOR.load(Ordering::Relaxed))
        .disable_symbol("eval")
        .on_progress(|_| limits::step())
        .on_print(pass::print)
        .on_debug(|text, _, _| pass::print(text))
        .register_type_with_name::<Map>("map")
        .register_type_with_name::<Results>("results")
        .register_type_with_name::<TextSet>("text set")
        .register_type_with_name::<library::IndexSet>("index set")
        .register_type_with_name::<Quantity>("quantity");
    #[expect(deprecated, reason = "Rhai marks its unstable hooks so")]
    engine.on_var(constant);
    comparison::take_over(&mut engine);

    // One module, because Rhai searches them in turn. Later functions replace earlier ones.
    let mut all = guards::functions();
    let undocumented = [shared_map::functions(), comparison::functions(), observer::functions(), coverage::functions()];
    for module in undocumented.into_iter().chain(documented().into_iter().map(|(_, module)| module)) {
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
    limits::at_variable(context.call_level())?;
    let constants: Option<&Shared<_>> = context.global_runtime_state().constants.as_ref();
    let Some(constants) = constants.filter(|_| place_in_scope == 0 && !context.scope().contains(name)) else {
        return Ok(None);
    };
    Ok(rhai::locked_read(constants).and_then(|constants| constants.get(name).cloned()))
}
