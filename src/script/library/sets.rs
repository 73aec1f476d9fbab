//! Lists of plain values, such as names: comparing them as sets, and making them.

use foldhash::HashSet;
use rhai::plugin::*;
use rhai::{Array, INT};

use super::arguments::{length, spelling};
use crate::object::Value;
use crate::script::limits;
use crate::script::value::{ScriptResult, to_dynamic, to_value};

/// The longest text that `join` makes.
const LONGEST_TEXT: usize = 16 << 20;

#[export_module]
pub mod functions {
    /// The values that are not among `others`.
    #[rhai_fn(pure, return_raw)]
    pub fn except(values: &mut Array, others: Array) -> ScriptResult<Array> {
        let others = set_of(&others)?;
        select(values, |value| !others.contains(&value))
    }

    /// The values that are among `others` too.
    #[rhai_fn(pure, return_raw)]
    pub fn shared_with(values: &mut Array, others: Array) -> ScriptResult<Array> {
        let others = set_of(&others)?;
        select(values, |value| others.contains(&value))
    }

    /// Each value once, in order of first appearance.
    #[rhai_fn(pure, return_raw)]
    pub fn distinct(values: &mut Array) -> ScriptResult<Array> {
        let mut seen = HashSet::default();
        select(values, |value| seen.insert(value))
    }

    /// Each value that appears more than once, once.
    #[rhai_fn(pure, return_raw)]
    pub fn duplicates(values: &mut Array) -> ScriptResult<Array> {
        let (mut seen, mut seen_again) = (HashSet::default(), HashSet::default());
        select(values, |value| !seen.insert(value.clone()) && seen_again.insert(value))
    }

    /// A map from each value to how often it appears.
    #[rhai_fn(pure, return_raw)]
    pub fn tally(values: &mut Array) -> ScriptResult<rhai::Map> {
        let mut counts = rhai::Map::new();
        for value in values.iter() {
            let count = counts.entry(spelling(&to_value(value)?)).or_default();
            *count = (count.as_int().unwrap_or(0) + 1).into();
        }
        Ok(counts)
    }

    /// The first `count` items, or all if there are fewer; none if `count` is negative.
    #[rhai_fn(pure)]
    pub fn take(items: &mut Array, count: INT) -> Array {
        items.iter().take(count.max(0) as usize).cloned().collect()
    }

    /// The items that `take` leaves out.
    #[rhai_fn(pure)]
    pub fn skip(items: &mut Array, count: INT) -> Array {
        items.iter().skip(count.max(0) as usize).cloned().collect()
    }

    /// The values as one text, with `separator` between them.
    #[rhai_fn(pure, return_raw)]
    pub fn join(values: &mut Array, separator: &str) -> ScriptResult<String> {
        let mut text = String::new();
        for (at, value) in values.iter().enumerate() {
            text.extend([if at == 0 { "" } else { separator }, &spelling(&to_value(value)?)]);
            if text.len() > LONGEST_TEXT {
                return Err(format!("the joined text is longer than the limit of {LONGEST_TEXT} bytes").into());
            }
        }
        Ok(text)
    }

    /// Each value as text, after `prefix`.
    ///
    /// ```rhai
    /// numbers(0, 3).prefixed("db-")    // ["db-0", "db-1", "db-2"]
    /// ```
    #[rhai_fn(pure, return_raw)]
    pub fn prefixed(values: &mut Array, prefix: &str) -> ScriptResult<Array> {
        if values.len().saturating_mul(prefix.len()) > LONGEST_TEXT {
            return Err(format!("the texts together are longer than the limit of {LONGEST_TEXT} bytes").into());
        }
        values.iter().map(|value| Ok(format!("{prefix}{}", spelling(&to_value(value)?)).into())).collect()
    }

    /// The whole numbers from `start` up to, but not including, `end`.
    #[rhai_fn(return_raw)]
    pub fn numbers(start: INT, end: INT) -> ScriptResult<Array> {
        length(end.saturating_sub(start))?;
        Ok((start..end).map(Dynamic::from_int).collect())
    }

    /// A list that holds `value` so many times.
    #[rhai_fn(return_raw)]
    pub fn repeated(value: Dynamic, times: INT) -> ScriptResult<Array> {
        let value = to_value(&value)?;
        length(times.saturating_mul(value.items().len().max(1) as INT))?;
        (0..length(times)?).map(|_| limits::check().map(|()| to_dynamic(&value))).collect()
    }
}

fn set_of(values: &[Dynamic]) -> ScriptResult<HashSet<Value>> {
    values.iter().map(to_value).collect()
}

fn select(values: &[Dynamic], mut test: impl FnMut(Value) -> bool) -> ScriptResult<Array> {
    let mut kept = Array::new();
    for value in values {
        if test(to_value(value)?) {
            kept.push(value.clone());
        }
    }
    Ok(kept)
}
