//! Ingresses and their classes, and NetworkPolicies, which are stored and never enforced.

use ipnet::IpNet;

use super::check::Cursor;
use super::columns::{self, AGE, Cell, NONE, abridged, joined, or};
use super::rules::{Rules, WITH_GENERATION};
use super::schema::Defaulter;
use super::{metadata, names, pod, service};
use crate::object::Object;

pub static INGRESS: Rules = Rules {
    validate: validate_ingress,
    validate_status: |ingress| service::validate_ingress_points(&ingress.at("status.loadBalancer.ingress")),
    columns: &[
        ("Class", Cell::Text("spec.ingressClassName", NONE)),
        ("Hosts", Cell::Computed(hosts)),
        ("Address", Cell::Computed(|ingress| joined(service::ingress_points(ingress)))),
        ("Ports", Cell::Computed(|ingress| if ingress["spec"]["tls"].is_empty() { "80" } else { "80, 443" }.into())),
        AGE,
    ],
    ..WITH_GENERATION
};

pub static CLASS: Rules = Rules {
    validate: |class| {
        class.at("spec.controller").needs(names::domain_path).immutable();
        if let Some(parameters) = class.given("spec.parameters") {
            validate_reference(&parameters);
            let scope = parameters.field("scope").one_of(&["Cluster", "Namespace"]).str();
            parameters.field("namespace").exactly_when(scope == "Namespace", "scope is Namespace");
        }
    },
    columns: &[
        ("Controller", Cell::Text("spec.controller", "")),
        ("Parameters", Cell::Text("spec.parameters.name", NONE)),
        AGE,
    ],
    ..WITH_GENERATION
};

pub static NETWORK_POLICY: Rules = Rules {
    validate: validate_policy,
    columns: &[("Pod-Selector", Cell::Computed(|policy| columns::selector(&policy["spec"]["podSelector"]))), AGE],
    ..WITH_GENERATION
};

pub const DEFAULTS: &[(&str, Defaulter)] = &[
    ("networking.v1.IngressClassParametersReference", |parameters| parameters.set_default("scope", "Cluster")),
    ("networking.v1.NetworkPolicySpec", |spec| {
        spec.set_default(
            "policyTypes",
            if spec.contains("egress") { vec!["Ingress", "Egress"] } else { vec!["Ingress"] },
        );
    }),
];

fn validate_ingress(ingress: &Cursor) {
    let spec = ingress.field("spec");
    spec.field("rules").required_if(spec["defaultBackend"].is_null(), "or give a defaultBackend");
    spec.field("ingressClassName").syntax(names::dns_subdomain);
    spec.given("defaultBackend").inspect(|backend| validate_backend(backend));
    for tls in spec.field("tls").each() {
        tls.field("hosts").all(names::wildcard_host);
        tls.field("secretName").syntax(names::dns_subdomain);
    }
    for rule in spec.field("rules").each() {
        let host = rule.field("host");
        host.syntax(names::wildcard_host).ensure(names::ip(host.str()).is_err(), "must be a name, not an address");
        for route in rule.at("http.paths").required_if(!rule["http"].is_null(), "").each() {
            let sort = route.field("pathType").required().one_of(&["Exact", "Prefix", "ImplementationSpecific"]).str();
            let path = route.field("path");
            let may_be_empty = sort == "ImplementationSpecific" && path.is_empty();
            path.ensure(may_be_empty || path.str().starts_with('/'), "must start with '/'");
            validate_backend(&route.field("backend"));
        }
    }
}

fn validate_reference(reference: &Cursor) {
    reference.field("apiGroup").syntax(names::dns_subdomain);
    reference.field("kind").needs(names::path_segment);
    reference.field("name").needs(names::path_segment);
}

fn validate_backend(backend: &Cursor) {
    backend.one_field_of(&["service", "resource"]).given("resource").inspect(|reference| validate_reference(reference));
    if let Some(service) = backend.given("service") {
        service.field("name").needs(names::host_label);
        service.field("port").one_field_of(&["name", "number"]).pairs().for_each(|(_, port)| pod::validate_port(&port));
    }
}

fn hosts(ingress: &Object) -> String {
    let named = ingress["spec"]["rules"].items().iter().filter_map(|rule| rule["host"].as_str());
    or(abridged(named.map(String::from).collect()), "*")
}

fn validate_policy(policy: &Cursor) {
    let spec = policy.field("spec");
    metadata::selector(&spec.field("podSelector"));
    for direction in spec.field("policyTypes").at_most(2).each() {
        direction.one_of(&["Ingress", "Egress"]);
    }
    for (direction, peers) in [("ingress", "from"), ("egress", "to")] {
        for rule in spec.field(direction).each() {
            rule.field(peers).each().for_each(|peer| validate_peer(&peer));
            for port in rule.field("ports").each() {
                port.field("protocol").one_of(pod::PROTOCOLS);
                pod::validate_port(&port.field("port"));
                let first = port["port"].as_int();
                port.field("endPort")
                    .forbidden_if(first.is_none(), "needs a numbered port")
                    .within(first.unwrap_or(1)..=65535);
            }
        }
    }
}

fn validate_peer(peer: &Cursor) {
    peer.ensure(!peer.is_empty(), "needs a podSelector, a namespaceSelector or an ipBlock");
    metadata::selector(&peer.field("podSelector"));
    metadata::selector(&peer.field("namespaceSelector"));
    if let Some(block) = peer.given("ipBlock") {
        block.forbidden_if(peer.entries().len() > 1, "can't be combined with a selector");
        let outer = block.field("cidr").needs(names::cidr).str();
        for inner in block.field("except").each() {
            inner.ensure(is_strictly_within(inner.str(), outer), "must be a smaller range within `cidr`");
        }
    }
}

fn is_strictly_within(inner: &str, outer: &str) -> bool {
    let (Ok(inner), Ok(outer)) = (inner.parse::<IpNet>(), outer.parse::<IpNet>()) else { return false };
    outer.contains(&inner) && inner.prefix_len() > outer.prefix_len()
}
