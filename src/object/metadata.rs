//! A whole object: a map that has `metadata`.

use std::fmt;
use std::ops::{Deref, DerefMut};

use super::{KindId, Map, ObjectKey, Value};

/// Stands in for an ownerReference, which can't reach out of its namespace. Its value is the owner's uid.
pub const OWNER_LABEL: &str = "setpoint.local/owner";
/// Names the file that an object comes from.
pub const FILE_ANNOTATION: &str = "setpoint.local/file";

#[derive(Clone, Default, PartialEq, Eq)]
pub struct Object(pub Map);

impl Object {
    pub fn metadata(&self) -> &Value {
        &self["metadata"]
    }

    pub fn metadata_mut(&mut self) -> &mut Map {
        self.child("metadata")
    }

    pub fn name(&self) -> &str {
        self.metadata()["name"].str()
    }

    pub fn namespace(&self) -> &str {
        self.metadata()["namespace"].str()
    }

    pub fn uid(&self) -> &str {
        self.metadata()["uid"].str()
    }

    pub fn key(&self, kind: KindId) -> ObjectKey {
        let metadata = self.metadata();
        ObjectKey { kind, namespace: metadata["namespace"].text(), name: metadata["name"].text() }
    }

    /// The resourceVersion, or 0 if there is none.
    pub fn version(&self) -> u64 {
        self.metadata()["resourceVersion"].str().parse().unwrap_or(0)
    }

    pub fn generation(&self) -> i64 {
        self.metadata()["generation"].int()
    }

    pub fn labels(&self) -> &Value {
        &self.metadata()["labels"]
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.metadata()["annotations"][key].as_str()
    }

    pub fn finalizers(&self) -> &[Value] {
        self.metadata()["finalizers"].items()
    }

    pub fn has_finalizer(&self, name: &str) -> bool {
        self.finalizers().iter().any(|held| held == name)
    }

    pub fn owners(&self) -> &[Value] {
        self.metadata()["ownerReferences"].items()
    }

    /// The reference to the one owner that controls this object.
    pub fn controller(&self) -> Option<&Value> {
        self.owners().iter().find(|owner| owner["controller"].is_true())
    }

    pub fn is_terminating(&self) -> bool {
        !self.metadata()["deletionTimestamp"].is_null()
    }

    /// The entry of `status.conditions` with this type, or null.
    pub fn condition(&self, name: &str) -> &Value {
        self["status"]["conditions"].item_with("type", name)
    }

    pub fn condition_is_true(&self, name: &str) -> bool {
        self.condition(name)["status"] == "True"
    }
}

impl Deref for Object {
    type Target = Map;

    fn deref(&self) -> &Map {
        &self.0
    }
}

impl DerefMut for Object {
    fn deref_mut(&mut self) -> &mut Map {
        &mut self.0
    }
}

impl From<Map> for Object {
    fn from(map: Map) -> Self {
        Self(map)
    }
}

impl From<Object> for Map {
    fn from(object: Object) -> Self {
        object.0
    }
}

impl From<Object> for Value {
    fn from(object: Object) -> Self {
        Self::Map(object.0)
    }
}

impl fmt::Debug for Object {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}
