//! The merge of an apply: lay the configuration over the object, then drop what it no longer gives.

use super::Fields;
use super::fields::{field_step, item_step};
use crate::object::{ListRule, Map, MapEditor, Shape, Str, Value};

/// `given` is what this manager gave last time; `kept` is what it gives now, with all that others own.
pub fn apply(live: &Map, config: &Map, given: &Fields, kept: &Fields, shape: Option<&dyn Shape>) -> Map {
    let merged = overlay_map(live, config, &kept.record().into(), shape);
    prune_map(&merged, given.record(), &kept.record().into(), shape, Place::Top)
}

fn overlay_map(live: &Map, config: &Map, kept: &Value, shape: Option<&dyn Shape>) -> Map {
    let mut merged = live.clone();
    // A new `type` makes the defaults of the old one invalid, as `rollingUpdate` is beside `Recreate`.
    if !config["type"].is_null() && config["type"] != live["type"] && !live.contains("metadata") {
        merged.retain(|key, value| value.as_map().is_none() || !kept[field_step(key).as_str()].is_null());
    }
    let mut merged = MapEditor::new(merged);
    for (key, value) in config.iter().filter(|(_, value)| !value.is_null()) {
        let inner = shape.and_then(|shape| shape.field(key));
        merged.set(key, overlay(&live[key], value, || &kept[field_step(key).as_str()], inner));
    }
    // A null for a field that the object lacks is passed on, and the schema decides whether to keep it.
    for (key, _) in config.iter().filter(|(key, value)| value.is_null() && !live.contains(key)) {
        merged.set(key, Value::Null);
    }
    merged.finish()
}

fn overlay<'a>(live: &Value, config: &Value, kept: impl Fn() -> &'a Value, shape: Option<&dyn Shape>) -> Value {
    match (live, config) {
        _ if live == config => live.clone(),
        (Value::Map(live), Value::Map(config)) if !shape.is_some_and(Shape::is_atomic_map) => {
            overlay_map(live, config, kept(), shape).into()
        }
        (Value::List(held), Value::List(config)) if merges(shape) => {
            let merged = overlay_list(held, config, kept(), shape);
            if merged[..] == held[..] { live.clone() } else { merged.into() }
        }
        _ => config.clone(),
    }
}

fn merges(list: Option<&dyn Shape>) -> bool {
    list.is_some_and(|list| list.apply_rule() != ListRule::Atomic)
}

/// The configuration's items come in its order; every other item stays ahead of the one that followed it.
fn overlay_list(live: &[Value], config: &[Value], kept: &Value, list: Option<&dyn Shape>) -> Vec<Value> {
    let steps =
        |items: &[Value]| items.iter().map(|item| item_step(item, list).unwrap_or_default()).collect::<Vec<Str>>();
    let (held, wanted) = (steps(live), steps(config));
    let positions: foldhash::HashMap<&Str, usize> = held.iter().zip(0..).collect();
    let given: foldhash::HashSet<&Str> = wanted.iter().collect();
    let mut others = (0..live.len()).filter(|at| !given.contains(&held[*at])).peekable();
    let mut merged = Vec::with_capacity(config.len());
    for (item, step) in config.iter().zip(&wanted) {
        let position = positions.get(step).copied();
        while let Some(earlier) = others.next_if(|other| position.is_none_or(|position| *other < position)) {
            merged.push(live[earlier].clone());
        }
        merged.push(match position {
            Some(at) => overlay(&live[at], item, || &kept[step.as_str()], list.and_then(Shape::item)),
            None => item.clone(),
        });
    }
    merged.extend(others.map(|at| live[at].clone()));
    merged
}

/// Where in the object fields are being dropped, which decides what becomes of those that nobody owns.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    Top,
    /// Admission adds labels and finalizers that nobody owns, so here only what was given is dropped.
    Metadata,
    /// Whatever nobody owns here is a default, and goes with the field that brought it.
    Body,
}

fn prune_map(live: &Map, given: &Map, kept: &Value, shape: Option<&dyn Shape>, place: Place) -> Map {
    let mut pruned = MapEditor::new(live.clone());
    for (step, given) in given {
        let (Some(key), Some(given)) = (step.strip_prefix("f:"), given.as_map()) else { continue };
        let place = match place {
            Place::Top if key == "metadata" => Place::Metadata,
            Place::Top => Place::Body,
            inner => inner,
        };
        let inner = shape.and_then(|shape| shape.field(key));
        if !live[key].is_null() {
            pruned.set_or_remove(key, prune(&live[key], given, &kept[step.as_str()], inner, place));
        }
    }
    pruned.finish()
}

fn prune(live: &Value, given: &Map, kept: &Value, shape: Option<&dyn Shape>, place: Place) -> Option<Value> {
    let wanted = !kept.is_null();
    let left = match live {
        _ if kept.as_map() == Some(given) => return Some(live.clone()),
        _ if !wanted && (place == Place::Body || given.contains(".")) => return None,
        Value::Map(map) => prune_map(map, given, kept, shape, place).into(),
        Value::List(items) if merges(shape) => prune_list(items, given, kept, shape, place).into(),
        _ => return wanted.then(|| live.clone()),
    };
    Some(if *live == left { live.clone() } else { left }).filter(|left: &Value| wanted || !left.is_empty())
}

fn prune_list(live: &[Value], given: &Map, kept: &Value, list: Option<&dyn Shape>, place: Place) -> Vec<Value> {
    let keys = match list.map(Shape::apply_rule) {
        Some(ListRule::Keyed(keys)) => keys,
        _ => &[],
    };
    let prune_item = |item: &Value| {
        let step = item_step(item, list).unwrap_or_default();
        let Some(given) = given[&step].as_map() else { return Some(item.clone()) };
        let mut left = prune(item, given, &kept[step.as_str()], list.and_then(Shape::item), place)?;
        for key in keys.iter().filter(|key| !item[key.as_str()].is_null()) {
            left.map_mut().set(key, &item[key.as_str()]);
        }
        Some(left)
    };
    live.iter().filter_map(prune_item).collect()
}
