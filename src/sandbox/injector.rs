//! What stands between a sandbox's controllers and everything else. It keeps the history, and lets the faults in.

use std::cell::{Cell, RefCell};
use std::path::PathBuf;
use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;

use super::faults::{Faults, WriteFault};
use super::history::History;
use crate::object::{KindId, Object, ObjectKey, Str, Value};
use crate::reconcile::Reconciler;
use crate::script::limits::Halt;
use crate::script::pass::Interceptor;
use crate::script::value::ScriptResult;
use crate::script::{Effect, Line, Permit};
use crate::sensors::{Reader, Topic};
use crate::store::{Query, Reason, Refusal, Store, Write, Written};

pub const REFUSED: &str = "the test refused this write, as a fault";

type Outside = Box<dyn Fn(&Effect, Option<&Permit>) -> ScriptResult<Value>>;

/// What controllers, rules and the test have printed. Clones share it.
#[derive(Clone, Default)]
pub struct Printed(Arc<Mutex<Vec<String>>>);

impl Printed {
    pub fn add(&self, text: &str) {
        const MOST_LINES: usize = 200;
        let mut lines = self.0.lock();
        if lines.len() < MOST_LINES {
            lines.push(text.into());
        }
    }

    pub fn take(&self) -> Vec<String> {
        std::mem::take(&mut self.0.lock())
    }
}

/// What has happened in a test's made-up world, and has not woken its passes yet.
pub enum News {
    /// With the pass that has written or removed it.
    File(PathBuf, Option<Reader>),
    Output(Str),
}

impl News {
    pub fn tell(&self, reconciler: &Reconciler) {
        match self {
            Self::File(path, author) => reconciler.tell_where(
                |topic| topic.covers(path),
                &format!("{} changed", path.display()),
                author.as_ref(),
            ),
            Self::Output(program) => {
                let is_its = |topic: &Topic| matches!(topic, Topic::Program(_, followed, _) if followed == program);
                reconciler.tell_where(is_its, &format!("{program} wrote a line"), None)
            }
        }
    }
}

pub struct FaultInjector {
    pub store: Store,
    pub history: RefCell<History>,
    pub faults: RefCell<Option<Faults>>,
    /// How many writes controllers have tried.
    pub writes: Cell<usize>,
    pub printed: Printed,
    pub news: RefCell<Vec<News>>,
    /// Stands in for every effect.
    outside: Outside,
    /// The one whose pass is running.
    controller: RefCell<Str>,
    /// Whether that pass has met a fault.
    met_fault: Cell<bool>,
    /// As on a cluster, each kind has a cache that may lag but never goes back. All catch up when work stops.
    seen: RefCell<HashMap<KindId, u64>>,
    /// The store's version when work last stopped.
    idle_at: Cell<u64>,
}

impl FaultInjector {
    pub fn new(store: &Store, outside: impl Fn(&Effect, Option<&Permit>) -> ScriptResult<Value> + 'static) -> Self {
        Self {
            store: store.clone(),
            history: History::begin(store).into(),
            faults: None.into(),
            writes: 0.into(),
            printed: Printed::default(),
            news: RefCell::default(),
            outside: Box::new(outside),
            controller: RefCell::default(),
            met_fault: false.into(),
            seen: RefCell::default(),
            idle_at: store.version().into(),
        }
    }

    pub fn begin_pass(&self, controller: &Str, subject: &ObjectKey) {
        self.controller.replace(controller.clone());
        self.seen.borrow_mut().insert(subject.kind, self.store.version());
    }

    /// Returns whether a fault kept the pass from doing all that it would have.
    pub fn end_pass(&self) -> bool {
        self.met_fault.take()
    }

    pub fn note_idle(&self) {
        self.history.borrow_mut().catch_up(None);
        self.idle_at.set(self.store.version());
    }

    /// A write that no fault touches.
    pub fn commit(&self, write: Write, line: Option<&Line>) -> Result<Written, Refusal> {
        let mut history = self.history.borrow_mut();
        history.catch_up(None);
        let outcome = self.store.write(write);
        history.catch_up(line);
        outcome
    }

    fn note_fault(&self, how: String) {
        self.met_fault.set(true);
        self.history.borrow_mut().remark(format!("FAULT: {how}"));
    }
}

impl Interceptor for FaultInjector {
    fn is_current(&self) -> bool {
        self.faults.borrow().is_none()
    }

    fn list(&self, store: &Store, query: &Query) -> Vec<Object> {
        let current = store.list(query);
        let mut faults = self.faults.borrow_mut();
        let Some(faults) = faults.as_mut() else { return current };
        let mut seen = self.seen.borrow_mut();
        let seen = seen.entry(query.kind).or_default();
        *seen = faults.version_read(self.idle_at.get().max(*seen), store.version());
        if *seen == store.version() {
            return current;
        }
        // Controllers share one cache, and it holds whatever they wrote.
        let is_scripts = |change: &crate::store::Change| change.depth > 0 && change.writer != super::testing::WRITER;
        let stale = self.history.borrow_mut().list_at(query, *seen, is_scripts);
        if stale != current {
            self.note_fault(format!("{} read an old state of {query}", self.controller.borrow()));
        }
        stale
    }

    fn write(&self, _: &Store, write: Write, line: Option<&Line>) -> Result<Result<Written, Refusal>, Halt> {
        self.writes.set(self.writes.get() + 1);
        let Some(fault) = self.faults.borrow_mut().as_mut().and_then(Faults::of_write) else {
            return Ok(self.commit(write, line));
        };
        let object =
            if write.key.name.is_empty() { format!("a new {}", write.key.kind) } else { write.key.to_string() };
        let place = line.map(|line| format!(" ({line})")).unwrap_or_default();
        let what = format!("{}'s write to {object}{place}", write.writer);
        match fault {
            WriteFault::Refusal => {
                self.note_fault(format!("{what} was refused"));
                return Ok(Err(Refusal::new(Reason::ServiceUnavailable, REFUSED)));
            }
            WriteFault::CrashBefore => self.note_fault(format!("a crash and a restart, just before {what}")),
            WriteFault::CrashAfter => {
                drop(self.commit(write, line));
                self.note_fault(format!("a crash and a restart, just after {what}"));
            }
        }
        Err(Halt::Crash)
    }

    fn perform(&self, effect: &Effect, permit: Option<&Permit>) -> ScriptResult<Value> {
        (self.outside)(effect, permit)
    }

    fn print(&self, text: &str) {
        self.printed.add(text);
    }
}
