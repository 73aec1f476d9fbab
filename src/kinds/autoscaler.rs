//! HorizontalPodAutoscalers. They are stored as autoscaling/v2; v1 shows what it has no field for in annotations.

use super::catalog::Conversion;
use super::check::Cursor;
use super::columns::{AGE, Cell, NONE, plain};
use super::rules::{DEFAULT_RULES, Rules, warn_no_effect};
use super::schema::{self, Defaulter, Schema};
use super::{metadata, names};
use crate::object::{Map, Object, Value, json};

pub static RULES: Rules = Rules {
    validate,
    validate_status: |scaler| metadata::counts(&scaler.field("status")),
    warn: |scaler| {
        for metric in scaler.at("spec.metrics").each() {
            for source in ["pods", "object", "external"] {
                warn_no_effect(&metric.field(source), "which measures only CPU and memory");
            }
        }
    },
    columns: &[
        ("Reference", Cell::Computed(reference)),
        ("Targets", Cell::Computed(targets)),
        ("MinPods", Cell::Text("spec.minReplicas", "<unset>")),
        ("MaxPods", Cell::Number("spec.maxReplicas")),
        ("Replicas", Cell::Number("status.currentReplicas")),
        AGE,
    ],
    ..DEFAULT_RULES
};

/// Each type of metric, and the field that describes it.
const SOURCES: [(&str, &str); 5] = [
    ("Resource", "resource"),
    ("ContainerResource", "containerResource"),
    ("Pods", "pods"),
    ("Object", "object"),
    ("External", "external"),
];

pub const DEFAULTS: &[(&str, Defaulter)] = &[
    ("autoscaling.v2.HorizontalPodAutoscalerSpec", |spec| {
        spec.set_default("minReplicas", 1);
        spec.set_default("metrics", vec![cpu_target(&80.into())]);
    }),
    ("autoscaling.v2.HorizontalPodAutoscalerBehavior", |behavior| {
        let policy = |unit: &str, amount: i64| value!({ "type": unit, "value": amount, "periodSeconds": 15 });
        let up = vec![policy("Pods", 4), policy("Percent", 100)];
        for (direction, policies) in [("scaleUp", up), ("scaleDown", vec![policy("Percent", 100)])] {
            behavior.set_default(direction, Map::new());
            behavior.update(direction, |rules| {
                rules.set_default("selectPolicy", "Max");
                rules.set_default("policies", policies);
            });
        }
        behavior.update("scaleUp", |rules| rules.set_default("stabilizationWindowSeconds", 0));
    }),
];

fn cpu_target(percent: &Value) -> Value {
    value!({ "type": "Resource", "resource": { "name": "cpu", "target": { "type": "Utilization", "averageUtilization": percent } } })
}

fn validate(scaler: &Cursor) {
    let spec = scaler.field("spec");
    let target = spec.field("scaleTargetRef");
    validate_reference(&target);
    let has_group = target["apiVersion"].str().contains('/') || target["kind"] == "ReplicationController";
    target.field("apiVersion").ensure(has_group || !target.changed(), "must name the target's group, such as apps/v1");
    spec.field("minReplicas").at_least(1);
    spec.field("maxReplicas").at_least(spec["minReplicas"].int().max(1));
    spec.field("metrics").each().for_each(|metric| validate_metric(&metric));
    for rules in ["behavior.scaleUp", "behavior.scaleDown"].into_iter().filter_map(|path| spec.given(path)) {
        rules.field("stabilizationWindowSeconds").within(0..=3600);
        rules.field("selectPolicy").one_of(&["Max", "Min", "Disabled"]);
        for policy in rules.field("policies").each() {
            policy.field("type").one_of(&["Pods", "Percent"]);
            policy.field("value").at_least(1);
            policy.field("periodSeconds").within(1..=1800);
        }
    }
}

fn validate_reference(reference: &Cursor) {
    reference.field("kind").needs(names::path_segment);
    reference.field("name").needs(names::path_segment);
}

fn validate_metric(metric: &Cursor) {
    metric.field("type").one_of(&SOURCES.map(|(name, _)| name));
    for (name, field) in SOURCES {
        let source = metric.field(field);
        if !source.exactly_when(metric["type"] == name, &format!("type is {name}")).is_set() {
            continue;
        }
        let target = source.field("target");
        target.field("type").one_of(&["Utilization", "Value", "AverageValue"]);
        target.field("averageUtilization").at_least(1);
        for amount in ["value", "averageValue"].into_iter().filter_map(|field| target.given(field)) {
            amount.ensure(!amount.quantity().is_negative() && !amount.quantity().is_zero(), "must be positive");
        }
        match name {
            "Resource" | "ContainerResource" => {
                source.field("name").required();
                target.one_field_of(&["averageUtilization", "averageValue"]);
            }
            "Pods" => _ = target.field("averageValue").required(),
            "Object" => _ = target.field("averageValue").required_if(target["value"].is_null(), "or give a value"),
            _ => _ = target.one_field_of(&["value", "averageValue"]),
        }
        match name {
            "Resource" => {}
            "ContainerResource" => {
                source.field("container").needs(names::dns_label);
                source.field("name").syntax_if_any(super::pod::resources::container_resource);
            }
            _ => _ = source.at("metric.name").needs(names::path_segment),
        }
        source.given("describedObject").inspect(|reference| validate_reference(reference));
    }
}

