//! Reporting Events. A repeat gets the name of the first, so that it is counted, and no one object can cause a flood.

use dashmap::DashMap;

use super::Store;
use crate::object::{KindId, Map, Object, ObjectKey, hash_of, time};

/// Each source may record this many Events of one type about one object at once, and one more every `REFILL_SECONDS`.
const BURST: i64 = 25;
const REFILL_SECONDS: i64 = 10;
/// Past this many reporters, all start with a full allowance again.
const MOST_REPORTERS: usize = 5_000;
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

/// A token bucket for each recent reporter, kept as the second at which it is full again. Every worker records Events,
/// so the map is sharded.
#[derive(Default)]
pub(super) struct RateLimiter(DashMap<u64, i64>);

impl RateLimiter {
    fn allows(&self, reporter: u64, now: i64) -> bool {
        if self.0.len() >= MOST_REPORTERS {
            self.0.clear();
        }
        let mut full_at = self.0.entry(reporter).or_insert(now);
        let owed = (*full_at - now).clamp(0, BURST * REFILL_SECONDS);
        let allowed = owed <= (BURST - 1) * REFILL_SECONDS;
        *full_at = now + owed + if allowed { REFILL_SECONDS } else { 0 };
        allowed
    }
}

impl Store {
    /// An Event is a courtesy: one that can't be stored is dropped.
    pub fn record(&self, event: Event) {
        let reporter = hash_of((event.about.uid(), event.about.name(), event.source, event.is_warning));
        if self.0.event_limiter.allows(reporter, self.now().as_second())
            && let Err(refusal) = self.0.writer.record(self, self.event_object(&event, reporter))
        {
            tracing::debug!("an Event was dropped: {refusal}");
        }
    }

    fn event_object(&self, event: &Event, reporter: u64) -> Map {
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
        let mut involved =
            map! { "apiVersion": &about["apiVersion"], "kind": &about["kind"], "name": &about.metadata()["name"] };
        involved.set_or_remove("namespace", namespace);
        involved.set_or_remove("uid", &about.metadata()["uid"]);
        map! {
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
        }
    }
}
