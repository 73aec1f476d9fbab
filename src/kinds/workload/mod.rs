//! The kinds that keep Pods running from a template.

mod rollout;
mod stateful_set;

pub use rollout::Rollout;
pub use stateful_set::{REVISION, STATEFUL_SET};

use super::check::Cursor;
use super::columns::{self, AGE, Cell};
use super::metadata;
use super::pod::{self, CONTAINERS, IMAGES};
use super::rules::{Rules, WITH_GENERATION};
use super::schema::Defaulter;
use crate::object::{Map, Object, Selector, Value};

pub const SELECTOR: (&str, Cell) = ("Selector", Cell::Computed(|it| columns::selector(&it["spec"]["selector"])));
const READY: (&str, Cell) =
    ("Ready", Cell::Computed(|it| format!("{}/{}", it["status"]["readyReplicas"].int(), it["spec"]["replicas"].int())));

const WORKLOAD: Rules = Rules {
    validate_status: |workload| metadata::counts(&workload.field("status")),
    warn: pod::warn_template,
    wide_columns: &[CONTAINERS, IMAGES, SELECTOR],
    ..WITH_GENERATION
};

const REPLICATED: Rules = Rules {
    columns: &[
        ("Desired", Cell::Number("spec.replicas")),
        ("Current", Cell::Number("status.replicas")),
        ("Ready", Cell::Number("status.readyReplicas")),
        AGE,
    ],
    selectable: &["status.replicas"],
    ..WORKLOAD
};

pub static REPLICA_SET: Rules =
    Rules { validate: |set| validate_spec(&set.field("spec"), &[]), health: rollout::replica_set_health, ..REPLICATED };

pub static REPLICATION_CONTROLLER: Rules = Rules {
    validate: validate_replication_controller,
    wide_columns: &[CONTAINERS, IMAGES, ("Selector", Cell::Computed(|it| columns::labels(&it["spec"]["selector"])))],
    orphans_by_default: true,
    ..REPLICATED
};

pub static DEPLOYMENT: Rules = Rules {
    // Its annotations are copied to its ReplicaSets, so a change to them is a new generation.
    counts_annotations: true,
    validate: validate_deployment,
    health: rollout::health,
    columns: &[
        READY,
        ("Up-to-date", Cell::Number("status.updatedReplicas")),
        ("Available", Cell::Number("status.availableReplicas")),
        AGE,
    ],
    ..WORKLOAD
};

pub static DAEMON_SET: Rules = Rules {
    prepare: |set, old, _| count_templates(set, old),
    validate: validate_daemon_set,
    health: rollout::daemon_set_health,
    columns: &[
        ("Desired", Cell::Number("status.desiredNumberScheduled")),
        ("Current", Cell::Number("status.currentNumberScheduled")),
        ("Ready", Cell::Number("status.numberReady")),
        ("Up-to-date", Cell::Number("status.updatedNumberScheduled")),
        ("Available", Cell::Number("status.numberAvailable")),
        ("Node Selector", Cell::Computed(|it| columns::labels(&it["spec"]["template"]["spec"]["nodeSelector"]))),
        AGE,
    ],
    ..WORKLOAD
};

pub const DEFAULTS: &[(&str, Defaulter)] = &[
    ("core.v1.ReplicationController", |controller| {
        let labels = controller["spec"]["template"]["metadata"]["labels"].clone();
        for path in [["spec", "selector"], ["metadata", "labels"]] {
            if controller.at(&path).is_empty() {
                controller.set_at(&path, &labels);
            }
        }
    }),
    ("core.v1.ReplicationControllerSpec", |spec| spec.set_default("replicas", 1)),
    ("apps.v1.ReplicaSetSpec", |spec| spec.set_default("replicas", 1)),
    ("apps.v1.DeploymentSpec", |spec| {
        spec.set_default("replicas", 1);
        spec.set_default("revisionHistoryLimit", 10);
        spec.set_default("progressDeadlineSeconds", 600);
    }),
    ("apps.v1.DeploymentStrategy", |strategy| default_rolling(strategy, "25%".into(), "25%".into())),
    ("apps.v1.DaemonSetSpec", |spec| spec.set_default("revisionHistoryLimit", 10)),
    ("apps.v1.DaemonSetUpdateStrategy", |strategy| default_rolling(strategy, 0.into(), 1.into())),
    ("apps.v1.StatefulSetSpec", stateful_set::defaults),
];

