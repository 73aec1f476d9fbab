//! What a test says must always hold. Each is checked on the store as it was after each write.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use rhai::FnPtr;

use super::run::TestRun;
use crate::object::{Diagnostic, KindId, Object, Value};
use crate::sandbox::SandboxError;
use crate::sandbox::injector::FaultInjector;
use crate::script::limits::Halt;
use crate::script::pass::Interceptor;
use crate::script::value::ScriptResult;
use crate::script::{Effect, Line, Permit};
use crate::store::{Query, Reason, Refusal, Store, Write, Written};

pub struct Invariant {
    holds: FnPtr,
    /// What to report if it doesn't.
    breach: Diagnostic,
    /// The version up to which it has been checked.
    checked: Cell<u64>,
    /// The kinds that it read last time. A write to any other can't change its answer.
    kinds: RefCell<Option<Vec<KindId>>>,
    is_stale: Cell<bool>,
}

impl Invariant {
    pub fn new(holds: FnPtr, breach: Diagnostic, version: u64) -> Self {
        Self { holds, breach, checked: version.into(), kinds: None.into(), is_stale: false.into() }
    }

    /// Has it checked again, since something outside the store may have changed.
    pub fn mark_stale(&self) {
        self.is_stale.set(true);
    }

    fn depends_on(&self, kind: KindId) -> bool {
        self.kinds.borrow().as_ref().is_none_or(|kinds| kinds.is_empty() || kinds.contains(&kind))
    }
}

impl TestRun {
    pub fn check_invariants(&self) -> Result<(), SandboxError> {
        let (invariants, latest) = (self.invariants.borrow().clone(), self.store.version());
        let Some(oldest) = invariants.iter().map(|invariant| invariant.checked.get()).min() else { return Ok(()) };
        let changes = self.injector.history.borrow_mut().changes_after(oldest);
        for change in changes {
            let is_due = |it: &&Rc<Invariant>| it.checked.get() < change.version && it.depends_on(change.key.kind);
            invariants.iter().filter(is_due).try_for_each(|invariant| self.check(invariant, change.version))?;
        }
        for invariant in &invariants {
            invariant.checked.set(latest);
            if invariant.is_stale.take() {
                self.check(invariant, latest)?;
            }
        }
        Ok(())
    }

    fn check(&self, invariant: &Invariant, version: u64) -> Result<(), SandboxError> {
        let past = Rc::new(AtVersion { injector: self.injector.clone(), version, kinds: RefCell::default() });
        let answer = self.call(past.clone(), &invariant.holds, Vec::new());
        invariant.kinds.replace(Some(past.kinds.take()));
        let error = match answer.map(|answer| answer.as_bool()) {
            Ok(Ok(true)) => return Ok(()),
            Ok(Ok(false)) => invariant.breach.clone(),
            Ok(Err(other)) => invariant.breach.clone().note(format!("it must give true or false, but gave {other}")),
            Err(error) => error.diagnostic.note("in an invariant, which is checked after every write"),
        };
        self.story_end.set(version);
        Err(error.into())
    }
}

/// Shows the store as it was at one version.
struct AtVersion {
    injector: Rc<FaultInjector>,
    version: u64,
    kinds: RefCell<Vec<KindId>>,
}

impl Interceptor for AtVersion {
    fn is_current(&self) -> bool {
        false
    }

    fn list(&self, _: &Store, query: &Query) -> Vec<Object> {
        self.kinds.borrow_mut().push(query.kind);
        self.injector.history.borrow_mut().list_at(query, self.version, |_| false)
    }

    fn write(&self, _: &Store, _: Write, _: Option<&Line>) -> Result<Result<Written, Refusal>, Halt> {
        Ok(Err(Refusal::new(Reason::Forbidden, "an invariant can only read")))
    }

    fn perform(&self, effect: &Effect, permit: Option<&Permit>) -> ScriptResult<Value> {
        self.injector.perform(effect, permit)
    }

    fn print(&self, text: &str) {
        self.injector.print(text);
    }
}
