//! Everything that can differ from one built-in kind to the next. Each kind's module fills in one of these.

use jiff::Timestamp;

use super::Part;
use super::check::At;
use super::columns::{AGE, Cells};
use super::health::Health;
use super::names::{self, Syntax};
use crate::object::Object;

pub struct Rules {
    pub name: Syntax,
    /// Whether a change outside `metadata` and `status` raises `metadata.generation`.
    pub counts_generations: bool,
    /// Whether a change to the annotations does too.
    pub counts_annotations: bool,
    /// Whether a create may bring its own status.
    pub created_with_status: bool,
    /// What the server decides itself, after the defaults, on a create or an update of the object proper.
    pub prepare: fn(new: &mut Object, old: Option<&Object>, now: Timestamp),
    /// The same for a write to a subresource.
    pub prepare_part: fn(new: &mut Object, old: Option<&Object>, Part),
    pub validate: fn(&At),
    pub validate_status: fn(&At),
    /// For a write to a subresource that only this kind has.
    pub validate_part: fn(&At, Part),
    /// Reports valid fields that have no effect here.
    pub warn: fn(&At),
    /// Whether an object of this kind works. `Health::of` adds what holds for every kind.
    pub health: fn(&Object) -> Health,
    pub columns: Cells,
    pub wide_columns: Cells,
    /// Whether the name says so little that it is the last of the wide columns.
    pub hides_name: bool,
    /// Paths for field selectors, besides name and namespace. `label=path` where the two differ.
    pub selectable: &'static [&'static str],
    pub orphans_by_default: bool,
    pub start_deleting: fn(&mut Object),
    pub grace_period: fn(&Object, requested: Option<i64>) -> i64,
    pub holds_deletion: fn(&Object) -> bool,
}

pub const PLAIN: Rules = Rules {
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

/// For the many kinds whose spec a controller follows by generation.
pub const COUNTED: Rules = Rules { counts_generations: true, ..PLAIN };

/// Warns of a field that this write sets.
pub fn unhonoured(field: &At, why: &str) {
    if field.is_set() && field.changed() {
        field.report(crate::object::Problem::NotSupported, format_args!("has no effect in Setpoint, {why}"));
    }
}
