//! Tells Events in the log, a plain line for each.

use foldhash::HashSet;
use jiff::{SignedDuration, Timestamp};
use tracing::Level;

use crate::object::{KindId, Object};
use crate::store::{Actor, Feed, Store};

/// Past this many Events of one type in a second, they are only counted.
const MOST_LINES: usize = 100;

pub struct Narrator {
    store: Store,
    feed: Feed,
    second_ends: Timestamp,
    lines: usize,
    warnings: usize,
    untold: usize,
    /// The kinds without effect of which the log has not yet told.
    inert: HashSet<KindId>,
}

impl Narrator {
    pub fn new(store: &Store) -> Self {
        let verbose = tracing::enabled!(Level::DEBUG);
        let kinds = store.kinds().stored().into_iter().filter(|kind| kind.is_inert && !store.is_remote());
        let inert: HashSet<_> = kinds.map(|kind| kind.id).collect();
        let told: HashSet<_> = inert.iter().copied().chain([KindId::EVENT]).collect();
        let feed = store.future_changes(move |change| verbose || told.contains(&change.key.kind));
        Self { store: store.clone(), feed, second_ends: Timestamp::MIN, lines: 0, warnings: 0, untold: 0, inert }
    }

    fn tell_event(&mut self, event: &Object) {
        let about = &event["involvedObject"];
        let (kind, name) = (about["kind"].str(), about["name"].str());
        let place = match about["namespace"].str() {
            "" | "default" => String::new(),
            namespace => format!(" in {namespace}"),
        };
        let (reason, message) = (event["reason"].str(), event["message"].str());
        // "Started" follows "Created" at once, or else a warning does. The node agent logs each exit itself, and a probe
        // that fails while its program starts is no news.
        let is_starting = reason == "Unhealthy" && event["type"] == "Normal";
        if kind == "Pod" && (matches!(reason, "Created" | "Exited") || is_starting) {
            return;
        }
        let is_warning = event["type"] == "Warning";
        let told = if is_warning { &mut self.warnings } else { &mut self.lines };
        *told += 1;
        if *told > MOST_LINES {
            self.untold += 1;
        } else if is_warning {
            tracing::warn!("{kind}/{name}{place}: {reason}: {message}");
        } else {
            tracing::info!("{kind}/{name}{place}: {message}");
        }
    }
}

impl Actor for Narrator {
    fn feed(&self) -> &Feed {
        &self.feed
    }

    fn step(&mut self) -> Option<Timestamp> {
        let now = self.store.now();
        if now >= self.second_ends {
            if self.untold > 0 {
                tracing::info!("and {} more Events; `setpoint get events` lists them", self.untold);
            }
            (self.lines, self.warnings, self.untold) = (0, 0, 0);
            self.second_ends = now + SignedDuration::from_secs(1);
        }
        for change in self.feed.drain() {
            if change.new.is_some() && self.inert.remove(&change.key.kind) {
                tracing::info!("{} is stored, but this kind has no effect in Setpoint", change.key);
            }
            match &change.new {
                _ if change.key.kind != KindId::EVENT => {
                    tracing::debug!("{} {} {}", change.writer, change.verb(), change.key)
                }
                // A repeat is told at its 2nd, 4th, 8th… time.
                Some(event) if event["count"].int().count_ones() <= 1 => self.tell_event(event),
                _ => {}
            }
        }
        (self.untold > 0).then_some(self.second_ends)
    }
}
