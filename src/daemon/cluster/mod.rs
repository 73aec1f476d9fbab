//! `run --cluster`: controllers over a real API server, for as long as this process holds the Lease, and rules all the time.

mod monitor;
pub mod registration;
mod webhooks;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};

pub use self::monitor::Contact;
use self::monitor::Monitor;
use self::webhooks::Webhooks;
pub use self::webhooks::{Route, WebhookSettings};
use super::{Choice, Interrupts, SCHEDULER, StartError, Stop, controllers, log, threads};
use crate::cluster::{Cluster, Connection, Election, Term};
use crate::object::{KindId, Str};
use crate::scheduler::Scheduler;
use crate::store::{Op, Store, Write};

/// How long a stop waits for the writes that are under way.
const PATIENCE: Duration = Duration::from_secs(10);
const PAUSE_WHEN_AWAY: Duration = Duration::from_secs(2);

/// Its paths are absolute.
#[derive(Clone)]
pub struct Settings {
    pub controllers: PathBuf,
    pub state: PathBuf,
    pub listen: Option<SocketAddr>,
    pub choice: Choice,
    /// Empty for all of them.
    pub namespaces: Vec<Str>,
    pub lease: String,
    pub workers: usize,
    pub webhooks: WebhookSettings,
}

pub async fn run(settings: Settings) -> Result<(), StartError> {
    let mut interrupts = Interrupts::listen()?;
    let connection = Connection::infer().await.map_err(StartError::new)?;
    let monitor = Monitor::start(settings.listen, &settings.state).await?;
    tracing::info!("using the cluster at {}", connection.server);

    let mut webhooks = tokio::select! {
        started = Webhooks::start(&settings, &connection) => started,
        () = interrupts.next() => return Ok(()),
    };
    let (stop, stopped) = oneshot::channel::<()>();
    let watcher = monitor.clone();
    let serving = tokio::spawn(async move {
        tokio::select! { () = webhooks.follow(|is_ready| watcher.set_ready(is_ready)) => {} _ = stopped => {} }
        webhooks.stop().await;
    });
    let outcome = take_part(&settings, &connection, &monitor, &mut interrupts).await;
    drop(stop);
    drop(serving.await);
    monitor.withdraw();
    outcome
}

/// Leads whenever it wins the election, until it is interrupted.
async fn take_part(
    settings: &Settings,
    connection: &Connection,
    monitor: &Arc<Monitor>,
    interrupts: &mut Interrupts,
) -> Result<(), StartError> {
    let mut election = Election::new(connection.clone(), settings.lease.clone());
    loop {
        let term = tokio::select! {
            won = election.win() => won,
            () = interrupts.next() => break Ok(()),
        };
        let term = match term {
            Ok(term) => term,
            Err(refusal) => break Err(StartError::new(format!("can't take part in the election: {refusal}"))),
        };
        monitor.set_term(term.clone());
        let (end, ended) = oneshot::channel();
        let mut leading = tokio::spawn(lead(settings.clone(), connection.clone(), term, monitor.clone(), ended));
        let is_interrupted = tokio::select! {
            failed = &mut leading => {
                election.resign().await;
                break failed.map_err(StartError::new).flatten();
            }
            () = election.hold() => false,
            () = interrupts.next() => true,
        };
        drop(end);
        if is_interrupted {
            tracing::info!("stopping");
            // While a write may still arrive, the Lease is left to run out.
            if timeout(PATIENCE, leading).await.is_ok() {
                election.resign().await;
            }
            break Ok(());
        }
        drop(leading.await);
    }
}

/// Each term starts from an empty cache, so that it sees all that the leaders before it did.
async fn lead(
    settings: Settings,
    connection: Connection,
    term: Term,
    monitor: Arc<Monitor>,
    mut ended: oneshot::Receiver<()>,
) -> Result<(), StartError> {
    let (cluster, store) = loop {
        match Cluster::open(connection.clone(), settings.namespaces.clone(), term.clone()).await {
            Ok(opened) => break opened,
            Err(refusal) => tracing::warn!("can't learn the cluster's kinds: {refusal}"),
        }
        tokio::select! { () = sleep(PAUSE_WHEN_AWAY) => {} _ = &mut ended => return Ok(()) }
    };
    let mut stops: Vec<Stop> = Vec::new();
    let start = async {
        if tracing::enabled!(tracing::Level::DEBUG) {
            stops.push(threads::drive("log", &store, log::Narrator::new(&store))?);
        }
        let (_, endpoints, stop) = controllers::start(
            &store,
            (&settings.controllers, &settings.state),
            settings.choice.clone(),
            settings.workers,
            None,
        )
        .await?;
        stops.push(stop);
        monitor.serve(endpoints);
        if settings.choice.includes_built_in("root-ca") {
            publish_authority(&store, &connection);
        }
        if settings.choice.includes_built_in(SCHEDULER) {
            stops.push(threads::drive("scheduler", &store, Scheduler::new(&store))?);
        }
        Ok(())
    };
    let outcome = start.await;
    if outcome.is_ok() {
        tracing::info!("the controllers are running");
        drop(ended.await);
    }
    monitor.serve(Vec::new());
    for stop in stops {
        stop.await;
    }
    cluster.close();
    outcome
}

/// `root-ca` hands out the certificate that it finds in kube-system, where a bare API server puts none.
fn publish_authority(store: &Store, connection: &Connection) {
    let Some(authority) = &connection.authority else { return };
    let op = Op::Apply { config: map! { "data": { "ca.crt": authority } }, force: true };
    let write = |kind| store.write(Write::new(kind, "kube-system", "kube-root-ca.crt", op, "cluster"));
    if let Err(refusal) = store.kind(KindId::CONFIG_MAP).and_then(write) {
        tracing::warn!("can't publish the cluster's root certificate: {refusal}");
    }
}
