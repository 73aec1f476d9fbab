//! One controller's standing with one object.

use std::collections::VecDeque;
use std::fmt;

use jiff::Timestamp;

use super::loops::Suspicion;
use crate::object::{ObjectKey, Str};
use crate::script::pass::Memory;
use crate::script::{ScriptError, WriteLog};
use crate::store::{Change, InterestId};

pub type TaskId = u32;
pub type ControllerId = usize;

const TRAIL_LENGTH: usize = 5;

/// What woke a pass; of several things, the first.
#[derive(Clone, Debug)]
pub enum Cause {
    Start,
    Reload,
    Timer,
    Retry,
    Change { verb: &'static str, key: ObjectKey, writer: Str },
}

impl Cause {
    pub fn of(change: &Change) -> Self {
        Self::Change { verb: change.verb(), key: change.key.clone(), writer: change.writer.clone() }
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Start => f.write_str("the controller started"),
            Self::Reload => f.write_str("the script was saved"),
            Self::Timer => f.write_str("its timer"),
            Self::Retry => f.write_str("a retry"),
            Self::Change { verb, key, writer } => write!(f, "{writer} {verb} {key}"),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Stage {
    /// Until a change or its timer.
    Asleep,
    /// Woken, but made to wait for its turn.
    Held,
    Queued,
    Running,
}

/// The changes that have come since the last pass began.
pub struct Wakening {
    pub cause: Cause,
    /// The least among them: one change from outside shows that this is no closed loop.
    pub depth: u32,
    pub by_others: bool,
}

#[derive(Clone)]
pub struct Record {
    pub at: Timestamp,
    pub cause: Cause,
    pub write_log: WriteLog,
    pub error: Option<String>,
}

/// What few tasks need, kept apart because there is a task for every Pod.
#[derive(Default)]
pub struct Extra {
    pub memory: Memory,
    /// The last passes that wrote or failed, oldest first.
    pub trail: VecDeque<Record>,
    /// Passes in a row that did not come to their end.
    pub setbacks: u32,
    pub error: Option<Box<ScriptError>>,
    pub suspicion: Suspicion,
}

impl Extra {
    pub fn remember(&mut self, record: Record) {
        if self.trail.len() == TRAIL_LENGTH {
            self.trail.pop_front();
        }
        self.trail.reserve_exact(1);
        self.trail.push_back(record);
    }
}

pub struct Task {
    pub controller: ControllerId,
    pub key: ObjectKey,
    pub stage: Stage,
    pub woken: Option<Box<Wakening>>,
    pub timer: Option<Timestamp>,
    /// Its next pass starts no sooner.
    pub free_at: Timestamp,
    /// The store's version as its last pass began, which has therefore seen all changes up to that.
    pub seen: u64,
    pub reads: Vec<InterestId>,
    pub last: Option<(Timestamp, Cause)>,
    pub extra: Option<Box<Extra>>,
    /// Its object went while it was queued or running.
    pub is_orphaned: bool,
}

impl Task {
    pub fn new(controller: ControllerId, key: ObjectKey) -> Self {
        Self {
            controller,
            key,
            stage: Stage::Asleep,
            woken: None,
            timer: None,
            free_at: Timestamp::UNIX_EPOCH,
            seen: 0,
            reads: Vec::new(),
            last: None,
            extra: None,
            is_orphaned: false,
        }
    }

    pub fn extra_mut(&mut self) -> &mut Extra {
        self.extra.get_or_insert_default()
    }

    pub fn error(&self) -> Option<&ScriptError> {
        self.extra.as_ref()?.error.as_deref()
    }

    /// Why it is throttled, if it is.
    pub fn loop_warning(&self) -> Option<&str> {
        self.extra.as_ref()?.suspicion.warning.as_deref()
    }
}
