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
mod sets;
#[cfg(test)]
mod tests;
mod text;
mod text_sets;

use rhai::{Module, exported_module};

/// Each part with its heading in the function reference.
pub fn modules() -> Vec<(&'static str, Module)> {
    let mut index_sets = exported_module!(indexes::functions);
    index_sets.set_custom_type::<indexes::IndexSet>("index set");
    let mut text_sets = exported_module!(text_sets::functions);
    text_sets.set_custom_type::<crate::object::TextSet>("text set");
    let mut amounts = exported_module!(amounts::functions);
    amounts.set_custom_type::<crate::object::Quantity>("quantity");
    vec![
        ("Lists of objects", exported_module!(lists::functions)),
        ("Sorting and grouping", exported_module!(ordering::functions)),
        ("Lists of values", exported_module!(sets::functions)),
        ("Objects and maps", exported_module!(maps::functions)),
        ("Health", exported_module!(health::functions)),
        ("Labels and placement", exported_module!(placement::functions)),
        ("Quantities and numbers", amounts),
        ("Times and schedules", exported_module!(clock::functions)),
        ("Encodings, hashes and secrets", exported_module!(text::functions)),
        ("Matching texts", exported_module!(patterns::functions)),
        ("Templates, URLs, versions and formats", exported_module!(formats::functions)),
        ("Text sets", text_sets),
        ("Index sets", index_sets),
    ]
}
