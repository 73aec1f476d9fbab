//! Makes this machine's Pods and Services real. Depends on `store`, and serves `handlers`.
//!
//! `agent` gives each Pod a worker (`pod`), which takes its containers through one lifecycle whichever `runtime` runs
//! them. Every container is held by a `shim`, so it outlives the daemon. `network` has addresses, names and the proxy.

mod access;
mod agent;
mod exec;
mod keeper;
mod logs;
mod machine;
mod metrics;
mod network;
mod os;
mod pod;
mod procfs;
mod run;
mod runtime;
mod shim;
pub mod simulated;

use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::RwLock;
use tokio::sync::{Semaphore, watch};

pub use agent::{Agent, Settings};
pub use pod::stop_pods;
pub use shim::run_as_shim_if_asked;

use self::pod::Pod;
use crate::object::{Object, Str, Uid};
use crate::store::{Event, Store};

/// The name under which the agent writes and reports, which is the one that clients know.
const WRITER: &str = "kubelet";

/// What all parts of the agent share.
struct Node {
    store: Store,
    name: Str,
    address: Ipv4Addr,
    /// The state folder.
    folder: PathBuf,
    /// Where host processes start.
    home: PathBuf,
    declaring: crate::store::Activity,
    keeper: keeper::Keeper,
    pods: RwLock<HashMap<Uid, Arc<Pod>>>,
    network: network::Network,
    abilities: runtime::Abilities,
    mood: watch::Sender<Mood>,
    /// Bounds the threads that removing many Pods' folders at once would take.
    chores: Semaphore,
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Mood {
    Working,
    /// The daemon is stopping, and its Pods with it.
    Stopping,
    /// The same, without grace periods.
    Hurrying,
}

impl Node {
    fn pod(&self, uid: &str) -> Option<Arc<Pod>> {
        self.pods.read().get(uid).cloned()
    }

    fn all_pods(&self) -> Vec<Arc<Pod>> {
        self.pods.read().values().cloned().collect()
    }

    fn warn(&self, about: &Object, reason: &str, message: &str) {
        self.store.record(Event { about, is_warning: true, reason, message, source: WRITER });
    }
}
