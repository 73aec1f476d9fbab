//! Starts and stops the agent, and hands each change in the store to the Pods that it concerns.

use std::fs;
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::sync::Arc;

use tokio::sync::{Semaphore, watch};
use tokio::task::{JoinHandle, JoinSet};

use super::keeper::Keeper;
use super::network::{self, Network};
use super::pod::{self, Pod};
use super::{Mood, Node, WRITER, access, machine, metrics};
use crate::handlers::PodHandler;
use crate::object::KindId;
use crate::store::{Change, Feed, Store};

/// The kinds that Pods are made from.
const INGREDIENTS: [KindId; 5] = [
    KindId::CONFIG_MAP,
    KindId::SECRET,
    KindId::SERVICE_ACCOUNT,
    KindId::PERSISTENT_VOLUME_CLAIM,
    KindId::PERSISTENT_VOLUME,
];

pub struct Settings {
    pub state: PathBuf,
    /// Where host processes start.
    pub home: PathBuf,
    /// Busy while more Services may be about to appear, which a Pod that starts now would not be told of.
    pub declaring: crate::store::Activity,
}

pub struct Agent {
    node: Arc<Node>,
    dispatcher: JoinHandle<()>,
}

impl Agent {
    /// Registers this machine as a Node and adopts what is still running. Needs a tokio runtime.
    pub fn start(store: &Store, settings: Settings) -> io::Result<Self> {
        let folder = fs::canonicalize(&settings.state)?;
        for part in ["pods", "names", "volumes"] {
            fs::DirBuilder::new().recursive(true).mode(0o700).create(folder.join(part))?;
        }
        let node = Arc::new(Node {
            store: store.clone(),
            name: machine::name(store),
            address: machine::address(),
            folder,
            home: std::path::absolute(settings.home)?,
            declaring: settings.declaring,
            keeper: Keeper::new(),
            pods: Default::default(),
            network: Network::default(),
            abilities: Default::default(),
            mood: watch::Sender::new(Mood::Working),
            chores: Semaphore::new(2),
        });
        machine::register(&node).map_err(io::Error::other)?;
        metrics::provide(&node);

        let name = node.name.clone();
        let feed = store.feed_where(move |change| match change.key.kind {
            KindId::POD => {
                change.object()["spec"]["nodeName"] == name.as_str()
                    && (change.writer != WRITER || change.new.is_none())
            }
            KindId::NODE => change.key.name == name && change.writer != WRITER,
            kind => INGREDIENTS.contains(&kind),
        });
        // All addresses that are in use must be known before a worker hands out a new one.
        let known: Vec<_> = feed.drain().iter().filter_map(|change| dispatch(&node, change)).collect();
        if !known.iter().any(|pod| pod.is_running()) {
            network::ports::forget_moves(&node);
        }
        let mut workers = JoinSet::new();
        for entry in fs::read_dir(node.folder.join("pods"))?.flatten() {
            if node.pod(&entry.file_name().to_string_lossy()).is_none() {
                workers.spawn(pod::remove_orphan(node.clone(), entry.path()));
            }
        }
        for pod in known {
            workers.spawn(pod::work(pod));
        }
        tokio::spawn(network::proxy::serve(node.clone()));
        Ok(Self { dispatcher: tokio::spawn(follow(node.clone(), feed, workers)), node })
    }

    pub fn access(&self) -> Arc<dyn PodHandler> {
        Arc::new(access::Local(self.node.clone()))
    }

    /// Stops every Pod and keeps its object. Grace periods end early once `hurry` is done.
    pub async fn stop_pods(mut self, hurry: impl Future) {
        self.node.mood.send_replace(Mood::Stopping);
        tokio::select! {
            _ = &mut self.dispatcher => {}
            _ = hurry => {
                self.node.mood.send_replace(Mood::Hurrying);
                let _ = self.dispatcher.await;
            }
        }
        self.node.keeper.dismiss().await;
    }

    /// Lets go of the Pods, which run on until a later agent adopts them.
    pub async fn leave_pods(self) {
        self.dispatcher.abort();
        let _ = self.dispatcher.await;
    }
}

async fn follow(node: Arc<Node>, feed: Feed, mut workers: JoinSet<()>) {
    let mut mood = node.mood.subscribe();
    while *mood.borrow_and_update() == Mood::Working || !workers.is_empty() {
        tokio::select! {
            () = feed.ready() => {
                for pod in feed.drain().iter().filter_map(|change| dispatch(&node, change)) {
                    workers.spawn(pod::work(pod));
                }
            }
            Some(_) = workers.join_next() => {}
            _ = mood.changed() => {}
        }
    }
}

/// Gives the Pod if it is new here and needs a worker.
fn dispatch(node: &Arc<Node>, change: &Change) -> Option<Arc<Pod>> {
    match change.key.kind {
        KindId::POD => match (node.pod(change.object().uid()), &change.new) {
            (Some(pod), new) => pod.update(new.clone()),
            (None, Some(new)) if *node.mood.borrow() == Mood::Working => {
                let pod = Pod::recover(node, new.clone());
                node.pods.write().insert(pod.uid.clone(), pod.clone());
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
        _ => node.pods.read().values().for_each(|pod| pod.notice(&change.key)),
    }
    None
}
