//! Where one listener's clients go.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use ipnet::IpNet;
use tokio::net::{TcpStream, UdpSocket};

use super::drain::{Connection, Connections};
use super::pods::PodNetwork;
use crate::object::{Object, Uid, hash_of};

#[derive(Clone, Default)]
pub struct Route {
    pub backends: Vec<Backend>,
    /// `sessionAffinity: ClientIP`: each client stays with one backend.
    pub is_sticky: bool,
    /// Counts the clients so far, for round-robin. It outlives changes to the route.
    pub rotation: Arc<AtomicUsize>,
    /// The ranges that may connect. Empty means everyone.
    pub sources: Vec<IpNet>,
    /// The Service or Pod that gets an Event if the listener can't be opened.
    pub owner: Option<Object>,
    /// The port in the Service's spec, if the listener may move to another because this one is taken.
    pub movable_port: Option<u16>,
}

#[derive(Clone)]
pub enum Backend {
    /// With the port as the Pod declares it.
    Pod(PodBackend, u16),
    /// An endpoint that is not a Pod.
    Address(SocketAddr),
}

#[derive(Clone)]
pub struct PodBackend {
    pub uid: Uid,
    pub connections: Arc<Connections>,
    pub network: Arc<dyn PodNetwork>,
}

impl PartialEq for Backend {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Pod(a, a_port), Self::Pod(b, b_port)) => a.uid == b.uid && a_port == b_port,
            (Self::Address(a), Self::Address(b)) => a == b,
            _ => false,
        }
    }
}

impl Backend {
    /// False for a Pod that is being drained.
    pub fn is_open(&self) -> bool {
        !matches!(self, Self::Pod(pod, _) if pod.connections.is_closed())
    }

    /// Counts a new connection, unless the backend takes no more.
    pub fn begin(&self) -> Option<Arc<Connection>> {
        match self {
            Self::Pod(pod, _) => pod.connections.begin(),
            Self::Address(_) => Arc::<Connections>::default().begin(),
        }
    }

    pub async fn connect_tcp(&self) -> io::Result<TcpStream> {
        match self {
            Self::Pod(pod, port) => pod.network.connect_tcp(&pod.uid, *port).await,
            Self::Address(address) => {
                TcpStream::connect(address).await.and_then(|stream| stream.set_nodelay(true).map(|()| stream))
            }
        }
    }

    pub async fn connect_udp(&self) -> io::Result<UdpSocket> {
        match self {
            Self::Pod(pod, port) => pod.network.connect_udp(&pod.uid, *port).await,
            Self::Address(address) => super::connect_udp(*address).await,
        }
    }
}

impl Route {
    /// Carries on the rotation of the route that this one replaces.
    pub fn after(self, earlier: &Self) -> Self {
        Self { rotation: earlier.rotation.clone(), ..self }
    }

    pub fn admits(&self, client: IpAddr) -> bool {
        self.sources.is_empty() || self.sources.iter().any(|range| range.contains(&client))
    }

    pub fn has_open_backend(&self) -> bool {
        self.backends.iter().any(Backend::is_open)
    }

    /// The backends to try for a new client, best first.
    pub fn in_turn(&self, client: IpAddr) -> impl Iterator<Item = &Backend> {
        let first =
            if self.is_sticky { self.sticky_backend(client) } else { self.rotation.fetch_add(1, Ordering::Relaxed) };
        let (earlier, later) = self.backends.split_at(first % self.backends.len().max(1));
        later.iter().chain(earlier).filter(|backend| backend.is_open())
    }

    /// Rendezvous hashing: a client keeps its backend for as long as that is there, whichever others come and go.
    fn sticky_backend(&self, client: IpAddr) -> usize {
        let score = |backend: &Backend| match backend {
            Backend::Pod(pod, _) => hash_of((client, &pod.uid)),
            Backend::Address(address) => hash_of((client, address)),
        };
        (0..self.backends.len()).max_by_key(|index| score(&self.backends[*index])).unwrap_or(0)
    }
}
