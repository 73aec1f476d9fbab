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

#[cfg(test)]
pub mod by_name {
    use super::*;

    /// A schema in which every list merges by `name`.
    pub struct ByName([Str; 1]);

    impl ByName {
        pub fn new() -> Self {
            Self(["name".into()])
        }
    }

    impl Shape for ByName {
        fn field(&self, _: &str) -> Option<&dyn Shape> {
            Some(self)
        }

        fn item(&self) -> Option<&dyn Shape> {
            Some(self)
        }

        fn apply_rule(&self) -> ListRule<'_> {
            ListRule::Keyed(&self.0)
        }

        fn patch_rule(&self) -> ListRule<'_> {
            ListRule::Keyed(&self.0)
        }

        fn is_atomic_map(&self) -> bool {
            false
        }

        fn key_default(&self) -> Option<crate::object::Value> {
            None
        }
    }
}