fn reference(scaler: &Object) -> String {
    let target = &scaler["spec"]["scaleTargetRef"];
    format!("{}/{}", target["kind"].str(), target["name"].str())
}

fn targets(scaler: &Object) -> String {
    let metrics = scaler["spec"]["metrics"].items();
    let shown = metrics.iter().take(2).enumerate().map(|(index, metric)| {
        let field = SOURCES.iter().find(|(name, _)| metric["type"] == *name).map_or("", |(_, field)| field);
        let (source, current) = (&metric[field], &scaler["status"]["currentMetrics"][index][field]["current"]);
        let measures = [("averageUtilization", "%"), ("averageValue", ""), ("value", "")];
        let (measure, unit) =
            measures.into_iter().find(|(name, _)| !source["target"][*name].is_null()).unwrap_or_default();
        let now =
            if current[measure].is_null() { "<unknown>".into() } else { format!("{}{unit}", plain(&current[measure])) };
        let label = source["name"].as_str().map(|name| format!("{name}: ")).unwrap_or_default();
        format!("{label}{now}/{}{unit}", plain(&source["target"][measure]))
    });
    let shown = shown.collect::<Vec<_>>().join(", ");
    match metrics.len() {
        0 => NONE.into(),
        1 | 2 => shown,
        all => format!("{shown} + {} more...", all - 2),
    }
}

pub static FROM_V1: Conversion = Conversion {
    stored_as: "autoscaling/v2",
    stored_type: "autoscaling.v2.HorizontalPodAutoscaler",
    to_stored: from_v1,
    present: to_v1,
};

/// The v2 fields that travel through v1 as JSON in annotations, so that a v1 client's update loses nothing.
const CARRIED: [([&str; 2], &str); 4] = [
    (["spec", "metrics"], "autoscaling.setpoint.local/metrics"),
    (["spec", "behavior"], "autoscaling.setpoint.local/behavior"),
    (["status", "currentMetrics"], "autoscaling.setpoint.local/current-metrics"),
    (["status", "conditions"], "autoscaling.setpoint.local/conditions"),
];

fn cpu_percent<'a>(metric: &'a Value, side: &str) -> &'a Value {
    let resource = &metric["resource"];
    if resource["name"] == "cpu" { &resource[side]["averageUtilization"] } else { &Value::Null }
}

fn to_v1(scaler: &mut Object) {
    let mut metrics = scaler["spec"]["metrics"].items().to_vec();
    if let Some(index) = metrics.iter().position(|metric| !cpu_percent(metric, "target").is_null()) {
        scaler.set_at(&["spec", "targetCPUUtilizationPercentage"], cpu_percent(&metrics.remove(index), "target"));
        scaler.set_at(&["spec", "metrics"], metrics);
    }
    let mut measured = scaler["status"]["currentMetrics"].items().iter().map(|metric| cpu_percent(metric, "current"));
    let measured = measured.rfind(|percent| !percent.is_null()).cloned();
    scaler.set_at(&["status", "currentCPUUtilizationPercentage"], measured);
    scaler.child("status").set_default("currentReplicas", 0);
    for (path, annotation) in CARRIED {
        let carried = Some(scaler.at(&path)).filter(|value| !value.is_empty()).map(Value::to_string);
        scaler.set_at(&["metadata", "annotations", annotation], carried);
        scaler.set_at(&path, Value::Null);
    }
}

fn from_v1(scaler: &mut Object) {
    let shape = Schema::builtin(FROM_V1.stored_type);
    for (path, annotation) in CARRIED {
        let mut carried = Map::new();
        carried.set_at(&path, scaler.annotation(annotation).and_then(|text| json::parse(text.as_bytes()).ok()));
        if shape.as_ref().is_some_and(|shape| schema::conform(shape, &mut carried, None).errors.is_empty()) {
            scaler.set_at(&path, carried.at(&path));
        }
        scaler.set_at(&["metadata", "annotations", annotation], Value::Null);
    }
    scaler.update("metadata", |metadata| metadata.retain(|key, value| key != "annotations" || !value.is_empty()));
    scaler.update("spec", |spec| {
        if let Some(percent) = spec.remove("targetCPUUtilizationPercentage") {
            spec.entry("metrics").list_mut().push(cpu_target(&percent));
        }
    });
    scaler.update("status", |status| {
        status.retain(|key, value| {
            key != "currentCPUUtilizationPercentage" && (key != "currentReplicas" || value.int() != 0)
        });
    });
}
