//! Runs an actor on a thread of its own, by the real clock.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::{StartError, Stop};
use crate::store::{Actor, Store};

pub fn drive(name: &str, store: &Store, mut actor: impl Actor + 'static) -> Result<Stop, StartError> {
    let (feed, clock) = (actor.feed().clone(), store.clock().clone());
    let stopping = Arc::new(AtomicBool::new(false));
    let is_stopping = stopping.clone();
    let work = move || {
        while !is_stopping.load(Ordering::Acquire) {
            let due = actor.step();
            actor.feed().wait_until(due, &clock);
        }
    };
    let thread = std::thread::Builder::new().name(name.into()).spawn(work).map_err(StartError::new)?;
    Ok(Box::pin(async move {
        stopping.store(true, Ordering::Release);
        feed.nudge();
        drop(tokio::task::spawn_blocking(move || thread.join()).await);
    }))
}
