//! One committed change to one object.

use crate::object::{Object, ObjectKey, Str};

#[derive(Debug)]
pub struct Change {
    /// The store's version after it.
    pub version: u64,
    pub key: ObjectKey,
    /// `None` if the object is new.
    pub old: Option<Object>,
    /// `None` if the object is gone.
    pub new: Option<Object>,
    /// A controller's name, a client's field manager, and so on.
    pub writer: Str,
    /// As in `Write`.
    pub depth: u32,
    /// The object's place on disk.
    pub(super) row: u64,
    /// About the object's size, by which queues of changes are bounded. Zero if this process did not write it.
    pub(super) bytes: usize,
}

impl Change {
    /// Presents an object that is already there as if it had just been created.
    pub(super) fn arrival(version: u64, key: ObjectKey, object: Object, row: u64) -> Self {
        Self { version, key, old: None, new: Some(object), writer: "".into(), depth: 0, row, bytes: 0 }
    }

    pub fn verb(&self) -> &'static str {
        match (&self.old, &self.new) {
            (None, _) => "created",
            (_, None) => "removed",
            _ => "changed",
        }
    }

    /// The object as it is now, or as it last was.
    pub fn object(&self) -> &Object {
        self.new.as_ref().or(self.old.as_ref()).expect("a change has at least one side")
    }

    /// The old object under this change's version, which is how a watch reports that it has left.
    pub fn departed(&self) -> Object {
        let mut object = self.old.as_ref().unwrap_or(self.object()).clone();
        object.metadata_mut().set("resourceVersion", Str::unique(itoa::Buffer::new().format(self.version)));
        object
    }
}
