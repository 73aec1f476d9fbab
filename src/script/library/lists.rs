//! Picking from a list of objects, and reading a field of each.

use foldhash::HashSet;
use rhai::plugin::*;
use rhai::{Array, FLOAT, INT};

use super::arguments::{self, each_map, keep, with_map};
use crate::object::{Map, Path, Str, TextSet, Value};
use crate::script::value::{Room, ScriptResult, to_dynamic, to_value};

#[export_module]
pub mod functions {
    /// The items that pass a filter, which is a map of paths to tests as in `list`.
    ///
    /// ```rhai
    /// pods.where(#{ "status.phase": ["Pending", "Running"], "metadata.deletionTimestamp": () })
    /// ```
    #[rhai_fn(name = "where", pure, return_raw)]
    pub fn passing(items: &mut Array, filter: Dynamic) -> ScriptResult<Array> {
        let filter = arguments::filter(&filter)?;
        keep(items, |item| filter.matches(item))
    }

    /// The items whose field at `path` passes one test: a value, `()` for unset, a list of values or a text set.
    ///
    /// ```rhai
    /// pods.where("spec.nodeName", node_names)
    /// ```
    #[rhai_fn(name = "where", pure, return_raw)]
    pub fn having(items: &mut Array, path: &str, test: Dynamic) -> ScriptResult<Array> {
        by_field(items, path, &test, true)
    }

    /// The items that `where(filter)` leaves out.
    #[rhai_fn(name = "without", pure, return_raw)]
    pub fn not_passing(items: &mut Array, filter: Dynamic) -> ScriptResult<Array> {
        let filter = arguments::filter(&filter)?;
        keep(items, |item| !filter.matches(item))
    }

    /// The items that `where(path, test)` leaves out.
    #[rhai_fn(name = "without", pure, return_raw)]
    pub fn not_having(items: &mut Array, path: &str, test: Dynamic) -> ScriptResult<Array> {
        by_field(items, path, &test, false)
    }

    /// How many items pass a filter.
    #[rhai_fn(pure, return_raw)]
    pub fn count(items: &mut Array, filter: Dynamic) -> ScriptResult<INT> {
        let (filter, mut count) = (arguments::filter(&filter)?, 0);
        each_map(items, |item| count += INT::from(filter.matches(item)))?;
        Ok(count)
    }

    /// Every value at `path` in any item, as one flat list. Items that lack the field add nothing.
    ///
    /// ```rhai
    /// pods.pluck("spec.containers.image")
    /// ```
    #[rhai_fn(pure, return_raw)]
    pub fn pluck(items: &mut Array, path: &str) -> ScriptResult<Array> {
        let (path, mut found) = (arguments::path(path)?, Array::with_capacity(items.len()));
        each_map(items, |item| path.for_each(item, |value| found.push(to_dynamic(value))))?;
        Ok(found)
    }

    /// The sum of the numbers at `path` in all items.
    #[rhai_fn(name = "total", pure, return_raw)]
    pub fn total_at(items: &mut Array, path: &str) -> ScriptResult<Dynamic> {
        total(&mut pluck(items, path)?)
    }

    /// The sum of a list of numbers; 0 if it is empty.
    #[rhai_fn(pure, return_raw)]
    pub fn total(numbers: &mut Array) -> ScriptResult<Dynamic> {
        let (mut whole, mut fractional): (INT, Option<FLOAT>) = (0, None);
        for number in numbers.iter() {
            match (number.as_int(), number.as_float()) {
                (Ok(number), _) => whole = whole.checked_add(number).ok_or("the total is too large")?,
                (_, Ok(number)) => *fractional.get_or_insert(0.0) += number,
                _ => {
                    return Err(format!(
                        "{} is not a number; to add quantities, use total_quantity",
                        to_value(number)?
                    )
                    .into());
                }
            }
        }
        Ok(fractional.map_or(whole.into(), |rest| (whole as FLOAT + rest).into()))
    }

    /// A copy of `pattern` for each item, in which a text such as `"$status.podIP"` is replaced by the item's value at
    /// that path. Fields that come out unset are left out, and `$$` at the start of a text stands for `$`.
    ///
    /// ```rhai
    /// pods.reshape(#{ ip: "$status.podIP", target: #{ kind: "Pod", name: "$metadata.name" } })
    /// ```
    #[rhai_fn(pure, return_raw)]
    pub fn reshape(items: &mut Array, pattern: Dynamic) -> ScriptResult<Array> {
        let pattern = Pattern::read(&to_value(&pattern)?)?;
        let reshaped = |item| {
            let filled = with_map(item, |item| pattern.fill(item))?;
            Room::new().take_value(&filled).map(|()| to_dynamic(&filled))
        };
        items.iter().map(reshaped).collect()
    }
}

fn by_field(items: &[Dynamic], path: &str, test: &Dynamic, wanted: bool) -> ScriptResult<Array> {
    if let Some(texts) = test.read_lock::<TextSet>() {
        let path = arguments::path(path)?;
        return keep(items, |item| path.any(item, |found| texts.contains(found.str())) == wanted);
    }
    let values: HashSet<Value> = match to_value(test)? {
        Value::List(values) => values.iter().cloned().collect(),
        comparison @ Value::Map(_) => {
            let filter = arguments::filter(&Dynamic::from(map! { (path): comparison }))?;
            return keep(items, |item| filter.matches(item) == wanted);
        }
        value => [value].into_iter().collect(),
    };
    let (path, takes_unset) = (arguments::path(path)?, values.contains(&Value::Null));
    keep(items, |item| {
        (path.any(item, |found| values.contains(found)) || (takes_unset && !path.any(item, |_| true))) == wanted
    })
}

enum Pattern {
    Fixed(Value),
    Field(Path),
    List(Vec<Pattern>),
    Map(Vec<(Str, Pattern)>),
}

impl Pattern {
    fn read(pattern: &Value) -> ScriptResult<Self> {
        let read = match pattern {
            Value::Str(text) if text.starts_with("$$") => Self::Fixed(text[1..].into()),
            Value::Str(text) if text.starts_with('$') => Self::Field(arguments::path(&text[1..])?),
            Value::List(items) => Self::List(items.iter().map(Self::read).collect::<ScriptResult<_>>()?),
            Value::Map(map) => {
                Self::Map(map.iter().map(|(key, it)| Ok((key.clone(), Self::read(it)?))).collect::<ScriptResult<_>>()?)
            }
            other => Self::Fixed(other.clone()),
        };
        // A part that is the same for every item is made once, and shared.
        let is_fixed =
            matches!(&read, Self::Map(parts) if parts.iter().all(|(_, part)| matches!(part, Self::Fixed(_))));
        Ok(if is_fixed { Self::Fixed(read.fill(&Map::new())) } else { read })
    }

    fn fill(&self, item: &Map) -> Value {
        match self {
            Self::Fixed(value) => value.clone(),
            Self::Field(path) => path.first(item).clone(),
            Self::List(parts) => parts.iter().map(|part| part.fill(item)).filter(|it| !it.is_null()).collect(),
            Self::Map(parts) => {
                let filled = parts.iter().map(|(key, part)| (key, part.fill(item)));
                Value::Map(filled.filter(|(_, value)| !value.is_null()).collect())
            }
        }
    }
}
