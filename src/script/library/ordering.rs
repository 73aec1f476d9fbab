//! Sorting a list and splitting it into groups.

use std::cmp::Ordering;

use foldhash::HashMap;
use rhai::plugin::*;
use rhai::{Array, INT};

use super::arguments::{self, spelling, with_map};
use super::text::stable_hash;
use crate::object::{Map, Path, Str, Value};
use crate::script::limits;
use crate::script::value::{Room, ScriptResult, to_value};

#[export_module]
pub mod functions {
    /// A sorted copy of a list of numbers or texts. Text that spells a whole number sorts as that number, and `()` as 0.
    #[rhai_fn(name = "order_by", pure, return_raw)]
    pub fn ordered(values: &mut Array) -> ScriptResult<Array> {
        let ranks = values.iter().map(|value| Ok(Rank::of(&to_value(value)?))).collect::<ScriptResult<_>>()?;
        sort(values, &[(ranks, Direction::Up)])
    }

    /// The first of the values in the order of `order_by`, or `()` if there is none. Those that are `()` don't count.
    #[rhai_fn(pure, return_raw)]
    pub fn lowest(values: &mut Array) -> ScriptResult<Dynamic> {
        Ok(ordered(values)?.into_iter().find(|value| !value.is_unit()).unwrap_or_default())
    }

    /// As `lowest`, the last.
    #[rhai_fn(pure, return_raw)]
    pub fn highest(values: &mut Array) -> ScriptResult<Dynamic> {
        Ok(ordered(values)?.into_iter().rfind(|value| !value.is_unit()).unwrap_or_default())
    }

    /// A copy sorted by the first key, then by the second, and so on; ties keep their order. A key is a path (lowest
    /// first), `#{ highest: path }`, `#{ commonest: path }`, or `#{ first: filter }` or `#{ last: filter }` for the items
    /// that pass it.
    ///
    /// ```rhai
    /// pods.order_by([#{ first: #{ "status.phase": "Pending" } }, #{ highest: "metadata.creationTimestamp" }])
    /// ```
    #[rhai_fn(pure, return_raw)]
    pub fn order_by(items: &mut Array, keys: Array) -> ScriptResult<Array> {
        let columns = keys.iter().map(|key| column(items, &to_value(key)?)).collect::<ScriptResult<Vec<_>>>()?;
        sort(items, &columns)
    }

    /// A map from each value at `path` to the items that have it. Items that lack the field are left out.
    #[rhai_fn(pure, return_raw)]
    pub fn group_by(items: &mut Array, path: &str) -> ScriptResult<rhai::Map> {
        let values = values_at(items, &arguments::path(path)?)?;
        let groups = gather(items.iter().zip(values).filter(|(_, value)| !value.is_null()))?;
        Ok(groups.into_iter().map(|(value, group)| (spelling(&value), group.into())).collect())
    }

    /// A list of groups, each of the items that agree at all of `paths`, in order of first appearance.
    #[rhai_fn(pure, return_raw)]
    pub fn partition_by(items: &mut Array, paths: Array) -> ScriptResult<Array> {
        let paths =
            paths.iter().map(|path| arguments::path(to_value(path)?.str())).collect::<ScriptResult<Vec<_>>>()?;
        let traits = |item: &Map| paths.iter().map(|path| path.first(item).clone()).collect::<Vec<_>>();
        let keyed = items.iter().map(|item| Ok((item, with_map(item, traits)?))).collect::<ScriptResult<Vec<_>>>()?;
        Ok(gather(keyed.into_iter())?.into_iter().map(|(_, group)| group.into()).collect())
    }

    /// Splits the items into 1, 2, 4, 8… lists of `size` or fewer on average. The value at `path` decides an item's list,
    /// so adding or removing one item changes one list.
    #[rhai_fn(pure, return_raw)]
    pub fn shard(items: &mut Array, path: &str, size: INT) -> ScriptResult<Array> {
        let mut shards = vec![Array::new(); items.len().div_ceil(size.max(1) as usize).next_power_of_two()];
        let count = shards.len() as u64;
        for (item, value) in items.iter().zip(values_at(items, &arguments::path(path)?)?) {
            shards[(stable_hash(&value)? % count) as usize].push(item.clone());
        }
        Ok(shards.into_iter().map(Dynamic::from_array).collect())
    }
}

