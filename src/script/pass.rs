//! One run of one controller on one object: the state that the host's functions work on.

use std::cell::{Cell, RefCell};
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use jiff::Timestamp;

use super::controls::Controls;
use super::effect::{Effect, Permit};
use super::error::{ScriptError, Slip};
use super::limits::{self, Halt};
use super::observer;
use super::options::Wake;
use super::secrets::Secrets;
use super::sub_pass::{Series, SeriesId, Signature, SubPassId};
use super::value::ScriptResult;
use super::write_log::{Line, WriteLog};
use crate::kinds::{Kind, Registry};
use crate::object::{KindId, Object, ObjectKey, Str, Value};
use crate::sensors::{Sensors, Topic};
use crate::store::{Query, Refusal, Store, Write, Written};

/// No object is of this kind. A pass whose write a rule has refused reads it, and is woken when the rules change.
pub fn all_rules() -> Query {
    Query::all(KindId::new("", "rule"))
}

/// Nor of this one. A pass that reads it is woken when another's starts or stops failing.
pub fn failing_passes() -> Query {
    Query::all(KindId::new("", "failing pass"))
}

/// Whoever runs the pass hears of its reads as it goes.
pub trait ReadTracker {
    /// Called before the read, so that no change slips between the two.
    fn subscribe(&self, query: &Query, wake: &Wake);

    /// The same for something outside the store.
    fn listen(&self, topic: &Topic);

    /// `None` in a sandbox.
    fn sensors(&self) -> Option<Arc<Sensors>>;

    /// By object, why its last pass failed.
    fn script_errors(&self) -> HashMap<ObjectKey, String>;

    /// From now on, notes which objects enter these queries, leave them or change in them.
    fn begin_series(&self, series: SeriesId, queries: &mut dyn Iterator<Item = &Query>);

    /// As `subscribe`, until `forget_reads`. Without a `wake`, a change is only noted.
    fn subscribe_sub_pass(&self, id: &SubPassId, query: &Query, wake: Option<&Wake>);

    fn forget_reads(&self, id: &SubPassId);

    /// The objects whose sub-passes have gone out of date since the last call. `None` if the series is not known.
    fn take_changed(&self, series: SeriesId) -> Option<Vec<ObjectKey>>;
}

/// What a test or a plan puts between a script and everything else, to fake it or to inject faults.
pub trait Interceptor {
    /// Whether reads see the store as it is. If so, they may go around `list`.
    fn is_current(&self) -> bool;

    fn list(&self, store: &Store, query: &Query) -> Vec<Object>;

    /// Hears of each read that doesn't go around `list`, and of those that ask the server.
    fn has_read(&self, _query: &Query, _found: usize) {}

    /// An error stands for a crash.
    fn write(&self, store: &Store, write: Write, line: Option<&Line>) -> Result<Result<Written, Refusal>, Halt>;

    /// There is no permit in a test's own code.
    fn perform(&self, effect: &Effect, permit: Option<&Permit>) -> ScriptResult<Value>;

    fn print(&self, text: &str);
}

/// What is kept for an object between passes. It may be lost at any time.
#[derive(Default)]
pub struct Memory {
    /// What the script gave to `remember`.
    pub(super) scratch: Value,
    /// For each child, a hash of what was last ensured and of the version that came of it.
    pub(super) ensured: HashMap<ObjectKey, u64>,
    /// By a hash of each command that it follows, the number of the first line that no pass has dealt with.
    pub(super) next_lines: Vec<(u64, u64)>,
    /// One for each call of `each`.
    pub(super) series: HashMap<Signature, Series>,
}

impl Memory {
    pub fn series_ids(&self) -> HashSet<SeriesId> {
        self.series.values().map(|series| series.id).collect()
    }

    pub(super) fn next_line_of(&self, command: u64) -> u64 {
        self.next_lines.iter().rfind(|(own, _)| *own == command).map_or(0, |(_, next)| *next)
    }

    pub fn is_empty(&self) -> bool {
        self.scratch.is_null() && self.ensured.is_empty() && self.next_lines.is_empty() && self.series.is_empty()
    }
}

