//! Gives each Pod its place in the network: an address, perhaps an assigned port, and a hosts file with Services' names.
//!
//! Host Pods share the machine's network and differ only by the loopback address that they are told to use.

mod attachment;
mod hosts;

use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::sync::Arc;

use foldhash::HashSet;
use parking_lot::Mutex;

pub use self::attachment::{Attachment, host_name};
use self::hosts::HostsFiles;
use crate::proxy::Proxy;
use crate::store::Store;

pub struct Network {
    store: Store,
    proxy: Arc<Proxy>,
    leases: Mutex<Leases>,
    pub hosts: Arc<HostsFiles>,
}

/// The addresses and assigned ports that Pods hold.
#[derive(Default)]
struct Leases {
    addresses: HashSet<Ipv4Addr>,
    /// The next address comes after this one, so that one just given up is not reused while routes still lead to it.
    latest: Option<Ipv4Addr>,
    ports: HashSet<u16>,
}

impl Network {
    /// `hosts_folder` is for the hosts files that the Pods of a namespace share.
    pub fn new(store: &Store, hosts_folder: PathBuf, proxy: Arc<Proxy>) -> Self {
        let hosts = Arc::new(HostsFiles::new(store, hosts_folder));
        Self { store: store.clone(), proxy, leases: Mutex::default(), hosts }
    }
}
