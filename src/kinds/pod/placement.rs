//! Rules for what says where a Pod may run: selectors, affinity, tolerations, spread and gates.

use crate::kinds::check::Cursor;
use crate::kinds::{metadata, names};
use crate::object::{Map, Value};

pub const EFFECTS: &[&str] = &["NoSchedule", "PreferNoSchedule", "NoExecute"];
pub const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";

pub fn validate(spec: &Cursor) {
    metadata::labels(&spec.field("nodeSelector"));
    tolerations(&spec.field("tolerations"));
    for gate in spec.field("schedulingGates").unique(&["name"]).each() {
        gate.field("name").syntax(names::qualified);
    }
    for constraint in spec.field("topologySpreadConstraints").unique(&["topologyKey", "whenUnsatisfiable"]).each() {
        constraint.field("maxSkew").at_least(1);
        constraint.field("topologyKey").required();
        constraint.field("whenUnsatisfiable").one_of(&["DoNotSchedule", "ScheduleAnyway"]);
        let soft = constraint["whenUnsatisfiable"] != "DoNotSchedule";
        constraint
            .field("minDomains")
            .at_least(1)
            .forbidden_if(soft, "allowed only when whenUnsatisfiable is DoNotSchedule");
        constraint.field("nodeAffinityPolicy").one_of(&["Honor", "Ignore"]);
        constraint.field("nodeTaintsPolicy").one_of(&["Honor", "Ignore"]);
        pod_selection(&constraint);
    }
    let Some(affinity) = spec.given("affinity") else { return };
    let nodes = affinity.field("nodeAffinity");
    node_selector(&nodes.field(REQUIRED));
    for preferred in nodes.field(PREFERRED).each() {
        preferred.field("weight").within(1..=100);
        node_term(&preferred.field("preference"), false);
    }
    for pods in ["podAffinity", "podAntiAffinity"].into_iter().filter_map(|name| affinity.given(name)) {
        pods.field(REQUIRED).each().for_each(|term| pod_term(&term));
        for preferred in pods.field(PREFERRED).each() {
            preferred.field("weight").within(1..=100);
            pod_term(&preferred.field("podAffinityTerm"));
        }
    }
}

pub fn tolerations(tolerations: &Cursor) {
    for toleration in tolerations.each() {
        let operator = toleration.field("operator");
        let exists = operator.str() == "Exists";
        toleration.field("key").syntax(names::qualified);
        operator
            .one_of(&["Equal", "Exists"])
            .ensure(exists || !toleration["key"].is_null(), "must be Exists when there is no key");
        toleration
            .field("value")
            .syntax(names::label_value)
            .forbidden_if(exists, "must be empty when the operator is Exists");
        let effect = toleration.field("effect");
        effect.one_of(EFFECTS);
        effect.ensure(
            effect.str() == "NoExecute" || toleration["tolerationSeconds"].is_null(),
            "must be NoExecute when tolerationSeconds is set",
        );
    }
}

pub fn node_selector(selector: &Cursor) {
    if selector.is_set() {
        selector.field("nodeSelectorTerms").required().each().for_each(|term| node_term(&term, true));
    }
}

fn node_term(term: &Cursor, is_required: bool) {
    for expression in term.field("matchExpressions").each() {
        expression.field("key").syntax(names::qualified);
        let values = expression.field("values");
        if matches!(expression["operator"].str(), "Gt" | "Lt") {
            values.ensure(values.items().len() == 1, "must be one value when the operator is Gt or Lt");
        } else {
            metadata::requirement(&expression);
        }
        if is_required {
            values.all(names::label_value);
        }
    }
    for expression in term.field("matchFields").each() {
        expression.field("key").one_of(&["metadata.name"]);
        expression.field("operator").one_of(&["In", "NotIn"]);
        expression.field("values").required().at_most(1).all(names::dns_subdomain);
    }
}

fn pod_term(term: &Cursor) {
    term.field("topologyKey").needs(names::qualified);
    term.field("namespaces").all(names::dns_label);
    metadata::selector(&term.field("namespaceSelector"));
    pod_selection(term);
}

fn pod_selection(term: &Cursor) {
    metadata::selector(&term.field("labelSelector"));
    for keys in ["matchLabelKeys", "mismatchLabelKeys"].into_iter().filter_map(|name| term.given(name)) {
        keys.all(names::qualified).forbidden_if(term["labelSelector"].is_null(), "needs a labelSelector");
    }
    for key in term.field("matchLabelKeys").unique(&[]).each() {
        key.ensure(!term["mismatchLabelKeys"].items().contains(&key), "is in mismatchLabelKeys too");
    }
}

/// Turns `matchLabelKeys` and `mismatchLabelKeys` into selectors on the values that the Pod has as it is made.
pub fn resolve_label_keys(spec: &mut Map, labels: &Value) {
    let resolve = |term: &mut Map| {
        let selector = term["labelSelector"].clone();
        for (field, operator) in [("matchLabelKeys", "In"), ("mismatchLabelKeys", "NotIn")] {
            for key in term[field].clone().items() {
                let requirement = value!({ "key": key, "operator": operator, "values": [&labels[key.str()]] });
                if !labels[key.str()].is_null()
                    && !selector.is_null()
                    && !selector["matchExpressions"].items().contains(&requirement)
                {
                    term.child("labelSelector").entry("matchExpressions").list_mut().push(requirement);
                }
            }
        }
    };
    spec.update_each("topologySpreadConstraints", resolve);
    spec.update("affinity", |affinity| {
        for name in ["podAffinity", "podAntiAffinity"] {
            affinity.update(name, |pods| {
                pods.update_each(REQUIRED, resolve);
                pods.update_each(PREFERRED, |preferred| preferred.update("podAffinityTerm", resolve));
            });
        }
    });
}
