//! A controller's `CONTROLS`: which objects it is for, what wakes it, and what it may do.

use std::sync::Arc;

use super::definition;
use super::host::Effects;
use crate::object::{Filter, KindId, Map, Object, Path, Selector, Str, Value, nearest};

const DEFAULT_MAX_OBJECTS: usize = 50_000;
const KEYS: [&str; 8] = ["apiVersion", "kind", "labels", "fields", "wake", "serial", "max_objects", "effects"];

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

pub struct Controls {
    /// `None` for every kind.
    pub kind: Option<KindId>,
    pub api_version: Str,
    pub labels: Selector,
    pub fields: Filter,
    pub wake: Wake,
    /// One pass at a time, over all its objects.
    pub serial: bool,
    pub max_objects: usize,
    pub effects: Effects,
    /// The CustomResourceDefinition for its kind, unless that is built in.
    pub definition: Option<Map>,
    /// Whether it says more about its kind than the name.
    pub describes_kind: bool,
}

impl Controls {
    pub fn parse(controls: &Map) -> Result<Self, String> {
        only_keys(controls, &[&KEYS[..], &definition::KEYS].concat(), "CONTROLS")?;
        let (api_version, name) = (controls["apiVersion"].text(), controls["kind"].str());
        let kind = match name {
            "" => return Err("CONTROLS needs a `kind`, such as \"Website\", or \"*\" for all".into()),
            "*" => None,
            _ if api_version.is_empty() => {
                return Err("CONTROLS needs an `apiVersion`, such as \"example.com/v1\"".into());
            }
            _ => Some(KindId::new(api_version.split_once('/').map_or("", |(group, _)| group), name)),
        };
        let max_objects = match &controls["max_objects"] {
            Value::Null => DEFAULT_MAX_OBJECTS,
            given => given.as_int().and_then(|most| most.try_into().ok()).ok_or("`max_objects` is a whole number")?,
        };
        if !matches!(controls["serial"], Value::Null | Value::Bool(_)) {
            return Err("`serial` is true or false".into());
        }
        Ok(Self {
            kind,
            api_version,
            labels: selector(&controls["labels"])?,
            fields: filter(&controls["fields"])?,
            wake: Wake::parse(&controls["wake"])?.unwrap_or(Wake::Fields(Arc::new([]))),
            serial: controls["serial"].is_true(),
            max_objects,
            effects: Effects::parse(&controls["effects"])?,
            definition: if kind.is_some() { definition::implied_by(controls)? } else { None },
            describes_kind: definition::KEYS.iter().any(|key| controls.contains(key)),
        })
    }

    pub fn selects(&self, object: &Object) -> bool {
        (self.labels.is_everything() || self.labels.matches(object.labels())) && self.fields.matches(object)
    }
}
