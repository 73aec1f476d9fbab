//! The functions through which a script reaches the store and, where it declares so, the world outside.

mod children;
mod effects;
pub mod leftovers;
mod objections;
mod outside;
mod reads;
mod report;
mod timers;
mod writes;

pub use children::{OWNER_LABEL, delete_children};
pub use outside::perform;
pub use reads::{LIST_OPTIONS, LOOKUP_OPTIONS};
use rhai::{Module, exported_module};
pub use writes::retried_or_thrown;

pub fn modules() -> Vec<(&'static str, Module)> {
    vec![
        ("Reading", exported_module!(reads::functions)),
        ("Children", exported_module!(children::functions)),
        ("Writing", exported_module!(writes::functions)),
        ("Reporting", exported_module!(report::functions)),
        ("In rules", exported_module!(objections::functions)),
        ("Timers and memory", exported_module!(timers::functions)),
        ("Effects", exported_module!(effects::functions)),
    ]
}
