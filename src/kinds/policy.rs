//! The kinds that set limits on others: quotas, limit ranges, priority classes and disruption budgets.

use super::check::Cursor;
use super::columns::{AGE, Cell, or, plain};
use super::names::{self, SyntaxResult};
use super::pod::resources::{container_resource, validate_amounts};
use super::rules::{DEFAULT_RULES, Rules, WITH_GENERATION};
use super::schema::Defaulter;
use super::{metadata, workload};
use crate::object::{Map, Object, Problem, Value};

pub const CREATED_AT: (&str, Cell) = ("Created At", Cell::Text("metadata.creationTimestamp", ""));

pub static QUOTA: Rules = Rules {
    validate: validate_quota,
    validate_status: |quota| ["status.hard", "status.used"].iter().for_each(|path| validate_amounts(&quota.at(path))),
    columns: &[
        ("Request", Cell::Computed(|quota| usage(quota, false))),
        ("Limit", Cell::Computed(|quota| usage(quota, true))),
        AGE,
    ],
    ..DEFAULT_RULES
};

pub static LIMIT_RANGE: Rules = Rules {
    validate: |range| range.at("spec.limits").unique(&["type"]).each().for_each(|limit| validate_limit(&limit)),
    columns: &[CREATED_AT],
    ..DEFAULT_RULES
};

pub static PRIORITY_CLASS: Rules = Rules {
    prepare: |class, _, _| class.metadata_mut().set_default("generation", 1),
    validate: validate_priority_class,
    columns: &[
        ("Value", Cell::Number("value")),
        ("Global-Default", Cell::Text("globalDefault", "false")),
        AGE,
        ("PreemptionPolicy", Cell::Text("preemptionPolicy", "")),
    ],
    ..DEFAULT_RULES
};

pub static BUDGET: Rules = Rules {
    name: names::path_segment,
    validate: |budget| {
        let spec = budget.field("spec");
        spec.ensure(
            spec["minAvailable"].is_null() || spec["maxUnavailable"].is_null(),
            "can't have both minAvailable and maxUnavailable",
        );
        workload::amount(&spec.field("minAvailable"), true);
        workload::amount(&spec.field("maxUnavailable"), true);
        metadata::selector(&spec.field("selector"));
        spec.field("unhealthyPodEvictionPolicy").one_of(&["IfHealthyBudget", "AlwaysAllow"]);
    },
    validate_status: |budget| {
        metadata::counts(&budget.field("status"));
        metadata::conditions(&budget.at("status.conditions"));
    },
    columns: &[
        ("Min Available", Cell::Text("spec.minAvailable", "N/A")),
        ("Max Unavailable", Cell::Text("spec.maxUnavailable", "N/A")),
        ("Allowed Disruptions", Cell::Number("status.disruptionsAllowed")),
        AGE,
    ],
    ..WITH_GENERATION
};

pub const DEFAULTS: &[(&str, Defaulter)] = &[
    ("core.v1.LimitRangeItem", default_limit),
    ("scheduling.v1.PriorityClass", |class| class.set_default("preemptionPolicy", "PreemptLowerPriority")),
];

/// The classes that exist without being made, and their values.
pub const SYSTEM_PRIORITIES: [(&str, i64); 2] =
    [("system-node-critical", 2_000_001_000), ("system-cluster-critical", 2_000_000_000)];

fn validate_priority_class(class: &Cursor) {
    let (name, value) = (class.at("metadata.name"), class.field("value"));
    if name.str().starts_with("system-") {
        name.forbidden_if(
            !SYSTEM_PRIORITIES.contains(&(name.str(), value.int())),
            "names that start with system- are reserved",
        );
    } else {
        value.forbidden_if(value.int() > 1_000_000_000, "must be at most 1000000000");
    }
    value.immutable();
    class.field("preemptionPolicy").one_of(&["PreemptLowerPriority", "Never"]).immutable();
}

/// Whether a quota's resource is one that Pods use, as only those can be scoped.
fn is_for_pods(name: &str) -> bool {
    let inner = name.strip_prefix("requests.").or(name.strip_prefix("limits.")).unwrap_or(name);
    name == "pods" || matches!(inner, "cpu" | "memory")
}

fn quota_resource(name: &str) -> SyntaxResult {
    const OTHERS: &[&str] = &[
        "configmaps",
        "persistentvolumeclaims",
        "replicationcontrollers",
        "requests.storage",
        "resourcequotas",
        "secrets",
        "services",
        "services.loadbalancers",
        "services.nodeports",
    ];
    let inner = name.strip_prefix("requests.").or(name.strip_prefix("limits.")).unwrap_or(name);
    names::qualified(name)?;
    if is_for_pods(name) || OTHERS.contains(&name) || container_resource(inner).is_ok() {
        return Ok(());
    }
    Err("must be a resource such as requests.cpu or pods, or a count such as count/deployments.apps")
}

