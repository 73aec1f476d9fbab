//! A task: what the queue knows about one controller and one object.

use std::collections::VecDeque;
use std::fmt;

use jiff::Timestamp;

use super::loops::LoopDetector;
use crate::object::{ObjectKey, Str};
use crate::script::pass::Memory;
use crate::script::{ScriptError, WriteLog};
use crate::store::{Change, InterestId};

pub type TaskId = u32;
pub type ControllerId = usize;

const HISTORY_LENGTH: usize = 5;

/// What woke a pass; of several things, the first.
#[derive(Clone, Debug)]
pub enum Cause {
    Start,
    Reload,
    Rules,
    /// Another pass has started or stopped failing.
    Failures,
    Outside(Str),
    Timer,
    Retry,
    Change {
        verb: &'static str,
        key: ObjectKey,
        writer: Str,
    },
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
            Self::Rules => f.write_str("the rules changed"),
            Self::Failures => f.write_str("another pass started or stopped failing"),
            Self::Outside(what) => f.write_str(what),
            Self::Timer => f.write_str("its timer"),
            Self::Retry => f.write_str("a retry"),
            Self::Change { verb, key, writer } => write!(f, "{writer} {verb} {key}"),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Stage {
    /// Waits for a change or its timer.
    Idle,
    /// Woken, but may not run before `not_before`.
    Delayed,
    /// In its controller's `ready` list.
    Queued,
    Running,
}

/// The changes that have come since the last pass began.
pub struct Trigger {
    pub cause: Cause,
    /// The least `Change::depth` among them: one change from outside shows that this is no closed loop.
    pub depth: u32,
    /// Whether any of them was another's write, a timer or a restart.
    pub by_others: bool,
}

#[derive(Clone)]
pub struct PassRecord {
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
    pub history: VecDeque<PassRecord>,
    /// Passes in a row that failed or met a conflict. The back-off doubles with each.
    pub failures: u32,
    /// Why the last pass failed.
    pub error: Option<Box<ScriptError>>,
    pub loop_detector: LoopDetector,
}

impl Extra {
    pub fn remember(&mut self, record: PassRecord) {
        if self.history.len() == HISTORY_LENGTH {
            self.history.pop_front();
        }
        self.history.reserve_exact(1);
        self.history.push_back(record);
    }
}

pub struct Task {
    pub controller: ControllerId,
    pub key: ObjectKey,
    pub stage: Stage,
    /// Set while a pass is owed: from the first change after its last pass began, until the next begins.
    pub trigger: Option<Box<Trigger>>,
    /// When it is next looked at. `Queue::timers` has the same time.
    pub timer: Option<Timestamp>,
    /// Its next pass starts no sooner, because of pacing or a loop.
    pub not_before: Timestamp,
    /// The store's version as its last pass began, which has therefore seen all changes up to that.
    pub seen_version: u64,
    /// The `Trigger::depth` of that pass.
    pub depth: u32,
    /// The subscriptions of its last pass, sorted.
    pub reads: Vec<InterestId>,
    /// When its last pass ended, and what had woken it.
    pub last: Option<(Timestamp, Cause)>,
    pub extra: Option<Box<Extra>>,
    /// Its object was deleted while it was queued or running. It is removed when that turn ends.
    pub is_gone: bool,
}

impl Task {
    pub fn new(controller: ControllerId, key: ObjectKey) -> Self {
        Self {
            controller,
            key,
            stage: Stage::Idle,
            trigger: None,
            timer: None,
            not_before: Timestamp::UNIX_EPOCH,
            seen_version: 0,
            depth: 0,
            reads: Vec::new(),
            last: None,
            extra: None,
            is_gone: false,
        }
    }

    pub fn extra_mut(&mut self) -> &mut Extra {
        self.extra.get_or_insert_default()
    }

    pub fn error(&self) -> Option<&ScriptError> {
        self.extra.as_ref()?.error.as_deref()
    }

    pub fn is_failing(&self) -> bool {
        self.error().is_some() || self.loop_warning().is_some()
    }

    /// Why it is throttled, if it is.
    pub fn loop_warning(&self) -> Option<&str> {
        self.extra.as_ref()?.loop_detector.warning.as_deref()
    }
}
