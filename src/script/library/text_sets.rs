//! Working with the sets that `gather` gives.

use rhai::plugin::*;
use rhai::{Array, INT};

use crate::object::TextSet;

#[export_module]
pub mod functions {
    /// The texts that are not in `others`. `+` unites two sets, and `in` tests a text.
    pub fn except(set: TextSet, others: TextSet) -> TextSet {
        set.combine(&others, |ours, theirs| ours & !theirs)
    }

    /// The texts that are in `others` too.
    pub fn shared_with(set: TextSet, others: TextSet) -> TextSet {
        set.combine(&others, |ours, theirs| ours & theirs)
    }

    /// How many texts the set has.
    pub fn len(set: TextSet) -> INT {
        set.len() as INT
    }

    /// Whether the set has no text.
    pub fn is_empty(set: TextSet) -> bool {
        set.len() == 0
    }

    /// Whether the set has this text.
    pub fn contains(set: TextSet, text: &str) -> bool {
        set.contains(text)
    }

    /// A list of up to `count` of the texts, in no particular order.
    pub fn take(set: TextSet, count: INT) -> Array {
        set.first(count.max(0) as usize).into_iter().map(|text| text.to_script_string().into()).collect()
    }

    /// A list of all the texts, in no particular order.
    pub fn to_array(set: TextSet) -> Array {
        take(set, INT::MAX)
    }

    #[rhai_fn(name = "+")]
    pub fn unite(set: TextSet, others: TextSet) -> TextSet {
        set.combine(&others, |ours, theirs| ours | theirs)
    }
}
