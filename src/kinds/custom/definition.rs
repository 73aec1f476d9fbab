//! CustomResourceDefinitions themselves. One is established by the write that stores it.

use jiff::Timestamp;

use super::structural;
use crate::kinds::check::Cursor;
use crate::kinds::names;
use crate::kinds::policy::CREATED_AT;
use crate::kinds::rules::{Rules, WITH_GENERATION, warn_no_effect};
use crate::kinds::schema::{self, Defaulter, Schema};
use crate::object::{Map, Object, Value, condition};

/// Holds a deleted definition until its objects are gone.
pub const CLEANUP: &str = "customresourcecleanup.apiextensions.k8s.io";

pub static DEFINITION: Rules = Rules {
    prepare: establish,
    validate,
    warn: |definition| {
        warn_no_effect(&definition.at("spec.conversion.webhook"), "which changes only `apiVersion` between versions")
    },
    columns: &[CREATED_AT],
    start_deleting: |definition| {
        if !definition.has_finalizer(CLEANUP) {
            definition.metadata_mut().entry("finalizers").list_mut().push(CLEANUP.into());
        }
    },
    ..WITH_GENERATION
};

pub const DEFAULTS: &[(&str, Defaulter)] = &[
    ("apiextensions.v1.CustomResourceDefinitionSpec", |spec| {
        spec.set_default("conversion", map! { "strategy": "None" });
        spec.update("names", |names| {
            if let Some(kind) = names["kind"].as_text().filter(|kind| !kind.is_empty()).cloned() {
                names.set_default("singular", kind.to_lowercase());
                names.set_default("listKind", format!("{kind}List"));
            }
        });
    }),
    ("apiextensions.v1.JSONSchemaProps", conform_nested),
    ("apiextensions.v1.ServiceReference", |service| service.set_default("port", 443)),
];

/// `items` and `additionalProperties` may hold a schema or something else, so the built-in table leaves them untyped.
fn conform_nested(part: &mut Map) {
    let Some(shape) = Schema::builtin("apiextensions.v1.JSONSchemaProps") else { return };
    for field in ["items", "additionalProperties"] {
        part.update(field, |nested| {
            schema::conform(&shape, nested, None);
            schema::fill(&shape, nested, None);
        });
    }
}

fn establish(definition: &mut Object, _: Option<&Object>, now: Timestamp) {
    let spec = definition["spec"].clone();
    definition.update("status", |status| {
        status.set("acceptedNames", &spec["names"]);
        if status["conditions"].is_null() {
            for (name, reason, message) in [
                ("NamesAccepted", "NoConflicts", "No other definition uses these names"),
                ("Established", "InitialNamesAccepted", "The kind is served"),
            ] {
                condition::set(
                    status,
                    map! { "type": name, "status": "True", "reason": reason, "message": message },
                    now,
                );
            }
        }
        for version in spec["versions"].items().iter().filter(|version| version["storage"].is_true()) {
            if !status["storedVersions"].items().contains(&version["name"]) {
                status.entry("storedVersions").list_mut().push(version["name"].clone());
            }
        }
    });
}

fn validate(definition: &Cursor) {
    let spec = definition.field("spec");
    let group = spec.field("group");
    group
        .needs(names::dns_subdomain)
        .immutable()
        .ensure(group.str().contains('.'), "must be a domain with at least one dot");
    let name = definition.at("metadata.name");
    let expected = format!("{}.{}", spec["names"]["plural"].str(), group.str());
    if name.str() != expected {
        name.invalid(format_args!("must be the plural and the group: {expected:.300}"));
    }
    let is_reserved =
        ["k8s.io", "kubernetes.io"].iter().any(|own| group.str() == *own || group.str().ends_with(&format!(".{own}")));
    let approval = definition.at("metadata.annotations");
    approval.key("api-approved.kubernetes.io").required_if(is_reserved, "needed in a group that Kubernetes reserves");
    spec.field("scope").one_of(&["Namespaced", "Cluster"]).immutable();
    spec.field("preserveUnknownFields").forbidden_if(true, "use x-kubernetes-preserve-unknown-fields in the schema");
    spec.at("conversion.strategy").one_of(&["None", "Webhook"]);
    spec.at("conversion.webhook").exactly_when(spec["conversion"]["strategy"] == "Webhook", "the strategy is Webhook");
    validate_names(&spec.field("names"));
    let versions = spec.field("versions");
    let stored = versions.items().iter().filter(|version| version["storage"].is_true()).count();
    versions.unique(&["name"]).ensure(stored == 1, "exactly one version must have `storage: true`");
    versions.each().filter(Cursor::changed).for_each(|version| validate_version(&version));
    for used in definition.at("status.storedVersions").each() {
        used.ensure(
            !versions.item_with("name", used.str()).is_null(),
            "objects may be stored in this version, so it must stay in spec.versions",
        );
    }
}

fn validate_names(all: &Cursor) {
    all.field("plural").needs(names::host_label).immutable();
    all.field("singular").needs(names::host_label);
    for field in ["kind", "listKind"] {
        all.field(field).needs(|name| names::host_label(&name.to_ascii_lowercase()));
    }
    all.field("kind").immutable();
    all.field("listKind").ensure(all["listKind"] != all["kind"], "must differ from `kind`");
    all.field("shortNames").all(names::host_label);
    all.field("categories").all(names::host_label);
}

fn validate_version(version: &Cursor) {
    version.field("name").needs(names::host_label);
    let warning = version.field("deprecationWarning");
    warning.at_most(256).forbidden_if(!version["deprecated"].is_true(), "allowed only when `deprecated` is true");
    warning.ensure(!warning.str().contains(char::is_control), "must not contain control characters");
    let schema = version.at("schema.openAPIV3Schema");
    if schema.required().is_set() {
        structural::validate(&schema);
    }
    if let Some(scale) = version.given("subresources.scale") {
        let under = |field: &str, parents: &[&str]| {
            let path = scale.field(field);
            if path.is_set() && !parents.iter().any(|parent| path.str().starts_with(parent)) {
                path.invalid(format_args!("must start with {}", parents.join(" or ")));
            }
        };
        under("specReplicasPath", &[".spec."]);
        under("statusReplicasPath", &[".status."]);
        under("labelSelectorPath", &[".spec.", ".status."]);
    }
    for column in version.field("additionalPrinterColumns").each() {
        column.field("name").required();
        column.field("type").one_of(&["integer", "number", "string", "boolean", "date"]);
        column.field("format").one_of(&["int32", "int64", "float", "double", "byte", "date", "date-time", "password"]);
        column.field("jsonPath").ensure(column["jsonPath"].str().starts_with('.'), "must start with '.'");
    }
    for field in version.field("selectableFields").at_most(8).unique(&["jsonPath"]).each() {
        let path = field.field("jsonPath");
        let target = path.str().split('.').skip(1).fold(schema.value, child_schema);
        let is_scalar = matches!(target["type"].str(), "string" | "integer" | "boolean");
        let is_own = path.str().starts_with('.') && !path.str().starts_with(".metadata.");
        path.ensure(is_scalar && is_own, "must lead to a string, integer or boolean in the schema, outside metadata");
    }
}

fn child_schema<'a>(schema: &'a Value, name: &str) -> &'a Value {
    if schema["properties"].is_null() { &schema["additionalProperties"] } else { &schema["properties"][name] }
}
