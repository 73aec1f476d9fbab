//! Reads the options that `CONTROLS` and scripts' calls have in common.

use std::sync::Arc;

use rhai::Dynamic;

use super::value::{ScriptResult, to_map};
use crate::object::{Filter, Map, Object, Path, Selector, Str, Value, nearest};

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
            Value::List(paths) if paths.iter().all(|path| path.as_str().is_some()) => {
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
        Value::Map(map) if is_long_form() => {
            check_types(map, &[("matchLabels", Type::Map), ("matchExpressions", Type::List)], "a selector")?;
            check_labels(&labels["matchLabels"])?;
            for expression in labels["matchExpressions"].items() {
                let expression = expression.as_map().ok_or("each of `matchExpressions` is a map")?;
                let types = [("key", Type::Text), ("operator", Type::Text), ("values", Type::Texts)];
                check_types(expression, &types, "an entry of `matchExpressions`")?;
            }
            Selector::from_value(labels).map_err(|error| format!("in `labels`: {error}"))
        }
        Value::Map(_) => check_labels(labels).map(|()| Selector::from_labels(labels)),
        _ => Err("`labels` is a map of labels, a selector, or text such as \"app=web\"".into()),
    }
}

fn check_labels(labels: &Value) -> Result<(), String> {
    match labels.entries().iter().find(|(_, value)| value.as_str().is_none()) {
        Some((key, value)) => Err(format!("the label {key:?} must be text, but it is {value}")),
        None => Ok(()),
    }
}

pub fn filter(fields: &Value) -> Result<Filter, String> {
    match fields {
        Value::Null => Ok(Filter::default()),
        Value::Map(tests) => Filter::from_map(tests).map_err(|error| format!("in `fields`: {error}")),
        _ => Err("`fields` is a map such as #{ \"status.phase\": \"Running\" }".into()),
    }
}

/// One name, a list of them, or none. `None` for anything else.
pub fn names(given: &Value) -> Option<Vec<Str>> {
    match given {
        Value::Null => Some(Vec::new()),
        Value::Str(name) => Some(vec![name.clone()]),
        _ => given.as_list()?.iter().map(|name| name.as_text().cloned()).collect(),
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

/// What an option takes. `()` stands for one that is left out, unless that would make a filter select more.
#[derive(Clone, Copy)]
pub enum Type {
    Text,
    Texts,
    Flag,
    Seconds,
    List,
    Map,
    /// A map none of whose values is `()`.
    Settings,
    Uid,
    PodSpec,
    /// One of several forms, which the function that reads it tells apart and checks.
    Varied,
}

impl Type {
    /// What `value` should have been, if it is not of this type.
    fn wanted_instead_of(self, value: &Value) -> Option<&'static str> {
        let is_text = |value: &Value| value.as_str().is_some();
        let (fits, wanted) = match self {
            Self::Uid => (is_text(value), "a uid, such as `object.metadata.uid`"),
            Self::PodSpec => (value.as_map().is_some(), "a Pod's spec"),
            _ if value.is_null() => return None,
            Self::Text => (is_text(value), "text"),
            Self::Texts => (value.as_list().is_some_and(|items| items.iter().all(is_text)), "a list of texts"),
            Self::Flag => (value.as_bool().is_some(), "true or false"),
            Self::Seconds => {
                (value.as_int().is_some(), "a whole number of seconds, such as `30` or `duration(\"5m\")`")
            }
            Self::List => (value.as_list().is_some(), "a list"),
            Self::Map => (value.as_map().is_some(), "a map"),
            Self::Settings => {
                let is_set = |map: &Map| map.iter().all(|(_, value)| !value.is_null());
                (value.as_map().is_some_and(is_set), "a map in which no value is ()")
            }
            Self::Varied => return None,
        };
        (!fits).then_some(wanted)
    }
}

/// Refuses a key that isn't among `known`, and a value of the wrong type.
pub fn check_types(options: &Map, known: &[(&str, Type)], of: &str) -> Result<(), String> {
    for (name, value) in options {
        let Some((_, takes)) = known.iter().find(|(known, _)| *known == name.as_str()) else {
            return only_keys(options, &known.iter().map(|(name, _)| *name).collect::<Vec<_>>(), of);
        };
        if let Some(wanted) = takes.wanted_instead_of(value) {
            let got = if value.is_null() { "()".to_owned() } else { format!("this {}", value.type_name()) };
            return Err(format!("`{name}` takes {wanted}, and not {got}"));
        }
    }
    Ok(())
}

/// A call's last argument, of which `()` is the same as none.
pub fn read(given: &Dynamic, known: &[(&str, Type)], function: &str) -> ScriptResult<Map> {
    if given.is_unit() {
        return Ok(Map::new());
    }
    let options = to_map(given)?;
    check_types(&options, known, function)?;
    Ok(options)
}

/// The option that is `()` in this filter, and so lets every object through. That is handy for an optional selector,
/// but it is also what a misspelt field gives.
pub fn unset_in_filter(filter: &Map) -> Option<&'static str> {
    let is_unset = |map: &Map, name: &str| map.get(name).is_some_and(Value::is_null);
    let has_only_unset = |labels: &Map| !labels.is_empty() && labels.iter().all(|(_, part)| part.is_null());
    if is_unset(filter, "labels") || filter["labels"].as_map().is_some_and(has_only_unset) {
        return Some("labels");
    }
    is_unset(filter, "fields").then_some("fields")
}