fn validate_quota(quota: &Cursor) {
    const SCOPES: &[&str] = &[
        "Terminating",
        "NotTerminating",
        "BestEffort",
        "NotBestEffort",
        "PriorityClass",
        "CrossNamespacePodAffinity",
        "VolumeAttributesClass",
    ];
    let spec = quota.field("spec");
    let hard = spec.field("hard");
    metadata::keys(&hard, quota_resource);
    validate_amounts(&hard);
    let scope = |scope: &Cursor| {
        let applies = |name: &str| match scope.str() {
            "BestEffort" => name == "pods",
            "VolumeAttributesClass" => matches!(name, "persistentvolumeclaims" | "requests.storage"),
            _ => is_for_pods(name),
        };
        let fits = hard.entries().iter().all(|(name, _)| name.contains('/') || applies(name));
        scope.one_of(SCOPES).ensure(fits, "does not apply to every resource in `hard`");
    };
    let scopes = spec.field("scopes");
    scopes.each().for_each(|name| scope(&name));
    let within = |some: &Value, all: &Value| some.items().iter().all(|scope| all.items().contains(scope));
    if !(within(&scopes, scopes.old) && within(scopes.old, &scopes)) {
        scopes.immutable();
    }
    let has = |name: &str| scopes.items().iter().any(|scope| scope == name);
    scopes.ensure(
        !(has("BestEffort") && has("NotBestEffort") || has("Terminating") && has("NotTerminating")),
        "contradict each other",
    );
    for expression in spec.at("scopeSelector.matchExpressions").each() {
        scope(&expression.field("scopeName"));
        metadata::requirement(&expression);
        if !matches!(expression["scopeName"].str(), "PriorityClass" | "VolumeAttributesClass") {
            expression.field("operator").one_of(&["Exists"]);
        }
    }
}

fn usage(quota: &Object, of_limits: bool) -> String {
    let hard = quota["status"]["hard"].entries().iter().filter(|(name, _)| name.starts_with("limits.") == of_limits);
    let used = |name: &str| or(plain(&quota["status"]["used"][name]), "0");
    hard.map(|(name, most)| format!("{name}: {}/{}", used(name), most.str())).collect::<Vec<_>>().join(", ")
}

fn default_limit(limit: &mut Map) {
    if limit["type"] == "Container" {
        for (from, to) in [("max", "default"), ("default", "defaultRequest"), ("min", "defaultRequest")] {
            for (name, amount) in limit[from].clone().entries() {
                if limit[to][name.as_str()].is_null() {
                    limit.child(to).set(name, amount);
                }
            }
        }
    }
}

fn validate_limit(limit: &Cursor) {
    /// A LimitRange's bounds, each of which must be at most the next.
    const RISING: [&str; 4] = ["min", "defaultRequest", "default", "max"];
    let sort = limit.field("type");
    if !sort.syntax(names::qualified).str().contains('/') {
        sort.one_of(&["Container", "Pod", "PersistentVolumeClaim"]);
    }
    let syntax = match sort.str() {
        "Container" | "Pod" => container_resource,
        _ => |name: &str| if name == "storage" { Ok(()) } else { quota_resource(name) },
    };
    for field in RISING.into_iter().chain(["maxLimitRequestRatio"]) {
        metadata::keys(&limit.field(field), syntax);
    }
    for field in ["default", "defaultRequest"] {
        limit.field(field).forbidden_if(sort.str() == "Pod", "a Pod as a whole has no defaults");
    }
    if sort.str() == "PersistentVolumeClaim" && limit["min"]["storage"].is_null() && limit["max"]["storage"].is_null() {
        limit.report(Problem::Required, "needs a min or max for storage");
    }
    for (index, lower) in RISING.iter().enumerate() {
        for (name, amount) in limit.field(lower).pairs() {
            let exceeded = |higher: &&&str| {
                limit
                    .given(higher)
                    .is_some_and(|all| all.key(name).is_set() && all.key(name).quantity() < amount.quantity())
            };
            if let Some(higher) = RISING[index + 1..].iter().find(exceeded) {
                amount.invalid(format_args!("must be at most `{higher}`"));
            }
        }
    }
    for (name, ratio) in limit.field("maxLimitRequestRatio").pairs() {
        let [least, most] = ["min", "max"].map(|bound| limit.field(bound).key(name).quantity().as_float());
        let bounded = !limit["min"][name].is_null() && !limit["max"][name].is_null();
        ratio.ensure(ratio.quantity().as_float() >= 1.0, "must be at least 1");
        ratio.ensure(!bounded || ratio.quantity().as_float() <= most / least, "must be at most max divided by min");
    }
}
