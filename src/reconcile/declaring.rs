//! Tells the rest of the daemon while passes over users' own kinds are due or running. Such a pass may make a Service,
//! as an App's does, so Pods that are about to start wait for it.

use parking_lot::Mutex;

use crate::object::KindId;
use crate::store::{Activity, Busy, Change};

#[derive(Default)]
pub struct Declaring {
    pub activity: Activity,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The custom kinds whose passes count.
    kinds: Vec<KindId>,
    /// The version of the latest change to an object of one of them.
    latest_change: u64,
    busy: Option<Busy>,
}

impl Declaring {
    pub fn add_kind(&self, kind: KindId) {
        let kinds = &mut self.state.lock().kinds;
        kinds.extend(Some(kind).filter(|kind| !kinds.contains(kind)));
    }

    /// Called as a change is committed, so that the signal is on before the writer's own part goes idle.
    pub fn note(&self, change: &Change) {
        let mut state = self.state.lock();
        if state.kinds.contains(&change.key.kind) {
            state.latest_change = change.version;
            state.busy.get_or_insert_with(|| self.activity.begin());
        }
    }

    /// `has_work` is the queue's answer, once it has seen every change up to the version `dispatched`.
    pub fn update(&self, has_work: bool, dispatched: u64) {
        let mut state = self.state.lock();
        if has_work {
            state.busy.get_or_insert_with(|| self.activity.begin());
        } else if state.latest_change <= dispatched {
            state.busy = None;
        }
    }
}
