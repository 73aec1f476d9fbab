//! Selecting by labels, and what decides where a Pod may run.

use rhai::Array;
use rhai::plugin::*;

use super::arguments::{self, keep, with_map};
use crate::object::placement;
use crate::script::value::{ScriptResult, to_map, to_value};

#[export_module]
pub mod functions {
    /// The objects that a label selector selects. A selector is a map of labels, a map with `matchLabels` and
    /// `matchExpressions`, or text such as `"tier=web,!canary"`.
    #[rhai_fn(pure, return_raw)]
    pub fn matching_labels(objects: &mut Array, selector: Dynamic) -> ScriptResult<Array> {
        let selector = arguments::selector(&selector)?;
        keep(objects, |object| selector.matches(&object["metadata"]["labels"]))
    }

    /// The objects that `matching_labels` leaves out.
    #[rhai_fn(pure, return_raw)]
    pub fn not_matching_labels(objects: &mut Array, selector: Dynamic) -> ScriptResult<Array> {
        let selector = arguments::selector(&selector)?;
        keep(objects, |object| !selector.matches(&object["metadata"]["labels"]))
    }

    /// Whether a label selector selects the object.
    #[rhai_fn(return_raw)]
    pub fn has_labels(object: Dynamic, selector: Dynamic) -> ScriptResult<bool> {
        let selector = arguments::selector(&selector)?;
        with_map(&object, |object| selector.matches(&object["metadata"]["labels"]))
    }

    /// Whether a Node's name, labels and taints let in a Pod with this spec. It doesn't ask whether there is room.
    #[rhai_fn(return_raw)]
    pub fn admits(node: Dynamic, spec: Dynamic) -> ScriptResult<bool> {
        let spec = to_map(&spec)?.into();
        with_map(&node, |node| placement::admits(node, &spec))
    }

    /// Whether a toleration covers a taint.
    #[rhai_fn(return_raw)]
    pub fn tolerates(toleration: Dynamic, taint: Dynamic) -> ScriptResult<bool> {
        Ok(placement::tolerates(&to_value(&toleration)?, &to_value(&taint)?))
    }

    /// The items whose address at `path` is of the family `"IPv4"` or `"IPv6"`.
    #[rhai_fn(pure, return_raw)]
    pub fn of_address_family(items: &mut Array, path: &str, family: &str) -> ScriptResult<Array> {
        if !matches!(family, "IPv4" | "IPv6") {
            return Err(format!("{family:?} is not an address family; use \"IPv4\" or \"IPv6\"").into());
        }
        let path = arguments::path(path)?;
        keep(items, |item| path.any(item, |address| address.str().contains(':') == (family == "IPv6")))
    }
}
