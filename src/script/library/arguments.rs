//! Reading the arguments that many functions share: paths, filters, selectors and lists of objects.

use std::cell::RefCell;

use foldhash::HashMap;
use rhai::{Array, Dynamic};

use crate::object::{Filter, Map, Path, Selector, Value};
use crate::script::value::{ScriptResult, to_map, to_value};
use crate::script::{limits, options};

/// The longest list that a function makes out of nothing but a number.
const LONGEST_LIST: i64 = 1_000_000;
const MOST_PATHS_KEPT: usize = 1024;

pub fn path(text: &str) -> ScriptResult<Path> {
    thread_local! {
        static KNOWN: RefCell<HashMap<String, Path>> = RefCell::default();
    }
    KNOWN.with_borrow_mut(|known| {
        if let Some(path) = known.get(text) {
            return Ok(path.clone());
        }
        if known.len() >= MOST_PATHS_KEPT {
            known.clear();
        }
        let path = text.parse::<Path>().map_err(|error| error.to_string())?;
        Ok(known.entry(text.into()).or_insert(path).clone())
    })
}

pub fn filter(tests: &Dynamic) -> ScriptResult<Filter> {
    Ok(Filter::from_map(&to_map(tests)?).map_err(|error| error.to_string())?)
}

/// From text, a plain map of labels, or `matchLabels` and `matchExpressions`.
pub fn selector(selector: &Dynamic) -> ScriptResult<Selector> {
    Ok(options::selector(&to_value(selector)?)?)
}

/// Looks at an item as a map. `()` is one with no fields, so that a lookup that found nothing can be in a list.
pub fn with_map<T>(item: &Dynamic, look: impl FnOnce(&Map) -> T) -> ScriptResult<T> {
    limits::check()?;
    match item.read_lock::<Map>() {
        Some(map) => Ok(look(&map)),
        None if item.is_unit() => Ok(look(&Map::new())),
        None => Ok(look(&to_map(item)?)),
    }
}

/// As `with_map`, for a function that goes through all of the map.
pub fn whole_map(item: &Dynamic) -> ScriptResult<Map> {
    if item.is_unit() { Ok(Map::new()) } else { to_map(item) }
}

pub fn each_map(items: &[Dynamic], mut visit: impl FnMut(&Map)) -> ScriptResult<()> {
    items.iter().try_for_each(|item| with_map(item, &mut visit))
}

pub fn keep(items: &[Dynamic], test: impl Fn(&Map) -> bool) -> ScriptResult<Array> {
    let mut kept = Array::new();
    for item in items {
        if with_map(item, &test)? {
            kept.push(item.clone());
        }
    }
    Ok(kept)
}

/// A negative length is zero.
pub fn length(wanted: i64) -> ScriptResult<usize> {
    if wanted > LONGEST_LIST {
        return Err(format!("a list of {wanted} items is too long; the limit is {LONGEST_LIST}").into());
    }
    Ok(wanted.max(0) as usize)
}

/// A value as a map's key.
pub fn spelling(value: &Value) -> rhai::Identifier {
    value.as_str().map_or_else(|| value.to_string().into(), Into::into)
}
