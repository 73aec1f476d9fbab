//! Services. Their addresses and node ports are given out at admission.

mod endpoints;

pub use endpoints::{ENDPOINTS, SLICE};

use super::check::Cursor;
use super::columns::{self, AGE, Cell, NONE, joined, or, plain};
use super::rules::{DEFAULT_RULES, Rules, warn_no_effect};
use super::schema::Defaulter;
use super::{metadata, names, pod};
use crate::object::{Map, Object, Value};

pub static SERVICE: Rules = Rules {
    name: names::host_label,
    prepare: |service, old, _| prepare(service, old),
    validate,
    validate_status: |service| {
        validate_ingress_points(&service.at("status.loadBalancer.ingress"));
        let balanced = service["spec"]["type"] == "LoadBalancer";
        service.at("status.loadBalancer.ingress").forbidden_if(!balanced, "allowed only when type is LoadBalancer");
    },
    warn: |service| {
        warn_no_effect(&service.at("spec.trafficDistribution"), "where every Pod is equally close");
        warn_no_effect(&service.at("spec.loadBalancerIP"), "which chooses the address itself");
        warn_no_effect(
            &service.at("spec.externalIPs"),
            "which doesn't listen on them; use type NodePort or LoadBalancer",
        );
        if !service["spec"]["ports"].item_with("protocol", "SCTP").is_null() {
            warn_no_effect(&service.at("spec.ports"), "as far as they use SCTP, which is not proxied");
        }
    },
    columns: &[
        ("Type", Cell::Text("spec.type", "")),
        ("Cluster-IP", Cell::Text("spec.clusterIP", NONE)),
        ("External-IP", Cell::Computed(external_addresses)),
        ("Port(s)", Cell::Computed(ports)),
        AGE,
    ],
    wide_columns: &[("Selector", Cell::Computed(|service| columns::labels(&service["spec"]["selector"])))],
    selectable: &["spec.clusterIP", "spec.type"],
    ..DEFAULT_RULES
};

pub const DEFAULTS: &[(&str, Defaulter)] = &[
    ("core.v1.ServiceSpec", defaults),
    ("core.v1.ServicePort", |port| {
        if port["targetPort"].str().is_empty() && port["targetPort"].int() == 0 {
            port.set("targetPort", port["port"].clone());
        }
    }),
    ("core.v1.LoadBalancerIngress", |point| {
        if point.contains("ip") {
            point.set_default("ipMode", "VIP");
        }
    }),
    ("discovery.v1.EndpointPort", |port| port.set_default("name", "")),
];

pub fn has_node_ports(spec: &Value) -> bool {
    matches!(spec["type"].str(), "NodePort" | "LoadBalancer")
}

pub fn has_health_port(spec: &Value) -> bool {
    spec["type"] == "LoadBalancer" && spec["externalTrafficPolicy"] == "Local"
}

fn is_reached_from_outside(spec: &Value) -> bool {
    has_node_ports(spec) || (spec["type"] == "ClusterIP" && !spec["externalIPs"].is_empty())
}

fn defaults(spec: &mut Map) {
    spec.set_default("type", "ClusterIP");
    spec.set_default("sessionAffinity", "None");
    let timeout = ["sessionAffinityConfig", "clientIP", "timeoutSeconds"];
    if spec["sessionAffinity"] == "None" {
        spec.remove("sessionAffinityConfig");
    } else if spec.at(&timeout).is_null() {
        spec.set_at(&timeout, 3 * 60 * 60);
    }
    if is_reached_from_outside(&Value::from(&*spec)) {
        spec.set_default("externalTrafficPolicy", "Cluster");
    }
    if spec["type"] != "ExternalName" {
        spec.set_default("internalTrafficPolicy", "Cluster");
    }
    if spec["type"] == "LoadBalancer" {
        spec.set_default("allocateLoadBalancerNodePorts", true);
    }
}

