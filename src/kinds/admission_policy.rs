//! ValidatingAdmissionPolicies and their bindings, as objects. The `rules` module gives them their effect.

use super::check::Cursor;
use super::columns::{AGE, Cell};
use super::rules::{Rules, WITH_GENERATION, warn_no_effect};
use super::schema::{Defaulter, cel};
use super::{metadata, names};
use crate::object::{Map, Problem};

const MOST_CONDITIONS: usize = 64;
/// What every expression can name. A match condition has no `variables`, and only a policy with a `paramKind` has `params`.
const DECLARED: [&str; 5] = ["object", "oldObject", "request", "namespaceObject", "authorizer"];

pub static POLICY: Rules = Rules {
    validate: |policy| validate_policy(&policy.field("spec")),
    warn: |policy| {
        let spec = policy.field("spec");
        warn_no_effect(&spec.field("auditAnnotations"), "which keeps no audit log");
        for list in ["matchConditions", "variables", "validations"] {
            spec.field(list).each().for_each(|item| warn_of_missing(&item.field("expression")));
        }
    },
    columns: &[
        ("Validations", Cell::Counted(|policy| policy["spec"]["validations"].items().len())),
        ("ParamKind", Cell::Text("spec.paramKind.kind", "<unset>")),
        AGE,
    ],
    ..WITH_GENERATION
};

pub static BINDING: Rules = Rules {
    validate: |binding| validate_binding(&binding.field("spec")),
    columns: &[
        ("PolicyName", Cell::Text("spec.policyName", "")),
        ("ParamRef", Cell::Text("spec.paramRef.name", "<unset>")),
        AGE,
    ],
    ..WITH_GENERATION
};

pub const DEFAULTS: &[(&str, Defaulter)] = &[
    ("admissionregistration.v1.ValidatingAdmissionPolicySpec", |spec| spec.set_default("failurePolicy", "Fail")),
    ("admissionregistration.v1.NamedRuleWithOperations", |rule| rule.set_default("scope", "*")),
    ("admissionregistration.v1.MatchResources", |resources| {
        resources.set_default("matchPolicy", "Equivalent");
        resources.set_default("namespaceSelector", Map::new());
        resources.set_default("objectSelector", Map::new());
    }),
];

fn validate_policy(spec: &Cursor) {
    spec.field("failurePolicy").one_of(&["Fail", "Ignore"]);
    let mut declared = DECLARED.to_vec();
    if let Some(kind) = spec.given("paramKind") {
        kind.field("apiVersion").required();
        kind.field("kind").required();
        declared.push("params");
    }
    let constraints = spec.field("matchConstraints");
    if constraints.required().is_set() {
        constraints.field("resourceRules").required();
        validate_resources(&constraints);
    }
    for condition in spec.field("matchConditions").at_most(MOST_CONDITIONS).unique(&["name"]).each() {
        condition.field("name").required();
        validate_expression(condition.field("expression").required(), &declared);
    }
    declared.push("variables");
    for variable in spec.field("variables").each() {
        let name = variable.field("name");
        let is_identifier = !name.str().starts_with(|c: char| c.is_ascii_digit())
            && name.str().chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        name.required().ensure(is_identifier, "must be letters, digits and '_', as a name in CEL is");
        validate_expression(variable.field("expression").required(), &declared);
    }
    let validations = spec.field("validations");
    for validation in validations.required_if(spec["auditAnnotations"].is_empty(), "a policy needs at least one").each()
    {
        validate_expression(validation.field("expression").required(), &declared);
        validate_expression(&validation.field("messageExpression"), &declared);
        validation.field("reason").one_of(&["Unauthorized", "Forbidden", "Invalid", "RequestEntityTooLarge"]);
        let message = validation.field("message");
        message.ensure(!message.str().trim().contains('\n'), "must be one line");
    }
}

fn validate_expression(source: &Cursor, declared: &[&str]) {
    if !source.is_empty()
        && source.changed()
        && let Err(why) = cel::check_names(source.str(), declared)
    {
        source.report(Problem::Invalid, why);
    }
}

fn warn_of_missing(source: &Cursor) {
    if cel::names_authorizer(source.str()) {
        let consequence = "so wherever it is reached, the policy's `failurePolicy` decides";
        source.report(
            Problem::NotSupported,
            format_args!("uses `authorizer`, which Setpoint's CEL lacks, {consequence}"),
        );
    }
}

fn validate_binding(spec: &Cursor) {
    spec.field("policyName").needs(names::dns_subdomain);
    let actions = spec.field("validationActions");
    actions.required().unique(&[]).each().for_each(|action| _ = action.one_of(&["Deny", "Warn", "Audit"]));
    let has = |wanted: &str| actions.items().iter().any(|action| action == wanted);
    actions.ensure(!(has("Deny") && has("Warn")), "may have Deny or Warn, but not both");
    if let Some(reference) = spec.given("paramRef") {
        reference.one_field_of(&["name", "selector"]);
        reference.field("parameterNotFoundAction").required().one_of(&["Allow", "Deny"]);
        metadata::selector(&reference.field("selector"));
    }
    validate_resources(&spec.field("matchResources"));
}

fn validate_resources(resources: &Cursor) {
    resources.field("matchPolicy").one_of(&["Exact", "Equivalent"]);
    metadata::selector(&resources.field("namespaceSelector"));
    metadata::selector(&resources.field("objectSelector"));
    for list in ["resourceRules", "excludeResourceRules"] {
        resources.field(list).each().for_each(|rule| super::webhook::validate_rule(&rule));
    }
}
