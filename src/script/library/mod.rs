//! The functions of scripts that touch nothing outside their arguments. Their doc comments are the function reference.
//!
//! A step in Rhai costs as much as a whole item does here, so most of these work on whole lists.

mod amounts;
mod arguments;
mod clock;
mod formats;
mod health;
mod indexes;
mod lists;
mod maps;
mod ordering;
mod patterns;
mod placement;
mod results;
mod sets;
#[cfg(test)]
mod tests;
mod text;
mod text_sets;

pub use indexes::IndexSet;
use rhai::{Module, exported_module};

/// Each part with its heading in the function reference.
pub fn modules() -> Vec<(&'static str, Module)> {
    vec![
        ("Lists of objects", exported_module!(lists::functions)),
        ("Sorting and grouping", exported_module!(ordering::functions)),
        ("Lists of values", exported_module!(sets::functions)),
        ("The results of `each`", results::module()),
        ("Objects and maps", exported_module!(maps::functions)),
        ("Health", exported_module!(health::functions)),
        ("Labels and placement", exported_module!(placement::functions)),
        ("Quantities and numbers", exported_module!(amounts::functions)),
        ("Times and schedules", exported_module!(clock::functions)),
        ("Encodings, hashes and secrets", exported_module!(text::functions)),
        ("Matching texts", exported_module!(patterns::functions)),
        ("Templates, URLs, versions and formats", exported_module!(formats::functions)),
        ("Text sets", exported_module!(text_sets::functions)),
        ("Index sets", exported_module!(indexes::functions)),
    ]
}
