//! The time, passed in so that tests can own it.

use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::Mutex;

#[derive(Clone, Default)]
pub enum Clock {
    #[default]
    System,
    /// Stands still until it is set.
    Virtual(Arc<Mutex<Timestamp>>),
}

impl Clock {
    pub fn starting_at(time: Timestamp) -> Self {
        Self::Virtual(Arc::new(Mutex::new(time)))
    }

    pub fn now(&self) -> Timestamp {
        match self {
            Self::System => Timestamp::now(),
            Self::Virtual(time) => *time.lock(),
        }
    }

    /// Moves a virtual clock. The system's clock is not ours to set.
    pub fn set(&self, to: Timestamp) {
        if let Self::Virtual(time) = self {
            *time.lock() = to;
        }
    }
}
