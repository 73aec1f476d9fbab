//! The Service proxy: carries TCP and UDP from the addresses of Services to their Pods, and HTTP from the front `door`.
//! Depends on `store`, `linux`, `tls` and `textfile`.
//!
//! It learns of Services, EndpointSlices and Pods from the store. What no object says, such as where a process really
//! listens, it asks of the [`PodNetwork`] that it is given. One task works out the `routes` and opens `listeners` for
//! them. Traffic runs on `threads` of its own, so that neither that task nor the rest of the daemon can hold it up.

mod binding;
mod door;
mod drain;
mod kept;
mod listeners;
mod pods;
mod ports;
mod route;
mod routes;
mod services;
mod slots;
mod tcp;
mod threads;
mod udp;

use std::io;
use std::net::Ipv4Addr;
use std::sync::{Arc, Weak};
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::time::Instant;

pub use self::binding::Binding;
pub use self::door::DoorSettings;
pub use self::drain::Connections;
pub use self::kept::{KeptSockets, close_kept_sockets, run_as_holder_if_asked};
pub use self::pods::{ASSIGNED_PORT, PodNetwork, PortMap, first_port, has_own_network};
pub use self::services::{cluster_address, protocol_of, ready_endpoints, slices_of};
pub use self::udp::connect as connect_udp;
use crate::object::{Object, Str, Uid};
use crate::store::{Event, Store};

/// The name under which the proxy writes and reports. It is the node agent's, which owns the annotations in stored state.
const WRITER: &str = "kubelet";
/// For Services' connections to reach a point at which they can be handed over.
const TIME_TO_HAND_OVER: Duration = Duration::from_secs(5);

pub struct Proxy {
    store: Store,
    /// The Node whose Pods are served.
    node_name: Str,
    /// The machine's own address, on which LoadBalancer Services listen.
    node_address: Ipv4Addr,
    network: Arc<dyn PodNetwork>,
    /// The open connections to each Pod. An entry lives while a route or the node agent holds it.
    connections: Mutex<HashMap<Uid, Weak<Connections>>>,
    /// Each Service's uid with those of its ports that were checked for another listener since the daemon started.
    checked_ports: Mutex<HashSet<(Uid, u16)>>,
    /// Ports on which the proxy doesn't listen for now, each with the Pod that is to bind it and the end of the wait.
    yielded_ports: Mutex<HashMap<u16, (Uid, Instant)>>,
    /// The cap on connections, which all listeners share.
    slots: Arc<slots::Slots>,
    /// Wakes the task that works out the routes.
    sync_wanted: Notify,
    /// Marked as changed each time that the listeners have been brought up to date.
    synced: watch::Sender<()>,
    door: Arc<door::Door>,
    sockets: Arc<KeptSockets>,
    /// The daemon is leaving its Pods to the next. Each TCP listener and connection of a Service holds a receiver.
    is_leaving: watch::Sender<bool>,
}

impl Proxy {
    pub fn new(
        store: &Store,
        node_name: Str,
        node_address: Ipv4Addr,
        network: Arc<dyn PodNetwork>,
        door: DoorSettings,
        sockets: KeptSockets,
    ) -> io::Result<Arc<Self>> {
        let proxy = Arc::new(Self {
            store: store.clone(),
            node_name,
            node_address,
            network,
            connections: Mutex::default(),
            checked_ports: Mutex::default(),
            yielded_ports: Mutex::default(),
            slots: slots::Slots::within_open_file_limit(),
            sync_wanted: Notify::new(),
            synced: watch::Sender::new(()),
            door: door::Door::new(store, door)?,
            sockets: Arc::new(sockets),
            is_leaving: watch::Sender::new(false),
        });
        proxy.door.open_as_asked(&proxy).map(|()| proxy)
    }

    pub fn flush_access_log(&self) {
        self.door.flush_log();
    }

    /// Stops accepting, and leaves the sockets and Services' connections to the process that outlives this one.
    pub async fn leave(&self) {
        // The door goes first, since its requests may need Services.
        self.door.finish().await;
        self.is_leaving.send_replace(true);
        _ = tokio::time::timeout(TIME_TO_HAND_OVER, self.is_leaving.closed()).await;
    }

    /// Keeps the listeners in step with the store, and never returns.
    pub async fn serve(self: Arc<Self>) {
        listeners::follow(&self).await;
    }

    /// Has the routes worked out again, because an answer of the [`PodNetwork`] has changed.
    pub fn resync(&self) {
        self.sync_wanted.notify_one();
    }

    /// The proxy's connections to a Pod, through which the node agent drains it.
    pub fn connections_to(&self, pod: &Uid) -> Arc<Connections> {
        let mut all = self.connections.lock();
        all.get(pod).and_then(Weak::upgrade).unwrap_or_else(|| {
            if all.len() == all.capacity() {
                all.retain(|_, connections| connections.strong_count() > 0);
            }
            let connections = Arc::default();
            all.insert(pod.clone(), Arc::downgrade(&connections));
            connections
        })
    }

    fn warn(&self, about: &Object, reason: &str, message: &str) {
        self.store.record(Event { about, is_warning: true, reason, message, source: WRITER });
    }
}
