//! Nodes, and the small kinds around them: Leases, RuntimeClasses and metrics.

use super::check::Cursor;
use super::columns::{AGE, Cell, NONE, joined, or};
use super::health::Health;
use super::pod::{placement, resources};
use super::rules::{DEFAULT_RULES, Rules};
use super::schema::Defaulter;
use super::{metadata, names};
use crate::object::{Object, Quantity, Value};

/// What a Node of Setpoint's reports, real or simulated.
pub const KUBELET_VERSION: &str = "v1.34.0+setpoint";
const UNKNOWN: &str = "<unknown>";

pub static NODE: Rules = Rules {
    created_with_status: true,
    validate,
    validate_status,
    health: |node| if node.condition_is_true("Ready") { Health::HEALTHY } else { Health::degraded("it is not ready") },
    columns: &[
        ("Status", Cell::Computed(status)),
        ("Roles", Cell::Computed(roles)),
        AGE,
        ("Version", Cell::Text("status.nodeInfo.kubeletVersion", "")),
    ],
    wide_columns: &[
        ("Internal-IP", Cell::Computed(|node| address(node, "InternalIP"))),
        ("External-IP", Cell::Computed(|node| address(node, "ExternalIP"))),
        ("OS-Image", Cell::Text("status.nodeInfo.osImage", UNKNOWN)),
        ("Kernel-Version", Cell::Text("status.nodeInfo.kernelVersion", UNKNOWN)),
        ("Container-Runtime", Cell::Text("status.nodeInfo.containerRuntimeVersion", UNKNOWN)),
    ],
    selectable: &["spec.unschedulable"],
    ..DEFAULT_RULES
};

pub static LEASE: Rules = Rules {
    validate: |lease| {
        lease.at("spec.leaseDurationSeconds").at_least(1);
        lease.at("spec.leaseTransitions").at_least(0);
    },
    columns: &[("Holder", Cell::Text("spec.holderIdentity", "")), AGE],
    ..DEFAULT_RULES
};

pub static RUNTIME_CLASS: Rules = Rules {
    validate: |class| {
        class.field("handler").needs(names::dns_label).immutable();
        resources::validate_amounts(&class.at("overhead.podFixed"));
        metadata::labels(&class.at("scheduling.nodeSelector"));
        placement::tolerations(&class.at("scheduling.tolerations"));
    },
    columns: &[("Handler", Cell::Text("handler", "")), AGE],
    ..DEFAULT_RULES
};

pub static METRICS: Rules = Rules {
    columns: &[
        ("CPU", Cell::Computed(|metrics| usage(metrics, "cpu"))),
        ("Memory", Cell::Computed(|metrics| usage(metrics, "memory"))),
        ("Window", Cell::Text("window", "")),
    ],
    ..DEFAULT_RULES
};

pub const DEFAULTS: &[(&str, Defaulter)] = &[
    ("core.v1.NodeSpec", |spec| match spec.get("podCIDR").cloned() {
        // `podCIDR` is the first of `podCIDRs`, and wins where the two disagree.
        Some(range) if spec["podCIDRs"][0] != range => spec.set("podCIDRs", vec![range]),
        Some(_) => {}
        None => spec.set_or_remove("podCIDR", spec["podCIDRs"][0].clone()),
    }),
    ("core.v1.NodeStatus", |status| {
        if !status.contains("allocatable") {
            status.set_or_remove("allocatable", status["capacity"].clone());
        }
    }),
];

fn validate(node: &Cursor) {
    let spec = node.field("spec");
    for taint in spec.field("taints").unique(&["key", "effect"]).each() {
        taint.field("key").syntax(names::qualified);
        taint.field("value").syntax(names::label_value);
        taint.field("effect").one_of(placement::EFFECTS);
    }
    spec.field("podCIDRs").at_most(2).all(names::cidr).unique(&[]).set_once();
    spec.field("providerID").set_once();
    validate_status(node);
}

fn validate_status(node: &Cursor) {
    for amounts in ["status.capacity", "status.allocatable"].map(|path| node.at(path)).iter().filter(|it| it.changed())
    {
        resources::validate_amounts(amounts);
    }
    node.at("status.addresses").unique(&["type", "address"]);
}

fn status(node: &Object) -> String {
    let state = match node.condition("Ready")["status"].as_str() {
        Some("True") => "Ready",
        Some(_) => "NotReady",
        None => "Unknown",
    };
    if node["spec"]["unschedulable"].is_true() { format!("{state},SchedulingDisabled") } else { state.into() }
}

fn roles(node: &Object) -> String {
    let roles = node.labels().entries().iter().filter_map(|(key, value)| match key.as_str() {
        "kubernetes.io/role" => value.as_str(),
        key => key.strip_prefix("node-role.kubernetes.io/"),
    });
    or(joined(roles.map(String::from)), NONE)
}

fn address(node: &Object, sort: &str) -> String {
    or(node["status"]["addresses"].item_with("type", sort)["address"].str().into(), NONE)
}

fn usage(metrics: &Object, resource: &str) -> String {
    let whole = Value::from(metrics.clone());
    let parts = metrics["containers"].items().iter().chain([&whole]).map(|part| &part["usage"][resource]);
    parts.filter(|amount| !amount.is_null()).map(Quantity::or_zero).sum::<Quantity>().to_string()
}
