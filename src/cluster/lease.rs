//! Leader election: of the processes that share a Lease, only its holder runs controllers.
//!
//! No clocks are compared. A candidate takes a Lease that it has itself seen unchanged for the whole duration, and a
//! leader that can't renew stops writing well before that. It goes on if it finds the Lease still its own.

use std::time::Duration;

use http::Method;
use jiff::Timestamp;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};

use super::connection::Connection;
use super::request::{JSON, Request, path_of};
use crate::object::{Object, Str, time};
use crate::store::{Reason, Refusal};

const DURATION_SECONDS: i64 = 15;
const WRITES_FOR: Duration = Duration::from_secs(10);
const INTERVAL: Duration = Duration::from_secs(2);
const ATTEMPT_LIMIT: Duration = Duration::from_secs(5);

/// One spell as the leader: the time until which it may write, or `None` once it is over.
#[derive(Clone)]
pub struct Term(watch::Receiver<Option<Instant>>);

impl Term {
    /// For the writes that every replica makes, leader or not.
    pub fn unending() -> Self {
        const CENTURY: Duration = Duration::from_secs(100 * 365 * 86_400);
        Self(watch::channel(Some(Instant::now() + CENTURY)).1)
    }

    /// Whether it goes on, but its Lease has not been renewed in time for it to write.
    pub fn is_stalled(&self) -> bool {
        self.0.borrow().is_some_and(|until| Instant::now() >= until)
    }

    /// Waits while it is not known who leads.
    pub(super) async fn allows_writes(&self) -> bool {
        let mut until = self.0.clone();
        let known = until.wait_for(|until| until.is_none_or(|until| Instant::now() < until)).await;
        known.is_ok_and(|until| until.is_some())
    }
}

pub struct Election {
    connection: Connection,
    name: String,
    identity: String,
    /// The Lease as last seen, and since when it has been so.
    observed: Option<(Object, Instant)>,
    until: watch::Sender<Option<Instant>>,
    last_remark: String,
}

impl Election {
    pub fn new(connection: Connection, name: String) -> Self {
        let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
        let identity = format!("{host}_{}_{:08x}", std::process::id(), fastrand::u32(..));
        Self { connection, name, identity, observed: None, until: watch::Sender::new(None), last_remark: String::new() }
    }

    /// Returns once this process leads. Fails if it is not allowed to try.
    pub async fn win(&mut self) -> Result<Term, Refusal> {
        self.until = watch::Sender::new(None);
        loop {
            match self.attempt().await {
                Ok(None) => return Ok(Term(self.until.subscribe())),
                Ok(Some(leader)) => self.remark(format!(
                    "standing by: {leader} holds {}; if it runs other scripts, choose another --lease",
                    self.title()
                )),
                Err(refusal) if matches!(refusal.reason, Reason::Conflict | Reason::AlreadyExists) => {}
                Err(refusal) if refusal.reason.code() < 429 => return Err(refusal),
                Err(refusal) => self.remark(format!("waiting: {refusal}")),
            }
            sleep(INTERVAL / 2).await;
        }
    }

    /// Renews the Lease, and returns when another process has it.
    pub async fn hold(&mut self) {
        loop {
            sleep(INTERVAL).await;
            match self.attempt().await {
                Ok(None) => {}
                Ok(Some(leader)) => {
                    self.end_term();
                    return tracing::warn!("{leader} has taken {}", self.title());
                }
                Err(refusal) if Term(self.until.subscribe()).is_stalled() => {
                    let complaint = format!("no controller can write until {} is renewed: {refusal}", self.title());
                    if std::mem::replace(&mut self.last_remark, complaint) != self.last_remark {
                        tracing::error!("{}", self.last_remark);
                    }
                }
                Err(refusal) => self.remark(format!("can't renew {}: {refusal}", self.title())),
            }
        }
    }

    /// No write starts after this.
    pub fn end_term(&self) {
        self.until.send_replace(None);
    }

    /// Lets another process lead at once.
    pub async fn resign(&mut self) {
        self.end_term();
        let release = async {
            let lease = self.connection.exchange(&Request::get(self.path(&self.name))).await.ok()?.body;
            let mut lease = Some(lease).filter(|lease| lease["spec"]["holderIdentity"] == self.identity.as_str())?;
            lease.child("spec").remove("holderIdentity");
            self.connection.exchange(&Request::with_body(Method::PUT, self.path(&self.name), JSON, &lease)).await.ok()
        };
        drop(timeout(INTERVAL, release).await);
    }

    fn title(&self) -> String {
        format!("Lease {} in {}", self.name, self.connection.namespace())
    }

    fn path(&self, name: &str) -> String {
        path_of("coordination.k8s.io/v1", "leases", self.connection.namespace(), name)
    }

    fn remark(&mut self, remark: String) {
        if self.last_remark != remark {
            tracing::info!("{remark}");
            self.last_remark = remark;
        }
    }

    /// Takes or renews the Lease, or else says who has it.
    async fn attempt(&mut self) -> Result<Option<Str>, Refusal> {
        let started = Instant::now();
        let outcome = timeout(ATTEMPT_LIMIT, self.claim()).await;
        let rival = outcome.map_err(|late| self.connection.unreachable(&late))??;
        if rival.is_none() {
            self.until.send_replace(Some(started + WRITES_FOR));
            self.remark(format!("leading, as the holder of {}", self.title()));
        }
        Ok(rival)
    }

    async fn claim(&mut self) -> Result<Option<Str>, Refusal> {
        let mut lease = match self.connection.exchange(&Request::get(self.path(&self.name))).await {
            Ok(reply) => Object(reply.body),
            Err(failure) if failure.refusal.reason == Reason::NotFound => {
                Object(map! { "metadata": { "name": &self.name } })
            }
            Err(failure) => return Err(failure.refusal),
        };
        let (is_new, now) = (lease.version() == 0, time::format_micro(Timestamp::now()));
        if !is_new {
            self.observed.take_if(|(seen, _)| seen["spec"] != lease["spec"]);
            self.observed.get_or_insert_with(|| (lease.clone(), Instant::now()));
        }
        // Deleting the Lease doesn't stop its holder, so the last one seen still counts.
        let (spec, unchanged_for) = match &self.observed {
            Some((seen, since)) => (seen["spec"].clone(), since.elapsed().as_secs() as i64),
            None => Default::default(),
        };
        let holder = spec["holderIdentity"].text();
        if holder != self.identity.as_str() {
            let is_held = !holder.is_empty() && unchanged_for < spec["leaseDurationSeconds"].int();
            // Whoever led in between has made this term's cache stale.
            let was_lost = self.until.borrow().is_some() && !is_new;
            if is_held || was_lost {
                return Ok(Some(if holder.is_empty() { "another process".into() } else { holder }));
            }
            lease.child("spec").set("acquireTime", &now);
            lease.child("spec").set("leaseTransitions", spec["leaseTransitions"].int() + i64::from(!is_new));
        }
        let spec = lease.child("spec");
        spec.set("holderIdentity", &self.identity);
        spec.set("leaseDurationSeconds", DURATION_SECONDS);
        spec.set("renewTime", now);
        let (method, name) = if is_new { (Method::POST, "") } else { (Method::PUT, self.name.as_str()) };
        let reply = self.connection.exchange(&Request::with_body(method, self.path(name), JSON, &lease)).await;
        reply.map(|_| None).map_err(|failure| failure.refusal)
    }
}
