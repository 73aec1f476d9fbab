//! Reading one object, and making a changed copy of a map.

use rhai::Array;
use rhai::plugin::*;

use super::arguments::{self, whole_map, with_map};
use crate::kinds::pod::default_template;
use crate::object::{Map, Value, patch};
use crate::script::value::{ScriptResult, to_dynamic, to_map, to_value};

#[export_module]
pub mod functions {
    /// The first value at `path`, or `()`.
    ///
    /// ```rhai
    /// pod.get_path("status.conditions[type=Ready].status")
    /// ```
    #[rhai_fn(return_raw)]
    pub fn get_path(object: Dynamic, path: &str) -> ScriptResult<Dynamic> {
        let path = arguments::path(path)?;
        with_map(&object, |object| to_dynamic(path.first(object)))
    }

    /// Whether the object passes a filter, as in `where`.
    #[rhai_fn(return_raw)]
    pub fn satisfies(object: Dynamic, filter: Dynamic) -> ScriptResult<bool> {
        let filter = arguments::filter(&filter)?;
        with_map(&object, |object| filter.matches(object))
    }

    /// Whether the object has been deleted, and is only waiting to stop or for its finalizers.
    #[rhai_fn(return_raw)]
    pub fn is_terminating(object: Dynamic) -> ScriptResult<bool> {
        with_map(&object, |object| !object["metadata"]["deletionTimestamp"].is_null())
    }

    /// A copy with `changes` merged in as `patch` would: maps merge, lists are replaced, and `()` removes a field.
    #[rhai_fn(return_raw)]
    pub fn merged(map: Dynamic, changes: Dynamic) -> ScriptResult<Dynamic> {
        let changes = to_map(&changes)?;
        with_map(&map, |map| Dynamic::from(patch::merge(map, &changes)))
    }

    /// A copy with one more field, for a key that is not known as the script is written. `()` counts as an empty map.
    ///
    /// ```rhai
    /// let labels = pod.metadata.labels.plus(`${prefix}/tier`, "web");
    /// ```
    #[rhai_fn(return_raw)]
    pub fn plus(map: Dynamic, key: &str, value: Dynamic) -> ScriptResult<Dynamic> {
        let mut copy = with_map(&map, Map::clone)?;
        copy.set(key, to_value(&value)?);
        Ok(Dynamic::from(copy))
    }

    /// What to merge into `before` to make it `after`. It names the fields that have to go, as `()`.
    #[rhai_fn(return_raw)]
    pub fn changes(before: Dynamic, after: Dynamic) -> ScriptResult<Dynamic> {
        Ok(Dynamic::from(patch::difference(&whole_map(&before)?, &whole_map(&after)?)))
    }

    /// A copy with only these keys. `()` gives an empty map.
    #[rhai_fn(return_raw)]
    pub fn only(map: Dynamic, keys: Array) -> ScriptResult<Dynamic> {
        let keys = keys.iter().map(to_value).collect::<ScriptResult<Vec<_>>>()?;
        let pick =
            |map: &Map| keys.iter().filter_map(|key| Some((key.text(), map.get(key.str())?.clone()))).collect::<Map>();
        with_map(&map, pick).map(Dynamic::from)
    }

    /// A copy without the fields that are `()`, at any depth.
    #[rhai_fn(return_raw)]
    pub fn without_unset(map: Dynamic) -> ScriptResult<Dynamic> {
        Ok(Dynamic::from(patch::merge(&Map::new(), &whole_map(&map)?)))
    }

    /// `()` in place of an empty text, list or map; any other value as it is.
    pub fn or_unset(value: Dynamic) -> Dynamic {
        let is_empty = match value.as_array_ref() {
            Ok(items) => items.is_empty(),
            Err(_) => to_value(&value).as_ref().is_ok_and(Value::is_empty),
        };
        if is_empty { Dynamic::UNIT } else { value }
    }

    /// A Pod template with this release's defaults filled in, so that two can be compared whenever they were stored.
    #[rhai_fn(return_raw)]
    pub fn template_with_defaults(template: Dynamic) -> ScriptResult<Dynamic> {
        Ok(Dynamic::from(default_template(&to_map(&template)?)))
    }
}
