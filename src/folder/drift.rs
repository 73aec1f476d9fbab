//! Changes made through the API to what a file sets. Each holds until the file changes that field.

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::apply::is_autoscaled;
use super::inventory::Inventory;
use crate::health::dependents;
use crate::object::{KindId, ListRule, Map, Object, ObjectKey, Shape, Str, Value};
use crate::store::Store;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Debug, Serialize, Deserialize)]
pub struct Drift {
    pub kind: String,
    pub namespace: String,
    pub name: String,
    /// Such as `spec.replicas is 5, but web.yaml says 2`. It holds no value of a Secret.
    pub difference: String,
}

impl std::fmt::Display for Drift {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let key = ObjectKey::new(KindId::parse(&self.kind), self.namespace.as_str(), self.name.as_str());
        write!(f, "{key}: {}", self.difference)
    }
}

/// Each field that is not as its file, when last applied, had it.
pub fn drift(store: &Store) -> Vec<Drift> {
    let mut drift = Vec::new();
    for (key, record) in Inventory::load(store).iter() {
        let kind = store.kinds().find(record.applied["apiVersion"].str(), key.kind.name());
        let Some((kind, live)) = kind.zip(store.get(key).filter(|live| record.uid == live.uid())) else { continue };
        let wanted = Value::from(record.amended.as_ref().unwrap_or(&record.applied).clone());
        let shown = Value::from(kind.present(live.clone()));
        let mut note = |difference| {
            drift.push(Drift {
                kind: key.kind.name().into(),
                namespace: key.namespace.to_string(),
                name: key.name.to_string(),
                difference,
            });
        };
        differences("", &wanted, &shown, Some(kind.shape()), &mut |field, wanted, actual| {
            let is_short = |value: &Value| key.kind != KindId::SECRET && value.to_string().len() <= 60;
            let file = &record.file;
            match actual {
                _ if field.starts_with("status.") => {}
                _ if field == "spec.replicas" && is_autoscaled(store, key, &live) => {
                    note(format!("{field} is {actual}, as its autoscaler decides; {file} says {wanted}"));
                }
                Value::Null => note(format!("{field} has been removed, but {file} sets it")),
                _ if is_short(actual) && is_short(wanted) => {
                    note(format!("{field} is {actual}, but {file} says {wanted}"))
                }
                _ => note(format!("{field} differs from {file}")),
            }
        });
        if wanted["spec"]["replicas"].is_null() {
            let owned = dependents(store, &[KindId::DEPLOYMENT, KindId::STATEFUL_SET], &live);
            for (scaled, object) in [(key.clone(), live.clone())].into_iter().chain(owned) {
                if is_scaled_by_hand(&object) && !is_autoscaled(store, &scaled, &object) {
                    let whose = if scaled == *key {
                        "spec.replicas".into()
                    } else {
                        format!("spec.replicas of its {}", scaled.kind.name())
                    };
                    note(format!("{whose} is {}, which {} does not say", object["spec"]["replicas"], record.file));
                }
            }
        }
        // Pausing changes no field that a file usually sets, and stops all its edits from rolling out.
        if live["spec"]["paused"].is_true() && wanted["spec"]["paused"].is_null() {
            note(format!("spec.paused is true, which {} does not say", record.file));
        }
    }
    drift.sort();
    drift
}

/// Whether its replicas are not the usual one, and were set by another than whoever applies it.
fn is_scaled_by_hand(object: &Object) -> bool {
    let has_set_them =
        |entry: &Value| entry["operation"] == "Update" && !entry["fieldsV1"]["f:spec"]["f:replicas"].is_null();
    let managers = object.metadata()["managedFields"].items();
    object["spec"]["replicas"].as_int().is_some_and(|replicas| replicas != 1)
        && managers.iter().any(|entry| entry["subresource"] == "scale" || has_set_them(entry))
}

