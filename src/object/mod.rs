//! The value tree and what can be said about it without I/O: encodings, keys, selectors, quantities and patches.
//! Depends on no other module.

#[macro_use]
mod literal;

mod clock;
pub mod condition;
#[cfg(test)]
mod costs;
mod diagnostic;
mod field_error;
mod filter;
mod grouping;
pub mod json;
mod key;
#[cfg(test)]
mod laws;
mod map;
mod map_editor;
mod metadata;
pub mod ownership;
pub mod patch;
mod path;
pub mod placement;
mod quantity;
#[cfg(test)]
pub mod seeds;
mod selector;
mod shape;
mod share;
pub mod size;
mod text;
mod text_set;
pub mod time;
mod value;
pub mod work;
pub mod yaml;

pub use clock::Clock;
pub use diagnostic::{Diagnostic, Findings, is_command, nearest, printable};
pub use field_error::{FieldError, Problem};
pub use filter::{Filter, Test};
pub use key::{KindId, ObjectKey, Uid, hash_of};
pub use map::Map;
pub use map_editor::MapEditor;
pub use metadata::{FILE_ANNOTATION, OWNER_LABEL, Object};
pub use path::{Path, Step as PathStep};
pub use quantity::Quantity;
pub use selector::{Operator, Requirement, Selector, SelectorError};
pub use shape::{ListRule, Shape};
pub use share::{share, share_changes};
pub use text::Str;
pub use text_set::{Dictionary, TextSet};
pub use value::{List, Value};

/// Two digits in lower case for each byte.
pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
