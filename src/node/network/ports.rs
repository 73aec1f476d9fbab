//! Which port a Service really has. It gets another if the one that it asks for is forbidden or taken.

use std::net::Ipv4Addr;
use std::sync::LazyLock;

use super::sockets::Protocol;
use super::{clash, routes};
use crate::kinds::{MOVED_PORTS, moved_ports};
use crate::node::{Node, WRITER};
use crate::object::{KindId, Object, Selector, Value};
use crate::store::{Query, Subresource};

const STAND_INS: std::ops::Range<u16> = 20_000..22_000;

/// `None` for a Service that the proxy has nothing to do with, which the API's own is.
pub fn cluster_address(service: &Object) -> Option<Ipv4Addr> {
    let is_api = service.namespace() == "default" && service.name() == "kubernetes";
    service["spec"]["clusterIP"].str().parse().ok().filter(|address: &Ipv4Addr| address.is_loopback() && !is_api)
}

pub fn may_bind(port: u16) -> bool {
    static LOWEST: LazyLock<u16> = LazyLock::new(|| {
        use rustix::thread::{CapabilitySet, capabilities};
        if capabilities(None).is_ok_and(|ours| ours.effective.contains(CapabilitySet::NET_BIND_SERVICE)) {
            return 0;
        }
        let setting = std::fs::read_to_string("/proc/sys/net/ipv4/ip_unprivileged_port_start");
        setting.ok().and_then(|text| text.trim().parse().ok()).unwrap_or(1024)
    });
    port >= *LOWEST
}

/// The number under which clients find this port of the Service. Pods are told it before any listener exists.
pub(in crate::node) fn settle(node: &Node, service: &Object, port: &Value) -> u16 {
    let wanted = port["port"].int() as u16;
    let mut settled = node.network.settled_ports.lock();
    let held =
        || node.store.get(&service.key(KindId::SERVICE)).and_then(|service| moved_ports(&service).remove(&wanted));
    let is_new = settled.insert((service.metadata()["uid"].text(), wanted));
    if let Some(moved) = held() {
        return moved;
    }
    let protocol = routes::protocol_of(port).unwrap_or(Protocol::Tcp);
    if !may_bind(wanted) {
        let remedy =
            format!("To allow it: sudo sysctl net.ipv4.ip_unprivileged_port_start={wanted}, and restart Setpoint");
        record_move(node, service, wanted, &format!("only root may listen on it. {remedy}"));
    } else if is_new && is_taken_by_a_stranger(node, service, protocol, wanted) {
        record_move(node, service, wanted, &taken(&clash::holder_of(node, protocol, wanted).unwrap_or_default()));
    }
    held().unwrap_or(wanted)
}

fn is_taken_by_a_stranger(node: &Node, service: &Object, protocol: Protocol, port: u16) -> bool {
    let selector = Selector::from_labels(&service["spec"]["selector"]);
    let is_member = |pod: Object| pod.namespace() == service.namespace() && selector.matches(pod.labels());
    node.network.listeners.on(protocol, port).iter().any(|listener| listener.address.ip() == Ipv4Addr::UNSPECIFIED)
        && !node.all_pods().iter().any(|pod| pod.is_running() && is_member(pod.object()))
}

fn taken(cause: &str) -> String {
    format!("{cause}. To have the real port, stop that program or have it bind one address only")
}

/// For a port that turned out to be taken when the proxy came to listen on it.
pub(super) fn move_away(node: &Node, service: &Object, wanted: u16, tried: u16, cause: &str) {
    let _one_at_a_time = node.network.settled_ports.lock();
    if moved_ports(service).get(&wanted).copied().unwrap_or(wanted) == tried {
        record_move(node, service, wanted, &taken(cause));
    }
}

fn record_move(node: &Node, service: &Object, wanted: u16, why: &str) {
    let mut stand_in = wanted;
    let outcome = node.store.update(&service.key(KindId::SERVICE), Subresource::None, WRITER, |service| {
        let mut moves = moved_ports(service);
        let is_free = |port: &u16| {
            !moves.values().any(|moved| moved == port)
                && service["spec"]["ports"].items().iter().all(|own| own["port"].int() != i64::from(*port))
                && node
                    .network
                    .listeners
                    .on(Protocol::Tcp, *port)
                    .iter()
                    .all(|other| !other.address.ip().is_unspecified())
        };
        stand_in = (STAND_INS.start + wanted % 1000..STAND_INS.end).find(is_free).unwrap_or(wanted);
        moves.insert(wanted, stand_in);
        let text: Vec<_> = moves.iter().map(|(from, to)| format!("{from}={to}")).collect();
        service.metadata_mut().child("annotations").set(MOVED_PORTS, text.join(","));
    });
    if outcome.is_ok() {
        node.warn(service, "PortMoved", &format!("Port {wanted} is served on {stand_in}, because {why}"));
    }
}

pub(super) fn forget(node: &Node, service: &Object) {
    node.network.settled_ports.lock().retain(|(uid, _)| uid != service.uid());
}

/// Gives each Service a new chance at its real ports. Only safe while no Pod has the old numbers in its variables.
pub(in crate::node) fn forget_moves(node: &Node) {
    for service in node.store.list(&Query::all(KindId::SERVICE)) {
        if moved_ports(&service).into_keys().any(may_bind) {
            let forget = |service: &mut Object| drop(service.metadata_mut().child("annotations").remove(MOVED_PORTS));
            let _ = node.store.update(&service.key(KindId::SERVICE), Subresource::None, WRITER, forget);
        }
    }
}
