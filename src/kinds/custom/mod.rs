//! The kinds that CustomResourceDefinitions define.

mod definition;
pub mod json_path;
mod structural;

use std::cmp::Reverse;
use std::sync::Arc;

pub use definition::{DEFAULTS, DEFINITION};
use jiff::Timestamp;
use json_path::JsonPath;

use super::columns::{self, Column};
use super::health::{Health, has_stale_status, reason_and_message};
use super::registry::CustomVersions;
use super::rules::{Rules, WITH_GENERATION};
use super::scale::Scaling;
use super::{Kind, Schema};
use crate::object::{KindId, Object, Value};

pub static RULES: Rules = Rules { health, ..WITH_GENERATION };

/// Goes by the condition `Healthy`, with which a script has the last word, or else by those that controllers commonly set.
fn health(object: &Object) -> Health {
    if has_stale_status(object) {
        Health::unobserved()
    } else if object.condition_is_true("Failed") {
        Health::failed(reason_and_message(object.condition("Failed")))
    } else if let Some(says) = object.condition("Healthy")["status"].as_str() {
        match says {
            "True" => Health::HEALTHY,
            "False" => Health::degraded(reason_and_message(object.condition("Healthy"))),
            _ => Health::progressing(reason_and_message(object.condition("Healthy"))),
        }
    } else if object.condition("Ready")["status"] == "False" {
        Health::progressing(reason_and_message(object.condition("Ready")))
    } else {
        Health::HEALTHY
    }
}

/// What a defined kind has in place of built-in rules, besides its schema.
pub struct Custom {
    columns: Vec<(Column, Option<JsonPath>)>,
    pub selectable: Vec<String>,
    /// Its versions may differ in their fields, and only a cluster can turn one into another.
    pub has_conversion_webhook: bool,
}

pub fn id_of(definition: &Object) -> KindId {
    KindId::new(definition["spec"]["group"].str(), definition["spec"]["names"]["kind"].str())
}

/// Objects are kept in the version `kept_as`, if there is such a one, and otherwise in that of the definition's choice.
pub fn define(definition: &Object, kept_as: Option<&str>) -> Option<CustomVersions> {
    let mut versions: Vec<&Value> = definition["spec"]["versions"].items().iter().collect();
    versions.sort_by_key(|version| preference(version["name"].str()));
    let chosen = versions.iter().position(|version| version["served"].is_true() && version["name"].as_str() == kept_as);
    let storage = chosen.or_else(|| versions.iter().position(|version| version["storage"].is_true()))?;
    let kinds: Vec<Arc<Kind>> =
        versions.iter().map(|version| Arc::new(kind(definition, version, versions[storage]))).collect();
    let served = kinds.iter().zip(&versions).filter(|(_, version)| version["served"].is_true());
    Some(CustomVersions { served: served.map(|(kind, _)| kind.clone()).collect(), stored: kinds[storage].clone() })
}

/// How stable a version is, then its two numbers.
type Rank = (u8, u32, u32);

/// Sorts v2 before v1, before v1beta2, before v1alpha1, before any other name.
fn preference(name: &str) -> (Reverse<Option<Rank>>, &str) {
    let rank = name.strip_prefix('v').and_then(|rest| {
        let unstable =
            [(1, "beta"), (0, "alpha")].into_iter().find_map(|(level, word)| Some((level, rest.split_once(word)?)));
        let (level, (major, minor)) = unstable.unwrap_or((2, (rest, "0")));
        Some((level, major.parse().ok()?, minor.parse().ok()?))
    });
    (Reverse(rank), name)
}

fn kind(definition: &Object, version: &Value, storage: &Value) -> Kind {
    let (spec, names) = (&definition["spec"], &definition["spec"]["names"]);
    let api_version = |version: &Value| format!("{}/{}", spec["group"].str(), version["name"].str());
    let dotted = |path: &Value| path.str().trim_start_matches('.').to_owned();
    let scale = &version["subresources"]["scale"];
    let deprecation = version["deprecated"].is_true().then(|| match version["deprecationWarning"].as_str() {
        Some(warning) => warning.to_owned(),
        None => format!("{} {} is deprecated", api_version(version), names["kind"].str()),
    });
    Kind {
        id: id_of(definition),
        api_version: api_version(version).into(),
        name: names["kind"].text(),
        plural: names["plural"].text(),
        singular: names["singular"].text(),
        list_name: names["listKind"].text(),
        short_names: names["shortNames"].items().iter().map(Value::text).collect(),
        categories: names["categories"].items().iter().map(Value::text).collect(),
        namespaced: spec["scope"] == "Namespaced",
        has_status: !version["subresources"]["status"].is_null(),
        is_custom: true,
        is_inert: false,
        is_computed: false,
        deprecation,
        revision: definition.generation(),
        schema: Schema::of_resource(&version["schema"]["openAPIV3Schema"]),
        stored_as: api_version(storage).into(),
        rules: &RULES,
        conversion: None,
        scaling: scale.as_map().map(|paths| Scaling {
            wanted: dotted(&paths["specReplicasPath"]),
            current: dotted(&paths["statusReplicasPath"]),
            selector: dotted(&paths["labelSelectorPath"]),
        }),
        custom: Some(Custom {
            columns: printer_columns(&version["additionalPrinterColumns"]),
            selectable: version["selectableFields"].items().iter().map(|field| dotted(&field["jsonPath"])).collect(),
            has_conversion_webhook: spec["conversion"]["strategy"] == "Webhook",
        }),
    }
}

fn printer_columns(declared: &Value) -> Vec<(Column, Option<JsonPath>)> {
    let age = [value!({ "name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp" })];
    let column = |source: &Value| {
        let plain = Column::new(source["name"].str(), source["type"].str(), source["priority"].int());
        let column = Column { format: source["format"].text(), description: source["description"].text(), ..plain };
        (column, JsonPath::parse(source["jsonPath"].str()))
    };
    if declared.is_empty() { &age } else { declared.items() }.iter().map(column).collect()
}

impl Custom {
    pub fn columns(&self) -> impl Iterator<Item = Column> {
        self.columns.iter().map(|(column, _)| column.clone())
    }

    pub fn cells(&self, object: &Object, now: Timestamp) -> impl Iterator<Item = Value> {
        let root = Value::from(object.clone());
        self.columns.iter().map(move |(column, path)| {
            let found = path.as_ref().map_or(&Value::Null, |path| path.first(&root));
            match (column.value_type.as_str(), found) {
                ("date", Value::Str(_)) => columns::since(found, now).unwrap_or_else(|| "<invalid>".into()).into(),
                ("integer", Value::Float(number)) => (*number as i64).into(),
                ("integer" | "number", Value::Int(_) | Value::Float(_)) | ("boolean", Value::Bool(_)) => found.clone(),
                ("string", Value::Str(_) | Value::Null) => found.clone(),
                ("string", other) => other.to_string().into(),
                _ => Value::Null,
            }
        })
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn stable_and_newer_versions_are_preferred() {
        let mut names = ["zeta", "v1alpha1", "v1", "v11beta2", "v10", "v3beta1", "first", "v2"];
        names.sort_by_key(|name| super::preference(name));
        assert_eq!(names, ["v10", "v2", "v1", "v11beta2", "v3beta1", "v1alpha1", "first", "zeta"]);
    }
}
