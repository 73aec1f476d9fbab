//! The functions through which a script reaches the store and, where it declares so, the world outside.

mod certificates;
mod children;
mod each;
mod effects;
mod files;
mod inbox;
pub mod leftovers;
mod objections;
mod outside;
mod reads;
mod report;
mod timers;
mod troubles;
mod writes;

pub use children::delete_children;
pub use effects::headers_and_body;
pub use outside::{as_read, perform};
pub use reads::{LIST_OPTIONS, LOOKUP_OPTIONS};
use rhai::{Module, exported_module};
pub use timers::{SELECTION_NOTE, STATE_FOLDER_NOTE};
pub use writes::retried_or_thrown;

pub fn modules() -> Vec<(&'static str, Module)> {
    vec![
        ("Reading", exported_module!(reads::functions)),
        ("Children", exported_module!(children::functions)),
        ("For each of many objects", exported_module!(each::functions)),
        ("Writing", exported_module!(writes::functions)),
        ("Reporting", exported_module!(report::functions)),
        ("In rules", exported_module!(objections::functions)),
        ("Timers and memory", exported_module!(timers::functions)),
        ("Health", exported_module!(troubles::functions)),
        ("Files", exported_module!(files::functions)),
        ("Programs and HTTP", exported_module!(effects::functions)),
        ("Requests", exported_module!(inbox::functions)),
        ("Certificates", exported_module!(certificates::functions)),
    ]
}
