//! The keys of `CONTROLS` that say which writes a script's rules are for.

use super::options::selector;
use crate::kinds::Registry;
use crate::object::{KindId, Map, Selector, Str, Value};

pub const KEYS: [&str; 4] = ["rules", "operations", "namespaces", "only_with"];

/// What a write does, as a rule sees it.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Operation {
    Create,
    Update,
    Delete,
    /// An update of the status alone.
    Status,
    /// An update of nothing but finalizers and owners.
    Finalizers,
}

impl Operation {
    const ALL: [Self; 5] = [Self::Create, Self::Update, Self::Delete, Self::Status, Self::Finalizers];

    pub fn name(self) -> &'static str {
        ["CREATE", "UPDATE", "DELETE", "STATUS", "FINALIZERS"][self as usize]
    }
}

/// A kind as `CONTROLS` names it. It need not exist yet.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct KindName {
    pub name: Str,
    /// `None` for any.
    pub group: Option<Str>,
}

impl KindName {
    pub fn matches(&self, kind: KindId) -> bool {
        kind.as_str().starts_with(self.name.as_str())
            && self.name == kind.name()
            && self.group.as_ref().is_none_or(|group| group == kind.group())
    }

    /// One of a list, as in `Deployment` or `Widget.example.com`. A built-in kind wins its bare name.
    pub fn listed(text: &str) -> Self {
        match text.split_once('.') {
            Some((name, group)) => Self { name: name.into(), group: Some(group.into()) },
            None => Self { name: text.into(), group: Registry::new().named(text).map(|kind| kind.group().into()) },
        }
    }
}

pub struct RuleControls {
    /// `false` for `rules: "warn"`.
    pub is_enforced: bool,
    /// Empty for every kind.
    pub kinds: Vec<KindName>,
    pub operations: Vec<Operation>,
    /// The object's Namespace must match one of these, if there are any.
    pub namespaces: Vec<Selector>,
    /// The object's Namespace must hold an object of this kind.
    pub only_with: Option<Str>,
}

fn one_or_more(value: &Value) -> &[Value] {
    if value.as_list().is_some() || value.is_null() { value.items() } else { std::slice::from_ref(value) }
}

impl RuleControls {
    /// `None` for a controller that has no rules.
    pub fn parse(controls: &Map, has_reconcile: bool) -> Result<Option<Self>, String> {
        if has_reconcile && controls["rules"].is_null() {
            let stray = KEYS.iter().find(|key| !controls[**key].is_null());
            return stray.map_or(Ok(None), |key| Err(format!("`{key}` is for rules; add `rules: \"enforce\"`")));
        }
        let is_enforced = match &controls["rules"] {
            mode if mode.is_null() || mode == "enforce" => true,
            mode if mode == "warn" => false,
            _ => return Err("`rules` is \"enforce\" or \"warn\"".into()),
        };
        let (api_version, kind) = (controls["apiVersion"].str(), &controls["kind"]);
        let kinds = match kind.as_str() {
            Some("*") => Vec::new(),
            Some(name) => {
                let group = api_version.split_once('/').map_or("", |(group, _)| group);
                vec![KindName { name: name.into(), group: Some(group.into()) }]
            }
            None if kind.items().iter().any(|name| name.str().is_empty() || name == "*") => {
                return Err("a list of kinds holds their names, as in [\"Deployment\", \"Widget.example.com\"]".into());
            }
            None => kind.items().iter().map(|name| KindName::listed(name.str())).collect(),
        };
        if !controls["only_with"].is_null() && controls["only_with"].str().is_empty() {
            return Err("`only_with` is the name of a kind, such as \"LimitRange\"".into());
        }
        let namespaces = one_or_more(&controls["namespaces"]).iter().map(selector).collect::<Result<_, _>>();
        Ok(Some(Self {
            is_enforced,
            kinds,
            operations: operations(&controls["operations"])?,
            namespaces: namespaces.map_err(|error| error.replace("`labels`", "`namespaces`"))?,
            only_with: controls["only_with"].as_text().cloned(),
        }))
    }

    /// For a kind as a call names it.
    pub fn covers_name(&self, kind: &str) -> bool {
        self.kinds.iter().any(|own| Some(own.name.as_str()) == kind.split('.').next())
    }

    /// `"*"` leaves out the kinds that Setpoint needs in order to run and to tell what is wrong.
    pub fn covers(&self, kind: KindId) -> bool {
        match &self.kinds[..] {
            [] => kind != KindId::EVENT && kind != KindId::LEASE,
            named => named.iter().any(|name| name.matches(kind)),
        }
    }
}

fn operations(given: &Value) -> Result<Vec<Operation>, String> {
    if given.is_null() {
        return Ok(vec![Operation::Create, Operation::Update]);
    }
    let named = |name: &Value| Operation::ALL.into_iter().find(|known| name == known.name());
    let found: Option<Vec<_>> = one_or_more(given).iter().map(named).collect();
    found.filter(|found| !found.is_empty()).ok_or_else(|| {
        format!("`operations` is a list of some of these: {}", Operation::ALL.map(Operation::name).join(", "))
    })
}
