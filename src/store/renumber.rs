//! Moves a state to another range of addresses, before anything runs on it.

use std::net::Ipv4Addr;
use std::sync::Arc;

use ipnet::Ipv4Net;

use super::change::Change;
use super::disk::{Batch, Snapshot};
use super::identity::{NOTES, Network};
use crate::object::{KindId, Map, Str, Value};

/// Where Setpoint writes addresses. What users have written elsewhere is theirs.
const PLACES: [(KindId, &str); 6] = [
    (KindId::SERVICE, "spec"),
    (KindId::SERVICE, "status"),
    (KindId::POD, "status"),
    (KindId::NODE, "spec"),
    (KindId::ENDPOINTS, "subsets"),
    (KindId::ENDPOINT_SLICE, "endpoints"),
];

impl Snapshot {
    /// `None` for a new state.
    pub fn network(&self) -> Option<Network> {
        Network::saved(|key| self.note(NOTES, key)?.as_str())
    }

    /// Gives each Service and Pod the same place in `new` that it has now. Returns what has to be saved.
    pub(super) fn renumber(&mut self, new: Network) -> Batch {
        let (mut batch, old) = (Batch::default(), self.network().unwrap_or(new));
        for (row, kind, object) in &mut self.objects {
            let before = object.clone();
            for (_, field) in PLACES.iter().filter(|(of, field)| of == kind && before.contains(field)) {
                object.set(*field, moved(&before[*field], [(old.pods, new.pods), (old.services, new.services)]));
            }
            if *object != before {
                self.version += 1;
                object.metadata_mut().set("resourceVersion", Str::unique(&self.version.to_string()));
                batch.changes.push(Arc::new(Change::arrival(self.version, object.key(*kind), object.clone(), *row)));
            }
        }
        for (key, range) in new.as_notes() {
            self.notes.retain(|note| !(note.0 == NOTES && note.1 == key));
            self.notes.push((NOTES.into(), key.into(), range.as_str().into()));
            batch.notes.push((NOTES.into(), key.into(), Some(range.into())));
        }
        Batch { version: self.version, ..batch }
    }
}

/// `ranges` are pairs of an old range and its new one.
fn moved(value: &Value, ranges: [(Ipv4Net, Ipv4Net); 2]) -> Value {
    let in_new_range = |text: &str| {
        // A Node has a part of the range, such as `127.9.1.0/24`.
        let (address, length) = text.split_at(text.find('/').unwrap_or(text.len()));
        let address: Ipv4Addr = address.parse().ok()?;
        let (old, new) = ranges.iter().find(|(old, _)| old.contains(&address))?;
        Some(format!("{}{length}", new.network() | (address & old.hostmask())))
    };
    match value {
        Value::Str(text) => in_new_range(text).map_or_else(|| value.clone(), Into::into),
        Value::List(items) => items.iter().map(|item| moved(item, ranges)).collect(),
        Value::Map(map) => map.iter().map(|(key, inner)| (key, moved(inner, ranges))).collect::<Map>().into(),
        _ => value.clone(),
    }
}
