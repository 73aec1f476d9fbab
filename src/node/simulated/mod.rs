//! Nodes on paper: Pods become ready without running, and annotations decide what goes wrong. Depends on `store`.

mod addresses;
mod metrics;
mod nodes;
mod pods;
mod scenario;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use jiff::{SignedDuration, Timestamp};

use self::addresses::Addresses;
use crate::object::{Filter, KindId, Object, ObjectKey, Str};
use crate::store::{Actor, Change, Feed, Query, Reason, Store};

const WRITER: &str = "simulator";
/// On a Node or a Pod: what is to become of it.
const SIMULATE: &str = "setpoint.local/simulate";
const RETRY_AFTER: SignedDuration = SignedDuration::from_secs(1);

pub struct Simulator {
    store: Store,
    feed: Feed,
    /// The Nodes that are up, each with its address.
    running: HashMap<Str, Str>,
    /// The Nodes that users have declared, up or not.
    declared: HashSet<Str>,
    node_addresses: Addresses,
    pod_addresses: Addresses,
    timers: BTreeMap<Timestamp, BTreeSet<ObjectKey>>,
}

impl Simulator {
    pub fn new(store: &Store) -> Self {
        store.provide(KindId::POD_METRICS, Arc::new(metrics::OfPods));
        store.provide(KindId::NODE_METRICS, Arc::new(metrics::OfNodes));
        Self {
            store: store.clone(),
            feed: store.feed_where(matters),
            running: HashMap::default(),
            declared: HashSet::default(),
            // Both ranges are reserved, and lead nowhere.
            node_addresses: Addresses::new([198, 18, 0, 0], 15),
            pod_addresses: Addresses::new([100, 64, 0, 0], 10),
            timers: BTreeMap::from([(store.now(), BTreeSet::from([nodes::stand_in()]))]),
        }
    }

    fn observe(&mut self, change: &Change) {
        let (object, exists) = (change.object(), change.new.is_some());
        if change.key.kind == KindId::POD {
            return self.pod_addresses.note(&object["status"]["podIP"], exists);
        }
        self.node_addresses.note(nodes::address(object), exists);
        if exists && !nodes::is_stand_in(object) {
            self.declared.insert(change.key.name.clone());
        } else {
            self.declared.remove(&change.key.name);
        }
    }

    fn sync(&mut self, key: ObjectKey) {
        let outcome = match key.kind {
            KindId::NODE => self.sync_node(&key).map(|()| None),
            _ => self.store.get(&key).map_or(Ok(None), |pod| self.sync_pod(&key, &pod)),
        };
        let again = outcome.unwrap_or_else(|refusal| {
            tracing::debug!("{key} could not be simulated: {refusal}");
            (refusal.reason != Reason::NotFound).then(|| self.store.now() + RETRY_AFTER)
        });
        if let Some(time) = again {
            self.timers.entry(time).or_default().insert(key);
        }
    }
}

impl Actor for Simulator {
    fn feed(&self) -> &Feed {
        &self.feed
    }

    fn step(&mut self) -> Option<Timestamp> {
        let mut due = Vec::new();
        // All addresses in use must be known before any is given out.
        for change in self.feed.drain() {
            self.observe(&change);
            if change.key.kind == KindId::NODE {
                due.extend([change.key.clone(), nodes::stand_in()]);
            } else if change.new.is_some() {
                due.push(change.key.clone());
            }
        }
        while let Some(timer) = self.timers.first_entry().filter(|timer| *timer.key() <= self.store.now()) {
            due.extend(timer.remove());
        }
        due.sort_by_key(|key| key.kind != KindId::NODE);
        due.into_iter().for_each(|key| self.sync(key));
        self.timers.keys().next().copied()
    }
}

fn matters(change: &Change) -> bool {
    match change.key.kind {
        KindId::NODE => true,
        KindId::POD => {
            change.new.as_ref().is_none_or(|pod| change.writer != WRITER && !pod["spec"]["nodeName"].is_empty())
        }
        _ => false,
    }
}

fn pods_on(node: &str, store: &Store) -> Vec<Object> {
    let there = Filter::from_map(&map! { "spec.nodeName": node }).expect("the path is written here");
    store.list(&Query::all(KindId::POD).filtered(there))
}