fn prepare(service: &mut Object, old: Option<&Object>) {
    if let Some(old) = old {
        service.update("spec", |spec| carry_over(spec, &old["spec"]));
        if service["spec"]["type"] != "LoadBalancer" {
            service.set_at(&["status", "loadBalancer", "ingress"], Value::Null);
        }
    }
    service.update("spec", |spec| {
        match spec.get("clusterIP").cloned() {
            Some(address) if !spec.contains("clusterIPs") => spec.set("clusterIPs", vec![address]),
            _ => {}
        }
        if spec["type"] != "ExternalName" {
            let follows_endpoints = spec["clusterIP"] == "None" && !spec.contains("selector");
            spec.set_default("ipFamilyPolicy", if follows_endpoints { "RequireDualStack" } else { "SingleStack" });
            let both = follows_endpoints && spec["ipFamilyPolicy"] != "SingleStack";
            spec.set_default("ipFamilies", if both { vec!["IPv4", "IPv6"] } else { vec!["IPv4"] });
        }
    });
}

/// An update keeps the allocated addresses and ports that the writer left out, and drops what its new type has no use for.
fn carry_over(spec: &mut Map, old: &Value) {
    let new = Value::from(&*spec);
    let mut follow = |fields: &[&str], applies: fn(&Value) -> bool, is_given_out: bool| {
        for field in fields.iter().copied().filter(|_| applies(old)) {
            if !applies(&new) && new[field] == old[field] {
                spec.remove(field);
            } else if applies(&new) && is_given_out && new[field].is_null() {
                spec.set_or_remove(field, &old[field]);
            }
        }
    };
    follow(&["clusterIP", "clusterIPs", "ipFamilies", "ipFamilyPolicy"], |spec| spec["type"] != "ExternalName", true);
    follow(&["internalTrafficPolicy"], |spec| spec["type"] != "ExternalName", false);
    follow(&["healthCheckNodePort"], has_health_port, true);
    follow(&["externalTrafficPolicy"], is_reached_from_outside, false);
    follow(&["allocateLoadBalancerNodePorts", "loadBalancerClass"], |spec| spec["type"] == "LoadBalancer", false);
    if has_node_ports(old) {
        let is_used = |ports: &Value, number: &Value| ports.items().iter().any(|port| port["nodePort"] == *number);
        spec.update_each("ports", |port| {
            let before = old["ports"].items().iter().find(|before| before["name"] == port["name"]);
            if !has_node_ports(&new) && is_used(&old["ports"], &port["nodePort"]) {
                port.remove("nodePort");
            } else if let Some(before) =
                before.filter(|before| has_node_ports(&new) && !is_used(&new["ports"], &before["nodePort"]))
            {
                port.set_default("nodePort", &before["nodePort"]);
                port.retain(|_, value| !value.is_null());
            }
        });
    }
}

fn validate(service: &Cursor) {
    let spec = service.field("spec");
    let sort = spec.field("type").one_of(&["ClusterIP", "NodePort", "LoadBalancer", "ExternalName"]).str();
    let headless = spec["clusterIP"] == "None";
    let ports = spec.field("ports");
    ports.required_if(!headless && sort != "ExternalName", "").unique(&["name"]).unique(&["port", "protocol"]);
    for port in ports.each() {
        port.field("name")
            .syntax(names::dns_label)
            .required_if(ports.items().len() > 1, "each of several ports needs a name");
        port.field("port").within(1..=65535);
        port.field("protocol").one_of(pod::PROTOCOLS);
        port.field("appProtocol").syntax(names::qualified);
        port.field("nodePort").forbidden_if(sort == "ClusterIP", "allowed only when type is NodePort or LoadBalancer");
        pod::validate_port(&port.field("targetPort"));
    }
    metadata::labels(&spec.field("selector"));
    spec.field("sessionAffinity").one_of(&["None", "ClientIP"]);
    spec.at("sessionAffinityConfig.clientIP.timeoutSeconds").within(1..=86400);
    spec.field("externalIPs").all(endpoints::reachable);
    spec.field("internalTrafficPolicy").one_of(&["Cluster", "Local"]);
    let inner = !is_reached_from_outside(&spec);
    spec.field("externalTrafficPolicy")
        .one_of(&["Cluster", "Local"])
        .forbidden_if(inner, "is for Services that are reached from outside");
    spec.field("trafficDistribution").one_of(&["PreferClose", "PreferSameZone", "PreferSameNode"]);
    for field in ["loadBalancerSourceRanges", "loadBalancerClass", "allocateLoadBalancerNodePorts"] {
        spec.field(field).forbidden_if(sort != "LoadBalancer", "allowed only when type is LoadBalancer");
    }
    spec.field("loadBalancerSourceRanges").all(|range| names::cidr(range.trim()));
    let class = spec.field("loadBalancerClass");
    if class.syntax(names::qualified).changed() && sort == "LoadBalancer" && spec.old["type"] == "LoadBalancer" {
        class.immutable();
    }
    let health = spec.field("healthCheckNodePort");
    health.forbidden_if(!has_health_port(&spec), "is for LoadBalancers whose externalTrafficPolicy is Local");
    if has_health_port(&spec) && has_health_port(spec.old) {
        health.immutable();
    }
    if sort == "ExternalName" {
        spec.field("externalName").needs(|name| names::dns_subdomain(name.strip_suffix('.').unwrap_or(name)));
        for field in ["clusterIP", "ipFamilies", "ipFamilyPolicy"] {
            spec.field(field).forbidden_if(true, "must be left out when type is ExternalName");
        }
    } else {
        validate_addresses(&spec, headless);
    }
}

