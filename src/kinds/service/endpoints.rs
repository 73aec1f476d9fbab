//! Endpoints and EndpointSlices.

use std::net::IpAddr;

use crate::kinds::check::Cursor;
use crate::kinds::columns::{AGE, Cell, NONE, abridged, or, plain};
use crate::kinds::names::{self, Syntax, SyntaxResult};
use crate::kinds::pod::PROTOCOLS;
use crate::kinds::rules::{DEFAULT_RULES, Rules, WITH_GENERATION};
use crate::object::Object;

pub static ENDPOINTS: Rules =
    Rules { validate: validate_endpoints, columns: &[("Endpoints", Cell::Computed(endpoints)), AGE], ..DEFAULT_RULES };

pub static SLICE: Rules = Rules {
    validate: validate_slice,
    columns: &[
        ("AddressType", Cell::Text("addressType", "")),
        ("Ports", Cell::Computed(slice_ports)),
        ("Endpoints", Cell::Computed(slice_addresses)),
        AGE,
    ],
    ..WITH_GENERATION
};

/// Unlike Kubernetes this takes 127.0.0.0/8, where the Pods of this machine are.
pub fn reachable(text: &str) -> SyntaxResult {
    names::ip(text)?;
    let is_special = text.parse().is_ok_and(|address| match address {
        IpAddr::V4(v4) => v4.is_unspecified() || v4.is_link_local() || v4.octets().starts_with(&[224, 0, 0]),
        IpAddr::V6(v6) => {
            v6.is_unspecified() || v6.is_loopback() || v6.is_unicast_link_local() || v6.segments()[0] == 0xff02
        }
    });
    if is_special { Err("must not be an unspecified or link-local address") } else { Ok(()) }
}

fn validate_host(host: &Cursor) {
    host.field("hostname").syntax(names::dns_label);
    host.field("nodeName").syntax(names::dns_subdomain);
}

fn validate_endpoints(endpoints: &Cursor) {
    for subset in endpoints.field("subsets").each() {
        subset.field("addresses").required_if(subset["notReadyAddresses"].is_empty(), "or give notReadyAddresses");
        for list in ["addresses", "notReadyAddresses"] {
            for address in subset.field(list).each().filter(Cursor::changed) {
                address.field("ip").syntax(reachable);
                validate_host(&address);
            }
        }
        for port in subset.field("ports").each() {
            let several = subset["ports"].items().len() > 1;
            port.field("name").syntax(names::dns_label).required_if(several, "each of several ports needs a name");
            port.field("port").within(1..=65535);
            port.field("protocol").one_of(PROTOCOLS);
            port.field("appProtocol").syntax(names::qualified);
        }
    }
}

fn validate_slice(slice: &Cursor) {
    let syntax: Syntax = match slice.field("addressType").one_of(&["IPv4", "IPv6", "FQDN"]).immutable().str() {
        "IPv4" => |text| if text.contains(':') { Err("must be an IPv4 address") } else { reachable(text) },
        "IPv6" => |text| if text.contains(':') { reachable(text) } else { Err("must be an IPv6 address") },
        _ => |text| names::dns_subdomain(text.strip_suffix('.').unwrap_or(text)),
    };
    for endpoint in slice.field("endpoints").at_most(1000).each().filter(Cursor::changed) {
        endpoint.field("addresses").required().at_most(100).all(syntax);
        validate_host(&endpoint);
    }
    for port in slice.field("ports").at_most(20_000).unique(&["name"]).each() {
        port.field("name").syntax_if_any(names::dns_label);
        port.field("protocol").one_of(PROTOCOLS);
        port.field("appProtocol").syntax(names::qualified);
    }
}

fn endpoints(endpoints: &Object) -> String {
    let mut all = Vec::new();
    for subset in endpoints["subsets"].items() {
        let hosts = subset["addresses"].items().iter().map(|address| address["ip"].str());
        if subset["ports"].is_empty() {
            all.extend(hosts.clone().map(String::from));
        }
        for port in subset["ports"].items().iter().map(|port| port["port"].int()) {
            all.extend(
                hosts
                    .clone()
                    .map(|host| if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }),
            );
        }
    }
    if endpoints["subsets"].is_empty() { NONE.into() } else { abridged(all) }
}

fn slice_ports(slice: &Object) -> String {
    let ports = slice["ports"].items().iter().map(|port| or(plain(&port["port"]), &or(plain(&port["name"]), "*")));
    or(abridged(ports.collect()), "<unset>")
}

fn slice_addresses(slice: &Object) -> String {
    let addresses = slice["endpoints"].items().iter().flat_map(|endpoint| endpoint["addresses"].items());
    or(abridged(addresses.map(plain).collect()), "<unset>")
}
