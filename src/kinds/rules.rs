//! Everything that can differ from one built-in kind to the next. Each kind's module fills in one of these.

use jiff::Timestamp;

use super::Part;
use super::check::Cursor;
use super::columns::{AGE, Cells};
use super::health::Health;
use super::names::{self, Syntax};
use crate::object::Object;

pub struct Rules {
    /// What `metadata.name` must look like.
    pub name: Syntax,
    /// Whether a change outside `metadata` and `status` raises `metadata.generation`.
    pub counts_generations: bool,
    /// Whether a change to the annotations does too.
    pub counts_annotations: bool,
    /// Whether a create may bring its own status.
    pub created_with_status: bool,
    /// Sets the fields that the server decides, such as a new Pod's phase. It runs after the defaults, on each write
    /// that is not to a subresource.
    pub prepare: fn(new: &mut Object, old: Option<&Object>, now: Timestamp),
    /// The same for a write to a subresource.
    pub prepare_part: fn(new: &mut Object, old: Option<&Object>, Part),
    /// For a write that is not to a subresource.
    pub validate: fn(&Cursor),
    /// For a write to `status`.
    pub validate_status: fn(&Cursor),
    /// For a write to a subresource that only this kind has.
    pub validate_part: fn(&Cursor, Part),
    /// Reports valid fields that have no effect here.
    pub warn: fn(&Cursor),
    /// Whether an object of this kind works. `Health::of` adds what holds for every kind.
    pub health: fn(&Object) -> Health,
    /// What `get` shows after the name.
    pub columns: Cells,
    /// What `-o wide` adds.
    pub wide_columns: Cells,
    /// Whether the name says so little that it is the last of the wide columns.
    pub hides_name: bool,
    /// Paths for field selectors, besides name and namespace. `label=path` where the two differ.
    pub selectable: &'static [&'static str],
    // The rest are described at `Kind`'s methods of the same names.
    pub orphans_by_default: bool,
    pub start_deleting: fn(&mut Object),
    pub grace_period: fn(&Object, requested: Option<i64>) -> i64,
    pub holds_deletion: fn(&Object) -> bool,
}

pub const DEFAULT_RULES: Rules = Rules {
    name: names::dns_subdomain,
    counts_generations: false,
    counts_annotations: false,
    created_with_status: false,
    prepare: |_, _, _| {},
    prepare_part: |_, _, _| {},
    validate: |_| {},
    validate_status: |_| {},
    validate_part: |_, _| {},
    warn: |_| {},
    health: |_| Health::HEALTHY,
    columns: &[AGE],
    wide_columns: &[],
    hides_name: false,
    selectable: &[],
    orphans_by_default: false,
    start_deleting: |_| {},
    grace_period: |_, _| 0,
    holds_deletion: |_| false,
};

/// The defaults for a kind that has a `metadata.generation`.
pub const WITH_GENERATION: Rules = Rules { counts_generations: true, ..DEFAULT_RULES };

/// Warns that a field has no effect here, if this write sets it.
pub fn warn_no_effect(field: &Cursor, why: &str) {
    if field.is_set() && field.changed() {
        field.report(crate::object::Problem::NotSupported, format_args!("has no effect in Setpoint, {why}"));
    }
}
