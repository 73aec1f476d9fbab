//! A Pod's place in the network: its address, its assigned port and its hosts file.

use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::drain::Flows;
use super::listeners::Binding;
use super::names::HostsFile;
use super::sockets::Protocol;
use crate::kinds::pod::is_finished;
use crate::node::runtime::{Runtime, Sandbox};
use crate::node::{Node, Pod, WRITER};
use crate::object::{Object, Value};
use crate::store::Subresource;

pub const PORT_WISH: &str = "setpoint.local/port";
const ASSIGNED_PORT: &str = "setpoint.local/assigned-port";
/// Above the stand-ins for Service ports, and below node ports and those that the kernel hands out.
const ASSIGNABLE: std::ops::Range<u16> = 22_000..30_000;

pub struct Attachment {
    address: OnceLock<Ipv4Addr>,
    assigned_port: OnceLock<u16>,
    /// The port that the assigned one stands for. If the Pod declares none, it stands for any.
    first_port: Option<u16>,
    /// It has a network of its own, because it runs an image.
    pub is_apart: bool,
    pub sandbox: tokio::sync::Mutex<Option<Arc<Sandbox>>>,
    hosts: Mutex<Option<Arc<HostsFile>>>,
    /// Where it was found to listen, since a container last ended.
    pub(super) bindings: Mutex<HashMap<(Protocol, u16), Binding>>,
    /// When it came, or a container last ended. The longer ago, the less often the proxy looks for its listeners.
    pub(super) unsettled_since: Mutex<Instant>,
    pub(super) flows: Arc<Flows>,
}

fn first_port(container: &Value) -> Option<u16> {
    container["ports"][0]["containerPort"].as_int().map(|port| port as u16)
}

impl Attachment {
    pub(in crate::node) fn recover(node: &Node, pod: &Object) -> Self {
        let attachment = Self {
            address: OnceLock::new(),
            assigned_port: OnceLock::new(),
            first_port: pod["spec"]["containers"].items().iter().find_map(first_port),
            is_apart: Runtime::any_image(pod) && !pod["spec"]["hostNetwork"].is_true(),
            sandbox: Default::default(),
            hosts: Mutex::default(),
            bindings: Mutex::default(),
            unsettled_since: Mutex::new(Instant::now()),
            flows: Arc::default(),
        };
        let mut leases = node.network.leases.lock();
        let address =
            pod["status"]["podIP"].str().parse().ok().filter(|address| node.store.network().pods.contains(address));
        if let Some(address) = address.filter(|address| !is_finished(pod) && leases.addresses.insert(*address)) {
            attachment.address.get_or_init(|| address);
            leases.latest = leases.latest.max(Some(address));
            if let Some(port) = pod.annotation(ASSIGNED_PORT).and_then(|port| port.parse().ok()) {
                leases.ports.insert(*attachment.assigned_port.get_or_init(|| port));
            }
        }
        attachment
    }

    /// Unspecified until the Pod has one.
    pub fn address(&self) -> Ipv4Addr {
        self.address.get().copied().unwrap_or(Ipv4Addr::UNSPECIFIED)
    }

    /// The port on which the Pod is to be found by whoever asks for `port`.
    pub fn real_port(&self, port: u16) -> u16 {
        self.assigned_port.get().copied().filter(|_| self.first_port.is_none_or(|first| first == port)).unwrap_or(port)
    }

    pub fn hosts_file(&self) -> Option<PathBuf> {
        Some(self.hosts.lock().as_ref()?.path.clone())
    }

    /// No new connections are routed to the Pod from now on.
    pub fn close(&self) {
        self.flows.close();
    }

    /// Waits for the proxy's connections to the Pod to finish or move, for at most half the time that is left.
    pub async fn drain(&self, deadline: Instant) {
        self.flows.drain(deadline.saturating_duration_since(Instant::now()) / 2).await;
    }
}

