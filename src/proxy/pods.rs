//! What the proxy knows of Pods: most from their objects, and the rest from a [`PodNetwork`].

use std::io;
use std::net::Ipv4Addr;

use futures_util::future::BoxFuture;
use rustix::process::Pid;
use tokio::net::{TcpStream, UdpSocket};

use super::binding::Binding;
use crate::kinds::pod::is_host_image;
use crate::linux::sockets::Protocol;
use crate::object::{Object, Value};

/// On a Pod: the free port that it was given in place of its first declared one.
pub const ASSIGNED_PORT: &str = "setpoint.local/assigned-port";

const CONTAINER_LISTS: [(&str, &str); 3] = [
    ("initContainers", "initContainerStatuses"),
    ("containers", "containerStatuses"),
    ("ephemeralContainers", "ephemeralContainerStatuses"),
];

/// What only the part that runs Pods can tell or do. Each method takes a Pod's uid, and treats one that it doesn't know
/// as a Pod that isn't running.
pub trait PodNetwork: Send + Sync {
    fn processes(&self, pod: &str) -> Vec<Pid>;

    /// Where a Pod that shares the machine's network listens on `port`, which is a real one: see [`PortMap`].
    fn binding(&self, pod: &str, protocol: Protocol, port: u16) -> Binding;

    /// Connects to a declared port, from inside the Pod's network if it has its own.
    fn connect_tcp<'a>(&'a self, pod: &'a str, port: u16) -> BoxFuture<'a, io::Result<TcpStream>>;

    /// As `connect_tcp`, for datagrams.
    fn connect_udp<'a>(&'a self, pod: &'a str, port: u16) -> BoxFuture<'a, io::Result<UdpSocket>>;
}

/// Whether the Pod gets a network namespace, which it does if it runs an image.
pub fn has_own_network(pod: &Object) -> bool {
    let mut containers = ["initContainers", "containers"].into_iter().flat_map(|list| pod["spec"][list].items());
    containers.any(|container| !is_host_image(container["image"].str())) && !pod["spec"]["hostNetwork"].is_true()
}

pub fn first_port(container: &Value) -> Option<u16> {
    container["ports"][0]["containerPort"].as_int().map(|port| port as u16)
}

/// From the ports that a Pod declares to the real ones, on which its programs were told to listen.
#[derive(Clone, Copy, PartialEq)]
pub struct PortMap {
    /// The Pod's first declared port. If there is none, the assigned port stands for any.
    pub first: Option<u16>,
    pub assigned: Option<u16>,
}

impl PortMap {
    pub fn of(pod: &Object) -> Self {
        Self {
            first: pod["spec"]["containers"].items().iter().find_map(first_port),
            assigned: pod.annotation(ASSIGNED_PORT).and_then(|port| port.parse().ok()),
        }
    }

    pub fn real(self, declared: u16) -> u16 {
        self.assigned.filter(|_| self.first.is_none_or(|first| first == declared)).unwrap_or(declared)
    }
}

/// All that routes depend on in a Pod's object, so that any other change to it costs no work.
#[derive(PartialEq)]
pub enum PodView {
    /// It shares the machine's network.
    Host(PortMap),
    /// It has a network of its own. `address` is `None` unless a container is running.
    Isolated { address: Option<Ipv4Addr>, ports: Vec<Value> },
}

impl PodView {
    pub fn of(pod: &Object) -> Self {
        if !has_own_network(pod) {
            return Self::Host(PortMap::of(pod));
        }
        let mut statuses = CONTAINER_LISTS.iter().flat_map(|(_, list)| pod["status"][*list].items());
        let is_running = statuses.any(|status| !status["state"]["running"].is_null());
        let containers = CONTAINER_LISTS.iter().flat_map(|(list, _)| pod["spec"][*list].items());
        // Clients can write a Pod's status too, and must not open a listener beyond loopback with it.
        let address = pod["status"]["podIP"].str().parse().ok().filter(Ipv4Addr::is_loopback);
        Self::Isolated {
            address: address.filter(|_| is_running),
            ports: containers.flat_map(|container| container["ports"].items()).cloned().collect(),
        }
    }
}