fn validate_addresses(spec: &Cursor, headless: bool) {
    let address = spec.field("clusterIP");
    address
        .set_once()
        .ensure(!headless || !has_node_ports(spec), "can't be None when type is NodePort or LoadBalancer");
    if !headless {
        address.syntax(names::ip);
    }
    let all = spec.field("clusterIPs");
    all.ensure(all.items().len() < 2 && all[0] == *address, "must hold `clusterIP` and nothing else");
    let policy = spec.field("ipFamilyPolicy");
    policy.one_of(&["SingleStack", "PreferDualStack", "RequireDualStack"]);
    let needs_own_address = !headless || !spec["selector"].is_null();
    policy.ensure(!needs_own_address || policy.str() != "RequireDualStack", "Services have IPv4 addresses only");
    for family in spec.field("ipFamilies").unique(&[]).each() {
        family.one_of(if needs_own_address { &["IPv4"] } else { &["IPv4", "IPv6"] });
    }
}

/// Where a load balancer or an ingress controller can be reached.
pub fn validate_ingress_points(points: &Cursor) {
    for point in points.each() {
        point.field("ip").syntax(names::ip);
        point.field("hostname").syntax(names::dns_subdomain);
    }
}

pub fn ingress_points(object: &Object) -> impl Iterator<Item = String> {
    let points = object["status"]["loadBalancer"]["ingress"].items().iter();
    points.map(|point| point["ip"].as_str().unwrap_or(point["hostname"].str()).to_owned())
}

fn external_addresses(service: &Object) -> String {
    let spec = &service["spec"];
    let all = joined(ingress_points(service).chain(spec["externalIPs"].items().iter().map(plain)));
    match spec["type"].str() {
        "ExternalName" => plain(&spec["externalName"]),
        "LoadBalancer" => or(all, "<pending>"),
        _ => or(all, NONE),
    }
}

/// Where the Node lists the ports that it serves under other numbers, as in `80=20080,443=20443`.
pub const MOVED_PORTS: &str = "setpoint.local/ports";

pub fn moved_ports(service: &Object) -> std::collections::BTreeMap<u16, u16> {
    let pairs = service.annotation(MOVED_PORTS).unwrap_or_default().split(',').filter_map(|pair| pair.split_once('='));
    pairs.filter_map(|(from, to)| Some((from.parse().ok()?, to.parse().ok()?))).collect()
}

fn ports(service: &Object) -> String {
    let moves = moved_ports(service);
    let ports = service["spec"]["ports"].items().iter().map(|port| {
        let moved = moves.get(&(port["port"].int() as u16)).map(|to| format!("->{to}")).unwrap_or_default();
        let outer = port["nodePort"].as_int().map(|outer| format!(":{outer}")).unwrap_or_default();
        format!("{}{moved}{outer}/{}", port["port"], port["protocol"].str())
    });
    or(joined(ports), NONE)
}
