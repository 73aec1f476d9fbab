//! One run of one controller on one object: what the host's functions work on, and the steps around `reconcile`.

use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use jiff::Timestamp;

use super::Script;
use super::controls::Wake;
use super::error::{Blame, ScriptError};
use super::host::{self, Effect};
use super::limits::{self, Halt};
use super::secrets::Secrets;
use super::value::ScriptResult;
use super::write_log::{Line, WriteLog};
use crate::kinds::Kind;
use crate::object::{Diagnostic, Object, ObjectKey, Str, Value};
use crate::store::{Query, Refusal, Store, Write, Written};

/// Whoever runs the pass hears of its reads as it goes.
pub trait Tracker {
    /// Called before the read, so that no change slips between the two.
    fn subscribe(&self, query: &Query, wake: &Wake);
}

/// What a test or a plan puts between a script and everything else.
pub trait World {
    /// Whether reads see the store as it is. If so, they may go around `list`.
    fn is_current(&self) -> bool;

    fn list(&self, store: &Store, query: &Query) -> Vec<Object>;

    /// An error stands for a crash.
    fn write(&self, store: &Store, write: Write, line: Option<&Line>) -> Result<Result<Written, Refusal>, Halt>;

    fn perform(&self, effect: &Effect) -> ScriptResult<Value>;

    fn print(&self, text: &str);
}

/// What is kept for an object between passes. It may be lost at any time.
#[derive(Default)]
pub struct Memory {
    pub(super) scratch: Value,
    /// For each child, a hash of what was last ensured and of the version that came of it.
    pub(super) ensured: HashMap<ObjectKey, u64>,
}

impl Memory {
    pub fn is_empty(&self) -> bool {
        self.scratch.is_null() && self.ensured.is_empty()
    }
}

pub struct Subject {
    pub script: Arc<Script>,
    /// In the version that the script asked for.
    pub kind: Arc<Kind>,
    pub key: ObjectKey,
    /// As the script got it.
    pub object: Object,
    /// After this pass's own writes to it.
    pub(super) latest: Object,
    /// The versions that it has moved on from through the host's writes alone, oldest first.
    pub(super) outgrown: Vec<Value>,
}

pub struct Pass {
    pub store: Store,
    /// `None` in a test's own code.
    pub subject: Option<Subject>,
    pub writer: Str,
    /// How many scripts' writes in a row led to this pass.
    pub depth: u32,
    /// How many objects of the controller's making there were as the pass began.
    pub made: usize,
    pub tracker: Option<Box<dyn Tracker>>,
    pub world: Option<Rc<dyn World>>,
    pub memory: Memory,
    pub wake: Option<Timestamp>,
    pub write_log: WriteLog,
    /// The children that it tried to ensure.
    pub(super) tried: HashSet<ObjectKey>,
    pub(super) secrets: Secrets,
}

#[derive(Clone, Debug)]
pub enum Ending {
    Done,
    Conflict,
    Crash,
    Failed(Box<ScriptError>),
}

thread_local! {
    static CURRENT: RefCell<Option<Box<Pass>>> = const { RefCell::new(None) };
}

/// Lends the running pass to a function that a script called. It must not call back into a script.
pub fn with<T>(work: impl FnOnce(&mut Pass) -> ScriptResult<T>) -> ScriptResult<T> {
    CURRENT.with_borrow_mut(|pass| match pass {
        Some(pass) => work(pass),
        None => Err("this can't be called as the script is loaded; move it into a function".into()),
    })
}

pub fn print(text: &str) {
    let printed = with(|pass| {
        let text = pass.secrets.hide(text);
        match (&pass.world, &pass.subject) {
            (Some(world), _) => world.print(&text),
            (None, Some(subject)) => tracing::info!("{} on {}: {text}", pass.writer, subject.key),
            (None, None) => {}
        }
        Ok(())
    });
    if printed.is_err() {
        tracing::info!("{text}");
    }
}

impl Pass {
    pub fn new(store: &Store, writer: Str) -> Box<Self> {
        Box::new(Self {
            store: store.clone(),
            subject: None,
            writer,
            depth: 0,
            made: 0,
            tracker: None,
            world: None,
            memory: Memory::default(),
            wake: None,
            write_log: WriteLog::default(),
            tried: HashSet::default(),
            secrets: Secrets::default(),
        })
    }

    pub fn subject(&self) -> ScriptResult<&Subject> {
        self.subject
            .as_ref()
            .ok_or_else(|| "only a controller can call this, since it works on the controller's object".into())
    }

    /// Makes this the running pass while `work` runs under the limits.
    pub fn enter<T>(self: Box<Self>, work: impl FnOnce() -> T) -> (Box<Self>, T, Option<Halt>) {
        let outer = CURRENT.replace(Some(self));
        let (result, halt) = limits::metered(work);
        (CURRENT.replace(outer).expect("each pass that was entered inside has been left"), result, halt)
    }

    /// `stored` is the object under `key`.
    pub fn run(
        mut self: Box<Self>,
        script: &Arc<Script>,
        kind: Arc<Kind>,
        key: &ObjectKey,
        stored: Object,
    ) -> (Box<Self>, Ending) {
        let object = kind.present(stored);
        self.secrets.note(key.kind, std::slice::from_ref(&object));
        let latest = object.clone();
        self.subject = Some(Subject {
            script: script.clone(),
            kind,
            key: key.clone(),
            object: object.clone(),
            latest,
            outgrown: Vec::new(),
        });
        let (pass, result, halt) = self.enter(|| catch_unwind(AssertUnwindSafe(|| steps(script, object))));
        let mut error = match (halt, result) {
            (Some(Halt::Conflict), _) => return (pass, Ending::Conflict),
            (Some(Halt::Crash), _) => return (pass, Ending::Crash),
            (None, Ok(Ok(()))) | (Some(Halt::Moot), _) => return (pass, Ending::Done),
            (Some(Halt::Limit(limit)), _) => ScriptError::at_limit(&script.unit.label, limit),
            (None, Ok(Err(error))) => script.unit.explain(*error),
            (None, Err(_)) => {
                let diagnostic =
                    Diagnostic::new(&script.unit.label, "Setpoint itself failed while running this script");
                ScriptError { blame: Blame::Mistake, diagnostic: diagnostic.hint("please report it, with the log") }
            }
        };
        error.diagnostic.message = pass.secrets.hide(&error.diagnostic.message);
        (pass, Ending::Failed(Box::new(error)))
    }
}

fn steps(script: &Script, object: Object) -> ScriptResult<()> {
    if !object.is_terminating() {
        let object = if script.has_finalize { with(|pass| pass.hold(&script.finalizer))? } else { object };
        return script.call("reconcile", object).map(drop);
    }
    if !script.has_finalize {
        if script.controls.selects(&object) {
            drop(script.call("reconcile", object.clone())?);
        }
    } else if object.has_finalizer(&script.finalizer) && script.call("finalize", object.clone())?.as_bool() != Ok(true)
    {
        return Ok(());
    }
    with(|pass| {
        // Whoever asks for orphans wants all of them kept.
        if object.has_finalizer(&script.children_finalizer) && !object.has_finalizer("orphan") {
            host::delete_distant_children(pass)?;
        }
        pass.release(&[&script.finalizer, &script.children_finalizer])
    })
}
