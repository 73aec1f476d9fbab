//! Recording Events: repeats are folded into a count, and neither one object nor all together can flood the store.

use foldhash::HashMap;
use parking_lot::Mutex;

use super::{DeleteOptions, Query, Refusal, Store, Subresource};
use crate::object::{KindId, Object, ObjectKey, hash_of, time};

/// Each source may record this many Events of one type about one object at once, and one more every `REFILL_SECONDS`.
const BURST: i64 = 25;
const REFILL_SECONDS: i64 = 10;
/// Past this, the oldest tenth goes.
const MOST_EVENTS: usize = 5_000;
const LONGEST_MESSAGE: usize = 1024;

pub struct Event<'a> {
    pub about: &'a Object,
    pub is_warning: bool,
    /// One CamelCase word.
    pub reason: &'a str,
    pub message: &'a str,
    /// Who reports it, such as a controller's name.
    pub source: &'a str,
}

/// For each recent reporter, the second at which its allowance is whole again.
#[derive(Default)]
pub(super) struct Budget(Mutex<HashMap<u64, i64>>);

impl Budget {
    fn spend(&self, reporter: u64, now: i64) -> bool {
        let mut whole_at = self.0.lock();
        if whole_at.len() >= MOST_EVENTS {
            whole_at.clear();
        }
        let whole_at = whole_at.entry(reporter).or_insert(now);
        let owed = (*whole_at - now).clamp(0, BURST * REFILL_SECONDS);
        let allowed = owed <= (BURST - 1) * REFILL_SECONDS;
        *whole_at = now + owed + if allowed { REFILL_SECONDS } else { 0 };
        allowed
    }
}

impl Store {
    /// An Event is a courtesy: one that can't be stored is dropped.
    pub fn record(&self, event: Event) {
        let reporter = hash_of((event.about.uid(), event.about.name(), event.source, event.is_warning));
        if self.0.event_budget.spend(reporter, self.now().as_second())
            && let Err(refusal) = self.fold(&event, reporter)
        {
            tracing::debug!("an Event was dropped: {refusal}");
        }
    }

    fn fold(&self, event: &Event, reporter: u64) -> Result<(), Refusal> {
        let Event { about, reason, source, .. } = *event;
        let message = &event.message[..event.message.floor_char_boundary(LONGEST_MESSAGE)];
        let stem: String = about
            .name()
            .chars()
            .filter(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || *c == '-')
            .take(200)
            .collect();
        let name = format!(
            "{}.{:016x}",
            Some(stem.trim_matches('-')).filter(|stem| !stem.is_empty()).unwrap_or("event"),
            hash_of((reporter, reason, message))
        );
        let namespace = Some(about.namespace()).filter(|namespace| !namespace.is_empty());
        let key = ObjectKey::new(KindId::EVENT, namespace.unwrap_or("default"), name);
        let now = time::format(self.now());
        if !self.has_upstream() && self.get(&key).is_some() {
            let repeat = |event: &mut Object| {
                let count = event["count"].int() + 1;
                event.set("count", count);
                event.set("lastTimestamp", &now);
            };
            return self.update(&key, Subresource::None, source, repeat).map(drop);
        }
        let mut involved =
            map! { "apiVersion": &about["apiVersion"], "kind": &about["kind"], "name": &about.metadata()["name"] };
        involved.set_or_remove("namespace", namespace);
        involved.set_or_remove("uid", &about.metadata()["uid"]);
        let new = map! {
            "apiVersion": "v1",
            "count": 1,
            "firstTimestamp": &now,
            "involvedObject": involved,
            "kind": "Event",
            "lastTimestamp": &now,
            "message": message,
            "metadata": { "name": &key.name, "namespace": &key.namespace },
            "reason": reason,
            "reportingComponent": source,
            "source": { "component": source },
            "type": if event.is_warning { "Warning" } else { "Normal" },
        };
        if let Some(upstream) = &self.0.upstream {
            upstream.record(new);
            return Ok(());
        }
        self.create(KindId::EVENT, new, source)?;
        self.drop_oldest_events();
        Ok(())
    }

    fn drop_oldest_events(&self) {
        let all = Query::all(KindId::EVENT);
        if self.count(&all) <= MOST_EVENTS {
            return;
        }
        let mut events = self.list(&all);
        events.sort_by_cached_key(Object::version);
        for event in &events[..events.len() / 10] {
            drop(self.delete(&event.key(KindId::EVENT), DeleteOptions::default(), "events"));
        }
    }
}