/// A controller's name, and then those that it has had before. Its marks on objects bear any of them.
#[derive(Clone, PartialEq, Eq)]
pub struct Names {
    pub writers: Vec<Str>,
    /// They hold an object until `finalize` is done.
    pub finalizers: Vec<Str>,
    /// They hold an object until its children in other namespaces are gone.
    pub children_finalizers: Vec<Str>,
}

impl Names {
    pub fn new(writers: Vec<Str>) -> Self {
        let under = |domain: &str| writers.iter().map(|name| format!("{domain}/{name}").into()).collect();
        Self { finalizers: under("setpoint.local"), children_finalizers: under("children.setpoint.local"), writers }
    }

    pub fn former(&self) -> &[Str] {
        &self.writers[1..]
    }

    pub fn all_finalizers(&self) -> impl Iterator<Item = &Str> {
        self.finalizers.iter().chain(&self.children_finalizers)
    }

    pub fn holds_for_children(&self, object: &Object) -> bool {
        self.children_finalizers.iter().any(|name| object.has_finalizer(name))
    }
}

/// What the host's functions need to know of the controller whose pass is running.
pub trait Controller {
    fn controls(&self) -> &Controls;

    fn names(&self) -> &Names;

    fn is_built_in(&self) -> bool;

    /// Where its effects' relative paths start.
    fn project(&self) -> &Path;

    /// The kinds that its script passes to `ensure`, with `None` for one that is only known as it runs.
    fn ensured_kinds(&self, kinds: &Registry) -> Vec<Option<KindId>>;
}

/// The object that a pass is for.
pub struct Subject {
    pub controller: Arc<dyn Controller>,
    /// In the version that the script asked for.
    pub kind: Arc<Kind>,
    pub key: ObjectKey,
    /// As the script got it.
    pub object: Object,
    /// After this pass's own writes to it.
    pub(super) latest: Object,
    /// Its resourceVersions, oldest first, over a run of writes by the host alone, such as `set_status`. A script's
    /// write that names any of them counts as based on the last.
    pub(super) own_versions: Vec<Value>,
}

impl Subject {
    pub fn latest(&self) -> &Object {
        &self.latest
    }
}

/// One call of a rule, which is a pass that can only read.
#[derive(Default)]
pub struct RuleCall {
    /// Where its reads look unless they say otherwise. `None` for an object that is in no namespace.
    pub namespace: Option<Str>,
    /// What it gave to `deny`, and to `warn`: each a path and a message.
    pub denials: Vec<(String, String)>,
    pub warnings: Vec<(String, String)>,
    pub reads: RefCell<Vec<Query>>,
    pub printed: Vec<String>,
}

pub struct Pass {
    pub store: Store,
    /// `None` in a test's own code, and in a rule.
    pub subject: Option<Subject>,
    /// Where reads and writes go without a subject or a rule.
    pub namespace: Str,
    /// `None` unless this is a rule's.
    pub rule: Option<RuleCall>,
    /// The last write that was refused for what it held, with the kind that it was for.
    pub(super) refused: Option<Box<(KindId, Refusal)>>,
    /// The last kind that it asked for in vain, with the message that it got.
    pub(super) unknown_kind: RefCell<Option<Box<(Slip, String)>>>,
    /// The field manager of its writes: the controller's name.
    pub writer: Str,
    /// How many scripts' writes in a row led to this pass.
    pub depth: u32,
    /// How many objects of the controller's making there were as the pass began.
    pub objects_made: usize,
    pub tracker: Option<Box<dyn ReadTracker>>,
    /// `None` in the daemon.
    pub interceptor: Option<Rc<dyn Interceptor>>,
    pub memory: Memory,
    /// The earliest time for which the script has set its timer.
    pub wake: Option<Timestamp>,
    pub write_log: WriteLog,
    /// The children that it has passed to `ensure`, which `prune` therefore spares.
    pub(super) wanted_children: HashSet<ObjectKey>,
    /// By uid, what `list` gave while an option of its filter was `()`, with that option. The pass may not delete these.
    pub(super) unfiltered: HashMap<Str, &'static str>,
    pub(super) secrets: Secrets,
    /// What `memory.next_lines` becomes if the pass ends well.
    pub(super) lines_taken: Vec<(u64, u64)>,
    /// The sub-pass that is running, if one is.
    pub(super) sub_pass: Option<SubPassId>,
    /// Whether that sub-pass has done nothing so far but what `repeatable` lets it.
    pub(super) is_repeatable: bool,
}

