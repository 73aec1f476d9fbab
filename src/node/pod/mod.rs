//! A Pod on this machine. `worker` orders its containers about, `supervisor` runs each, and `status` reports.

mod action;
mod container;
mod downward;
mod env;
mod files;
mod leftovers;
mod mounts;
mod probe;
mod projection;
mod start;
mod status;
mod supervisor;
mod volumes;
mod worker;

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use foldhash::HashSet;
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};

pub use container::{Container, Waiting};
pub use env::Variables;
pub(super) use leftovers::remove_orphan;
pub use leftovers::stop_pods;
pub use mounts::Mount;
pub use worker::work;

use self::container::Role;
use super::network::Attachment;
use super::{Node, WRITER};
use crate::object::{KindId, Object, ObjectKey, Str, Uid};
use crate::store::Event;

pub struct Pod {
    pub(super) node: Arc<Node>,
    pub key: ObjectKey,
    pub uid: Uid,
    pub folder: PathBuf,
    pub network: Attachment,
    /// As others last wrote it. Also marked as changed when something that the Pod read has.
    object: watch::Sender<Object>,
    is_gone: AtomicBool,
    /// In the order of starting.
    containers: Mutex<Vec<Arc<Container>>>,
    /// How many of the containers may start.
    turn: watch::Sender<usize>,
    /// Tells the worker that a container's state changed.
    progress: Notify,
    reads: Mutex<HashSet<ObjectKey>>,
    volumes: Mutex<Vec<volumes::Volume>>,
    /// Warnings that are worth giving only once.
    told: Mutex<HashSet<String>>,
}

impl Pod {
    /// Picks up whatever an earlier daemon left of this Pod.
    pub(super) fn recover(node: &Arc<Node>, object: Object) -> Arc<Self> {
        let pod = Self {
            node: node.clone(),
            key: object.key(KindId::POD),
            uid: object.metadata()["uid"].text(),
            folder: node.folder.join("pods").join(object.uid()),
            network: Attachment::recover(node, &object),
            object: watch::Sender::new(object),
            is_gone: AtomicBool::new(false),
            containers: Mutex::default(),
            turn: watch::Sender::new(0),
            progress: Notify::new(),
            reads: Mutex::default(),
            volumes: Mutex::default(),
            told: Mutex::default(),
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

    /// The name that the Pod has for itself.
    pub fn host_name(&self) -> String {
        let object = self.object();
        let name = object["spec"]["hostname"].as_str().unwrap_or(object.name());
        name[..name.floor_char_boundary(63)].trim_end_matches(['-', '.']).to_owned()
    }

    /// `None` if the object has been removed.
    pub fn update(&self, object: Option<Object>) {
        self.is_gone.fetch_or(object.is_none(), Ordering::SeqCst);
        self.object.send_modify(|held| *held = object.unwrap_or_else(|| held.clone()));
    }

    fn is_gone(&self) -> bool {
        self.is_gone.load(Ordering::SeqCst)
    }

    /// Reads an object that this Pod is made from, and subscribes to it.
    pub fn read(&self, kind: KindId, name: &str) -> Option<Object> {
        let namespace = if kind == KindId::PERSISTENT_VOLUME { Str::default() } else { self.key.namespace.clone() };
        let key = ObjectKey::new(kind, namespace, name);
        self.reads.lock().insert(key.clone());
        self.node.store.get(&key)
    }

    pub fn notice(&self, changed: &ObjectKey) {
        if self.reads.lock().contains(changed) {
            self.object.send_modify(|_| {});
        }
    }

    pub fn event(&self, reason: &str, message: &str) {
        self.node.store.record(Event { about: &self.object(), is_warning: false, reason, message, source: WRITER });
    }

    pub fn warn(&self, reason: &str, message: &str) {
        self.node.warn(&self.object(), reason, message);
    }

    pub fn warn_once(&self, reason: &str, message: &str) {
        if self.told.lock().insert(message.to_owned()) {
            self.warn(reason, message);
        }
    }
}

/// A number of seconds from a spec. The bound keeps sums of times from overflowing.
fn seconds(count: i64) -> std::time::Duration {
    std::time::Duration::from_secs(count.clamp(0, i32::MAX.into()) as u64)
}
