//! Whether a policy's `matchConstraints`, or a binding's `matchResources`, take in a request.

use std::sync::Arc;

use crate::kinds::Kind;
use crate::object::{KindId, Object, ObjectKey, Selector, Value};
use crate::store::Store;

/// A write in Kubernetes' terms.
pub struct Request<'a> {
    pub store: &'a Store,
    /// The version that the writer used.
    pub kind: &'a Arc<Kind>,
    pub key: &'a ObjectKey,
    pub operation: &'static str,
    pub subresource: &'static str,
    /// Both are as stored, unless the subresource has a kind of its own.
    pub object: Option<Object>,
    pub old: Option<Object>,
    pub user: Value,
    pub dry_run: bool,
}

fn admits(list: &Value, wanted: &str) -> bool {
    list.items().iter().any(|item| item == "*" || item == wanted)
}

fn selects(selector: &Value, object: &Object) -> bool {
    selector.is_empty() || Selector::from_value(selector).is_ok_and(|selector| selector.matches(object.labels()))
}

impl Request<'_> {
    /// `None` for an object that is in none.
    pub fn namespace(&self) -> Option<Object> {
        self.store.find(KindId::NAMESPACE, "", &self.key.namespace)
    }

    /// The version in which the request matches, if it does. With no `resourceRules`, every resource does.
    pub fn matches(&self, resources: &Value) -> Option<Arc<Kind>> {
        if self.version_in(resources, "excludeResourceRules").is_some() {
            return None;
        }
        let version = match resources["resourceRules"].is_empty() {
            true => self.kind.clone(),
            false => self.version_in(resources, "resourceRules")?,
        };
        let mut objects = self.object.iter().chain(&self.old);
        let namespace =
            if self.key.kind == KindId::NAMESPACE { objects.clone().next().cloned() } else { self.namespace() };
        let is_selected = namespace.is_none_or(|namespace| selects(&resources["namespaceSelector"], &namespace))
            && objects.any(|object| selects(&resources["objectSelector"], object));
        is_selected.then_some(version)
    }

    fn version_in(&self, resources: &Value, list: &str) -> Option<Arc<Kind>> {
        let fits = |kind: &Arc<Kind>| resources[list].items().iter().any(|rule| self.fits(rule, kind));
        if fits(self.kind) {
            return Some(self.kind.clone());
        }
        let names_it = |rule: &Value| {
            rule["resources"]
                .items()
                .iter()
                .any(|it| it.str().starts_with(['*']) || it.str().starts_with(&*self.kind.plural))
        };
        let may_convert = resources["matchPolicy"] != "Exact" && resources[list].items().iter().any(names_it);
        may_convert
            .then(|| self.store.kinds().served().into_iter().find(|other| other.id == self.kind.id && fits(other)))?
    }

    fn fits(&self, rule: &Value, kind: &Kind) -> bool {
        let is_resource = |given: &Value| {
            let (resource, subresource) = given.str().split_once('/').unwrap_or((given.str(), ""));
            (resource == "*" || kind.plural == resource) && (subresource == "*" || subresource == self.subresource)
        };
        admits(&rule["operations"], self.operation)
            && rule["resources"].items().iter().any(is_resource)
            && admits(&rule["apiGroups"], kind.group())
            && admits(&rule["apiVersions"], kind.version())
            && rule["scope"] != if kind.namespaced { "Cluster" } else { "Namespaced" }
            && (rule["resourceNames"].is_empty()
                || rule["resourceNames"].items().iter().any(|it| it == self.key.name.as_str()))
    }

    /// The variable `request`, for a policy that has matched `version`.
    pub fn describe(&self, version: &Kind) -> Value {
        let kind = |it: &Kind| match self.subresource {
            "scale" => value!({ "group": "autoscaling", "version": "v1", "kind": "Scale" }),
            "eviction" => value!({ "group": "policy", "version": "v1", "kind": "Eviction" }),
            _ => value!({ "group": it.group(), "version": it.version(), "kind": &it.name }),
        };
        let resource = |it: &Kind| value!({ "group": it.group(), "version": it.version(), "resource": &it.plural });
        let mut request = map! {
            "kind": kind(version), "requestKind": kind(self.kind),
            "resource": resource(version), "requestResource": resource(self.kind),
            "name": &self.key.name, "operation": self.operation, "userInfo": &self.user, "dryRun": self.dry_run,
        };
        for (field, text) in [
            ("namespace", &*self.key.namespace),
            ("subResource", self.subresource),
            ("requestSubResource", self.subresource),
        ] {
            request.set_or_remove(field, Some(text).filter(|text| !text.is_empty()));
        }
        request.into()
    }
}
