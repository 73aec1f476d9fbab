//! The Pods that have no Node yet: those to try, highest priority first, and those that wait for something to change.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use foldhash::HashMap;
use jiff::{SignedDuration, Timestamp};

use crate::object::{Object, Uid};

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Wait {
    /// For a Pod to leave, or a Node or volume to change.
    Room,
    /// For that, or for a Pod to arrive, which can satisfy an affinity or even out a spread.
    Company,
    /// For a moment, after a write was refused.
    Retry,
}

/// Priority, then order of arrival.
type Rank = (Reverse<i64>, u64);

const RETRY_AFTER: SignedDuration = SignedDuration::from_secs(1);

#[derive(Default)]
pub struct Queue {
    ranks: HashMap<Uid, Rank>,
    arrivals: u64,
    ready: BTreeMap<Rank, Object>,
    parked: [Parked; 3],
}

#[derive(Default)]
struct Parked {
    pods: BTreeMap<Rank, Object>,
    /// Whether what they wait for may have happened.
    has_hope: bool,
    not_before: Timestamp,
}

impl Queue {
    /// A Pod that is known already keeps its place.
    pub fn push(&mut self, pod: Object) {
        self.arrivals += 1;
        let rank = self.remove(pod.uid()).unwrap_or((Reverse(pod["spec"]["priority"].int()), self.arrivals));
        self.ranks.insert(pod.metadata()["uid"].text(), rank);
        self.ready.insert(rank, pod);
    }

    pub fn remove(&mut self, uid: &str) -> Option<Rank> {
        let rank = self.ranks.remove(uid)?;
        self.ready.remove(&rank);
        for parked in &mut self.parked {
            parked.pods.remove(&rank);
        }
        Some(rank)
    }

    pub fn pop(&mut self) -> Option<Object> {
        self.ready.pop_first().map(|(_, pod)| pod)
    }

    pub fn park(&mut self, pod: Object, wait: Wait) {
        if let Some(rank) = self.ranks.get(pod.uid()) {
            let parked = &mut self.parked[wait as usize];
            parked.pods.insert(*rank, pod);
            parked.has_hope |= wait == Wait::Retry;
        }
    }

    /// Notes that what these Pods wait for may have happened.
    pub fn reconsider(&mut self, happened: Wait) {
        for wait in [happened, Wait::Company] {
            let parked = &mut self.parked[wait as usize];
            parked.has_hope = !parked.pods.is_empty();
        }
    }

    pub fn release_due(&mut self, now: Timestamp) {
        for (parked, wait) in self.parked.iter_mut().zip([Wait::Room, Wait::Company, Wait::Retry]) {
            // A clock that was set back must not hold the Pods for as long.
            let is_due = now >= parked.not_before || parked.not_before.duration_since(now) > 10 * RETRY_AFTER;
            if parked.has_hope && is_due {
                // A crowd that fits nowhere is tried less often, so that it takes a bounded share of the time.
                let pause = SignedDuration::from_millis(10 * (parked.pods.len() as i64 / 100)).min(5 * RETRY_AFTER);
                parked.not_before = now + if wait == Wait::Retry { RETRY_AFTER } else { pause };
                parked.has_hope = false;
                self.ready.extend(std::mem::take(&mut parked.pods));
            }
        }
    }

    pub fn next_due(&self, now: Timestamp) -> Option<Timestamp> {
        let hopeful = self.parked.iter().filter(|parked| parked.has_hope && !parked.pods.is_empty());
        hopeful.map(|parked| parked.not_before.max(now)).chain((!self.ready.is_empty()).then_some(now)).min()
    }
}
