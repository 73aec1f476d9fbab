//! Reads the options that `CONTROLS` and scripts' calls have in common.

use std::sync::Arc;

use rhai::Dynamic;

use super::value::{ScriptResult, to_map};
use crate::object::{Filter, Map, Object, Path, Selector, Value, nearest};

/// Which changes to an object matter, besides its coming and going.
#[derive(Clone, PartialEq, Eq, Hash, Debug)]
pub enum Wake {
    Always,
    Fields(Arc<[Path]>),
}

impl Wake {
    /// `None` for `false`.
    pub fn parse(wake: &Value) -> Result<Option<Self>, String> {
        match wake {
            Value::Null | Value::Bool(true) => Ok(Some(Self::Always)),
            Value::Bool(false) => Ok(None),
            Value::Str(word) if word == "existence" => Ok(Some(Self::Fields(Arc::new([])))),
            Value::List(paths) => {
                let paths = paths.iter().map(|path| path.str().parse().map_err(|error| format!("in `wake`: {error}")));
                Ok(Some(Self::Fields(paths.collect::<Result<_, _>>()?)))
            }
            _ => Err("`wake` is false, \"existence\", or a list of paths such as [\"spec.replicas\"]".into()),
        }
    }

    pub fn is_for(&self, old: &Object, new: &Object) -> bool {
        match self {
            Self::Always => true,
            Self::Fields(paths) => paths.iter().any(|path| path.differs(old, new)),
        }
    }
}

/// Reads a selector in any of its forms: text, a map of labels, or `matchLabels` and `matchExpressions`.
pub fn selector(labels: &Value) -> Result<Selector, String> {
    let is_long_form = || labels.entries().iter().any(|(key, _)| key == "matchLabels" || key == "matchExpressions");
    match labels {
        Value::Null => Ok(Selector::default()),
        Value::Str(text) => text.parse().map_err(|error| format!("in `labels`: {error}")),
        Value::Map(_) if is_long_form() => {
            Selector::from_value(labels).map_err(|error| format!("in `labels`: {error}"))
        }
        Value::Map(map) => match map.iter().find(|(_, value)| value.as_str().is_none()) {
            Some((key, value)) => Err(format!("the label {key:?} must be text, but it is {value}")),
            None => Ok(Selector::from_labels(labels)),
        },
        _ => Err("`labels` is a map of labels, a selector, or text such as \"app=web\"".into()),
    }
}

pub fn filter(fields: &Value) -> Result<Filter, String> {
    match fields {
        Value::Null => Ok(Filter::default()),
        Value::Map(tests) => Filter::from_map(tests).map_err(|error| format!("in `fields`: {error}")),
        _ => Err("`fields` is a map such as #{ \"status.phase\": \"Running\" }".into()),
    }
}

/// Refuses a key that would otherwise be ignored in silence.
pub fn only_keys(map: &Map, known: &[&str], of: &str) -> Result<(), String> {
    let Some(stray) = map.keys().find(|key| !known.contains(&key.as_str())) else { return Ok(()) };
    Err(match nearest(stray, known.iter().copied()) {
        Some(meant) => format!("{of} has no `{stray}`; did you mean `{meant}`?"),
        None => format!("{of} has no `{stray}`; it takes {}", known.join(", ")),
    })
}

/// A call's last argument, of which `()` is the same as none.
pub fn read(given: &Dynamic, known: &[&str], function: &str) -> ScriptResult<Map> {
    if given.is_unit() {
        return Ok(Map::new());
    }
    let options = to_map(given)?;
    only_keys(&options, known, function)?;
    Ok(options)
}
