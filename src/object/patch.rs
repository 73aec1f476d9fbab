//! The three patch formats: JSON Patch, merge patch and strategic merge patch.

use foldhash::{HashMap, HashSet};

use super::{ListRule, Map, MapEditor, Shape, Str, Value, work};

#[derive(Clone, Debug)]
pub enum Patch {
    /// RFC 6902: a list of operations.
    Json(Value),
    /// RFC 7386: maps merge, null removes, lists are replaced.
    Merge(Map),
    /// As `Merge`, but lists merge as their schema says, and keys that start with `$` are directives.
    Strategic(Map),
}

#[derive(Clone, PartialEq, Eq, Debug, thiserror::Error)]
pub enum PatchError {
    #[error("the patch is malformed: {0}")]
    Malformed(String),
    #[error("the patch can't be applied: {0}")]
    Failed(String),
}

const MOST_OPERATIONS: usize = 10_000;
/// What one patch may copy or move deeper, in all. Each `copy` can double the object, and both have to be measured.
const MOST_COPIED_BYTES: usize = 4 << 20;

impl Patch {
    pub fn apply(&self, target: &Map, shape: Option<&dyn Shape>) -> Result<Map, PatchError> {
        match self {
            Self::Json(operations) => json(target, operations),
            Self::Merge(changes) => Ok(merge(target, changes)),
            Self::Strategic(changes) => strategic(target, changes, shape),
        }
    }
}

fn json(target: &Map, operations: &Value) -> Result<Map, PatchError> {
    let malformed = |error: serde_json::Error| PatchError::Malformed(error.to_string());
    if operations.items().len() > MOST_OPERATIONS {
        return Err(PatchError::Malformed(format!("it has more than {MOST_OPERATIONS} operations")));
    }
    // The parser's own message would quote the patch, which may hold a secret.
    let json_patch::Patch(operations) = serde_json::to_value(operations)
        .and_then(serde_json::from_value)
        .map_err(|_| PatchError::Malformed("send a list of operations, each with `op` and `path`".into()))?;
    let mut document = serde_json::to_value(target).map_err(malformed)?;
    let mut copied = 0;
    for (number, operation) in operations.iter().enumerate() {
        let failed = |why: &dyn std::fmt::Display| {
            PatchError::Failed(format!("operation {number}, at {}: {why}", operation.path()))
        };
        let (given, source) = match operation {
            json_patch::PatchOperation::Add(add) => (Some(&add.value), None),
            json_patch::PatchOperation::Replace(replace) => (Some(&replace.value), None),
            json_patch::PatchOperation::Copy(copy) => (None, document.pointer(copy.from.as_str())),
            json_patch::PatchOperation::Move(moved) if moved.path.count() > moved.from.count() => {
                (None, document.pointer(moved.from.as_str()))
            }
            _ => (None, None),
        };
        copied += source.map_or(0, |source| source.to_string().len());
        if copied > MOST_COPIED_BYTES {
            return Err(failed(&format_args!(
                "the patch copies more than {MOST_COPIED_BYTES} bytes, or moves that many deeper"
            )));
        }
        let placed = given.or(source).map_or(0, depth);
        if operation.path().count() + placed > super::size::DEEPEST {
            return Err(failed(&super::size::TooLarge::Depth));
        }
        json_patch::patch(&mut document, std::slice::from_ref(operation)).map_err(|error| failed(&error.kind))?;
    }
    serde_json::from_value(document).map_err(malformed)
}

