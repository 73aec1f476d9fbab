//! Sets of fields, held in the form that `managedFields` uses: a tree with `f:NAME` for a field, `k:{KEYS}` and
//! `v:VALUE` for list items, and `.` where a node with children is a member itself.

use std::sync::LazyLock;

use crate::object::{ListRule, Map, Shape, Str, Value, json};

#[derive(Clone, Default, PartialEq, Eq, Debug)]
pub struct Fields(Map);

const ITSELF: &str = ".";
static LEAF: LazyLock<Map> = LazyLock::new(Map::new);

/// The server sets these, so nobody owns them.
const UNOWNED_METADATA: [&str; 10] = [
    "f:creationTimestamp",
    "f:deletionGracePeriodSeconds",
    "f:deletionTimestamp",
    "f:generation",
    "f:managedFields",
    "f:name",
    "f:namespace",
    "f:resourceVersion",
    "f:selfLink",
    "f:uid",
];

impl Fields {
    pub(super) fn from_record(record: &Map) -> Self {
        Self(record.clone())
    }

    pub fn record(&self) -> &Map {
        &self.0
    }

    /// The fields that `object` gives.
    pub fn of(object: &Map, shape: Option<&dyn Shape>) -> Self {
        Self::ownable(children(&object.into(), shape).unwrap_or_default().into_iter().map(subtree).collect())
    }

    /// The fields that `after` adds or changes, and those that it removes.
    pub fn changed(before: &Map, after: &Map, shape: Option<&dyn Shape>) -> (Self, Self) {
        let (before, after) = (before.into(), after.into());
        let side = |a, b, with_changed| Self::ownable(difference(a, b, shape, with_changed).unwrap_or_default());
        (side(&after, &before, true), side(&before, &after, false))
    }

    fn ownable(mut tree: Map) -> Self {
        tree.update("f:metadata", |metadata| metadata.retain(|key, _| !UNOWNED_METADATA.contains(&key)));
        tree.retain(|key, node| !(matches!(key, "f:apiVersion" | "f:kind") || key == "f:metadata" && node.is_empty()));
        Self(tree)
    }

    /// Only the fields whose top-level name passes.
    pub fn under(mut self, keep: impl Fn(&str) -> bool) -> Self {
        self.0.retain(|key, _| keep(key.trim_start_matches("f:")));
        self
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn union(&self, other: &Self) -> Self {
        self.combine(other, |a, b| a || b)
    }

    pub fn intersection(&self, other: &Self) -> Self {
        self.combine(other, |a, b| a && b)
    }

    pub fn without(&self, other: &Self) -> Self {
        self.combine(other, |a, b| a && !b)
    }

    fn combine(&self, other: &Self, rule: fn(bool, bool) -> bool) -> Self {
        Self(Map::from_entries(combine_children(&self.0, &other.0, rule)))
    }

    /// Each member, as in `.spec.containers[name="app"].image`.
    pub fn paths(&self) -> Vec<String> {
        let mut paths = Vec::new();
        collect_paths(&self.0, "", &mut paths);
        paths
    }
}

fn is_member(node: &Map) -> bool {
    node.is_empty() || node.contains(ITSELF)
}

fn node(member: bool, mut children: Vec<(Str, Value)>) -> Option<Map> {
    if children.is_empty() {
        return member.then(|| LEAF.clone());
    }
    if member {
        children.insert(0, (ITSELF.into(), LEAF.clone().into()));
    }
    Some(Map::from_entries(children))
}

fn combine_children(a: &Map, b: &Map, rule: fn(bool, bool) -> bool) -> Vec<(Str, Value)> {
    let keys = a.keys().chain(b.keys().filter(|key| !a.contains(key))).filter(|key| *key != ITSELF);
    keys.filter_map(|key| {
        let combined = match (a[key].as_map(), b[key].as_map()) {
            (Some(a), Some(b)) => node(rule(is_member(a), is_member(b)), combine_children(a, b, rule)),
            (a, b) => a.or(b).filter(|_| rule(a.is_some(), b.is_some())).cloned(),
        };
        Some((key.clone(), combined?.into()))
    })
    .collect()
}

fn collect_paths(tree: &Map, prefix: &str, paths: &mut Vec<String>) {
    for (key, child) in tree {
        let step = match key.split_at_checked(2) {
            Some(("f:", name)) => format!(".{name}"),
            Some(("v:", value)) => format!("[={value}]"),
            Some(("k:", keys)) => {
                let keys = json::parse(keys.as_bytes()).unwrap_or_default();
                let pairs: Vec<String> = keys.entries().iter().map(|(key, value)| format!("{key}={value}")).collect();
                format!("[{}]", pairs.join(","))
            }
            _ => continue,
        };
        let Some(child) = child.as_map() else { continue };
        let path = format!("{prefix}{step}");
        if is_member(child) {
            paths.push(path.clone());
        }
        collect_paths(child, &path, paths);
    }
}

/// A part of a value that can be owned apart from the rest.
struct Child<'a> {
    step: Str,
    value: &'a Value,
    shape: Option<&'a dyn Shape>,
}

