//! Working with the results that `each` gives.

use std::any::TypeId;

use rhai::plugin::*;
use rhai::{Array, INT};

use super::arguments;
use crate::script::results::Results;
use crate::script::value::{ScriptResult, to_dynamic};

pub fn module() -> Module {
    let mut module = exported_module!(functions);
    module.set_iter(TypeId::of::<Results>(), |results| Box::new(functions::to_array(results.cast()).into_iter()));
    module
}

#[export_module]
pub mod functions {
    /// The results of `each` that pass a filter.
    #[rhai_fn(name = "where", return_raw)]
    pub fn passing(results: Results, filter: Dynamic) -> ScriptResult<Results> {
        Ok(results.narrowed(arguments::filter(&filter)?))
    }

    /// How many of the results pass a filter.
    #[rhai_fn(return_raw)]
    pub fn count(results: Results, filter: Dynamic) -> ScriptResult<INT> {
        passing(results, filter).map(len)
    }

    /// How many results there are.
    pub fn len(results: Results) -> INT {
        results.len() as INT
    }

    /// Whether there is no result.
    pub fn is_empty(results: Results) -> bool {
        results.len() == 0
    }

    /// A list of the first `count` results.
    pub fn take(results: Results, count: INT) -> Array {
        results.first(count.max(0) as usize).into_iter().map(to_dynamic).collect()
    }

    /// A list of all the results, for the functions that take a list. A `for` loop needs none.
    pub fn to_array(results: Results) -> Array {
        take(results, INT::MAX)
    }
}