fn depth(value: &serde_json::Value) -> usize {
    work::count(1);
    match value {
        serde_json::Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        serde_json::Value::Object(map) => 1 + map.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

pub fn merge(target: &Map, changes: &Map) -> Map {
    let mut merged = MapEditor::new(target.clone());
    for (key, change) in changes {
        match (change, &target[key]) {
            (Value::Map(changes), Value::Map(inner)) => merged.set(key, merge(inner, changes)),
            (Value::Map(changes), _) => merged.set(key, without_nulls(changes)),
            (change, held) if change == held && !change.is_null() => {}
            (change, _) => merged.set_or_remove(key, change),
        }
    }
    merged.finish()
}

/// What a patch comes to where there is nothing to patch. Parts that have no null stay shared.
fn without_nulls(changes: &Map) -> Map {
    let mut kept = MapEditor::new(changes.clone());
    for (key, change) in changes {
        match change {
            Value::Null => kept.remove(key),
            Value::Map(inner) => {
                let without = without_nulls(inner);
                if !without.ptr_eq(inner) {
                    kept.replace(key, without.into());
                }
            }
            _ => {}
        }
    }
    kept.finish()
}

/// The merge patch that turns `before` into `after`.
pub fn difference(before: &Map, after: &Map) -> Map {
    let removed = before.keys().filter(|key| !after.contains(key)).map(|key| (key.clone(), Value::Null));
    let changed =
        after.iter().filter(|(key, value)| before[key] != *value).map(|(key, value)| match (&before[key], value) {
            (Value::Map(before), Value::Map(after)) => (key.clone(), difference(before, after).into()),
            _ => (key.clone(), value.clone()),
        });
    removed.chain(changed).collect()
}

fn strategic(target: &Map, changes: &Map, shape: Option<&dyn Shape>) -> Result<Map, PatchError> {
    let mut merged = match changes["$patch"].as_str() {
        None | Some("merge") => target.clone(),
        Some("replace") => Map::new(),
        Some("delete") => return Ok(Map::new()),
        Some(other) => return Err(PatchError::Malformed(format!("unknown $patch directive {other:?}"))),
    };
    if let Some(kept) = changes["$retainKeys"].as_list() {
        let kept: HashSet<&str> = kept.iter().filter_map(Value::as_str).collect();
        merged.retain(|key, _| kept.contains(key));
    }
    let (mut editor, mut orders) = (MapEditor::new(merged), Vec::new());
    for (key, change) in changes {
        let (inner, merged) = (shape.and_then(|shape| shape.field(key)), editor.map());
        if let Some(list) = key.strip_prefix("$setElementOrder/") {
            orders.push((list, change.items()));
        } else if let Some(list) = key.strip_prefix("$deleteFromPrimitiveList/") {
            let deleted: HashSet<&Value> = change.items().iter().collect();
            let left: Value = merged[list].items().iter().filter(|item| !deleted.contains(item)).collect();
            if merged.contains(list) {
                editor.set(list, left);
            }
        } else if key != "$patch" && key != "$retainKeys" {
            let value = match change {
                Value::Map(changes) if changes["$patch"] == "delete" => Value::Null,
                Value::Map(changes) => strategic(merged[key].as_map().unwrap_or(&Map::new()), changes, inner)?.into(),
                Value::List(changes) => strategic_list(merged[key].items(), changes, inner)?.into(),
                scalar => scalar.clone(),
            };
            if value.is_null() || value != merged[key] {
                editor.set_or_remove(key, value);
            }
        }
    }
    let mut merged = editor.finish();
    for (list, order) in orders {
        if merged.contains(list) {
            let key = merge_key(shape.and_then(|shape| shape.field(list)));
            let identify = |item: &Value| key.map_or(item, |key| &item[key.as_str()]).clone();
            let ordered = arrange(merged[list].items().to_vec(), order, target[list].items(), identify);
            merged.set(list, ordered);
        }
    }
    Ok(merged)
}

fn merge_key(list: Option<&dyn Shape>) -> Option<&Str> {
    if let ListRule::Keyed(keys) = list?.patch_rule() { keys.first() } else { None }
}

fn strategic_list(held: &[Value], changes: &[Value], list: Option<&dyn Shape>) -> Result<Vec<Value>, PatchError> {
    let is_marker = |item: &&Value| item["$patch"] == "replace" && item.entries().len() == 1;
    let given = || changes.iter().filter(|item| !is_marker(item)).cloned().collect::<Vec<_>>();
    let rule = list.map_or(ListRule::Atomic, Shape::patch_rule);
    if rule == ListRule::Atomic || changes.iter().any(|item| is_marker(&item)) {
        return Ok(given());
    }
    let Some(key) = merge_key(list).map(Str::as_str) else {
        let mut seen: HashSet<&Value> = held.iter().collect();
        let merged = held.iter().chain(changes.iter().filter(|item| seen.insert(item))).cloned().collect();
        return Ok(arrange(merged, changes, held, Value::clone));
    };
    // A deleted item leaves a gap, so that the positions of the others hold.
    let mut merged: Vec<Option<Value>> = held.iter().cloned().map(Some).collect();
    let mut positions: HashMap<&Value, Vec<usize>> = HashMap::default();
    held.iter().enumerate().for_each(|(at, item)| positions.entry(&item[key]).or_default().push(at));
    for change in changes {
        let Some(change) = change.as_map().filter(|change| !change[key].is_null()) else {
            return Err(PatchError::Malformed(format!("an item of a list that merges by `{key}` has no `{key}`")));
        };
        let positions = positions.entry(&change[key]).or_default();
        if change["$patch"] == "delete" {
            positions.drain(..).for_each(|at| merged[at] = None);
            continue;
        }
        if positions.is_empty() {
            positions.push(merged.len());
            merged.push(None);
        }
        let item = merged[positions[0]].as_ref().and_then(Value::as_map).cloned().unwrap_or_default();
        merged[positions[0]] = Some(strategic(&item, change, list.and_then(Shape::item))?.into());
    }
    Ok(arrange(merged.into_iter().flatten().collect(), changes, held, |item| item[key].clone()))
}

/// Puts the items that `order` names in that order. Each other item stays ahead of those that it came before in `held`.
fn arrange(items: Vec<Value>, order: &[Value], held: &[Value], identify: impl Fn(&Value) -> Value) -> Vec<Value> {
    let ranks = |list: &[Value]| -> HashMap<Value, usize> {
        list.iter().enumerate().rev().map(|(rank, item)| (identify(item), rank)).collect()
    };
    let (wanted, former) = (ranks(order), ranks(held));
    let (mut named, others): (Vec<_>, Vec<_>) =
        items.into_iter().partition(|item| wanted.contains_key(&identify(item)));
    named.sort_by_cached_key(|item| wanted.get(&identify(item)));
    let mut others = others.into_iter().peekable();
    let mut arranged = Vec::new();
    for item in named {
        let rank = former.get(&identify(&item));
        while let Some(earlier) = others.next_if(|other| rank.is_some() && former.get(&identify(other)) < rank) {
            arranged.push(earlier);
        }
        arranged.push(item);
    }
    arranged.extend(others);
    arranged
}

#[cfg(test)]
mod tests {
    use super::super::shape::by_name::ByName;
    use super::*;

    fn strategically(target: Map, changes: Map) -> Map {
        Patch::Strategic(changes).apply(&target, Some(&ByName::new())).unwrap()
    }

    #[test]
    fn a_merge_patch_merges_maps_and_replaces_lists() {
        let target = map! { "a": { "x": 1, "y": 2 }, "list": [1, 2] };
        let changes = map! { "a": { "x": null, "z": { "gone": null } }, "list": [3] };
        let merged = merge(&target, &changes);
        assert_eq!(merged, map! { "a": { "y": 2, "z": {} }, "list": [3] });
        assert_eq!(merge(&target, &difference(&target, &merged)), merged);
    }

    #[test]
    fn a_strategic_patch_merges_deletes_and_orders_items() {
        let target = map! { "env": [{ "name": "a", "v": 1 }, { "name": "b", "v": 2 }, { "name": "c" }] };
        let changes = map! {
            "env": [{ "name": "b", "w": 3 }, { "name": "a", "$patch": "delete" }, { "name": "d" }],
            "$setElementOrder/env": [{ "name": "d" }, { "name": "b" }],
        };
        let expected = map! { "env": [{ "name": "d" }, { "name": "b", "v": 2, "w": 3 }, { "name": "c" }] };
        assert_eq!(strategically(target, changes), expected);
    }

    #[test]
    fn a_strategic_patch_replaces_and_retains_on_request() {
        let target = map! { "a": { "x": 1 }, "b": { "x": 1, "y": 2 } };
        let changes = map! { "a": { "$patch": "replace", "y": 2 }, "b": { "$retainKeys": ["y", "z"], "z": 3 } };
        assert_eq!(strategically(target, changes), map! { "a": { "y": 2 }, "b": { "y": 2, "z": 3 } });
    }

    #[test]
    fn a_json_patch_that_doubles_the_object_is_stopped() {
        let doubling = (0..40).map(|n| value!({ "op": "copy", "from": "/a", "path": format!("/a/{n}x") }));
        let outcome = Patch::Json(doubling.collect()).apply(&map! { "a": { "x": 1 } }, None);
        assert!(matches!(outcome, Err(PatchError::Failed(why)) if why.contains("copies more")));
    }
}
