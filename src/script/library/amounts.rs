//! Quantities, percentages and numbers in text.

use rhai::plugin::*;
use rhai::{Array, FLOAT, INT};

use super::arguments::{self, each_map};
use crate::kinds::pod::resources;
use crate::object::{Map, Quantity, Value};
use crate::script::value::{ScriptResult, to_value};

#[export_module]
pub mod functions {
    /// An exact amount, from a number or from text such as `"250m"` or `"1.5Gi"`. Quantities can be compared, also with a
    /// text or a number, added and subtracted, and multiplied or divided by a number. In an object, one becomes its text.
    #[rhai_fn(return_raw)]
    pub fn quantity(amount: Dynamic) -> ScriptResult<Quantity> {
        read(&to_value(&amount)?)
    }

    /// The sum of the quantities at `path` in all items.
    #[rhai_fn(pure, return_raw)]
    pub fn total_quantity(items: &mut Array, path: &str) -> ScriptResult<Quantity> {
        let (path, mut amounts) = (arguments::path(path)?, Vec::new());
        each_map(items, |item| path.for_each(item, |amount| amounts.push(read(amount))))?;
        amounts.into_iter().sum()
    }

    /// What these Pods ask for together, as a map from resource to text. `side` is `"requests"` or `"limits"`. Init
    /// containers, sidecars and overhead count as they do for the scheduler.
    #[rhai_fn(pure, return_raw)]
    pub fn total_resources(pods: &mut Array, side: &str) -> ScriptResult<Dynamic> {
        let of_spec = match side {
            "requests" => resources::requests,
            "limits" => resources::limits,
            _ => return Err(format!("{side:?} is not a side of resources; use \"requests\" or \"limits\"").into()),
        };
        let mut total = resources::Amounts::new();
        each_map(pods, |pod| {
            of_spec(&pod["spec"]).into_iter().for_each(|(name, it)| *total.entry(name).or_default() += it)
        })?;
        Ok(Dynamic::from(total.into_iter().collect::<Map>()))
    }

    /// A count as it is, or a percentage such as `"25%"` of `whole`, rounded up.
    #[rhai_fn(return_raw)]
    pub fn portion_up(portion: Dynamic, whole: INT) -> ScriptResult<INT> {
        Ok(hundredths(&portion, whole)?.saturating_add(99).div_euclid(100))
    }

    /// A count as it is, or a percentage such as `"25%"` of `whole`, rounded down.
    #[rhai_fn(return_raw)]
    pub fn portion_down(portion: Dynamic, whole: INT) -> ScriptResult<INT> {
        Ok(hundredths(&portion, whole)?.div_euclid(100))
    }

    /// The whole number that a text spells, or `()` if it is anything else. Unlike `parse_int`, it never throws.
    pub fn whole_number(text: Dynamic) -> Dynamic {
        let spelt = text.as_immutable_string_ref().ok().and_then(|text| text.parse::<INT>().ok());
        spelt.or(text.as_int().ok()).map_or(Dynamic::UNIT, Dynamic::from_int)
    }

    /// The amount as a number: `"250m"` is 0.25.
    pub fn to_float(amount: Quantity) -> FLOAT {
        amount.as_float()
    }

    /// The amount in its shortest spelling.
    #[rhai_fn(name = "to_string", name = "to_debug")]
    pub fn to_string(amount: Quantity) -> String {
        amount.to_string()
    }

    #[rhai_fn(name = "+")]
    pub fn add(a: Quantity, b: Quantity) -> Quantity {
        a + b
    }

    #[rhai_fn(name = "-")]
    pub fn subtract(a: Quantity, b: Quantity) -> Quantity {
        a - b
    }

    #[rhai_fn(name = "*")]
    pub fn multiply(amount: Quantity, factor: INT) -> Quantity {
        Quantity::from_millis(amount.millis().saturating_mul(factor))
    }

    #[rhai_fn(name = "*")]
    pub fn scale(amount: Quantity, factor: FLOAT) -> Quantity {
        Quantity::from_millis((amount.millis() as FLOAT * factor).round() as INT)
    }

    #[rhai_fn(name = "/", return_raw)]
    pub fn divide(amount: Quantity, divisor: INT) -> ScriptResult<Quantity> {
        Ok(Quantity::from_millis(amount.millis().checked_div(divisor).ok_or("a quantity can't be divided by zero")?))
    }

    #[rhai_fn(name = "==")]
    pub fn equal(a: Quantity, b: Quantity) -> bool {
        a == b
    }

    #[rhai_fn(name = "!=")]
    pub fn unequal(a: Quantity, b: Quantity) -> bool {
        a != b
    }
}

fn read(amount: &Value) -> ScriptResult<Quantity> {
    Ok(Quantity::from_value(amount).map_err(|error| format!("{amount} is {error}"))?)
}

fn hundredths(portion: &Dynamic, whole: INT) -> ScriptResult<INT> {
    let portion = to_value(portion)?;
    let percent = || portion.as_str()?.strip_suffix('%')?.parse::<INT>().ok();
    let count = portion.as_int().map(|count| count.saturating_mul(100));
    let read = count.or_else(|| Some(percent()?.saturating_mul(whole)));
    Ok(read.ok_or_else(|| format!("{portion} is neither a whole number nor a percentage such as \"25%\""))?)
}
