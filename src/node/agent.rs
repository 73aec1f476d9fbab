//! Starts and stops the agent, and hands each change in the store to the Pods that it concerns.

use std::fs;
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::sync::Arc;

use tokio::sync::{Semaphore, watch};
use tokio::task::{JoinHandle, JoinSet};

use super::archive::Archive;
use super::context::{Node, Shutdown};
use super::disk_reserve::DiskReserve;
use super::events::WRITER;
use super::keeper::Keeper;
use super::network::Network;
use super::pod::{self, Pod, Pods};
use super::streams::Streams;
use super::{history, machine, metrics};
use crate::handlers::{Endpoint, PodHandler};
use crate::linux::{shortage, system};
use crate::object::KindId;
use crate::proxy::{DoorSettings, KeptSockets, Proxy};
use crate::store::{Activity, Change, Feed, Store};

/// The kinds that a Pod's variables and volumes refer to.
const REFERENCED_KINDS: [KindId; 5] = [
    KindId::CONFIG_MAP,
    KindId::SECRET,
    KindId::SERVICE_ACCOUNT,
    KindId::PERSISTENT_VOLUME_CLAIM,
    KindId::PERSISTENT_VOLUME,
];

pub struct Settings {
    pub state: PathBuf,
    /// The project's folder, where host processes start.
    pub project: PathBuf,
    /// Busy while files or scripts may be about to make Services, which a starting Pod should be told of.
    pub declaring: Activity,
    pub door: DoorSettings,
    /// Whether the Pods, and the sockets that lead to them, are to outlive the daemon.
    pub keeps_pods: bool,
}

pub struct Agent {
    node: Arc<Node>,
    pods: Arc<Pods>,
    /// The task that follows the store and owns every Pod's worker.
    dispatcher: JoinHandle<()>,
}

impl Agent {
    /// Registers this machine as a Node and adopts what is still running. Needs a tokio runtime.
    pub fn start(store: &Store, settings: Settings) -> io::Result<Self> {
        let state = fs::canonicalize(&settings.state)?;
        for part in ["pods", "names", "volumes"] {
            fs::DirBuilder::new().recursive(true).mode(0o700).create(state.join(part))?;
        }
        let (name, address, pods) = (machine::name(store), system::address(), Arc::new(Pods::default()));
        // It raises the limit on open files, which the sockets may need.
        let keeper = Keeper::new();
        let sockets = KeptSockets::take_over(&state, settings.keeps_pods);
        let proxy = Proxy::new(store, name.clone(), address, pods.clone(), settings.door, sockets)?;
        let node = Arc::new(Node {
            store: store.clone(),
            name,
            address,
            project: std::path::absolute(settings.project)?,
            declaring: settings.declaring,
            keeper,
            network: Network::new(store, state.join("names"), proxy.clone()),
            proxy,
            disk_reserve: DiskReserve::in_folder(&state),
            archive: Archive::in_folder(&state),
            port_conflicts: Default::default(),
            order: Default::default(),
            state,
            shutdown: watch::Sender::new(Shutdown::NotAsked),
            folder_removals: Semaphore::new(2),
        });
        machine::register(&node).map_err(io::Error::other)?;
        metrics::provide(store, &node.name, &pods);

        let name = node.name.clone();
        let feed = store.feed_where(move |change| match change.key.kind {
            KindId::POD => {
                change.object()["spec"]["nodeName"] == name.as_str()
                    && (change.writer != WRITER || change.new.is_none())
            }
            KindId::NODE => change.key.name == name && change.writer != WRITER,
            KindId::SERVICE => change.old.is_none(),
            kind => REFERENCED_KINDS.contains(&kind),
        });
        // All addresses that are in use must be known before a worker hands out a new one.
        let mark = shortage::Mark::now();
        let known: Vec<_> = feed.drain().iter().filter_map(|change| dispatch(&node, &pods, change)).collect();
        if mark.has_run_short() {
            // Running containers would pass for lost, and be started a second time.
            return Err(io::Error::other(
                "too few open files are allowed to adopt the running Pods; raise `ulimit -Hn`",
            ));
        }
        if !known.iter().any(|pod| pod.is_running()) {
            node.proxy.forget_moved_ports();
        }
        let mut workers = JoinSet::new();
        for entry in fs::read_dir(node.state.join("pods"))?.flatten() {
            if pods.get(&entry.file_name().to_string_lossy()).is_none() {
                workers.spawn(pod::remove_orphan(node.clone(), entry.path()));
            }
        }
        for pod in known {
            workers.spawn(pod::work(pod, pods.clone()));
        }
        tokio::spawn(node.proxy.clone().serve());
        tokio::spawn(node.archive.clone().tend());
        tokio::spawn(node.network.hosts.clone().follow());
        Ok(Self { dispatcher: tokio::spawn(follow(node.clone(), pods.clone(), feed, workers)), node, pods })
    }

    pub fn pod_handler(&self) -> Arc<dyn PodHandler> {
        Arc::new(Streams(self.pods.clone()))
    }

    pub fn endpoints(&self) -> [Endpoint; 2] {
        history::endpoints(&self.pods, &self.node.archive)
    }

    /// Stops every Pod and keeps its object. Grace periods end early once `hurry` is done.
    pub async fn stop_pods(mut self, hurry: impl Future) {
        self.node.shutdown.send_replace(Shutdown::Graceful);
        tokio::select! {
            _ = &mut self.dispatcher => {}
            _ = hurry => {
                self.node.shutdown.send_replace(Shutdown::Immediate);
                let _ = self.dispatcher.await;
            }
        }
        self.node.proxy.flush_access_log();
        self.node.keeper.dismiss().await;
    }

    /// Lets go of the Pods, which run on until a later agent adopts them.
    pub async fn leave_pods(self) {
        self.node.proxy.leave().await;
        self.dispatcher.abort();
        let _ = self.dispatcher.await;
    }
}

async fn follow(node: Arc<Node>, pods: Arc<Pods>, feed: Feed, mut workers: JoinSet<()>) {
    let mut shutdown = node.shutdown.subscribe();
    while *shutdown.borrow_and_update() == Shutdown::NotAsked || !workers.is_empty() {
        tokio::select! {
            () = feed.ready() => {
                for pod in feed.drain().iter().filter_map(|change| dispatch(&node, &pods, change)) {
                    workers.spawn(pod::work(pod, pods.clone()));
                }
            }
            Some(_) = workers.join_next() => {}
            _ = shutdown.changed() => {}
        }
    }
}

/// Gives the Pod if it is new here and needs a worker.
fn dispatch(node: &Arc<Node>, pods: &Pods, change: &Change) -> Option<Arc<Pod>> {
    match change.key.kind {
        KindId::POD => match (pods.get(change.object().uid()), &change.new) {
            (Some(pod), new) => pod.update(new.clone()),
            (None, Some(new)) if *node.shutdown.borrow() == Shutdown::NotAsked => {
                let pod = Pod::recover(node, new.clone());
                pods.insert(pod.clone());
                return Some(pod);
            }
            (None, _) => {}
        },
        KindId::NODE => {
            if change.new.as_ref().is_none_or(|object| !machine::is_registered(object))
                && let Err(refusal) = machine::register(node)
            {
                tracing::warn!("this machine could not register as a Node: {refusal}");
            }
        }
        _ => pods.for_each(|pod| pod.notice(&change.key)),
    }
    None
}
