//! What is kept of the sub-passes of `each`: the calls of a script's function, one for each object of a list.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use foldhash::HashMap;
use jiff::Timestamp;

use super::results::ResultTable;
use crate::object::{ObjectKey, Value};
use crate::store::Query;

/// Stands for a `Series` in the queue's subscriptions.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SeriesId(u64);

/// All that a call of `each` depends on besides its reads. A call with the same one takes up the same `Series`.
#[derive(PartialEq, Eq, Hash)]
pub struct Signature {
    /// Rhai names a closure by a hash of its code.
    pub function: String,
    /// The values of the variables that it captures.
    pub captured: Vec<Value>,
    /// Each with the revision of its kind.
    pub queries: Vec<(Query, i64)>,
    /// A hash of the script, and of what `children` and `ensure` take from the controller's object.
    pub subject: u64,
}

/// The sub-passes of one call of `each`, from pass to pass.
pub struct Series {
    pub id: SeriesId,
    pub table: Arc<ResultTable>,
    /// The objects whose sub-passes are to run, whether or not anything changes.
    pub due: BTreeSet<ObjectKey>,
    /// For those that have any.
    pub claims: HashMap<ObjectKey, Claims>,
    /// The time at its last use, by which a clock that was set back is noticed.
    pub last_used: Timestamp,
    /// Whether the running pass has used it.
    pub is_used: bool,
}

/// What a sub-pass has asked of its pass, and goes on asking of later ones in which it doesn't run.
pub struct Claims {
    pub timer: Option<Timestamp>,
    /// It has passed these to `ensure`.
    pub children: Vec<ObjectKey>,
}

impl Series {
    pub fn new(now: Timestamp) -> Self {
        static MADE: AtomicU64 = AtomicU64::new(0);
        Self {
            id: SeriesId(MADE.fetch_add(1, Ordering::Relaxed)),
            table: Arc::default(),
            due: BTreeSet::new(),
            claims: HashMap::default(),
            last_used: now,
            is_used: false,
        }
    }
}

/// Whom a read is put down to: an object's sub-pass, or with no object the list that the series goes through.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SubPassId {
    pub series: SeriesId,
    pub object: Option<ObjectKey>,
}
