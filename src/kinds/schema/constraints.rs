//! Checks the objects of a defined kind against what its schema demands.

use std::sync::OnceLock;

use regex::Regex;

use super::expression::Rule;
use super::formats::has_format;
use super::{Form, Schema, compile_pattern};
use crate::kinds::check::{Cursor, check};
use crate::object::{Map, Problem, Value};

/// One node of an OpenAPI schema. Patterns and rules are compiled when an object first needs them.
pub struct Constraints {
    pub source: Value,
    pub nullable: bool,
    pattern: OnceLock<Option<Regex>>,
    rules: OnceLock<Vec<Rule>>,
}

impl Constraints {
    pub fn new(source: &Value) -> Self {
        Self {
            source: source.clone(),
            nullable: source["nullable"].is_true(),
            pattern: OnceLock::new(),
            rules: OnceLock::new(),
        }
    }
}

impl Schema {
    /// A value that an update leaves unchanged is not checked again (ratcheting), so a stricter schema never blocks other changes to old objects.
    pub fn validate(&self, at: &Cursor) {
        let Some(constraints) = self.constraints.as_ref().filter(|_| at.changed() || !at.is_set()) else { return };
        let source = &constraints.source;
        if (at.is_null() && (constraints.nullable || matches!(self.form, Form::Any))) || !has_type(at, source) {
            return;
        }
        let pattern = constraints.pattern.get_or_init(|| source["pattern"].as_str().and_then(compile_pattern));
        keywords(at, source, pattern.as_ref());
        if let Some(list) = self.list() {
            let keys: Vec<&str> = list.keys.iter().map(|key| key.as_str()).collect();
            if list.set || !keys.is_empty() {
                at.unique(&keys);
            }
            let identity = |item: &Value| -> Vec<Value> { keys.iter().map(|key| item[*key].clone()).collect() };
            let correlated = at.old.items().iter().filter(|_| !keys.is_empty());
            let before: foldhash::HashMap<_, _> = correlated.map(|item| (identity(item), item)).collect();
            for item in at.each() {
                list.items.validate(&item.with(item.value, before.get(&identity(&item)).unwrap_or(&&Value::Null)));
            }
        }
        for (key, _) in at.entries() {
            if let Some(inner) = self.field(key) {
                inner.validate(&if matches!(self.form, Form::Map(_)) { at.key(key) } else { at.field(key) });
            }
        }
        if !at.has_errors() {
            let rules = || source["x-kubernetes-validations"].items().iter().map(Rule::new).collect();
            constraints.rules.get_or_init(rules).iter().for_each(|rule| rule.enforce(self, at));
        }
    }

    /// A default must itself be a value that could be stored.
    pub fn validate_default(&self, default: &Cursor) {
        let holder = Schema::of(Form::Map(self.clone().into()));
        let mut held: Map = map! { "default": default.value };
        if let Some(unknown) = super::conform(&holder, &mut held, None).unknown.first() {
            default.invalid(format_args!("has a field that the schema lacks: {}", unknown.field));
        }
        super::fill(&holder, &mut held, None);
        self.validate(&default.with(&held["default"], &Value::Null));
    }
}

fn has_type(at: &Cursor, source: &Value) -> bool {
    let is_whole = at.as_float().is_some_and(|number| number.fract() == 0.0);
    let (fits, wanted) = match source["type"].str() {
        _ if source["x-kubernetes-int-or-string"].is_true() => {
            (is_whole || at.as_str().is_some(), "a whole number or a string")
        }
        "object" => (at.as_map().is_some(), "a map"),
        "array" => (at.as_list().is_some(), "a list"),
        "string" => (at.as_str().is_some(), "a string"),
        "integer" => (is_whole, "a whole number"),
        "number" => (at.as_float().is_some(), "a number"),
        "boolean" => (at.as_bool().is_some(), "true or false"),
        _ => (true, ""),
    };
    if !fits {
        at.report(Problem::WrongType, format_args!("must be {wanted}, but its type is {}", at.type_name()));
    }
    fits
}

