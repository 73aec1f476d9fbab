//! Matching texts: regular expressions, and near misses.

use std::cell::RefCell;
use std::rc::Rc;

use foldhash::HashMap;
use regex::{Captures, Regex, RegexBuilder};
use rhai::Array;
use rhai::plugin::*;

use crate::script::limits;
use crate::script::value::{ScriptResult, to_value};

const LONGEST_PATTERN: usize = 10_000;
const LARGEST_COMPILED: usize = 10 << 20;
const MOST_KEPT: usize = 32;

fn compiled(pattern: &str) -> ScriptResult<Rc<Regex>> {
    thread_local! {
        static KNOWN: RefCell<HashMap<String, Rc<Regex>>> = RefCell::default();
    }
    limits::check()?;
    if pattern.len() > LONGEST_PATTERN {
        return Err(format!("a regular expression may have at most {LONGEST_PATTERN} characters").into());
    }
    KNOWN.with_borrow_mut(|known| {
        if let Some(regex) = known.get(pattern) {
            return Ok(regex.clone());
        }
        if known.len() >= MOST_KEPT {
            known.clear();
        }
        let regex = RegexBuilder::new(pattern).size_limit(LARGEST_COMPILED).build().map_err(|error| {
            let told = error.to_string();
            format!("{pattern:?} is not a regular expression: {}", told.rsplit("error: ").next().unwrap_or(&told))
        })?;
        Ok(known.entry(pattern.into()).or_insert(Rc::new(regex)).clone())
    })
}

fn text_or_unit(found: Option<regex::Match>) -> Dynamic {
    found.map_or(Dynamic::UNIT, |it| it.as_str().into())
}

#[export_module]
pub mod functions {
    /// Whether a regular expression matches anywhere in the text. The syntax is that of Go and RE2, with no look-around or
    /// back-references. In backticks a backslash need not be doubled.
    ///
    /// ```rhai
    /// container.image.matches(`@sha256:[0-9a-f]{64}$`)
    /// ```
    #[rhai_fn(return_raw)]
    pub fn matches(text: &str, pattern: &str) -> ScriptResult<bool> {
        Ok(compiled(pattern)?.is_match(text))
    }

    /// The first match as a list, the whole and then each group, or `()` if there is none.
    #[rhai_fn(return_raw)]
    pub fn captures(text: &str, pattern: &str) -> ScriptResult<Dynamic> {
        let listed = |found: Captures| found.iter().map(text_or_unit).collect::<Array>().into();
        Ok(compiled(pattern)?.captures(text).map_or(Dynamic::UNIT, listed))
    }

    /// The first match as a map of its groups that are written `(?<name>…)`, or `()` if there is none.
    #[rhai_fn(return_raw)]
    pub fn named_captures(text: &str, pattern: &str) -> ScriptResult<Dynamic> {
        let regex = compiled(pattern)?;
        let named = |found: Captures| {
            let names = regex.capture_names().flatten();
            names.map(|name| (name.into(), text_or_unit(found.name(name)))).collect::<rhai::Map>().into()
        };
        Ok(regex.captures(text).map_or(Dynamic::UNIT, named))
    }

    /// The one of `names` that a mistyped text most likely means, or `()` if none is close.
    #[rhai_fn(return_raw)]
    pub fn nearest(text: &str, names: Array) -> ScriptResult<Dynamic> {
        let names = to_value(&names.into())?;
        Ok(crate::object::nearest(text, names.items().iter().map(|name| name.str())).map_or(Dynamic::UNIT, Into::into))
    }

    /// The text of each match.
    #[rhai_fn(return_raw)]
    pub fn all_matches(text: &str, pattern: &str) -> ScriptResult<Array> {
        compiled(pattern)?.find_iter(text).map(|found| limits::check().map(|()| found.as_str().into())).collect()
    }

    /// The text with each match replaced. In `replacement`, `$1` and `$name` stand for groups, and `$$` for `$`.
    #[rhai_fn(return_raw)]
    pub fn replace_matches(text: &str, pattern: &str, replacement: &str) -> ScriptResult<String> {
        let (mut result, mut end, groups) = (String::new(), 0, replacement.matches('$').count());
        for found in compiled(pattern)?.captures_iter(text) {
            let whole = found.get_match();
            limits::check()?;
            limits::reserve_memory(replacement.len() + groups.saturating_mul(whole.len()))?;
            result += &text[end..whole.start()];
            found.expand(replacement, &mut result);
            end = whole.end();
        }
        Ok(result + &text[end..])
    }
}
