//! The metrics API can't be watched, so its figures are listed when they are read and kept for a few seconds.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::object::{KindId, Object};
use crate::store::{Provider, Query, Refusal, Store};

pub const KINDS: [KindId; 2] = [KindId::POD_METRICS, KindId::NODE_METRICS];
const SHELF_LIFE: Duration = Duration::from_secs(10);

type Listed = Result<Vec<Object>, Refusal>;

#[derive(Default)]
pub struct Samples(Mutex<Option<(Instant, Listed)>>);

impl Samples {
    pub fn renew(&self, list: impl FnOnce() -> Listed) -> Result<(), Refusal> {
        let mut last = self.0.lock();
        last.take_if(|(taken, _)| taken.elapsed() > SHELF_LIFE);
        let (_, listed) = last.get_or_insert_with(|| (Instant::now(), list()));
        let explain =
            |refusal: &Refusal| Refusal::new(refusal.reason, format!("the metrics API can't be read: {refusal}"));
        listed.as_ref().map(drop).map_err(explain)
    }
}

impl Provider for Samples {
    fn list(&self, _: &Store, query: &Query) -> Vec<Object> {
        let last = self.0.lock();
        let all = last.iter().flat_map(|(_, listed)| listed).flatten();
        all.filter(|object| query.matches(object)).cloned().collect()
    }
}