pub(super) fn field_step(name: &str) -> Str {
    ["f:", name].concat().into()
}

/// What tells `item` from the others of its list; `None` if the list is atomic.
pub(super) fn item_step(item: &Value, list: Option<&dyn Shape>) -> Option<Str> {
    let list = list?;
    match list.apply_rule() {
        ListRule::Atomic => None,
        ListRule::Set => Some(format!("v:{item}").into()),
        ListRule::Keyed(keys) => {
            let value = |key: &str| match &item[key] {
                Value::Null => list.item()?.field(key)?.key_default(),
                given => Some(given.clone()),
            };
            let keys: Map = keys.iter().filter_map(|key| Some((key, value(key)?))).collect();
            Some(format!("k:{keys:?}").into())
        }
    }
}

/// `None` for a value that is owned whole.
fn children<'a>(value: &'a Value, shape: Option<&'a dyn Shape>) -> Option<Vec<Child<'a>>> {
    match value {
        Value::Map(map) if !shape.is_some_and(Shape::is_atomic_map) => {
            let given = map.iter().filter(|(key, value)| !value.is_null() && key != "managedFields");
            let child = |(key, value): &'a (Str, Value)| Child {
                step: field_step(key),
                value,
                shape: shape.and_then(|shape| shape.field(key)),
            };
            Some(given.map(child).collect())
        }
        Value::List(items) if shape.is_some_and(|shape| shape.apply_rule() != ListRule::Atomic) => {
            let child = |value| Some(Child { step: item_step(value, shape)?, value, shape: shape?.item() });
            items.iter().map(child).collect()
        }
        _ => None,
    }
}

fn subtree(child: Child) -> (Str, Value) {
    let below = if child.step.starts_with("v:") { None } else { children(child.value, child.shape) };
    let below: Vec<_> = below.unwrap_or_default().into_iter().map(subtree).collect();
    let member = below.is_empty() || child.step.starts_with("k:");
    (child.step, node(member, below).into())
}

/// What `a` has and `b` lacks; `with_changed` adds what both have with different values.
fn difference(a: &Value, b: &Value, shape: Option<&dyn Shape>, with_changed: bool) -> Option<Map> {
    if a == b {
        return None;
    }
    let (Some(ours), Some(theirs)) = (children(a, shape), children(b, shape)) else {
        return with_changed.then(|| LEAF.clone());
    };
    let theirs: foldhash::HashMap<Str, &Value> = theirs.into_iter().map(|child| (child.step, child.value)).collect();
    let differing = ours.into_iter().filter_map(|child| match theirs.get(&child.step) {
        Some(other) => Some((child.step, difference(child.value, other, child.shape, with_changed)?.into())),
        None => Some(subtree(child)),
    });
    node(false, differing.collect())
}