fn keywords(at: &Cursor, source: &Value, pattern: Option<&Regex>) {
    let allowed = source["enum"].items();
    if !allowed.is_empty() && !allowed.contains(at.value) {
        let allowed: Vec<String> = allowed.iter().map(Value::to_string).collect();
        at.report(
            Problem::NotSupported,
            format_args!("{:.80}: supported values: {}", at.to_string(), allowed.join(", ")),
        );
    }
    match at.value {
        Value::Int(_) | Value::Float(_) => number(at, source),
        Value::Str(text) => {
            size(at, source, text.chars().count(), ["minLength", "maxLength"], "characters");
            if pattern.is_some_and(|pattern| !pattern.is_match(text)) {
                at.invalid(format_args!("must match {}", source["pattern"].str()));
            }
            if !has_format(text, source["format"].str()) {
                at.invalid(format_args!("must be in the format {}", source["format"].str()));
            }
        }
        Value::List(items) => size(at, source, items.len(), ["minItems", "maxItems"], "items"),
        Value::Map(map) => {
            size(at, source, map.len(), ["minProperties", "maxProperties"], "entries");
            for name in source["required"].items().iter().filter(|name| !map.contains(name.str())) {
                at.field(name.str()).report(Problem::Required, "");
            }
        }
        Value::Null | Value::Bool(_) => {}
    }
    alternatives(at, source);
}

fn number(at: &Cursor, source: &Value) {
    let number = at.as_float().unwrap_or_default();
    let bounds = [
        ("minimum", "exclusiveMinimum", 1.0, ["at least", "above"]),
        ("maximum", "exclusiveMaximum", -1.0, ["at most", "below"]),
    ];
    for (bound, exclusive, sign, words) in bounds {
        let exclusive = source[exclusive].is_true();
        let margin = source[bound].as_float().map_or(1.0, |limit| (number - limit) * sign);
        if margin < 0.0 || (exclusive && margin == 0.0) {
            at.invalid(format_args!("must be {} {}", words[usize::from(exclusive)], source[bound]));
        }
    }
    let times = source["multipleOf"].as_float().map_or(0.0, |step| number / step);
    if (times - times.round()).abs() > 1e-9 {
        at.invalid(format_args!("must be a multiple of {}", source["multipleOf"]));
    }
    if source["format"] == "int32" {
        at.within(i32::MIN.into()..=i32::MAX.into());
    }
}

fn size(at: &Cursor, source: &Value, size: usize, [least, most]: [&str; 2], unit: &str) {
    if source[least].int() > size as i64 {
        at.invalid(format_args!("must have at least {} {unit}", source[least]));
    } else if source[most].as_int().is_some_and(|most| most < size as i64) {
        let problem = if at.as_str().is_some() { Problem::TooLong } else { Problem::TooMany };
        at.report(problem, format_args!("may have at most {} {unit}", source[most]));
    }
}

fn alternatives(at: &Cursor, source: &Value) {
    source["allOf"].items().iter().for_each(|choice| restrict(at, choice));
    let passes = |choice: &Value| check(at.value, &Value::Null, |at| restrict(at, choice)).is_empty();
    let passing =
        |name: &str| source[name].as_list().map(|choices| choices.iter().filter(|choice| passes(choice)).count());
    at.ensure(passing("anyOf") != Some(0), "must match one of the schemas in anyOf");
    at.ensure(passing("oneOf").is_none_or(|count| count == 1), "must match exactly one of the schemas in oneOf");
    at.ensure(source["not"].is_null() || !passes(&source["not"]), "must not match the schema in `not`");
}

/// Checks a value against a branch of `anyOf`, `oneOf` or the like, which has constraints but no structure of its own.
fn restrict(at: &Cursor, choice: &Value) {
    if at.is_set() && !choice.is_empty() && has_type(at, choice) {
        keywords(at, choice, choice["pattern"].as_str().and_then(compile_pattern).as_ref());
        choice["properties"].entries().iter().for_each(|(name, inner)| restrict(&at.field(name), inner));
        at.each().for_each(|item| restrict(&item, &choice["items"]));
    }
}
