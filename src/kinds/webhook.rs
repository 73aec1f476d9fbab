//! Webhook configurations and APIServices: stored for the charts that carry them, and never called.

use super::check::Cursor;
use super::columns::{AGE, Cell};
use super::rules::{DEFAULT_RULES, Rules, WITH_GENERATION};
use super::schema::Defaulter;
use super::{metadata, names};
use crate::object::Map;

pub static CONFIGURATION: Rules = Rules {
    validate: |configuration| configuration.field("webhooks").unique(&["name"]).each().for_each(|hook| validate(&hook)),
    columns: &[("Webhooks", Cell::Counted(|configuration| configuration["webhooks"].items().len())), AGE],
    ..WITH_GENERATION
};

pub static API_SERVICE: Rules = Rules {
    name: names::path_segment,
    validate: |service| {
        let (name, spec) = (service.at("metadata.name"), service.field("spec"));
        name.ensure(
            name.str() == format!("{}.{}", spec["version"].str(), spec["group"].str()),
            "must be VERSION.GROUP",
        );
        spec.field("version").needs(names::host_label);
        spec.field("groupPriorityMinimum").within(1..=20_000);
        spec.field("versionPriority").within(1..=1000);
        validate_service(&spec.field("service"));
    },
    columns: &[("Service", Cell::Text("spec.service.name", "Local")), AGE],
    ..DEFAULT_RULES
};

pub const DEFAULTS: &[(&str, Defaulter)] = &[
    ("admissionregistration.v1.ValidatingWebhook", defaults),
    ("admissionregistration.v1.MutatingWebhook", |hook| {
        defaults(hook);
        hook.set_default("reinvocationPolicy", "Never");
    }),
    ("admissionregistration.v1.RuleWithOperations", |rule| rule.set_default("scope", "*")),
    ("admissionregistration.v1.ServiceReference", |service| service.set_default("port", 443)),
    ("apiregistration.v1.ServiceReference", |service| service.set_default("port", 443)),
];

fn defaults(hook: &mut Map) {
    hook.set_default("failurePolicy", "Fail");
    hook.set_default("matchPolicy", "Equivalent");
    hook.set_default("namespaceSelector", Map::new());
    hook.set_default("objectSelector", Map::new());
    hook.set_default("timeoutSeconds", 10);
}

fn validate(hook: &Cursor) {
    let name = hook.field("name");
    name.needs(names::dns_subdomain)
        .ensure(name.str().matches('.').count() > 1, "must be a domain with at least three parts");
    hook.field("sideEffects").required().one_of(&["None", "NoneOnDryRun"]);
    hook.field("failurePolicy").one_of(&["Fail", "Ignore"]);
    hook.field("matchPolicy").one_of(&["Exact", "Equivalent"]);
    hook.field("reinvocationPolicy").one_of(&["Never", "IfNeeded"]);
    hook.field("timeoutSeconds").within(1..=30);
    metadata::selector(&hook.field("namespaceSelector"));
    metadata::selector(&hook.field("objectSelector"));
    let versions = hook.field("admissionReviewVersions");
    let known = versions.items().iter().any(|version| version == "v1" || version == "v1beta1");
    versions.unique(&[]).all(names::host_label).ensure(known, "must include v1 or v1beta1");
    let client = hook.field("clientConfig");
    client.one_field_of(&["url", "service"]);
    client
        .field("url")
        .syntax(|url| if url.starts_with("https://") { Ok(()) } else { Err("must start with https://") });
    validate_service(&client.field("service"));
    hook.field("rules").each().for_each(|rule| validate_rule(&rule));
}

/// Which requests a webhook or a policy is for.
pub fn validate_rule(rule: &Cursor) {
    rule.field("scope").one_of(&["*", "Cluster", "Namespaced"]);
    rule.field("apiGroups").required();
    for list in ["operations", "apiVersions", "resources"] {
        rule.field(list).required().each().for_each(|item| _ = item.required());
    }
    rule.field("operations").each().for_each(|verb| _ = verb.one_of(&["*", "CREATE", "UPDATE", "DELETE", "CONNECT"]));
}

fn validate_service(service: &Cursor) {
    if service.is_set() {
        service.field("namespace").required();
        service.field("name").required();
        service.field("port").within(1..=65535);
        service
            .field("path")
            .syntax_if_any(|path| if path.starts_with('/') { Ok(()) } else { Err("must start with '/'") });
    }
}
