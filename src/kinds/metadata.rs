//! Rules for what all kinds share: metadata, labels, selectors and conditions.

use super::check::Cursor;
use super::names::{self, Syntax};
use crate::object::{Object, Problem, Value};

const MOST_ANNOTATION_BYTES: usize = 256 * 1024;

pub fn validate(metadata: &Cursor, name: Syntax, namespaced: bool) {
    if !metadata.is_update {
        metadata.field("name").required_if(true, "give a name or a generateName").syntax_if_any(name);
        let prefix = metadata.field("generateName");
        if !prefix.is_empty() && prefix.str().len() < 58 && !metadata["name"].str().starts_with(prefix.str()) {
            let stem = prefix.str().strip_suffix('-').map_or_else(|| prefix.str().into(), |stem| format!("{stem}a"));
            prefix.with(&stem.into(), prefix.old).syntax(name);
        }
        metadata.field("namespace").required_if(namespaced, "").syntax_if_any(names::dns_label);
    }
    labels_and_annotations(metadata);
    let owners = metadata.field("ownerReferences");
    if owners.changed() {
        for owner in owners.each() {
            for field in ["apiVersion", "kind", "name", "uid"] {
                owner.field(field).required();
            }
            let version = owner.field("apiVersion");
            version.ensure(version.str().matches('/').count() < 2, "must be a version, or group/version");
        }
        let controllers = owners.items().iter().filter(|owner| owner["controller"].is_true()).count();
        owners.ensure(controllers < 2, "only one owner can be the controller");
    }
    let held = metadata.field("finalizers");
    if held.changed() {
        finalizers(&held, !metadata.old["deletionTimestamp"].is_null());
    }
}

pub fn drop_repeated_owners(object: &mut Object) {
    if object.owners().len() > 1 {
        let mut seen = foldhash::HashSet::default();
        let distinct: Value = object.owners().iter().filter(|owner| seen.insert(*owner)).cloned().collect();
        object.metadata_mut().set("ownerReferences", distinct);
    }
}

fn finalizers(held: &Cursor, terminating: bool) {
    held.all(names::qualified);
    let has = |name: &str| held.items().iter().any(|item| item == name);
    held.ensure(!(has("orphan") && has("foregroundDeletion")), "can't hold both orphan and foregroundDeletion");
    if terminating && held.items().iter().any(|item| !held.old.items().contains(item)) {
        held.report(Problem::Forbidden, "no new finalizers can be added if the object is being deleted");
    }
}

/// Built-in kinds want a domain on each finalizer that is not Kubernetes' own.
pub fn standard_finalizers(held: &Cursor) {
    if held.changed() {
        for name in held.each().filter(|name| !matches!(name.str(), "kubernetes" | "orphan" | "foregroundDeletion")) {
            name.syntax(names::domain_qualified);
        }
    }
}

pub fn labels_and_annotations(metadata: &Cursor) {
    labels(&metadata.field("labels"));
    let annotations = metadata.field("annotations");
    if annotations.changed() {
        keys(&annotations, names::annotation_key);
        let size: usize = annotations.entries().iter().map(|(key, value)| key.len() + value.str().len()).sum();
        if size > MOST_ANNOTATION_BYTES {
            annotations.report(Problem::TooLong, format_args!("may have at most {MOST_ANNOTATION_BYTES} bytes"));
        }
    }
}

pub fn keys(map: &Cursor, syntax: Syntax) {
    for (key, _) in map.entries() {
        if let Err(why) = syntax(key) {
            map.key(key).report(Problem::Invalid, format_args!("the key is not valid: {why}"));
        }
    }
}

pub fn labels(labels: &Cursor) {
    if labels.changed() {
        keys(labels, names::qualified);
        for (_, value) in labels.entries() {
            labels.with(value, value).syntax(names::label_value);
        }
    }
}

pub fn selector(selector: &Cursor) {
    labels(&selector.field("matchLabels"));
    for expression in selector.field("matchExpressions").each() {
        expression.field("key").syntax(names::qualified);
        requirement(&expression);
        expression.field("values").all(names::label_value);
    }
}

/// An operator, and values if it takes any.
pub fn requirement(expression: &Cursor) {
    let operator = expression.field("operator");
    operator.one_of(&["In", "NotIn", "Exists", "DoesNotExist"]);
    expression.field("values").exactly_when(matches!(operator.str(), "In" | "NotIn"), "the operator is In or NotIn");
}

/// Conditions of the common form, as PodDisruptionBudgets and Services have them.
pub fn conditions(conditions: &Cursor) {
    for condition in conditions.unique(&["type"]).each() {
        condition.field("type").needs(names::qualified);
        condition.field("status").one_of(&["True", "False", "Unknown"]);
        condition.field("observedGeneration").at_least(0);
    }
}

/// Checks that no number in this map is negative. Most statuses get no other validation.
pub fn counts(map: &Cursor) {
    for (key, value) in map.entries() {
        if value.int() < 0 {
            map.field(key).at_least(0);
        }
    }
}
