//! The functions through which a script reaches the store and, where it declares so, the world outside.

mod children;
mod effects;
mod outside;
mod reads;
mod report;
mod timers;
mod writes;

pub use children::{OWNER_LABEL, delete_distant_children};
pub use effects::{Effect, Effects};
use rhai::{Dynamic, Module, exported_module};

use super::controls::only_keys;
use super::value::{ScriptResult, to_map};
use crate::object::Map;

pub fn modules() -> Vec<(&'static str, Module)> {
    vec![
        ("Reading", exported_module!(reads::functions)),
        ("Children", exported_module!(children::functions)),
        ("Writing", exported_module!(writes::functions)),
        ("Reporting", exported_module!(report::functions)),
        ("Timers and memory", exported_module!(timers::functions)),
        ("Effects", exported_module!(effects::functions)),
    ]
}

/// A call's last argument, of which `()` is the same as none.
fn options(given: &Dynamic, known: &[&str], function: &str) -> ScriptResult<Map> {
    if given.is_unit() {
        return Ok(Map::new());
    }
    let options = to_map(given)?;
    only_keys(&options, known, function)?;
    Ok(options)
}
