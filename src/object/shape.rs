//! What merging needs to know about a schema.

use super::Str;

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum ListRule<'a> {
    /// Replaced whole.
    Atomic,
    /// Each scalar item stands for itself.
    Set,
    /// Items are maps, told apart by these fields.
    Keyed(&'a [Str]),
}

/// A place in a schema. Where the schema says nothing, lists are atomic and maps merge key by key.
pub trait Shape {
    /// The value under `key` of a struct or map.
    fn field(&self, key: &str) -> Option<&dyn Shape>;

    /// The items of a list.
    fn item(&self) -> Option<&dyn Shape>;

    /// How server-side apply merges this list.
    fn apply_rule(&self) -> ListRule<'_>;

    /// How a strategic merge patch merges this list. `Keyed` has one key.
    fn patch_rule(&self) -> ListRule<'_>;

    /// Whether server-side apply replaces this map whole, as it does a label selector.
    fn is_atomic_map(&self) -> bool;

    /// What a list item's key is when it is left out, such as a port's `protocol`.
    fn key_default(&self) -> Option<super::Value>;
}
