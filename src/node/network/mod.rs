//! How Pods and Services are reached: addresses, names and the proxy.
//!
//! Host Pods share the machine's network and differ only by the loopback address that they are told to use. Programs
//! are free to ignore that, so the agent goes by where they really listen (`listeners`).

mod attachment;
pub mod clash;
mod datagrams;
mod drain;
mod listeners;
mod names;
pub mod ports;
pub mod proxy;
mod reach;
mod relay;
mod routes;
mod sockets;

use std::net::Ipv4Addr;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::time::Instant;

pub use attachment::{Attachment, PORT_WISH};
pub use sockets::Protocol;

use crate::object::Uid;

#[derive(Default)]
pub struct Network {
    leases: Mutex<Leases>,
    listeners: listeners::Survey,
    names: names::Names,
    /// The Service ports that have been checked since the daemon started.
    settled_ports: Mutex<HashSet<(Uid, u16)>>,
    /// Ports that the proxy leaves alone for now, so that a Pod can have them.
    yielded_ports: Mutex<HashMap<u16, (std::sync::Weak<super::Pod>, Instant)>>,
    /// Asks the proxy to look at its routes again.
    reroute: Notify,
    /// Changes each time that it has.
    rerouted: Arc<watch::Sender<()>>,
}

/// The addresses and assigned ports that Pods hold.
#[derive(Default)]
struct Leases {
    addresses: HashSet<Ipv4Addr>,
    /// Addresses go round, so that one just given up is not reused while routes still lead to it.
    latest: Option<Ipv4Addr>,
    ports: HashSet<u16>,
}