/// What to apply when a file that said `last` says `new`: its changes, and for the rest whatever is `live` now.
/// Null stands for leaving the field out.
pub fn keeping_drift(new: &Value, last: &Value, live: &Value, shape: Option<&dyn Shape>) -> Value {
    if last.is_null() || live.is_null() {
        return if new == last { Value::Null } else { new.clone() };
    }
    match (new, shape.map(Shape::apply_rule)) {
        (Value::Map(fields), _) if !shape.is_some_and(Shape::is_atomic_map) => {
            let kept = fields.iter().map(|(name, value)| {
                let name = name.as_str();
                (name, keeping_drift(value, &last[name], &live[name], shape.and_then(|shape| shape.field(name))))
            });
            kept.filter(|(_, value)| !value.is_null()).collect::<Map>().into()
        }
        (Value::List(items), Some(rule @ (ListRule::Keyed(_) | ListRule::Set))) => {
            let shape = shape.and_then(Shape::item);
            let [last, live] = [last, live].map(|list| by_identity(list, rule, shape));
            let kept = items.iter().map(|item| {
                let identity = identity(item, rule, shape);
                let [last, live] = [&last, &live].map(|items| items.get(&identity).copied().unwrap_or(&Value::Null));
                keeping_drift(item, last, live, shape)
            });
            kept.filter(|item| !item.is_null()).collect()
        }
        // An atomic value that has only gained defaults is as the file has it.
        _ if new == last && !is_within(new, live) => live.clone(),
        _ => new.clone(),
    }
}

/// What tells an item from the others of its list: the values of its keys, or in a set the item itself.
fn identity(item: &Value, rule: ListRule, shape: Option<&dyn Shape>) -> Vec<Value> {
    let value_of = |key: &Str| match &item[key.as_str()] {
        Value::Null => shape.and_then(|shape| shape.field(key)?.key_default()).unwrap_or_default(),
        value => value.clone(),
    };
    match rule {
        ListRule::Keyed(keys) => keys.iter().map(value_of).collect(),
        _ => vec![item.clone()],
    }
}

/// Of items with one identity, the first counts.
fn by_identity<'a>(list: &'a Value, rule: ListRule, shape: Option<&dyn Shape>) -> HashMap<Vec<Value>, &'a Value> {
    list.items().iter().rev().map(|item| (identity(item, rule, shape), item)).collect()
}

/// Whether `live` has all that `wanted` has.
pub fn is_within(wanted: &Value, live: &Value) -> bool {
    match wanted {
        Value::Map(fields) => fields.iter().all(|(name, value)| is_within(value, &live[name.as_str()])),
        Value::List(items) => {
            items.len() == live.items().len() && items.iter().zip(live.items()).all(|(a, b)| is_within(a, b))
        }
        _ => wanted == live,
    }
}

/// Calls `found` with the path, the file's value and the live one, for each field where they differ.
fn differences(
    path: &str,
    wanted: &Value,
    live: &Value,
    shape: Option<&dyn Shape>,
    found: &mut dyn FnMut(&str, &Value, &Value),
) {
    match (wanted, shape.map(Shape::apply_rule)) {
        _ if is_within(wanted, live) => {}
        (Value::Map(fields), _) => {
            for (name, value) in fields {
                let path = if path.is_empty() { name.to_string() } else { format!("{path}.{name}") };
                differences(&path, value, &live[name.as_str()], shape.and_then(|shape| shape.field(name)), found);
            }
        }
        (Value::List(items), Some(rule @ (ListRule::Keyed(_) | ListRule::Set))) => {
            let shape = shape.and_then(Shape::item);
            let live = by_identity(live, rule, shape);
            for (index, item) in items.iter().enumerate() {
                match live.get(&identity(item, rule, shape)) {
                    Some(live) => differences(&format!("{path}[{index}]"), item, live, shape, found),
                    None => found(&format!("{path}[{index}]"), item, &Value::Null),
                }
            }
        }
        _ => found(path, wanted, live),
    }
}
