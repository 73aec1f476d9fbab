//! The Pods that this machine has, by uid. The proxy reaches them through it.

use std::io;
use std::sync::Arc;

use foldhash::HashMap;
use futures_util::future::BoxFuture;
use parking_lot::RwLock;
use rustix::process::Pid;
use tokio::net::{TcpStream, UdpSocket};

use super::Pod;
use crate::linux::sockets::Protocol;
use crate::object::Uid;
use crate::proxy::{Binding, PodNetwork};

/// A Pod is here from its arrival until its object and its folder are both gone.
#[derive(Default)]
pub struct Pods(RwLock<HashMap<Uid, Arc<Pod>>>);

impl Pods {
    pub fn get(&self, uid: &str) -> Option<Arc<Pod>> {
        self.0.read().get(uid).cloned()
    }

    pub fn all(&self) -> Vec<Arc<Pod>> {
        self.0.read().values().cloned().collect()
    }

    pub fn for_each(&self, visit: impl FnMut(&Arc<Pod>)) {
        self.0.read().values().for_each(visit);
    }

    pub fn insert(&self, pod: Arc<Pod>) {
        self.0.write().insert(pod.uid.clone(), pod);
    }

    pub(super) fn remove(&self, uid: &str) {
        self.0.write().remove(uid);
    }
}

impl PodNetwork for Pods {
    fn processes(&self, pod: &str) -> Vec<Pid> {
        self.get(pod).map(|pod| pod.processes()).unwrap_or_default()
    }

    fn binding(&self, pod: &str, protocol: Protocol, port: u16) -> Binding {
        self.get(pod).map_or(Binding::Nowhere, |pod| pod.binding(protocol, port))
    }

    fn connect_tcp<'a>(&'a self, pod: &'a str, port: u16) -> BoxFuture<'a, io::Result<TcpStream>> {
        Box::pin(async move { self.get(pod).ok_or(io::ErrorKind::ConnectionRefused)?.connect(port).await })
    }

    fn connect_udp<'a>(&'a self, pod: &'a str, port: u16) -> BoxFuture<'a, io::Result<UdpSocket>> {
        Box::pin(async move { self.get(pod).ok_or(io::ErrorKind::ConnectionRefused)?.connect_udp(port).await })
    }
}
