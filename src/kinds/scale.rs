//! The `scale` subresource.

use super::check::Cursor;
use crate::object::{Object, Selector, Value};

/// Where a kind keeps what a Scale shows, as paths with dots.
pub struct Scaling {
    pub wanted: String,
    pub current: String,
    pub selector: String,
}

fn steps(path: &str) -> Vec<&str> {
    path.split('.').collect()
}

impl Scaling {
    pub fn of_workloads() -> Self {
        Self { wanted: "spec.replicas".into(), current: "status.replicas".into(), selector: "spec.selector".into() }
    }

    pub fn of(&self, object: &Object) -> Object {
        let selector = match object.at(&steps(&self.selector)) {
            Value::Str(text) => text.to_string(),
            labels if object["kind"] == "ReplicationController" => Selector::from_labels(labels).to_string(),
            selector => Selector::from_value(selector).map(|selector| selector.to_string()).unwrap_or_default(),
        };
        let mut scale = map! {
            "apiVersion": "autoscaling/v1",
            "kind": "Scale",
            "spec": {},
            "status": { "replicas": object.at(&steps(&self.current)).int() },
        };
        for field in ["name", "namespace", "uid", "resourceVersion", "creationTimestamp"] {
            scale.set_at(&["metadata", field], &object.metadata()[field]);
        }
        scale.set_at(&["spec", "replicas"], object.at(&steps(&self.wanted)).as_int().filter(|replicas| *replicas != 0));
        scale.set_at(&["status", "selector"], Some(selector).filter(|selector| !selector.is_empty()));
        scale.into()
    }

    pub fn set(&self, object: &mut Object, replicas: i64) {
        object.set_at(&steps(&self.wanted), replicas);
    }

    pub fn validate(&self, object: &Cursor) {
        for replicas in [&self.wanted, &self.current].into_iter().filter_map(|path| object.given(path)) {
            replicas.ensure(replicas.as_int().is_some(), "must be a whole number").within(0..=i32::MAX.into());
        }
    }
}
