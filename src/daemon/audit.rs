//! Counts the stored objects that break a rule, for readers that ask often.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::rules::{Rules, Violation};
use crate::store::{Refusal, Store};

/// A reader that takes a recent count costs at most one part in this many of a core.
const REST: u32 = 20;

#[derive(Default)]
pub struct Offenders(Mutex<Option<Count>>);

struct Count {
    objects: usize,
    /// Of the store and of the rules.
    versions: (u64, u64),
    begun: Instant,
    took: Duration,
}

impl Offenders {
    pub fn count(&self, store: &Store, rules: &Rules, may_be_recent: bool) -> Result<usize, Refusal> {
        let mut last = self.0.lock();
        let (versions, begun) = ((store.version(), store.rules_version()), Instant::now());
        let holds = |it: &&Count| it.versions == versions || may_be_recent && it.begun.elapsed() < it.took * REST;
        if let Some(count) = last.as_ref().filter(holds) {
            return Ok(count.objects);
        }
        let objects = Violation::count_objects(&rules.audit(store)?);
        *last = Some(Count { objects, versions, begun, took: begun.elapsed() });
        Ok(objects)
    }
}