impl Pod {
    /// Gives the Pod what it still lacks of an address, an assigned port and a hosts file.
    pub fn attach(&self) -> Result<(), String> {
        let (object, network) = (self.object(), &self.node.network);
        if self.network.address.get().is_none() {
            let (range, mut leases) = (self.node.store.network().pods, network.leases.lock());
            let next = leases.latest.map_or(range.network(), |latest| Ipv4Addr::from_bits(latest.to_bits() + 1));
            let later = ipnet::Ipv4AddrRange::new(next, range.broadcast());
            let is_plain = |address: &Ipv4Addr| !matches!(address.octets()[3], 0 | 255);
            let free = later.chain(range.hosts()).filter(is_plain).find(|address| !leases.addresses.contains(address));
            let address =
                *free.map(|free| self.network.address.get_or_init(|| free)).ok_or("every Pod address is taken")?;
            leases.addresses.insert(address);
            leases.latest = Some(address);
        }
        match object.annotation(PORT_WISH) {
            Some("assigned") if !self.network.is_apart && self.network.assigned_port.get().is_none() => {
                self.assign_port()?
            }
            Some("assigned") | None => {}
            Some(other) => {
                self.warn_once("InvalidAnnotation", &format!("{PORT_WISH} is {other:?}, but can only be \"assigned\""))
            }
        }
        let mut hosts = self.network.hosts.lock();
        if hosts.is_none() && object["spec"]["dnsPolicy"] != "Default" {
            *hosts = Some(
                network.names.file_for(self).map_err(|error| format!("cannot write the Pod's hosts file: {error}"))?,
            );
        }
        Ok(())
    }

    fn assign_port(&self) -> Result<(), String> {
        let network = &self.node.network;
        let mut leases = network.leases.lock();
        let mut candidates = std::iter::repeat_with(|| fastrand::u16(ASSIGNABLE)).take(ASSIGNABLE.len());
        let is_free =
            |port: &u16| !leases.ports.contains(port) && network.listeners.on(Protocol::Tcp, *port).is_empty();
        let port = candidates.find(is_free).ok_or("there is no free port to assign")?;
        let annotate = |pod: &mut Object| {
            if self.uid == pod.uid() {
                pod.metadata_mut().child("annotations").set(ASSIGNED_PORT, port.to_string());
            }
        };
        self.node
            .store
            .update(&self.key, Subresource::None, WRITER, annotate)
            .map_err(|refusal| refusal.to_string())?;
        leases.ports.insert(*self.network.assigned_port.get_or_init(|| port));
        Ok(())
    }

    pub fn detach(&self) {
        self.network.close();
        let mut leases = self.node.network.leases.lock();
        leases.addresses.remove(&self.network.address());
        self.network.assigned_port.get().map(|port| leases.ports.remove(port));
        *self.network.hosts.lock() = None;
        if let Ok(mut sandbox) = self.network.sandbox.try_lock()
            && sandbox.take().is_some()
        {
            self.reroute();
        }
    }

    /// The value of `PORT` for one of the Pod's containers.
    pub fn port_for(&self, container: &Value) -> Option<u16> {
        let is_first =
            self.network.first_port.is_none() && self.object()["spec"]["containers"][0]["name"] == container["name"];
        let undeclared = self.network.assigned_port.get().copied().filter(|_| is_first);
        first_port(container).map(|port| self.network.real_port(port)).or(undeclared)
    }

    /// The API's host and port, as this Pod reaches them.
    pub fn api_address(&self) -> Option<(String, String)> {
        let address = self.node.store.note("api", "address")?;
        let (host, port) = address.str().rsplit_once(':')?;
        let host = if self.network.is_apart { super::names::API } else { host.trim_matches(['[', ']']) };
        Some((host.to_owned(), port.to_owned()))
    }

    pub fn reroute(&self) {
        self.node.network.reroute.notify_one();
    }
}