fn default_rolling(strategy: &mut Map, surge: Value, unavailable: Value) {
    strategy.set_default("type", "RollingUpdate");
    if strategy["type"] == "RollingUpdate" {
        strategy.set_default("rollingUpdate", Map::new());
        strategy.update("rollingUpdate", |rolling| {
            rolling.set_default("maxSurge", surge);
            rolling.set_default("maxUnavailable", unavailable);
        });
    }
}

/// Kubernetes numbers a DaemonSet's templates in an annotation.
fn count_templates(set: &mut Object, old: Option<&Object>) {
    const COUNT: &str = "deprecated.daemonset.template.generation";
    let count = |set: &Object| set.annotation(COUNT).and_then(|count| count.parse::<i64>().ok()).unwrap_or(0);
    let count = match old {
        Some(old) => count(old).saturating_add((old["spec"]["template"] != set["spec"]["template"]).into()),
        None => count(set).max(1),
    };
    set.set_at(&["metadata", "annotations", COUNT], count.to_string());
}

/// The template's Pods must be among those that `selector` picks, or they would be made without end.
pub fn validate_selected(spec: &Cursor, selector: &Selector) {
    let labels = spec.at("template.metadata.labels");
    labels.ensure(selector.matches(&labels), "the template's labels must match `selector`");
}

fn validate_spec(spec: &Cursor, claims: &[Value]) {
    let selector = spec.field("selector");
    if selector.changed() || !selector.is_set() {
        metadata::selector(selector.required().immutable());
        selector.ensure(!selector.is_set() || !selector.is_empty(), "must not be empty");
    }
    if spec["template"] != spec.old["template"] {
        validate_selected(spec, &Selector::from_value(&selector).unwrap_or_default());
    }
    validate_replication(spec, claims);
}

fn validate_replication(spec: &Cursor, claims: &[Value]) {
    for field in ["replicas", "minReadySeconds"] {
        spec.field(field).at_least(0);
    }
    let template = spec.field("template");
    pod::validate_template_with(&template, claims);
    template.at("spec.restartPolicy").one_of(&["Always"]);
    template.at("spec.activeDeadlineSeconds").forbidden_if(true, "Pods that are kept running can't have a deadline");
}

fn validate_replication_controller(controller: &Cursor) {
    let spec = controller.field("spec");
    spec.field("template").required();
    let selector = spec.field("selector");
    selector.ensure(!selector.is_empty(), "must not be empty");
    validate_selected(&spec, &Selector::from_labels(&selector));
    validate_replication(&spec, &[]);
}

/// A count or a percentage, read as its number.
pub fn amount(amount: &Cursor, up_to_whole: bool) -> i64 {
    let Some(text) = amount.as_str() else { return amount.at_least(0).int() };
    let digits = text.strip_suffix('%').filter(|digits| digits.bytes().all(|byte| byte.is_ascii_digit()));
    let percent = digits.and_then(|digits| digits.parse::<i64>().ok());
    amount.ensure(percent.is_some(), "must be a whole number, or a percentage such as \"25%\"");
    amount.ensure(!up_to_whole || percent.unwrap_or(0) <= 100, "must be at most 100%");
    percent.unwrap_or(1)
}

fn validate_deployment(deployment: &Cursor) {
    let spec = deployment.field("spec");
    validate_spec(&spec, &[]);
    spec.field("revisionHistoryLimit").at_least(0);
    let deadline = spec.field("progressDeadlineSeconds");
    deadline.ensure(deadline.int() > spec["minReadySeconds"].int(), "must be greater than minReadySeconds");
    let strategy = spec.field("strategy");
    strategy.field("type").one_of(&["RollingUpdate", "Recreate"]);
    if let Some(rolling) = strategy.given("rollingUpdate") {
        rolling.forbidden_if(strategy["type"] == "Recreate", "must be left out when type is Recreate");
        let unavailable = rolling.field("maxUnavailable");
        let amounts = [amount(&unavailable, true), amount(&rolling.field("maxSurge"), false)];
        unavailable.ensure(amounts != [0, 0], "can't be 0 when maxSurge is 0");
    }
}

fn validate_daemon_set(set: &Cursor) {
    let spec = set.field("spec");
    validate_spec(&spec, &[]);
    spec.field("revisionHistoryLimit").at_least(0);
    let strategy = spec.field("updateStrategy");
    if strategy.field("type").one_of(&["RollingUpdate", "OnDelete"]).str() == "RollingUpdate" {
        let unavailable = strategy.at("rollingUpdate.maxUnavailable");
        let amounts = [amount(&unavailable, true), amount(&strategy.at("rollingUpdate.maxSurge"), true)];
        unavailable
            .ensure((amounts[0] == 0) != (amounts[1] == 0), "exactly one of maxUnavailable and maxSurge must be 0");
    }
}
