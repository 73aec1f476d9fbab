//! Who gets a port. A Service moves to another if its own is forbidden or taken, and gives way to a Pod that needs it.

use std::net::Ipv4Addr;
use std::time::Duration;

use foldhash::HashMap;
use tokio::time::Instant;

use super::services::protocol_of;
use super::{Proxy, WRITER};
use crate::kinds::{MOVED_PORTS, moved_ports};
use crate::linux::procfs;
use crate::linux::sockets::{self, Protocol, listening_on, may_bind};
use crate::object::{KindId, Object, Selector, Uid, Value};
use crate::store::{Query, Subresource};

/// The ports that Services move to.
const SUBSTITUTES: std::ops::Range<u16> = 20_000..22_000;
/// How long the proxy waits for a Pod to take the port that it gave up.
const YIELD_FOR: Duration = Duration::from_secs(20);

impl Proxy {
    /// The number under which clients find this port of the Service. The first call decides it, because Pods are told
    /// it in their variables before any listener exists.
    pub fn served_port(&self, service: &Object, port: &Value) -> u16 {
        let wanted = port["port"].int() as u16;
        let mut checked = self.checked_ports.lock();
        let moved =
            || self.store.get(&service.key(KindId::SERVICE)).and_then(|service| moved_ports(&service).remove(&wanted));
        let is_new = checked.insert((service.metadata()["uid"].text(), wanted));
        if let Some(moved) = moved() {
            return moved;
        }
        let protocol = protocol_of(port).unwrap_or(Protocol::Tcp);
        if !may_bind(wanted) {
            let remedy =
                format!("To allow it: sudo sysctl net.ipv4.ip_unprivileged_port_start={wanted}, and restart Setpoint");
            self.record_move(service, wanted, &format!("only root may listen on it. {remedy}"));
        } else if is_new && self.is_taken_by_another_program(service, protocol, wanted) {
            self.record_move(service, wanted, &taken(&self.holder_of(protocol, wanted).unwrap_or_default()));
        }
        moved().unwrap_or(wanted)
    }

    /// Whether something listens on 0.0.0.0 that can't be one of the Service's own Pods.
    fn is_taken_by_another_program(&self, service: &Object, protocol: Protocol, port: u16) -> bool {
        let selector = Selector::from_labels(&service["spec"]["selector"]);
        let members = Query::all(KindId::POD).in_namespace(service.namespace()).labelled(selector);
        listening_on(protocol, port).iter().any(|listener| listener.address.ip() == Ipv4Addr::UNSPECIFIED)
            && self.store.list(&members).iter().all(|pod| self.network.processes(pod.uid()).is_empty())
    }

    /// For a port that turned out to be taken when the proxy came to listen on it.
    pub(super) fn move_port(&self, service: &Object, wanted: u16, tried: u16, cause: &str) {
        let _one_at_a_time = self.checked_ports.lock();
        if moved_ports(service).get(&wanted).copied().unwrap_or(wanted) == tried {
            self.record_move(service, wanted, &taken(cause));
        }
    }

    fn record_move(&self, service: &Object, wanted: u16, why: &str) {
        let mut substitute = wanted;
        let outcome = self.store.update(&service.key(KindId::SERVICE), Subresource::None, WRITER, |service| {
            let mut moves = moved_ports(service);
            let is_free = |port: &u16| {
                !moves.values().any(|moved| moved == port)
                    && service["spec"]["ports"].items().iter().all(|own| own["port"].int() != i64::from(*port))
                    && listening_on(Protocol::Tcp, *port).iter().all(|other| !other.address.ip().is_unspecified())
            };
            substitute = (SUBSTITUTES.start + wanted % 1000..SUBSTITUTES.end).find(is_free).unwrap_or(wanted);
            moves.insert(wanted, substitute);
            let text: Vec<_> = moves.iter().map(|(from, to)| format!("{from}={to}")).collect();
            service.metadata_mut().child("annotations").set(MOVED_PORTS, text.join(","));
        });
        if outcome.is_ok() {
            self.warn(service, "PortMoved", &format!("Port {wanted} is served on {substitute}, because {why}"));
        }
    }

    pub(super) fn forget_checked_ports(&self, service: &Object) {
        self.checked_ports.lock().retain(|(uid, _)| uid != service.uid());
    }

    /// Gives each Service a new chance at its own ports. Only safe while no Pod has the old numbers in its variables.
    pub fn forget_moved_ports(&self) {
        for service in self.store.list(&Query::all(KindId::SERVICE)) {
            if moved_ports(&service).into_keys().any(may_bind) {
                let forget =
                    |service: &mut Object| drop(service.metadata_mut().child("annotations").remove(MOVED_PORTS));
                let _ = self.store.update(&service.key(KindId::SERVICE), Subresource::None, WRITER, forget);
            }
        }
    }

    /// Says who listens on a port, as in "redis-server (process 12) listens on 0.0.0.0:6379".
    pub fn holder_of(&self, protocol: Protocol, port: u16) -> Option<String> {
        let listeners = listening_on(protocol, port);
        let listener = listeners.iter().max_by_key(|listener| listener.address.ip().is_unspecified())?;
        let who = sockets::holder(listener.inode).map(|process| {
            let pods = self.store.list(&Query::all(KindId::POD));
            match pods.iter().find(|pod| self.network.processes(pod.uid()).contains(&process)) {
                Some(pod) => pod.key(KindId::POD).to_string(),
                None => format!("{} (process {})", procfs::name(process).unwrap_or_default(), process.as_raw_nonzero()),
            }
        });
        Some(format!("{} listens on {}", who.as_deref().unwrap_or("another user's program"), listener.address))
    }

    /// Closes every listener with this port number, so that the Pod can bind it on 0.0.0.0. Returns once they are closed.
    pub async fn yield_port(&self, port: u16, to_pod: &Uid) {
        let mut syncs = self.synced.subscribe();
        self.yielded_ports.lock().insert(port, (to_pod.clone(), Instant::now() + YIELD_FOR));
        // The sync that is under way may have missed this, but not the one after it.
        for _ in 0..2 {
            self.resync();
            let _ = syncs.changed().await;
        }
    }

    /// The ports on which the proxy must not listen for now, each with the Pod that has yet to bind it.
    pub(super) fn yielded_ports(&self) -> HashMap<u16, Uid> {
        let mut yielded = self.yielded_ports.lock();
        yielded.retain(|port, (pod, until)| {
            let has_bound = |protocol| self.network.binding(pod, protocol, *port).is_found();
            let exists = self.connections.lock().get(pod).is_some_and(|held| held.strong_count() > 0);
            exists && Instant::now() < *until && !has_bound(Protocol::Tcp) && !has_bound(Protocol::Udp)
        });
        yielded.iter().map(|(port, (pod, _))| (*port, pod.clone())).collect()
    }
}

fn taken(cause: &str) -> String {
    format!("{cause}. To have the real port, stop that program or have it bind one address only")
}
