//! Roles, their bindings and signing requests: stored for the charts that carry them, and never consulted.

use super::check::Cursor;
use super::columns::{AGE, Cell};
use super::policy::CREATED_AT;
use super::rules::{DEFAULT_RULES, Rules};
use super::schema::Defaulter;
use super::{metadata, names};
use crate::object::{Map, Object, Value};

const GROUP: &str = "rbac.authorization.k8s.io";

pub static ROLE: Rules =
    Rules { name: names::path_segment, validate: validate_role, columns: &[CREATED_AT], ..DEFAULT_RULES };

pub static BINDING: Rules = Rules {
    name: names::path_segment,
    validate: validate_binding,
    columns: &[
        ("Role", Cell::Computed(|it| format!("{}/{}", it["roleRef"]["kind"].str(), it["roleRef"]["name"].str()))),
        AGE,
    ],
    wide_columns: &[
        ("Users", Cell::Computed(|binding| subjects(binding, "User"))),
        ("Groups", Cell::Computed(|binding| subjects(binding, "Group"))),
        ("ServiceAccounts", Cell::Computed(|binding| subjects(binding, "ServiceAccount"))),
    ],
    ..DEFAULT_RULES
};

pub static SIGNING_REQUEST: Rules = Rules {
    name: names::path_segment,
    validate: |request| {
        let spec = request.field("spec");
        spec.immutable().field("signerName").needs(names::domain_path);
        spec.field("request").required();
        spec.field("usages").required().unique(&[]);
    },
    validate_status: |request| {
        let conditions = request.at("status.conditions");
        let has = |conditions: &Value, verdict: &str| !conditions.item_with("type", verdict).is_null();
        conditions
            .ensure(!(has(&conditions, "Approved") && has(&conditions, "Denied")), "can't be both Approved and Denied");
        for verdict in ["Approved", "Denied", "Failed"] {
            conditions
                .ensure(has(&conditions, verdict) || !has(conditions.old, verdict), &format!("must keep {verdict}"));
        }
    },
    columns: &[AGE, ("SignerName", Cell::Text("spec.signerName", "")), ("Condition", Cell::Computed(verdict))],
    selectable: &["spec.signerName"],
    ..DEFAULT_RULES
};

pub const DEFAULTS: &[(&str, Defaulter)] = &[
    ("rbac.v1.RoleRef", default_group),
    ("rbac.v1.Subject", |subject| {
        if matches!(subject["kind"].str(), "User" | "Group") {
            default_group(subject);
        }
    }),
];

fn verdict(request: &Object) -> String {
    ["Denied", "Approved"].into_iter().find(|verdict| request.condition_is_true(verdict)).unwrap_or("Pending").into()
}

fn default_group(reference: &mut Map) {
    if reference["apiGroup"].is_empty() {
        reference.set("apiGroup", GROUP);
    }
}

fn is_namespaced(object: &Cursor) -> bool {
    !object["kind"].str().starts_with("Cluster")
}

fn validate_role(role: &Cursor) {
    for rule in role.field("rules").each() {
        rule.field("verbs").required();
        let urls = rule.field("nonResourceURLs");
        urls.forbidden_if(is_namespaced(role), "allowed only in a ClusterRole");
        for field in ["apiGroups", "resources"] {
            rule.field(field).exactly_when(!urls.is_set(), "the rule has no nonResourceURLs");
        }
    }
    if let Some(aggregation) = role.given("aggregationRule") {
        aggregation.field("clusterRoleSelectors").required().each().for_each(|selector| metadata::selector(&selector));
    }
}

fn validate_binding(binding: &Cursor) {
    let role = binding.field("roleRef");
    role.immutable().field("apiGroup").one_of(&[GROUP]);
    role.field("kind").one_of(if is_namespaced(binding) { &["Role", "ClusterRole"] } else { &["ClusterRole"] });
    role.field("name").needs(names::path_segment);
    for subject in binding.field("subjects").each() {
        subject.field("name").required();
        if subject.field("kind").one_of(&["ServiceAccount", "User", "Group"]).str() == "ServiceAccount" {
            subject.field("name").syntax_if_any(names::dns_subdomain);
            subject.field("apiGroup").one_of(&[""]);
            subject.field("namespace").required_if(!is_namespaced(binding), "");
        } else {
            subject.field("apiGroup").one_of(&[GROUP]);
        }
    }
}

fn subjects(binding: &Object, kind: &str) -> String {
    let named =
        binding["subjects"].items().iter().filter(|subject| subject["kind"] == kind).map(|subject| match kind {
            "ServiceAccount" => format!("{}/{}", subject["namespace"].str(), subject["name"].str()),
            _ => subject["name"].str().into(),
        });
    named.collect::<Vec<_>>().join(", ")
}
