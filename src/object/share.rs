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
    let Some(entries) = Arc::get_mut(&mut object.0) else { return };
    fit(entries);
    for (key, value) in entries {
        match value {
            // No two objects have equal metadata, so only its parts are worth remembering.
            Value::Map(metadata) if key == "metadata" => share(metadata),
            _ => share_value(value),
        }
    }
}

fn share_value(value: &mut Value) {
    let mut hasher = foldhash::fast::FixedState::default().build_hasher();
    match value {
        Value::Map(map) => {
            let Some(entries) = Arc::get_mut(&mut map.0) else { return };
            for (key, child) in entries {
                share_value(child);
                key.hash(&mut hasher);
                hash_shallow(child, &mut hasher);
            }
            MAPS.swap_for_twin(&mut map.0, hasher.finish(), |a, b| a.0 == b.0 && identical(&a.1, &b.1));
        }
        Value::List(list) => {
            let Some(items) = Arc::get_mut(&mut list.0) else { return };
            for child in items {
                share_value(child);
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
}
