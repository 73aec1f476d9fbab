//! What may change in a Pod that exists.

use super::placement::REQUIRED;
use super::{resources, spec};
use crate::kinds::Part;
use crate::kinds::check::Cursor;
use crate::object::{Problem, Value};

const CONTAINERS: [&str; 2] = ["initContainers", "containers"];

pub fn validate(spec: &Cursor) {
    let mut mutable = vec!["activeDeadlineSeconds", "tolerations", "schedulingGates"];
    let deadline = spec.field("activeDeadlineSeconds");
    if let Some(before) = deadline.old.as_int() {
        deadline.ensure(deadline.as_int().is_some_and(|now| now <= before), "can only be lowered");
    }
    let tolerations = spec.field("tolerations");
    let same = |a: &Value, b: &Value| ["key", "operator", "value", "effect"].iter().all(|field| a[*field] == b[*field]);
    if !tolerations.old.items().iter().all(|old| tolerations.items().iter().any(|new| same(old, new))) {
        tolerations.report(Problem::Immutable, "a toleration can be added, but only its tolerationSeconds can change");
    }
    let gates = spec.field("schedulingGates");
    if !gates.items().iter().all(|gate| gates.old.items().contains(gate)) {
        gates.report(Problem::Immutable, "scheduling gates can only be removed");
    }
    if !gates.old.is_empty() {
        only_narrowed(spec);
        mutable.extend(["nodeSelector", "affinity"]);
    }
    if let Some(field) = other_change(spec, &mutable, &["image"]) {
        let allowed = "only images, activeDeadlineSeconds, tolerations and scheduling gates can change in a Pod";
        spec.report(Problem::Immutable, format_args!("`{field}` is immutable: {allowed}"));
    }
}

/// While a Pod is gated, its choice of Nodes may shrink.
fn only_narrowed(spec: &Cursor) {
    let selector = spec.field("nodeSelector");
    if !selector.old.entries().iter().all(|(key, value)| selector[key.as_str()] == *value) {
        selector.report(Problem::Immutable, "labels can only be added");
    }
    let affinity = spec.field("affinity");
    affinity.immutable_except(&["nodeAffinity"]);
    let [new, old] =
        [affinity.value, affinity.old].map(|affinity| affinity["nodeAffinity"][REQUIRED]["nodeSelectorTerms"].items());
    let extends = |(new, old): (&Value, &Value)| {
        ["matchExpressions", "matchFields"].iter().all(|list| new[*list].items().starts_with(old[*list].items()))
    };
    if !(old.is_empty() || (new.len() == old.len() && new.iter().zip(old).all(extends))) {
        affinity
            .field("nodeAffinity")
            .report(Problem::Immutable, "requirements can only be added to the terms that it has");
    }
}

/// The first changed field that is not among those allowed in the spec and in its containers.
fn other_change(spec: &Cursor, in_spec: &[&str], in_containers: &[&str]) -> Option<String> {
    fn changed<'a>(new: &'a Value, old: &'a Value) -> impl Iterator<Item = &'a str> {
        new.entries().iter().chain(old.entries()).map(|(key, _)| key.as_str()).filter(|key| new[*key] != old[*key])
    }
    changed(spec.value, spec.old).filter(|field| !in_spec.contains(field)).find_map(|field| {
        let (new, old) = (spec.value[field].items(), spec.old[field].items());
        if !CONTAINERS.contains(&field) || new.len() != old.len() {
            return Some(field.to_owned());
        }
        new.iter().zip(old).enumerate().find_map(|(index, (new, old))| {
            changed(new, old)
                .find(|inner| !in_containers.contains(inner))
                .map(|inner| format!("{field}[{index}].{inner}"))
        })
    })
}

pub fn validate_part(pod: &Cursor, part: Part) {
    let spec = pod.field("spec");
    spec::validate(&spec, &[]);
    if part == Part::EphemeralContainers {
        let containers = spec.field("ephemeralContainers");
        if !containers.old.items().iter().all(|old| containers.items().contains(old)) {
            containers.report(Problem::Forbidden, "ephemeral containers can be added, but not changed or removed");
        }
    } else if let Some(field) = other_change(&spec, &[], &["resources", "resizePolicy"]) {
        spec.report(Problem::Forbidden, format_args!("a resize can't change `{field}`"));
    } else {
        spec.ensure(
            resources::qos_class(spec.value) == resources::qos_class(spec.old),
            "a resize can't change the Pod's QoS class",
        );
    }
}
