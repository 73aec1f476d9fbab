//! A controller's `CONTROLS`: which objects it is for, what wakes it, and what it may do.

use std::sync::Arc;

use super::effect::Effects;
use super::options::{Wake, filter, names, only_keys, selector};
use super::requests::RequestControls;
use super::rule_controls::{self, RuleControls};
use super::schema;
use crate::object::{Filter, KindId, Map, Object, Selector, Str, Value};

const DEFAULT_MAX_OBJECTS: usize = 50_000;
const KEYS: [&str; 5] = ["apiVersion", "kind", "labels", "fields", "serial"];
const FOR_PASSES: [&str; 6] = ["wake", "max_objects", "effects", "requests", "migrate", "renamed_from"];

pub struct Controls {
    /// `None` for every kind, and for a rule's list of kinds.
    pub kind: Option<KindId>,
    pub api_version: Str,
    /// Only objects that match both of these get passes.
    pub labels: Selector,
    pub fields: Filter,
    /// Which changes to the object itself start a pass.
    pub wake: Wake,
    /// One pass at a time, over all its objects.
    pub serial: bool,
    /// The most objects of its making that may exist at once.
    pub max_objects: usize,
    pub effects: Effects,
    pub requests: Option<RequestControls>,
    /// Whether its `migrate` brings old objects up to date.
    pub migrates: bool,
    /// The names that the script says it has had before.
    pub renamed_from: Vec<Str>,
    /// The CustomResourceDefinition for its kind, unless that is built in.
    pub definition: Option<Map>,
    /// Whether it says more about its kind than the name.
    pub describes_kind: bool,
    /// `None` if the script has no rules.
    pub rules: Option<RuleControls>,
}

impl Controls {
    pub fn parse(controls: &Map, has_reconcile: bool) -> Result<Self, String> {
        only_keys(controls, &[&KEYS[..], &FOR_PASSES, &schema::KEYS, &rule_controls::KEYS].concat(), "CONTROLS")?;
        if let Some(key) = FOR_PASSES.iter().find(|key| !has_reconcile && controls.contains(key)) {
            return Err(format!("`{key}` has no effect in a script without `reconcile`; remove it"));
        }
        let describes_kind = schema::KEYS.iter().any(|key| controls.contains(key));
        let (api_version, name) = (controls["apiVersion"].text(), controls["kind"].str());
        let kind = match name {
            _ if !controls["kind"].items().is_empty() && (has_reconcile || describes_kind) => {
                return Err("only a script that has nothing but rules can be for a list of kinds".into());
            }
            _ if !controls["kind"].items().is_empty() => None,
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
        let is_mistyped = |key: &&str| !matches!(controls[*key], Value::Null | Value::Bool(_));
        if let Some(key) = ["serial", "migrate", "scale"].into_iter().find(is_mistyped) {
            return Err(format!("`{key}` is true or false"));
        }
        if kind.is_none() && controls.contains("requests") {
            return Err("a script that takes `requests` is for one kind".into());
        }
        // A rule for a kind of somebody else's must not define that kind.
        let definition = if kind.is_some() { schema::implied_by(controls)? } else { None };
        Ok(Self {
            kind,
            api_version,
            labels: selector(&controls["labels"])?,
            fields: filter(&controls["fields"])?,
            wake: Wake::parse(&controls["wake"])?.unwrap_or(Wake::Fields(Arc::new([]))),
            serial: controls["serial"].is_true(),
            max_objects,
            effects: Effects::parse(&controls["effects"])?,
            requests: RequestControls::parse(&controls["requests"])?,
            migrates: controls["migrate"].is_true(),
            renamed_from: names(&controls["renamed_from"]).ok_or("`renamed_from` is a list of scripts' names")?,
            definition: definition.filter(|_| has_reconcile || describes_kind),
            describes_kind,
            rules: RuleControls::parse(controls, has_reconcile)?,
        })
    }

    /// For people: `Pod`, `Deployment,Job` or `*`.
    pub fn kind_names(&self) -> String {
        match (self.kind, &self.rules) {
            (Some(kind), _) => kind.name().into(),
            (None, Some(rules)) if !rules.kinds.is_empty() => {
                rules.kinds.iter().map(|kind| kind.name.as_str()).collect::<Vec<_>>().join(",")
            }
            (None, _) => "*".into(),
        }
    }

    pub fn shares_kind_with(&self, other: &Self) -> bool {
        let listed = |it: &Self| Vec::from_iter(it.rules.iter().flat_map(|rules| rules.kinds.clone()));
        let names = |it: &Self, kind: KindId| it.kind == Some(kind) || listed(it).iter().any(|name| name.matches(kind));
        self.kind.is_some_and(|kind| names(other, kind))
            || other.kind.is_some_and(|kind| names(self, kind))
            || listed(self).iter().any(|name| listed(other).contains(name))
    }

    pub fn selects(&self, object: &Object) -> bool {
        (self.labels.is_everything() || self.labels.matches(object.labels())) && self.fields.matches(object)
    }
}