fn values_at(items: &[Dynamic], path: &Path) -> ScriptResult<Vec<Value>> {
    let mut room = Room::new();
    let at_path = |item| {
        let value = with_map(item, |item| path.first(item).clone())?;
        room.take_value(&value).map(|()| value)
    };
    items.iter().map(at_path).collect()
}

fn gather<'a, K: std::hash::Hash + Eq + Clone>(
    keyed: impl Iterator<Item = (&'a Dynamic, K)>,
) -> ScriptResult<Vec<(K, Array)>> {
    let (mut groups, mut places) = (Vec::new(), HashMap::default());
    for (item, key) in keyed {
        limits::check()?;
        let place = *places.entry(key).or_insert_with_key(|key: &K| {
            groups.push((key.clone(), Array::new()));
            groups.len() - 1
        });
        groups[place].1.push(item.clone());
    }
    Ok(groups)
}

/// Numbers come before texts.
#[derive(PartialEq, PartialOrd)]
enum Rank {
    Number(f64),
    Text(Str),
}

impl Rank {
    fn of(value: &Value) -> Self {
        match value {
            Value::Str(text) => {
                text.parse::<i64>().map_or_else(|_| Self::Text(text.clone()), |it| Self::Number(it as f64))
            }
            Value::Bool(flag) => Self::Number(u8::from(*flag).into()),
            other => Self::Number(other.as_float().unwrap_or(0.0)),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Direction {
    Up,
    Down,
}

fn column(items: &[Dynamic], key: &Value) -> ScriptResult<(Vec<Rank>, Direction)> {
    let (word, operand) = match (key, key.entries()) {
        (Value::Str(_), _) => ("lowest", key),
        (_, [(word, operand)]) => (word.as_str(), operand),
        _ => ("", key),
    };
    let values = match word {
        "lowest" | "highest" => values_at(items, &arguments::path(operand.str())?)?,
        "commonest" => {
            let values = values_at(items, &arguments::path(operand.str())?)?;
            let mut counts: HashMap<&Value, i64> = HashMap::default();
            values.iter().for_each(|value| *counts.entry(value).or_default() += 1);
            values.iter().map(|value| counts[value].into()).collect()
        }
        "first" | "last" => {
            let filter = arguments::filter(&crate::script::value::to_dynamic(operand))?;
            items.iter().map(|item| with_map(item, |item| filter.matches(item).into())).collect::<ScriptResult<_>>()?
        }
        _ => {
            return Err(
                format!("can't sort by {key}; give a path, or a map with highest, commonest, first or last").into()
            );
        }
    };
    Ok((
        values.iter().map(Rank::of).collect(),
        if matches!(word, "lowest" | "last") { Direction::Up } else { Direction::Down },
    ))
}

fn sort(items: &[Dynamic], columns: &[(Vec<Rank>, Direction)]) -> ScriptResult<Array> {
    // A sort can't be stopped half-way, so what it may have to compare is counted first.
    let mut room = Room::new();
    for rank in columns.iter().flat_map(|(ranks, _)| ranks) {
        room.take(if let Rank::Text(text) = rank { text.len() } else { 0 })?;
    }
    let mut order: Vec<usize> = (0..items.len()).collect();
    order.sort_by(|a, b| {
        let compare = |(ranks, direction): &(Vec<Rank>, Direction)| {
            let order = ranks[*a].partial_cmp(&ranks[*b]).unwrap_or(Ordering::Equal);
            if *direction == Direction::Up { order } else { order.reverse() }
        };
        columns.iter().map(compare).find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
    });
    Ok(order.into_iter().map(|at| items[at].clone()).collect())
}
