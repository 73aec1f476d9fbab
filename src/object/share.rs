//! Makes equal subtrees one subtree, which is most of why ten thousand Pods are small.

use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::{Arc, LazyLock, Weak};

use parking_lot::Mutex;

use super::{Map, Str, Value};

const SLOTS: usize = 8192;

/// Recently stored nodes by hash. They are held weakly, so remembering one keeps none of its contents alive.
struct Recent<T>(LazyLock<Vec<Mutex<Weak<Vec<T>>>>>);

static MAPS: Recent<(Str, Value)> = Recent::new();
static LISTS: Recent<Value> = Recent::new();

impl<T> Recent<T> {
    const fn new() -> Self {
        Self(LazyLock::new(|| (0..SLOTS).map(|_| Mutex::new(Weak::new())).collect()))
    }

    fn swap_for_twin(&self, node: &mut Arc<Vec<T>>, hash: u64, same: impl Fn(&T, &T) -> bool) {
        let mut slot = self.0[hash as usize % SLOTS].lock();
        match slot.upgrade() {
            Some(twin) if twin.len() == node.len() && twin.iter().zip(node.iter()).all(|(a, b)| same(a, b)) => {
                *node = twin;
            }
            _ => {
                Arc::get_mut(node).into_iter().for_each(fit);
                *slot = Arc::downgrade(node);
            }
        }
    }
}

/// As `shrink_to_fit`, after which the allocator would keep the whole block unless half of it were free.
fn fit<T>(items: &mut Vec<T>) {
    if items.capacity() > items.len() {
        let mut exact = Vec::with_capacity(items.len());
        exact.append(items);
        *items = exact;
    }
}

/// Replaces each unshared subtree of `object` with an equal one that was stored lately. Shared subtrees are not visited.
pub fn share(object: &mut Map) {
    share_changes(object, None);
}

/// As `share`, for an object that may take the place of `old`. What differs from that is visited even if something else
/// holds it too, as the write does for a retry.
pub fn share_changes(object: &mut Map, old: Option<&Map>) {
    let Some(entries) = own(&mut object.0, old.is_some()) else { return };
    fit(entries);
    for (key, value) in entries {
        let before = old.map(|old| &old[key]);
        match value {
            _ if before.is_some_and(|before| before.ptr_eq(value)) => {}
            // No two objects have equal metadata, so only its parts are worth remembering.
            Value::Map(metadata) if key == "metadata" => share_changes(metadata, before.and_then(Value::as_map)),
            _ => share_value(value, before),
        }
    }
}

/// A node that many hold has been shared before.
fn own<T: Clone>(node: &mut Arc<Vec<T>>, is_update: bool) -> Option<&mut Vec<T>> {
    if is_update && Arc::strong_count(node) == 2 { Some(Arc::make_mut(node)) } else { Arc::get_mut(node) }
}

fn share_value(value: &mut Value, old: Option<&Value>) {
    let mut hasher = foldhash::fast::FixedState::default().build_hasher();
    match value {
        _ if old.is_some_and(|old| old.ptr_eq(value)) => {}
        Value::Map(map) => {
            let Some(entries) = own(&mut map.0, old.is_some()) else { return };
            for (key, child) in entries {
                if matches!(child, Value::Map(_) | Value::List(_)) {
                    share_value(child, old.map(|old| &old[key.as_str()]));
                }
                key.hash(&mut hasher);
                hash_shallow(child, &mut hasher);
            }
            MAPS.swap_for_twin(&mut map.0, hasher.finish(), |a, b| a.0 == b.0 && identical(&a.1, &b.1));
        }
        Value::List(list) => {
            let Some(items) = own(&mut list.0, old.is_some()) else { return };
            for (at, child) in items.iter_mut().enumerate() {
                share_value(child, old.map(|old| &old[at]));
                hash_shallow(child, &mut hasher);
            }
            LISTS.swap_for_twin(&mut list.0, hasher.finish(), identical);
        }
        _ => {}
    }
}

/// Children are shared first, so their addresses stand for their contents.
fn hash_shallow(value: &Value, hasher: &mut impl Hasher) {
    match value {
        Value::Map(map) => Arc::as_ptr(&map.0).hash(hasher),
        Value::List(list) => Arc::as_ptr(&list.0).hash(hasher),
        scalar => scalar.hash(hasher),
    }
}

/// Stricter than equality: 1 must not turn into 1.0.
fn identical(a: &Value, b: &Value) -> bool {
    std::mem::discriminant(a) == std::mem::discriminant(b) && a.ptr_eq(b)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_subtrees_of_separate_objects_become_one() {
        let make = |name: &str| {
            let mut pod = map! { "metadata": { "name": name }, "spec": { "shared": [1, 2] } };
            share(&mut pod);
            pod
        };
        // Another test's node may take the slot between two objects, but not between all of them.
        let pods: Vec<Map> = ["a", "b", "c", "d"].map(make).into();
        assert!(pods.windows(2).any(|pair| pair[0]["spec"].ptr_eq(&pair[1]["spec"])));
        assert_eq!(pods[3], map! { "metadata": { "name": "d" }, "spec": { "shared": [1, 2] } });
    }

    #[test]
    fn so_do_those_of_updates_whose_writes_still_hold_them() {
        let update = |_| {
            let (old, body) = (map! { "status": {} }, map! { "status": { "conditions": [{ "type": "Ready" }] } });
            let mut new = body.clone();
            share_changes(&mut new, Some(&old));
            assert_eq!(new, body);
            new
        };
        let pods: Vec<Map> = (0..4).map(update).collect();
        assert!(pods.windows(2).any(|pair| pair[0]["status"].ptr_eq(&pair[1]["status"])));
    }
}
