//! Reading Services and their EndpointSlices.

use std::net::{IpAddr, Ipv4Addr};

use crate::linux::sockets::Protocol;
use crate::object::{KindId, Object, Selector, Value};
use crate::store::{Query, Store};

/// The address that the proxy serves. `None` for a headless or ExternalName Service, and for the API's own.
pub fn cluster_address(service: &Object) -> Option<Ipv4Addr> {
    let is_api = service.namespace() == "default" && service.name() == "kubernetes";
    service["spec"]["clusterIP"].str().parse().ok().filter(|address: &Ipv4Addr| address.is_loopback() && !is_api)
}

/// `None` for SCTP, which is not proxied.
pub fn protocol_of(port: &Value) -> Option<Protocol> {
    match port["protocol"].str() {
        "TCP" | "" => Some(Protocol::Tcp),
        "UDP" => Some(Protocol::Udp),
        _ => None,
    }
}

pub fn slices_of(store: &Store, service: &Object) -> Vec<Object> {
    let labels = Selector::from_labels(&value!({ "kubernetes.io/service-name": service.name() }));
    store.list(&Query::all(KindId::ENDPOINT_SLICE).in_namespace(service.namespace()).labelled(labels))
}

pub fn ready_endpoints(slice: &Object) -> impl Iterator<Item = (&Value, IpAddr)> {
    let ready =
        slice["endpoints"].items().iter().filter(|endpoint| endpoint["conditions"]["ready"].as_bool() != Some(false));
    ready.filter_map(|endpoint| Some((endpoint, endpoint["addresses"][0].str().parse().ok()?)))
}
