//! A Pod on this machine. `worker` decides when its containers start and stop, `supervisor` runs each, and `status`
//! reports on them.

mod action;
mod container;
mod crashes;
mod dial;
mod downward;
mod env;
mod files;
mod leftovers;
mod mistakes;
mod mounts;
mod port_conflict;
mod probe;
mod projection;
mod registry;
mod requests;
mod secrets;
mod start;
mod status;
mod supervisor;
mod volumes;
mod worker;

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use foldhash::{HashMap, HashSet};
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};

pub use self::container::Container;
use self::container::Role;
pub use self::leftovers::{remove_orphan, running_pods, stop_pods};
pub use self::registry::Pods;
pub use self::worker::work;
use super::archive::Origin;
use super::context::Node;
use super::events::Recorder;
use super::network::{self, Attachment};
use super::runtime::{PodConfig, SandboxSlot};
use crate::linux::sockets::Protocol;
use crate::object::{KindId, Object, ObjectKey, Str, Uid};
use crate::proxy::Binding;

pub struct Pod {
    node: Arc<Node>,
    pub key: ObjectKey,
    pub uid: Uid,
    /// `<state>/pods/<uid>`, with its runs and its generated volumes.
    folder: PathBuf,
    network: Attachment,
    sandbox: SandboxSlot,
    /// Where it was found to listen on each real port. Cleared when a container ends or a connection is refused.
    bindings: Mutex<HashMap<(Protocol, u16), Binding>>,
    /// The object as others last wrote it, so without the agent's latest status. It is also marked as changed when one
    /// of `references` changes.
    object: watch::Sender<Object>,
    /// The object has been removed from the store.
    is_gone: AtomicBool,
    /// In the order of starting.
    containers: Mutex<Vec<Arc<Container>>>,
    /// How many of `containers`, counted from the first, may start. It only grows.
    startable: watch::Sender<usize>,
    /// Tells the worker that a container's state changed.
    progress: Notify,
    /// Tells the containers that are about to start that their namespace has a new Service.
    service_added: Notify,
    /// The objects that its variables and volumes were read from, found or not.
    references: Mutex<HashSet<ObjectKey>>,
    /// Its volumes, once all are set up.
    volumes: Mutex<Vec<volumes::Volume>>,
    events: Recorder,
    /// Whose its output is. This is worked out at once, since its owners may be gone by the time that it is.
    pub origin: Origin,
}

impl Pod {
    /// Picks up whatever an earlier daemon left of this Pod.
    pub fn recover(node: &Arc<Node>, object: Object) -> Arc<Self> {
        let pod = Self {
            node: node.clone(),
            key: object.key(KindId::POD),
            uid: object.metadata()["uid"].text(),
            folder: node.state.join("pods").join(object.uid()),
            origin: Origin::of(&node.store, &object),
            network: node.network.recover(&object),
            sandbox: SandboxSlot::default(),
            bindings: Mutex::default(),
            object: watch::Sender::new(object),
            is_gone: AtomicBool::new(false),
            containers: Mutex::default(),
            startable: watch::Sender::new(0),
            progress: Notify::new(),
            service_added: Notify::new(),
            references: Mutex::default(),
            volumes: Mutex::default(),
            events: Recorder::new(&node.store),
        };
        pod.add_new_containers();
        Arc::new(pod)
    }

    /// Gives those that were not known yet: at first all, and later those of `kubectl debug`.
    fn add_new_containers(&self) -> Vec<Arc<Container>> {
        let object = self.object();
        let mut containers = self.containers.lock();
        let known = containers.len();
        for list in [Role::Init, Role::Main, Role::Debug] {
            for spec in object["spec"][list.spec_field()].items() {
                if !containers.iter().any(|container| spec["name"] == container.name.as_str()) {
                    let role =
                        if list == Role::Init && spec["restartPolicy"] == "Always" { Role::Sidecar } else { list };
                    containers.push(Arc::new(Container::recover(self, &object, spec, role)));
                }
            }
        }
        containers[known..].to_vec()
    }

    pub fn object(&self) -> Object {
        self.object.borrow().clone()
    }

    pub fn containers(&self) -> Vec<Arc<Container>> {
        self.containers.lock().clone()
    }

    pub fn is_running(&self) -> bool {
        self.containers.lock().iter().any(|container| container.run().is_some())
    }

    pub fn processes(&self) -> Vec<rustix::process::Pid> {
        let of = |container: Arc<Container>| Some(container.runtime().processes(&*container.run()?));
        self.containers().into_iter().filter_map(of).flatten().collect()
    }

    pub fn run_folder(&self, container: &str, attempt: u32) -> PathBuf {
        self.folder.join(format!("{container}.{attempt}"))
    }

    /// Its runs that are on disk, each as its container's name and its attempt.
    pub fn runs(&self) -> impl Iterator<Item = (String, u32)> + use<> {
        container::runs_in(&self.folder)
    }

    /// Moves a run that has ended to the archive.
    fn retire(&self, container: &str, attempt: u32) {
        self.node.archive.keep(&self.origin, container, attempt, &self.run_folder(container, attempt));
    }

    /// What a runtime is told about the Pod.
    fn config(&self) -> PodConfig<'_> {
        let object = self.object();
        PodConfig {
            host_name: network::host_name(&object),
            object,
            folder: &self.folder,
            project: &self.node.project,
            address: self.network.address(),
            ports: self.network.ports(),
            has_own_network: self.network.has_own_network,
            hosts_file: self.network.hosts_file(),
            sandbox: &self.sandbox,
            keeper: &self.node.keeper,
            events: &self.events,
        }
    }

    /// `None` if the object has been removed.
    pub fn update(&self, object: Option<Object>) {
        self.is_gone.fetch_or(object.is_none(), Ordering::SeqCst);
        self.object.send_modify(|held| *held = object.unwrap_or_else(|| held.clone()));
    }

    pub fn is_gone(&self) -> bool {
        self.is_gone.load(Ordering::SeqCst)
    }

    /// Reads an object that this Pod refers to, and subscribes to it.
    fn read(&self, kind: KindId, name: &str) -> Option<Object> {
        let namespace = if kind == KindId::PERSISTENT_VOLUME { Str::default() } else { self.key.namespace.clone() };
        let key = ObjectKey::new(kind, namespace, name);
        self.references.lock().insert(key.clone());
        self.node.store.get(&key)
    }

    /// Takes note of a new Service, or of a change to an object that some Pod may refer to.
    pub fn notice(&self, changed: &ObjectKey) {
        if changed.kind == KindId::SERVICE && changed.namespace == self.key.namespace {
            self.service_added.notify_waiters();
        } else if self.references.lock().contains(changed) {
            self.object.send_modify(|_| {});
        }
    }

    fn event(&self, reason: &str, message: &str) {
        self.events.normal(&self.object(), reason, message);
    }

    fn warn(&self, reason: &str, message: &str) {
        self.events.warn(&self.object(), reason, message);
    }

    fn warn_once(&self, reason: &str, message: &str) {
        self.events.warn_once(&self.object(), reason, message);
    }
}

/// A number of seconds from a spec. The bound keeps sums of times from overflowing.
fn seconds(count: i64) -> std::time::Duration {
    std::time::Duration::from_secs(count.clamp(0, i32::MAX.into()) as u64)
}
