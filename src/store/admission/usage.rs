//! What one object counts for in a ResourceQuota, and which quotas' scopes it falls in.

use super::storage;
use crate::kinds::pod::is_finished;
use crate::kinds::pod::resources::{self, Amounts};
use crate::object::{KindId, Object, Quantity, Requirement, Str, Value};

/// Stands for `count/PLURAL.GROUP`, whose spelling an object doesn't know.
pub const COUNT: &str = "count";

/// All that a scope can ask about an object.
#[derive(Clone, PartialEq, Eq, Hash, Default)]
pub struct ScopeFacts {
    has_deadline: bool,
    is_best_effort: bool,
    looks_across_namespaces: bool,
    /// A Pod's PriorityClass or a claim's VolumeAttributesClass.
    class: Option<Str>,
}

impl ScopeFacts {
    pub fn of(kind: KindId, object: &Object) -> Self {
        let spec = &object["spec"];
        match kind {
            KindId::POD => Self {
                has_deadline: !spec["activeDeadlineSeconds"].is_null(),
                is_best_effort: object["status"]["qosClass"] == "BestEffort",
                looks_across_namespaces: looks_across_namespaces(&spec["affinity"]),
                class: spec["priorityClassName"].as_text().cloned(),
            },
            KindId::PERSISTENT_VOLUME_CLAIM => {
                Self { class: spec["volumeAttributesClassName"].as_text().cloned(), ..Self::default() }
            }
            _ => Self::default(),
        }
    }

    pub fn match_scopes(&self, kind: KindId, quota: &Object) -> bool {
        let has_class = |rule: &Value| {
            if rule.is_null() {
                return self.class.is_some();
            }
            let rule = value!({ "key": "class", "operator": &rule["operator"], "values": &rule["values"] });
            Requirement::from_value(&rule).is_ok_and(|rule| rule.accepts(self.class.as_deref()))
        };
        let holds = |scope: &Value, rule: &Value| match (kind, scope.str()) {
            (KindId::POD, "Terminating") => self.has_deadline,
            (KindId::POD, "NotTerminating") => !self.has_deadline,
            (KindId::POD, "BestEffort") => self.is_best_effort,
            (KindId::POD, "NotBestEffort") => !self.is_best_effort,
            (KindId::POD, "CrossNamespacePodAffinity") => self.looks_across_namespaces,
            (KindId::POD, "PriorityClass") | (KindId::PERSISTENT_VOLUME_CLAIM, "VolumeAttributesClass") => {
                has_class(rule)
            }
            _ => false,
        };
        let spec = &quota["spec"];
        spec["scopes"].items().iter().all(|scope| holds(scope, &Value::Null))
            && spec["scopeSelector"]["matchExpressions"].items().iter().all(|rule| holds(&rule["scopeName"], rule))
    }
}

fn looks_across_namespaces(affinity: &Value) -> bool {
    ["podAffinity", "podAntiAffinity"].iter().any(|&side| {
        let required = affinity[side]["requiredDuringSchedulingIgnoredDuringExecution"].items().iter();
        let preferred = affinity[side]["preferredDuringSchedulingIgnoredDuringExecution"].items().iter();
        let mut terms = required.chain(preferred.map(|weighted| &weighted["podAffinityTerm"]));
        terms.any(|term| !term["namespaces"].is_empty() || !term["namespaceSelector"].is_null())
    })
}

/// Whether a change can alter what the object counts for.
pub fn may_differ(kind: KindId, old: &Object, new: &Object) -> bool {
    let spec_differs = |fields: &[&str]| fields.iter().any(|&field| old["spec"][field] != new["spec"][field]);
    match kind {
        KindId::POD => {
            is_finished(old) != is_finished(new)
                || spec_differs(&["containers", "initContainers", "resources", "activeDeadlineSeconds"])
        }
        KindId::SERVICE => spec_differs(&["type", "ports"]),
        KindId::PERSISTENT_VOLUME_CLAIM => {
            spec_differs(&["resources", "volumeAttributesClassName"])
                || storage::class_of(old) != storage::class_of(new)
        }
        _ => false,
    }
}

pub fn of(kind: KindId, object: &Object) -> Amounts {
    let (spec, one) = (&object["spec"], Quantity::from_units(1));
    let mut usage = Amounts::from([(COUNT.into(), one)]);
    let mut add = |name: &str, amount: Quantity| _ = usage.insert(name.into(), amount);
    match kind {
        KindId::POD if !is_finished(object) => {
            add("pods", one);
            for (name, amount) in resources::requests(spec) {
                add(&format!("requests.{name}"), amount);
                if !name.contains('/') {
                    add(&name, amount);
                }
            }
            resources::limits(spec).into_iter().for_each(|(name, amount)| add(&format!("limits.{name}"), amount));
        }
        KindId::SERVICE => {
            let node_ports = spec["ports"].items().iter().filter(|port| !port["nodePort"].is_null()).count();
            add("services", one);
            add("services.nodeports", Quantity::from_units(node_ports as i64));
            add("services.loadbalancers", Quantity::from_units((spec["type"] == "LoadBalancer").into()));
        }
        KindId::PERSISTENT_VOLUME_CLAIM => {
            let size = Quantity::or_zero(storage::requested(object));
            let of_class = storage::class_of(object).map(|class| format!("{class}.storageclass.storage.k8s.io/"));
            for prefix in std::iter::once(String::new()).chain(of_class) {
                add(&format!("{prefix}persistentvolumeclaims"), one);
                add(&format!("{prefix}requests.storage"), size);
            }
        }
        _ => match kind.as_str() {
            "ConfigMap" => add("configmaps", one),
            "Secret" => add("secrets", one),
            "ReplicationController" => add("replicationcontrollers", one),
            "ResourceQuota" => add("resourcequotas", one),
            _ => {}
        },
    }
    usage
}