#[derive(Clone, Debug)]
pub enum PassOutcome {
    Done,
    /// It wrote to something that had changed since it was read, so it runs again.
    Conflict,
    /// Only in a test, as a fault.
    Crash,
    Failed(Box<ScriptError>),
}

thread_local! {
    static CURRENT: RefCell<Option<Box<Pass>>> = const { RefCell::new(None) };
    /// A rule is called in the middle of a pass's write, while `CURRENT` is lent out.
    static OF_RULE: RefCell<Option<Box<Pass>>> = const { RefCell::new(None) };
    static IS_IN_RULE: Cell<bool> = const { Cell::new(false) };
}

/// Lends the running pass to a function that a script called. It must not call back into a script.
pub fn with<T>(work: impl FnOnce(&mut Pass) -> ScriptResult<T>) -> ScriptResult<T> {
    repeatable(|pass| {
        pass.is_repeatable = false;
        work(pass)
    })
}

/// As `with`, for a function that would do the same again as long as its reads of objects hold. A sub-pass that calls
/// any other runs in every pass.
pub fn repeatable<T>(work: impl FnOnce(&mut Pass) -> ScriptResult<T>) -> ScriptResult<T> {
    limits::within()?;
    let running = if IS_IN_RULE.get() { &OF_RULE } else { &CURRENT };
    running.with_borrow_mut(|pass| match pass {
        Some(pass) => work(pass),
        None => Err("this can't be called as the script is loaded; move it into a function".into()),
    })
}

pub fn print(text: &str) {
    let printed = with(|pass| {
        let text = pass.secrets.hide(text);
        match (&pass.interceptor, &pass.subject) {
            (Some(interceptor), _) => interceptor.print(&text),
            (None, Some(subject)) => tracing::info!("{} on {}: {text}", pass.writer, subject.key),
            (None, None) => pass.rule.iter_mut().for_each(|rule| rule.printed.push(text.clone())),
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
            namespace: Str::default(),
            rule: None,
            refused: None,
            unknown_kind: RefCell::default(),
            writer,
            depth: 0,
            objects_made: 0,
            tracker: None,
            interceptor: None,
            memory: Memory::default(),
            wake: None,
            write_log: WriteLog::default(),
            wanted_children: HashSet::default(),
            unfiltered: HashMap::default(),
            secrets: Secrets::default(),
            lines_taken: Vec::new(),
            sub_pass: None,
            is_repeatable: false,
        })
    }

    /// For the objects that the script is about to get.
    pub(super) fn hand_over(&mut self, kind: &Kind, objects: &[Object]) {
        self.secrets.note(kind.id, objects);
        // Each pass has to learn anew what to hide.
        self.is_repeatable &= kind.id != KindId::SECRET;
        if observer::is_on() && self.subject.as_ref().is_none_or(|subject| !subject.controller.is_built_in()) {
            objects.iter().for_each(|object| observer::show(kind, object));
        }
    }

    /// Fails in a rule.
    pub fn may_act(&self) -> ScriptResult<()> {
        let message = "a rule can only read; to act on an object, write a controller with `reconcile`";
        if self.rule.is_some() { Err(message.into()) } else { Ok(()) }
    }

    pub fn subject(&self) -> ScriptResult<&Subject> {
        self.may_act()?;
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

    /// As `enter`, under the limits of a rule. A rule can't write, so none is called inside another.
    pub fn enter_as_rule<T>(self: Box<Self>, work: impl FnOnce() -> T) -> (Box<Self>, T, Option<Halt>) {
        OF_RULE.set(Some(self));
        IS_IN_RULE.set(true);
        let (result, halt) = limits::metered_as_rule(work);
        IS_IN_RULE.set(false);
        (OF_RULE.take().expect("nothing else takes it"), result, halt)
    }
}
