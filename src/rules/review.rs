//! A write as the rules see it, which rules it is for, and one call of one of them.

use std::sync::Arc;

use super::{Rule, Rules};
use crate::kinds::Kind;
use crate::object::{KindId, Map, Object, ObjectKey, Value};
use crate::script::{DEFINED_BY, ErrorClass, Operation, RuleFunction, RuleOutcome, Shown};
use crate::store::{Fault, Query, Ruling, Store, Subresource};

/// Objects are in their stored version.
#[derive(Clone, Copy)]
pub struct Review<'a> {
    pub store: &'a Store,
    pub kind: KindId,
    pub operation: Operation,
    /// `None` for a create.
    pub old: Option<&'a Object>,
    pub writer: &'a str,
    /// Whether the object is only what a workload's template would make.
    pub is_template: bool,
}

/// `new` is `None` for a delete.
pub fn operation_of(subresource: Subresource, old: Option<&Object>, new: Option<&Object>) -> Operation {
    const BOOKKEEPING: [&str; 5] = ["finalizers", "ownerReferences", "managedFields", "resourceVersion", "generation"];
    let (Some(old), Some(new)) = (old, new) else {
        return if new.is_some() { Operation::Create } else { Operation::Delete };
    };
    let agree = |a: &Map, b: &Map, but: &[&str]| {
        a.keys().chain(b.keys()).all(|key| but.contains(&key.as_str()) || a[key.as_str()] == b[key.as_str()])
    };
    let [before, after] = [old, new].map(|object| object.metadata().as_map().cloned().unwrap_or_default());
    match subresource {
        // A status write of a built-in kind can carry labels too, which would be a way round every rule about them.
        _ if !agree(&before, &after, &BOOKKEEPING) => Operation::Update,
        Subresource::Status => Operation::Status,
        Subresource::Finalize => Operation::Finalizers,
        _ if agree(old, new, &["metadata"]) => Operation::Finalizers,
        _ if agree(old, new, &["metadata", "status"]) => Operation::Status,
        _ => Operation::Update,
    }
}

/// Whether every cluster has this object, so that no user could make it obey a rule.
pub fn is_built_in(kind: KindId, object: &Object) -> bool {
    let name = object.name();
    match kind {
        KindId::CONFIG_MAP => name == "kube-root-ca.crt",
        KindId::SERVICE_ACCOUNT => name == "default",
        KindId::SERVICE | KindId::ENDPOINTS | KindId::ENDPOINT_SLICE => {
            (object.namespace(), name) == ("default", "kubernetes")
        }
        KindId::NAMESPACE => ["default", "kube-system", "kube-public", "kube-node-lease"].contains(&name),
        KindId::PRIORITY_CLASS => name.starts_with("system-"),
        KindId::STORAGE_CLASS => name == "local",
        KindId::NODE => object.metadata()["managedFields"].is_empty(),
        KindId::CUSTOM_RESOURCE_DEFINITION => object.annotation(DEFINED_BY).is_some(),
        _ => false,
    }
}

/// Whether the rule's `namespaces` and `only_with` let it run there. `known` is the Namespace, if it is at hand.
pub(super) fn is_on_in(rule: &Rule, store: &Store, namespace: &str, known: Option<&Object>) -> bool {
    let controls = rule.controls();
    let has_labels = || {
        let found = known.cloned().or_else(|| {
            drop(store.follow(KindId::NAMESPACE));
            // A cluster's cache may not have a Namespace that was made a moment ago.
            let fetch = || store.fetch(&ObjectKey::new(KindId::NAMESPACE, "", namespace)).ok()?;
            store.find(KindId::NAMESPACE, "", namespace).or_else(fetch)
        });
        found.is_some_and(|found| controls.namespaces.iter().any(|selector| selector.matches(found.labels())))
    };
    let holds = |kind: Arc<Kind>| {
        store.follow(kind.id).is_err() || !store.list(&Query::all(kind.id).in_namespace(namespace)).is_empty()
    };
    (controls.namespaces.is_empty() || has_labels())
        && controls.only_with.as_ref().is_none_or(|name| store.kinds().named(name).is_some_and(holds))
}

