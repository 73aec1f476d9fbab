//! Works out where the proxy should listen, and where each listener leads.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use tokio::time::Instant;

use super::Proxy;
use super::binding::Binding;
use super::pods::PodView;
use super::route::{Backend, PodBackend, Route};
use super::services::{cluster_address, protocol_of, ready_endpoints, slices_of};
use crate::linux::sockets::{Protocol, may_bind};
use crate::object::{KindId, Object, Uid, Value};
use crate::store::Query;

/// Where one listener is.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Debug)]
pub struct Frontend {
    pub address: SocketAddr,
    pub protocol: Protocol,
}

/// The Pods of this Node, by uid.
pub type LocalPods = HashMap<Uid, LocalPod>;

pub struct LocalPod {
    pub object: Object,
    pub view: PodView,
}

pub struct RoutingTable<'a> {
    proxy: &'a Proxy,
    pods: &'a LocalPods,
    pub routes: BTreeMap<Frontend, Route>,
    /// The Pods that have yet to bind a port on which the table depends. The kernel doesn't tell when they do.
    pub awaited: HashSet<Uid>,
}

/// How soon to look again for a Pod's listener: the longer it has been awaited, the less often.
pub fn poll_interval(awaited_since: Instant) -> Duration {
    (awaited_since.elapsed() / 20).clamp(Duration::from_millis(15), Duration::from_secs(5))
}

impl<'a> RoutingTable<'a> {
    pub fn build(proxy: &'a Proxy, pods: &'a LocalPods) -> Self {
        let mut table = Self { proxy, pods, routes: BTreeMap::new(), awaited: HashSet::default() };
        for service in proxy.store.list(&Query::all(KindId::SERVICE)) {
            let slices = slices_of(&proxy.store, &service);
            if let Some(address) = cluster_address(&service) {
                for port in service["spec"]["ports"].items() {
                    table.add_service_port(&service, address, port, table.backends(&slices, port));
                }
            } else {
                table.add_headless_service(&slices);
            }
        }
        for pod in pods.values() {
            if let PodView::Isolated { ports, .. } = &pod.view {
                ports.iter().for_each(|port| table.add_container_port(pod, port, &port["containerPort"]));
            }
        }
        table
    }

    fn add(&mut self, address: impl Into<SocketAddr>, protocol: Protocol, route: Route) {
        self.routes.insert(Frontend { address: address.into(), protocol }, route);
    }

    fn add_service_port(&mut self, service: &Object, address: Ipv4Addr, port: &Value, backends: Vec<Backend>) {
        let Some(protocol) = protocol_of(port) else { return };
        let (spec, node_address) = (&service["spec"], self.proxy.node_address);
        let route = Route {
            backends,
            is_sticky: spec["sessionAffinity"] == "ClientIP",
            owner: Some(service.clone()),
            ..Route::default()
        };
        let (wanted, served) = (port["port"].int() as u16, self.proxy.served_port(service, port));
        let sources =
            spec["loadBalancerSourceRanges"].items().iter().filter_map(|range| range.str().trim().parse().ok());
        let external = Route { sources: sources.collect(), ..route.clone() };
        let is_balanced_here =
            !service["status"]["loadBalancer"]["ingress"].item_with("ip", &node_address.to_string()).is_null();

        // A Service that had to move still gets the port that it asked for, whenever that is possible.
        for number in [wanted, served] {
            if may_bind(number) && self.needs_listener(&route, protocol, number) {
                self.add((address, number), protocol, Route { movable_port: Some(wanted), ..route.clone() });
                if is_balanced_here {
                    self.add((node_address, number), protocol, external.clone());
                }
            }
        }
        if let Some(number) = port["nodePort"].as_int() {
            self.add((Ipv4Addr::UNSPECIFIED, number as u16), protocol, external);
        }
    }

    /// A listener on one address keeps a Pod from binding that port on 0.0.0.0. So where a Service and its Pods have the
    /// same port, the proxy listens only once a Pod has been seen to bind a single address. A Pod that binds 0.0.0.0
    /// answers at the Service's address by itself.
    fn needs_listener(&mut self, route: &Route, protocol: Protocol, port: u16) -> bool {
        let mut is_needed = false;
        for backend in &route.backends {
            match backend {
                Backend::Pod(pod, target) if matches!(self.pods[&pod.uid].view, PodView::Host(ports) if ports.real(*target) == port) => {
                    match self.proxy.network.binding(&pod.uid, protocol, port) {
                        Binding::Everywhere => return false,
                        Binding::At(_) => is_needed = true,
                        Binding::Nowhere | Binding::Shadowed => drop(self.awaited.insert(pod.uid.clone())),
                    }
                }
                _ => is_needed = true,
            }
        }
        is_needed
    }

    /// A container's ports are in its own network, so its address needs listeners in the machine's.
    fn add_container_port(&mut self, pod: &LocalPod, port: &Value, number: &Value) {
        if let PodView::Isolated { address: Some(address), .. } = pod.view
            && let Some(protocol) = protocol_of(port)
            && let Some(number) = number.as_int().map(|number| number as u16).filter(|number| may_bind(*number))
        {
            let backends = vec![self.backend(pod, number)];
            self.add(
                (address, number),
                protocol,
                Route { backends, owner: Some(pod.object.clone()), ..Route::default() },
            );
        }
    }

    /// Clients of a headless Service go straight to its Pods, which need not have declared the port.
    fn add_headless_service(&mut self, slices: &[Object]) {
        let pods = self.pods;
        for slice in slices {
            for pod in slice["endpoints"].items().iter().filter_map(|it| pods.get(it["targetRef"]["uid"].str())) {
                slice["ports"].items().iter().for_each(|port| self.add_container_port(pod, port, &port["port"]));
            }
        }
    }

    fn backend(&self, pod: &LocalPod, port: u16) -> Backend {
        let uid = pod.object.metadata()["uid"].text();
        let connections = self.proxy.connections_to(&uid);
        Backend::Pod(PodBackend { uid, connections, network: self.proxy.network.clone() }, port)
    }

    pub fn backends(&self, slices: &[Object], port: &Value) -> Vec<Backend> {
        let mut backends = Vec::new();
        for slice in slices {
            let listed = slice["ports"].items().iter().find(|listed| listed["name"].str() == port["name"].str());
            let Some(target) = listed.and_then(|listed| listed["port"].as_int()).map(|target| target as u16) else {
                continue;
            };
            for (endpoint, address) in ready_endpoints(slice) {
                // The address of another Node's Pod leads nowhere from here, so it is never dialled.
                backends.extend(match endpoint["targetRef"]["kind"].str() {
                    "Pod" => self.pods.get(endpoint["targetRef"]["uid"].str()).map(|pod| self.backend(pod, target)),
                    _ => Some(Backend::Address((address, target).into())),
                });
            }
        }
        backends
    }
}
