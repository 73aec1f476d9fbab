//! Objects that the writer has lately confirmed to be gone. A uid is never given out again, so asking once is enough,
//! where each of a deleted owner's thousand dependents would otherwise send a request of its own.

use std::collections::VecDeque;

use parking_lot::Mutex;

use super::Store;
use crate::object::{ObjectKey, Uid};

const MOST_REMEMBERED: usize = 256;

/// The latest first.
#[derive(Default)]
pub struct Absent(Mutex<VecDeque<(ObjectKey, Uid)>>);

impl Store {
    pub fn note_absent(&self, key: ObjectKey, uid: Uid) {
        let mut absent = self.0.absent.0.lock();
        absent.truncate(MOST_REMEMBERED - 1);
        absent.push_front((key, uid));
    }

    pub fn is_known_absent(&self, key: &ObjectKey, uid: &Uid) -> bool {
        self.0.absent.0.lock().iter().any(|known| known.0 == *key && known.1 == *uid)
    }
}
