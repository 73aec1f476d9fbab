//! Everything that can differ from one built-in kind to the next. Each kind's module fills in one of these.

use jiff::Timestamp;

use super::check::At;
use super::columns::{AGE, Cells};
use super::names::{self, Syntax};
use crate::object::Object;

pub struct Rules {
    pub name: Syntax,
    /// Whether a change outside `metadata` and `status` raises `metadata.generation`.
    pub counts_generations: bool,
    /// Whether a create may bring its own status.
    pub created_with_status: bool,
    /// What the server decides itself, after the defaults, on a create or an update of the object proper.
    pub prepare: fn(new: &mut Object, old: Option<&Object>, now: Timestamp),
    pub validate: fn(&At),
    pub validate_status: fn(&At),
    /// Reports valid fields that have no effect here.
    pub warn: fn(&At),
    pub columns: Cells,
    pub wide_columns: Cells,
    /// Paths for field selectors, besides name and namespace. `label=path` where the two differ.
    pub selectable: &'static [&'static str],
    pub orphans_by_default: bool,
    pub start_deleting: fn(&mut Object),
}

pub const PLAIN: Rules = Rules {
    name: names::dns_subdomain,
    counts_generations: false,
    created_with_status: false,
    prepare: |_, _, _| {},
    validate: |_| {},
    validate_status: |_| {},
    warn: |_| {},
    columns: &[AGE],
    wide_columns: &[],
    selectable: &[],
    orphans_by_default: false,
    start_deleting: |_| {},
};

/// For the many kinds whose spec a controller follows by generation.
pub const COUNTED: Rules = Rules { counts_generations: true, ..PLAIN };

/// Warns of a field that this write sets.
pub fn unhonoured(field: &At, why: &str) {
    if field.is_set() && field.changed() {
        field.report(crate::object::Problem::NotSupported, format_args!("has no effect in Setpoint, {why}"));
    }
}