impl Review<'_> {
    /// Whether the rule is for this sort of write, whatever the object.
    pub(super) fn concerns(&self, rule: &Rule) -> bool {
        rule.controls().operations.contains(&self.operation) && rule.controls().covers(self.kind)
    }

    /// Whether it is for this object too. One that is losing its labels is still the rule's.
    pub(super) fn selects(&self, rule: &Rule, object: &Object) -> bool {
        let own = (self.kind == KindId::NAMESPACE).then_some(object);
        let namespace = own.map_or(object.namespace(), Object::name);
        [Some(object), self.old].into_iter().flatten().any(|it| rule.script.controls.selects(it))
            && (namespace.is_empty() || is_on_in(rule, self.store, namespace, own))
    }

    /// The version that the rule asks for, if that is not the stored one.
    fn version_for(&self, rule: &Rule, object: &Object) -> Option<Arc<Kind>> {
        let wanted = &rule.script.controls.api_version;
        let other = || self.store.kinds().find(wanted, self.kind.name()).filter(|kind| kind.id == self.kind);
        (object["apiVersion"] != wanted.as_str()).then(other).flatten()
    }
}

impl Rules {
    /// Calls one of a rule's functions, and adds what it says to `ruling`. Returns what `mutate` has made, if that is new.
    pub(super) fn call(
        &self,
        rule: &Rule,
        function: RuleFunction,
        review: &Review,
        object: &Object,
        ruling: &mut Ruling,
    ) -> Option<Object> {
        let version = review.version_for(rule, object);
        let present = |it: &Object| version.as_ref().map_or_else(|| it.clone(), |kind| kind.present(it.clone()));
        let request = || {
            let old = review.old.map(present).map_or(Value::Null, Value::from);
            map! { "old": old, "operation": review.operation.name(), "template": review.is_template, "writer": review.writer }
        };
        let shown = Shown { kind: review.kind, object: &present(object), request: &request };
        let RuleOutcome { result, call } = rule.script.call_rule(review.store, function, shown);
        let name = &rule.script.name;
        call.printed.iter().for_each(|text| (self.print)(&format!("{name} on {}: {text}", object.key(review.kind))));
        let as_faults =
            |said: Vec<_>| said.into_iter().map(|(path, message): (String, String)| Fault::new(name, path, message));
        let mut denials: Vec<Fault> = as_faults(call.denials).collect();
        let amended = result.unwrap_or_else(|error| {
            denials.push(Fault::of_failure(name, &error.diagnostic));
            if error.class != ErrorClass::Thrown {
                self.note_mistake(rule, error.diagnostic);
            }
            None
        });
        if !denials.is_empty() {
            ruling.reads.extend(gate_of(rule, review, object));
        }
        if rule.controls().is_enforced { &mut ruling.denials } else { &mut ruling.warnings }.extend(denials);
        ruling.warnings.extend(as_faults(call.warnings));
        ruling.reads.extend(call.reads.into_inner());
        amended.map(|amended| version.map_or(amended.clone(), |kind| kind.to_stored(amended)))
    }
}

/// What was read to find that the rule runs in the object's Namespace.
fn gate_of(rule: &Rule, review: &Review, object: &Object) -> impl Iterator<Item = Query> + use<> {
    let (controls, namespace) = (rule.controls(), object.namespace());
    let labels =
        (!controls.namespaces.is_empty()).then(|| Query::one(&ObjectKey::new(KindId::NAMESPACE, "", namespace)));
    let kind = controls.only_with.as_ref().and_then(|name| review.store.kinds().named(name));
    labels.into_iter().chain(kind.map(|kind| Query::all(kind.id).in_namespace(namespace)))
}
