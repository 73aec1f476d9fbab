//! The limits on one object, and a measure that stops at them however large the object is.

use super::{Map, Value};

pub const LARGEST: usize = 3 << 20;
/// Below the JSON reader's own limit, so that whatever is stored can be read back.
pub const DEEPEST: usize = 100;

#[derive(Clone, Copy, PartialEq, Eq, Debug, thiserror::Error)]
pub enum TooLarge {
    #[error("the object is larger than the limit of {} MiB", LARGEST >> 20)]
    Bytes,
    #[error("the object is nested deeper than the limit of {DEEPEST} levels")]
    Depth,
}

/// About as many bytes as the object has as JSON.
pub fn measure(object: &Map) -> Result<usize, TooLarge> {
    let mut bytes = 0;
    add_map(object, 1, &mut bytes)?;
    Ok(bytes)
}

fn add_map(map: &Map, depth: usize, bytes: &mut usize) -> Result<(), TooLarge> {
    map.iter().try_for_each(|(key, value)| {
        *bytes += key.len() + 3;
        add(value, depth + 1, bytes)
    })
}

fn add(value: &Value, depth: usize, bytes: &mut usize) -> Result<(), TooLarge> {
    *bytes += 3 + value.str().len();
    match value {
        _ if *bytes > LARGEST => Err(TooLarge::Bytes),
        _ if depth > DEEPEST => Err(TooLarge::Depth),
        Value::Map(map) => add_map(map, depth, bytes),
        Value::List(items) => items.iter().try_for_each(|item| add(item, depth + 1, bytes)),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_small_tree_that_unfolds_without_end_is_refused() {
        let doubled = (0..80).fold(map! { "x": 1 }, |half, _| map! { "a": &half, "b": &half });
        assert_eq!(measure(&doubled), Err(TooLarge::Bytes));
        let deep = (0..DEEPEST).fold(map! { "x": 1 }, |inner, _| map! { "a": inner });
        assert_eq!(measure(&deep), Err(TooLarge::Depth));
    }
}
