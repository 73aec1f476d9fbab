//! The Events that the agent records about a Pod.

use foldhash::HashSet;
use parking_lot::Mutex;

use crate::object::Object;
use crate::store::{Event, Store};

/// The name under which the agent writes and reports, which is the one that clients know.
pub const WRITER: &str = "kubelet";

/// One for each Pod.
pub struct Recorder {
    store: Store,
    /// The messages that `warn_once` has recorded.
    warned: Mutex<HashSet<String>>,
}

impl Recorder {
    pub fn new(store: &Store) -> Self {
        Self { store: store.clone(), warned: Mutex::default() }
    }

    pub fn normal(&self, about: &Object, reason: &str, message: &str) {
        self.store.record(Event { about, is_warning: false, reason, message, source: WRITER });
    }

    pub fn warn(&self, about: &Object, reason: &str, message: &str) {
        self.store.record(Event { about, is_warning: true, reason, message, source: WRITER });
    }

    /// For what stays true as long as the Pod lives, and would otherwise be repeated at each restart.
    pub fn warn_once(&self, about: &Object, reason: &str, message: &str) {
        if self.warned.lock().insert(message.to_owned()) {
            self.warn(about, reason, message);
        }
    }
}
