//! Works out where the proxy should listen, and where each of those doors leads.

use std::collections::BTreeMap;
use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use ipnet::IpNet;
use tokio::net::TcpStream;

use super::listeners::Binding;
use super::ports;
use super::sockets::Protocol;
use crate::node::{Node, Pod};
use crate::object::{KindId, Object, Selector, Value, hash_of};
use crate::store::Query;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Debug)]
pub struct Door {
    pub address: SocketAddr,
    pub protocol: Protocol,
}

#[derive(Clone)]
pub enum Backend {
    /// With the port as the Service names it.
    Pod(Arc<Pod>, u16),
    Address(SocketAddr),
}

#[derive(Clone, Default)]
pub struct Route {
    pub backends: Vec<Backend>,
    /// Clients stay with one backend.
    is_sticky: bool,
    turn: Arc<AtomicUsize>,
    /// Who may connect, if not everyone.
    sources: Vec<IpNet>,
    /// The Service or Pod that is told when the door can't be opened.
    pub owner: Option<Object>,
    /// Set if this is a Service's own address, to the port that the Service asks for.
    pub movable_port: Option<u16>,
}

#[derive(Default)]
pub struct Plan {
    pub doors: BTreeMap<Door, Route>,
    /// When to look again for a Pod that isn't listening yet.
    pub look_again: Option<Duration>,
}

impl PartialEq for Backend {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Pod(a, a_port), Self::Pod(b, b_port)) => Arc::ptr_eq(a, b) && a_port == b_port,
            (Self::Address(a), Self::Address(b)) => a == b,
            _ => false,
        }
    }
}

impl Backend {
    pub fn is_open(&self) -> bool {
        !matches!(self, Self::Pod(pod, _) if pod.network.flows.is_closed())
    }

    pub async fn connect(&self) -> io::Result<TcpStream> {
        match self {
            Self::Pod(pod, port) => pod.connect(*port).await,
            Self::Address(address) => {
                TcpStream::connect(address).await.and_then(|stream| stream.set_nodelay(true).map(|()| stream))
            }
        }
    }
}

impl Route {
    /// Carries on the rotation of the route that this one replaces.
    pub fn after(self, earlier: &Self) -> Self {
        Self { turn: earlier.turn.clone(), ..self }
    }

    pub fn admits(&self, client: IpAddr) -> bool {
        self.sources.is_empty() || self.sources.iter().any(|range| range.contains(&client))
    }

    pub fn has_open_backend(&self) -> bool {
        self.backends.iter().any(Backend::is_open)
    }

    /// The backends to try for a new client, best first.
    pub fn in_turn(&self, client: IpAddr) -> impl Iterator<Item = &Backend> {
        let first = if self.is_sticky { self.favourite_of(client) } else { self.turn.fetch_add(1, Ordering::Relaxed) };
        let (earlier, later) = self.backends.split_at(first % self.backends.len().max(1));
        later.iter().chain(earlier).filter(|backend| backend.is_open())
    }

    /// The same for as long as that backend stays, whichever others come and go.
    fn favourite_of(&self, client: IpAddr) -> usize {
        let liking = |backend: &Backend| match backend {
            Backend::Pod(pod, _) => hash_of((client, &pod.uid)),
            Backend::Address(address) => hash_of((client, address)),
        };
        (0..self.backends.len()).max_by_key(|index| liking(&self.backends[*index])).unwrap_or(0)
    }
}

pub fn protocol_of(port: &Value) -> Option<Protocol> {
    match port["protocol"].str() {
        "TCP" | "" => Some(Protocol::Tcp),
        "UDP" => Some(Protocol::Udp),
        _ => None,
    }
}

pub(super) fn slices_of(node: &Node, service: &Object) -> Vec<Object> {
    let labels = Selector::from_labels(&value!({ "kubernetes.io/service-name": service.name() }));
    node.store.list(&Query::all(KindId::ENDPOINT_SLICE).in_namespace(service.namespace()).labelled(labels))
}

pub(super) fn ready_endpoints(slice: &Object) -> impl Iterator<Item = (&Value, IpAddr)> {
    let ready =
        slice["endpoints"].items().iter().filter(|endpoint| endpoint["conditions"]["ready"].as_bool() != Some(false));
    ready.filter_map(|endpoint| Some((endpoint, endpoint["addresses"][0].str().parse().ok()?)))
}

impl Plan {
    pub(super) fn make(node: &Node) -> Self {
        let mut plan = Self::default();
        for service in node.store.list(&Query::all(KindId::SERVICE)) {
            if let Some(address) = ports::cluster_address(&service) {
                let slices = slices_of(node, &service);
                for port in service["spec"]["ports"].items() {
                    plan.add_service_port(node, &service, address, port, backends(node, &slices, port));
                }
            } else {
                plan.add_headless_service(node, &service);
            }
        }
        for pod in node.all_pods().into_iter().filter(|pod| pod.network.is_apart) {
            for container in pod.containers() {
                for port in container.spec(&pod)["ports"].items() {
                    plan.add_container_port(&pod, port, &port["containerPort"]);
                }
            }
        }
        plan
    }

