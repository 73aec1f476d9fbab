//! Namespaces.

use super::columns::{AGE, Cell};
use super::rules::{DEFAULT_RULES, Rules};
use super::{metadata, names};
use crate::object::{Object, Value};

/// Holds a deleted Namespace until its controller has emptied it.
const FINALIZER: &str = "kubernetes";

pub static RULES: Rules = Rules {
    name: names::dns_label,
    prepare: |namespace, old, _| prepare(namespace, old),
    validate: |namespace| metadata::standard_finalizers(&namespace.at("spec.finalizers")),
    validate_status: |namespace| {
        let terminating = !namespace["metadata"]["deletionTimestamp"].is_null();
        namespace.at("status.phase").required().one_of(if terminating { &["Terminating"] } else { &["Active"] });
    },
    columns: &[("Status", Cell::Text("status.phase", "")), AGE],
    selectable: &["status.phase"],
    start_deleting: |namespace| namespace.set_at(&["status", "phase"], "Terminating"),
    holds_deletion: |namespace| !namespace["spec"]["finalizers"].is_empty(),
    ..DEFAULT_RULES
};

fn prepare(namespace: &mut Object, old: Option<&Object>) {
    let name = namespace.metadata()["name"].clone();
    namespace.set_at(&["metadata", "labels", "kubernetes.io/metadata.name"], name);
    if let Some(old) = old {
        return namespace.set_at(&["spec", "finalizers"], &old["spec"]["finalizers"]);
    }
    namespace.set_at(&["status", "phase"], "Active");
    if !namespace["spec"]["finalizers"].items().iter().any(|held| held == FINALIZER) {
        namespace.child("spec").entry("finalizers").list_mut().push(Value::from(FINALIZER));
    }
}
