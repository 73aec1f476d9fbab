//! What all Pods of this machine share.

use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::sync::Arc;

use tokio::sync::{Semaphore, watch};

use super::archive::Archive;
use super::disk_reserve::DiskReserve;
use super::keeper::Keeper;
use super::network::Network;
use super::order::Order;
use super::port_conflicts::PortConflicts;
use crate::object::Str;
use crate::proxy::Proxy;
use crate::store::{Activity, Store};

pub struct Node {
    pub store: Store,
    /// The name of the Node object.
    pub name: Str,
    /// The machine's own address, which is each Pod's `hostIP`.
    pub address: Ipv4Addr,
    /// The state folder.
    pub state: PathBuf,
    /// The project's folder, where host processes start and relative paths begin.
    pub project: PathBuf,
    /// Busy while files or scripts may be about to make Services, which a starting Pod should be told of.
    pub declaring: Activity,
    pub keeper: Keeper,
    pub network: Network,
    pub proxy: Arc<Proxy>,
    pub port_conflicts: PortConflicts,
    pub order: Order,
    pub disk_reserve: DiskReserve,
    pub archive: Arc<Archive>,
    pub shutdown: watch::Sender<Shutdown>,
    /// Bounds the threads that removing many Pods' folders at once would take.
    pub folder_removals: Semaphore,
}

/// Whether the daemon is stopping, and its Pods with it.
#[derive(Clone, Copy, PartialEq)]
pub enum Shutdown {
    NotAsked,
    /// Each Pod gets its grace period.
    Graceful,
    /// Grace periods are over.
    Immediate,
}
