//! The writer of a store that is its own API server: it admits each write and commits it to the cache.

mod defaults;
mod delete;
#[cfg(test)]
mod tests;
mod update;

use super::admission::Admission;
use super::change::Change;
use super::client::{Store, Writer};
use super::query::Query;
use super::refusal::{Reason, Refusal};
use super::write::{DeleteOptions, Op, Subresource, Write, Written};
use crate::object::{KindId, Map, Object};

/// Past this many Events, the oldest tenth goes.
const MOST_EVENTS: usize = 5_000;

#[derive(Default)]
pub struct LocalWriter {
    admission: Admission,
}

/// One try at a write. It is worked out with no lock on the cache, so another write to the object may come first. Its
/// methods then give `Ok(None)`, and the write starts over.
#[derive(Clone, Copy)]
struct Attempt<'a> {
    store: &'a Store,
    write: &'a Write,
    admission: &'a Admission,
}

impl LocalWriter {
    /// The cache's `Observer`.
    pub fn observe(&self, change: &Change) {
        self.admission.observe(change);
    }
}

impl Writer for LocalWriter {
    fn write(&self, store: &Store, mut write: Write) -> Result<Written, Refusal> {
        if store.is_computed(write.key.kind) {
            return Err(Refusal::new(Reason::MethodNotAllowed, format!("{} can only be read", write.resource())));
        }
        store.make_room()?;
        let redefines = defaults::prepare(store, &write);
        loop {
            if let Op::Create(body) = &write.op {
                write.key.name = update::name_for(store, &write, body);
            }
            let attempt = Attempt { store, write: &write, admission: &self.admission };
            let written = match &write.op {
                Op::Create(body) => attempt.create(body)?,
                Op::Delete(options) => attempt.delete(options)?,
                Op::Evict(options) => attempt.evict(options)?,
                Op::Replace(_) | Op::Patch(_) | Op::Apply { .. } | Op::Bind { .. } => attempt.update()?,
            };
            if let Some(written) = written {
                if redefines {
                    defaults::follow(store, &write.key);
                }
                return Ok(written);
            }
        }
    }

    fn record(&self, store: &Store, event: Map) -> Result<(), Refusal> {
        let event = Object(event);
        let (key, source) = (event.key(KindId::EVENT), event["reportingComponent"].text());
        if store.get(&key).is_some() {
            let repeat = |first: &mut Object| {
                let count = first["count"].int() + 1;
                first.set("count", count);
                first.set("lastTimestamp", &event["lastTimestamp"]);
            };
            return store.update(&key, Subresource::None, &source, repeat).map(drop);
        }
        store.create(KindId::EVENT, event.0, &source)?;
        drop_oldest_events(store);
        Ok(())
    }
}

fn drop_oldest_events(store: &Store) {
    let all = Query::all(KindId::EVENT);
    if store.count(&all) <= MOST_EVENTS {
        return;
    }
    let mut events = store.list(&all);
    events.sort_by_cached_key(Object::version);
    for event in &events[..events.len() / 10] {
        drop(store.delete(&event.key(KindId::EVENT), DeleteOptions::default(), "events"));
    }
}