    fn add_service_port(
        &mut self,
        node: &Node,
        service: &Object,
        address: Ipv4Addr,
        port: &Value,
        backends: Vec<Backend>,
    ) {
        let Some(protocol) = protocol_of(port) else { return };
        let spec = &service["spec"];
        let route = Route {
            backends,
            is_sticky: spec["sessionAffinity"] == "ClientIP",
            owner: Some(service.clone()),
            ..Route::default()
        };
        let (wanted, settled) = (port["port"].int() as u16, ports::settle(node, service, port));
        let sources =
            spec["loadBalancerSourceRanges"].items().iter().filter_map(|range| range.str().trim().parse().ok());
        let outer = Route { sources: sources.collect(), ..route.clone() };
        let is_balanced_here =
            !service["status"]["loadBalancer"]["ingress"].item_with("ip", &node.address.to_string()).is_null();

        // A Service that had to move still gets the port that it asked for, whenever that is possible.
        for number in [wanted, settled] {
            if ports::may_bind(number) && self.is_needed(&route, protocol, number) {
                let route = Route { movable_port: Some(wanted), ..route.clone() };
                self.doors.insert(Door { address: (address, number).into(), protocol }, route);
                if is_balanced_here {
                    self.doors.insert(Door { address: (node.address, number).into(), protocol }, outer.clone());
                }
            }
        }
        if let Some(number) = port["nodePort"].as_int() {
            self.doors.insert(Door { address: (Ipv4Addr::UNSPECIFIED, number as u16).into(), protocol }, outer);
        }
    }

    /// A listener on any address keeps a Pod from binding that port on all of them. So where a Service and its Pods
    /// have the same port, the door opens only once a Pod has been seen to bind less. One that binds all needs no door.
    fn is_needed(&mut self, route: &Route, protocol: Protocol, port: u16) -> bool {
        let mut is_needed = false;
        for backend in &route.backends {
            match backend {
                Backend::Pod(pod, target) if !pod.network.is_apart && pod.network.real_port(*target) == port => {
                    match pod.binding(protocol, port) {
                        Binding::Everywhere => return false,
                        Binding::At(_) => is_needed = true,
                        Binding::Nowhere | Binding::Shadowed => self.look_again_for(pod),
                    }
                }
                _ => is_needed = true,
            }
        }
        is_needed
    }

    pub(super) fn look_again_for(&mut self, pod: &Pod) {
        let age = pod.network.unsettled_since.lock().elapsed();
        let pause = (age / 20).clamp(Duration::from_millis(15), Duration::from_secs(5));
        self.look_again = Some(self.look_again.map_or(pause, |sooner| sooner.min(pause)));
    }

    /// A container's ports are in its own network, so its address needs doors on this side.
    fn add_container_port(&mut self, pod: &Arc<Pod>, port: &Value, number: &Value) {
        let Some((protocol, number)) = protocol_of(port).zip(number.as_int().map(|number| number as u16)) else {
            return;
        };
        if pod.network.is_apart && ports::may_bind(number) && pod.is_running() {
            let backends = vec![Backend::Pod(pod.clone(), number)];
            let route = Route { backends, owner: Some(pod.object()), ..Route::default() };
            self.doors.insert(Door { address: (pod.network.address(), number).into(), protocol }, route);
        }
    }

    /// Clients of a headless Service go straight to its Pods, which need not have declared the port.
    fn add_headless_service(&mut self, node: &Node, service: &Object) {
        for slice in slices_of(node, service) {
            for pod in slice["endpoints"].items().iter().filter_map(|it| node.pod(it["targetRef"]["uid"].str())) {
                slice["ports"].items().iter().for_each(|port| self.add_container_port(&pod, port, &port["port"]));
            }
        }
    }
}

fn backends(node: &Node, slices: &[Object], port: &Value) -> Vec<Backend> {
    let mut backends = Vec::new();
    for slice in slices {
        let listed = slice["ports"].items().iter().find(|listed| listed["name"].str() == port["name"].str());
        let Some(target) = listed.and_then(|listed| listed["port"].as_int()).map(|target| target as u16) else {
            continue;
        };
        for (endpoint, address) in ready_endpoints(slice) {
            // A Pod that this agent doesn't run is nowhere, whatever its address says.
            backends.extend(match endpoint["targetRef"]["kind"].str() {
                "Pod" => node.pod(endpoint["targetRef"]["uid"].str()).map(|pod| Backend::Pod(pod, target)),
                _ => Some(Backend::Address((address, target).into())),
            });
        }
    }
    backends
}
