//! Setting and removing the entries of `status.conditions`. Every part that reports one does it here.

use jiff::Timestamp;

use super::{Map, Object, Value, time};

/// A condition with its two required fields. The caller adds `reason` and `message` where it has them.
pub fn new(name: &str, is_true: bool) -> Map {
    map! { "type": name, "status": if is_true { "True" } else { "False" } }
}

/// Puts `condition` in the place of the one of its type, or else last. Its `lastTransitionTime` becomes `now` only if
/// its status is a new one, so setting the same condition again changes nothing.
pub fn set(status: &mut Map, mut condition: Map, now: Timestamp) {
    let conditions = status.entry("conditions").list_mut();
    let held = conditions.iter_mut().find(|held| held["type"] == condition["type"]);
    match held.as_deref().filter(|held| held["status"] == condition["status"]) {
        Some(same) => condition.set_or_remove("lastTransitionTime", &same["lastTransitionTime"]),
        None => condition.set("lastTransitionTime", time::format(now)),
    }
    match held {
        Some(held) => *held = condition.into(),
        None => conditions.push(condition.into()),
    }
}

/// The list goes with its last entry.
pub fn remove(status: &mut Map, name: &str) {
    let others: Vec<Value> = status["conditions"].items().iter().filter(|held| held["type"] != name).cloned().collect();
    status.set_or_remove("conditions", Some(others).filter(|others| !others.is_empty()));
}

impl Object {
    /// As `condition::set`, in this object's status.
    pub fn set_condition(&mut self, condition: Map, now: Timestamp) {
        set(self.child("status"), condition, now);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_transition_time_moves_only_with_the_status_and_the_order_stays() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let mut status = Map::new();
        set(&mut status, map! { "type": "Ready", "status": "False", "reason": "Starting" }, at(1));
        set(&mut status, new("Other", true), at(2));
        set(&mut status, map! { "type": "Ready", "status": "False", "message": "still" }, at(3));
        let still = value!({ "type": "Ready", "status": "False", "message": "still", "lastTransitionTime": "1970-01-01T00:00:01Z" });
        assert_eq!(status["conditions"].items()[0], still);

        set(&mut status, new("Ready", true), at(4));
        remove(&mut status, "Other");
        let ready = value!([{ "type": "Ready", "status": "True", "lastTransitionTime": "1970-01-01T00:00:04Z" }]);
        assert_eq!(status["conditions"], ready);
        remove(&mut status, "Ready");
        assert!(status.is_empty());
    }
}
