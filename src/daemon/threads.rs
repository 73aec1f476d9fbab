//! Runs an actor on a thread of its own, by the real clock.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use super::{StartError, Stop};
use crate::store::{Actor, Store};

/// The wall clock can jump, and the machine can sleep, so no wait for a time lasts longer than this.
const LONGEST_WAIT: Duration = Duration::from_secs(30);

pub fn drive(name: &str, store: &Store, mut actor: impl Actor + 'static) -> Result<Stop, StartError> {
    let (feed, clock) = (actor.feed().clone(), store.clock().clone());
    let stopping = Arc::new(AtomicBool::new(false));
    let is_stopping = stopping.clone();
    let work = move || {
        while !is_stopping.load(Ordering::Acquire) {
            let wait = actor.step().map(|due| due.duration_since(clock.now()).try_into().unwrap_or(Duration::ZERO));
            actor.feed().wait(wait.map(|wait| wait.min(LONGEST_WAIT)));
        }
    };
    let thread = std::thread::Builder::new().name(name.into()).spawn(work).map_err(StartError::new)?;
    Ok(Box::pin(async move {
        stopping.store(true, Ordering::Release);
        feed.nudge();
        drop(tokio::task::spawn_blocking(move || thread.join()).await);
    }))
}
