//! Wiring: starts each part around one store, and stops them in order. May use every other module.

mod addresses;
mod api;
mod audit;
mod choice;
pub mod cluster;
pub mod controllers;
mod folder;
pub mod log;
mod metrics;
mod node;
mod overview;
mod requests;
mod selection;
mod state;
mod threads;
pub mod why;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::Notify;

pub use self::choice::{Choice, SCHEDULER};
use crate::handlers::{Endpoint, PodHandler};
use crate::health::Judge;
use crate::linux::procfs;
use crate::node::simulated::Simulator;
use crate::reconcile::Reconciler;
use crate::scheduler::Scheduler;
use crate::store::{Activity, Store};

/// The table of the store's notes in which the daemon keeps its own.
const NOTES: &str = "daemon";
const FOR_LAST_LINES: std::time::Duration = std::time::Duration::from_millis(200);

#[derive(Clone, Copy, Default, PartialEq, Eq, Debug, clap::ValueEnum)]
pub enum Runtime {
    /// This machine is the Node
    #[default]
    Local,
    /// Pods become Ready on paper
    Simulated,
    /// No node agent: clients play the kubelet
    None,
}

/// Its paths are absolute.
#[derive(Clone, Debug)]
pub struct Settings {
    pub manifests: PathBuf,
    pub controllers: PathBuf,
    pub state: PathBuf,
    pub listen: Option<SocketAddr>,
    /// Where scripts' webhooks are taken.
    pub requests: Option<SocketAddr>,
    pub door: crate::node::DoorSettings,
    pub runtime: Runtime,
    pub choice: Choice,
    pub keep_pods: bool,
    /// The Apps and Stacks to run, with what they need. Empty for all.
    pub names: Vec<String>,
    /// Someone follows the Pods' output through the API, which therefore outlasts them a little.
    pub has_follower: bool,
    pub workers: usize,
}

/// What the parts share as they start. The API starts last, and serves what the others have put here.
pub struct Daemon {
    pub store: Store,
    pub settings: Settings,
    pub endpoints: Vec<Endpoint>,
    pub pods: Option<Arc<dyn PodHandler>>,
    /// Busy while the folder or a script is in the middle of work that may yet make a Service.
    pub declaring: Activity,
}

/// What starting a part gives back: awaiting it stops the part.
pub type Stop = BoxFuture<'static, ()>;

#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct StartError(Box<dyn std::error::Error + Send + Sync>);

impl StartError {
    pub fn new(cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        Self(cause.into())
    }
}

/// The signals that stop the daemon, from the moment that this is made.
pub struct Interrupts {
    interrupt: Signal,
    terminate: Signal,
    /// `None` if SIGHUP was ignored when the daemon started, as under `nohup`.
    hangup: Option<Signal>,
}

impl Interrupts {
    pub fn listen() -> Result<Self, StartError> {
        let listen = |kind| signal(kind).map_err(StartError::new);
        let hears_hangup = !procfs::ignores(rustix::process::getpid(), rustix::process::Signal::HUP);
        Ok(Self {
            interrupt: listen(SignalKind::interrupt())?,
            terminate: listen(SignalKind::terminate())?,
            hangup: hears_hangup.then(|| listen(SignalKind::hangup())).transpose()?,
        })
    }

    /// For the signal that ends grace periods: a terminal that closes may send SIGHUP twice.
    pub fn without_hangup(self) -> Self {
        Self { hangup: None, ..self }
    }

    pub async fn next(&mut self) {
        let hangup = async { self.hangup.as_mut()?.recv().await };
        tokio::select! { _ = self.interrupt.recv() => {} _ = self.terminate.recv() => {} Some(()) = hangup => {} }
    }
}

/// Judges by the store and the controllers as they are now.
fn judge(store: &Store, reconciler: &Reconciler) -> Judge {
    Judge::new(store, reconciler.errors())
}

/// `on_ready` is called once the API serves, with a way to stop the daemon.
pub async fn run(settings: Settings, on_ready: impl FnOnce(&Arc<Notify>)) -> Result<(), StartError> {
    let mut interrupts = Interrupts::listen()?;
    let (store, claim) = addresses::open_store(&settings)?;
    let mut daemon =
        Daemon { store: store.clone(), settings, endpoints: Vec::new(), pods: None, declaring: Activity::default() };

    // Whatever makes work stops before the Node does, so that nothing replaces the Pods that it ends.
    let mut stops: Vec<Stop> = Vec::new();
    let outcome = start(&mut daemon, &mut stops).await;
    if outcome.is_ok() {
        let done = Arc::new(Notify::new());
        on_ready(&done);
        tokio::select! { () = interrupts.next() => {} () = done.notified() => {} }
        tracing::info!("stopping");
    }
    for stop in stops {
        stop.await;
    }
    // Whoever sees the state folder free may start the next daemon, which needs the range too.
    drop(claim);
    store.close();
    outcome
}

/// Each part's `Stop` goes into `stops`, which are awaited from first to last.
async fn start(daemon: &mut Daemon, stops: &mut Vec<Stop>) -> Result<(), StartError> {
    let server = api::bind(daemon)?;
    stops.push(threads::drive("log", &daemon.store, log::Narrator::new(&daemon.store))?);
    let Settings { manifests, controllers, state, choice, workers, requests, .. } = &daemon.settings;
    selection::record(&daemon.store, &daemon.settings.names);
    let requests = requests::Requests::new(&daemon.store, *requests)?;
    let (controllers, endpoints, stop) = controllers::start(
        &daemon.store,
        (controllers, state),
        choice.clone(),
        *workers,
        Some((requests, manifests.clone())),
    )
    .await?;
    daemon.declaring = controllers.reconciler.declaring().clone();
    daemon.endpoints.extend(endpoints);
    stops.push(stop);
    stops.push(folder::start(daemon, &controllers).await?);
    selection::settle(&daemon.settings.names, &controllers).await?;
    state::start(daemon)?;
    let before_the_node = stops.len();
    if daemon.settings.runtime == Runtime::Simulated {
        stops.push(threads::drive("simulator", &daemon.store, Simulator::new(&daemon.store))?);
    }
    if daemon.settings.runtime == Runtime::Local {
        stops.push(node::start(daemon)?);
    }
    // Only now, so that the first Pods don't meet a scheduler that has no Node.
    if daemon.settings.choice.includes_built_in(SCHEDULER) {
        stops.insert(before_the_node, threads::drive("scheduler", &daemon.store, Scheduler::new(&daemon.store))?);
    }
    daemon.endpoints.push(overview::endpoint(daemon, &controllers.reconciler));
    if daemon.settings.has_follower {
        stops.push(Box::pin(async { tokio::time::sleep(FOR_LAST_LINES).await }));
    }
    stops.push(api::start(daemon, server)?);
    Ok(())
}
