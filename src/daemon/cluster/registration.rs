//! The webhook configurations by which a cluster's API server calls the rules.

use std::sync::Arc;

use crate::kinds::Registry;
use crate::object::{KindId, Map, Value};
use crate::rules::webhook;
use crate::script::{RuleFunction, Script};

const GROUP: &str = "admissionregistration.k8s.io";
const SECONDS_TO_ANSWER: i64 = 10;

/// Each function, with the kind of its configuration and the path that it is served at.
pub const WEBHOOKS: [(RuleFunction, &str, &str); 2] = [
    (RuleFunction::Mutate, "MutatingWebhookConfiguration", "/mutate"),
    (RuleFunction::Validate, "ValidatingWebhookConfiguration", "/validate"),
];

pub fn kind_id(kind: &str) -> KindId {
    KindId::new(GROUP, kind)
}

/// One set of scripts on one cluster.
pub struct Registration<'a> {
    /// The Lease's, which in a bundle is that of every object.
    pub name: &'a str,
    pub namespace: &'a str,
    /// Empty for all of them.
    pub watched: Vec<&'a str>,
}

impl Registration<'_> {
    pub fn configuration_name(&self) -> String {
        format!("setpoint-{}-{}", self.namespace, self.name)
    }

    /// The Secret that holds the authority which all replicas share.
    pub fn secret_name(&self) -> String {
        format!("{}-webhook", self.name)
    }

    pub fn labels(&self) -> Value {
        value!({ "app.kubernetes.io/name": "setpoint", "app.kubernetes.io/instance": self.name })
    }

    /// Both configurations, also one that no script needs today. `client` gives the `clientConfig` for a path. With
    /// `fails_closed`, what an enforced rule is for can't be written while no replica answers.
    pub fn configurations(
        &self,
        scripts: &[Arc<Script>],
        kinds: &Registry,
        fails_closed: bool,
        client: impl Fn(&str) -> Value,
    ) -> [Map; 2] {
        let is_enforced = scripts.iter().flat_map(|script| &script.controls.rules).any(|rules| rules.is_enforced);
        let (operator, namespaces) =
            if self.watched.is_empty() { ("NotIn", vec!["kube-system"]) } else { ("In", self.watched.clone()) };
        WEBHOOKS.map(|(function, kind, path)| {
            let hook = map! {
                "name": "rules.setpoint.local",
                "admissionReviewVersions": ["v1"],
                "clientConfig": client(path),
                "failurePolicy": if fails_closed && is_enforced { "Fail" } else { "Ignore" },
                "matchConditions": [
                    { "name": "not-setpoint-itself", "expression": self.spares_its_own() },
                    { "name": "not-bookkeeping", "expression": spares_bookkeeping(scripts) },
                ],
                "namespaceSelector": { "matchExpressions": [{ "key": "kubernetes.io/metadata.name", "operator": operator, "values": namespaces.clone() }] },
                "rules": webhook::requests(scripts, function, kinds),
                "sideEffects": "None",
                "timeoutSeconds": SECONDS_TO_ANSWER,
            };
            let metadata = map! { "name": self.configuration_name(), "labels": self.labels() };
            map! { "apiVersion": format!("{GROUP}/v1"), "kind": kind, "metadata": metadata, "webhooks": [hook] }
        })
    }

    /// CEL that is false for what it takes to run a replica: objects with its labels, in its namespace or among the rights.
    fn spares_its_own(&self) -> String {
        let Self { name, namespace, .. } = self;
        let is_labelled = format!(
            "[object, oldObject].all(it, it == null || it.?metadata.?labels[?'app.kubernetes.io/instance'].orValue('') == '{name}' \
             && it.?metadata.?labels[?'app.kubernetes.io/name'].orValue('') == 'setpoint')"
        );
        let is_home = format!("request.?namespace.orValue('') == '{namespace}'");
        let is_right = "request.resource.group == 'rbac.authorization.k8s.io'";
        // These requests carry no labels.
        let is_named = format!(
            "(request.resource.resource == 'leases' || request.?subResource.orValue('') in ['scale', 'eviction']) \
             && (request.?name.orValue('') + '-').startsWith('{name}-')"
        );
        format!("!(({is_home} || {is_right}) && {is_labelled} || {is_home} && {is_named})")
    }
}

/// CEL that is false for the kinds that `"*"` leaves out, unless a rule names them.
fn spares_bookkeeping(scripts: &[Arc<Script>]) -> String {
    let is_covered = |kind| scripts.iter().flat_map(|script| &script.controls.rules).any(|rules| rules.covers(kind));
    let spared =
        [(KindId::EVENT, "'events'"), (KindId::LEASE, "'leases'")].into_iter().filter(|(kind, _)| !is_covered(*kind));
    format!("!(request.resource.resource in [{}])", spared.map(|(_, plural)| plural).collect::<Vec<_>>().join(", "))
}
