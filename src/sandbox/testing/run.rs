//! One run of one test: its sandbox, what the test has set up in it, and how it ends.

use std::cell::{Cell, RefCell, RefMut};
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::rc::{Rc, Weak};
use std::sync::Arc;

use jiff::Timestamp;
use rhai::{Caches, Dynamic, FnPtr, GlobalRuntimeState};

use super::fakes::Fakes;
use super::invariants::Invariant;
use super::{Baseline, FUNCTIONS, Failure, Suite, Test, WRITER};
use crate::object::{Clock, Diagnostic, KindId, Object, Value};
use crate::rules::Rules;
use crate::sandbox::faults::Faults;
use crate::sandbox::injector::FaultInjector;
use crate::sandbox::{SCHEDULER, SIMULATOR, Sandbox, SandboxError};
use crate::script::compile::{self, Unit};
use crate::script::limits::{self, Halt};
use crate::script::pass::{Interceptor, Pass};
use crate::script::value::ScriptResult;
use crate::script::{Effect, Line, Permit, Script, ScriptError, define_kinds, observer};
use crate::store::disk::Snapshot;
use crate::store::{Environment, Query, Refusal, Store, Write, Written};

/// 2030-01-01T00:00:00Z.
const START: Timestamp = Timestamp::constant(1_893_456_000, 0);
const STORY_LENGTH: usize = 25;
const MOST_ERRORS: usize = 3;

pub struct TestRun {
    pub store: Store,
    pub injector: Rc<FaultInjector>,
    pub unit: Arc<Unit>,
    pub project: PathBuf,
    /// The folder of the package that the test is in.
    pub package: Option<PathBuf>,
    pub fakes: Fakes,
    pub rules: Arc<Rules>,
    pub invariants: RefCell<Vec<Rc<Invariant>>>,
    /// The kinds whose number of objects may depend on faults.
    pub may_vary: RefCell<Vec<KindId>>,
    /// The last change that the story of a failure tells.
    pub story_end: Cell<u64>,
    pub warnings: RefCell<Vec<Diagnostic>>,
    /// What `errors` has shown to the test.
    pub seen: RefCell<Vec<String>>,
    test: Test,
    sandbox: RefCell<Sandbox>,
    runtime: GlobalRuntimeState,
    failure: RefCell<Option<Diagnostic>>,
}

thread_local! {
    static CURRENT: RefCell<Weak<TestRun>> = const { RefCell::new(Weak::new()) };
}

fn environment(seed: u64) -> Environment {
    Environment { clock: Clock::starting_at(START), seed: Some(seed) }
}

fn diagnose(error: SandboxError, at: impl FnOnce(String) -> Diagnostic) -> Diagnostic {
    match error {
        SandboxError::At(diagnostic) => *diagnostic,
        SandboxError::NeverSettles(why) => at(format!("it never settles: {why}"))
            .note("a pass should write only what differs from what is there, and one controller should own a field"),
    }
}

impl TestRun {
    pub fn current() -> ScriptResult<Rc<Self>> {
        CURRENT.with_borrow(Weak::upgrade).ok_or_else(|| "only a test function can call this".into())
    }

    /// An empty store once the controllers have settled on it.
    pub fn initial_state(scripts: &[Arc<Script>]) -> Result<Snapshot, Diagnostic> {
        // No test has this seed, so none makes these uids again.
        let store = Store::in_memory(environment(u64::MAX));
        if let Some((_, error)) = define_kinds(&store, scripts).pop() {
            return Err(error);
        }
        Rules::enforce(&store, scripts, |_| {});
        let injector = FaultInjector::new(&store, |_, _| Err("no test has begun, so nothing is faked yet".into()));
        let mut sandbox = Sandbox::start(Rc::new(injector), scripts, &[SCHEDULER, SIMULATOR], true);
        let before_any_test = |message| Diagnostic::new("before any test", message);
        sandbox.run_until(START, &|| Ok(())).map_err(|error| diagnose(error, before_any_test))?;
        Ok(store.snapshot())
    }

    pub fn new(suite: &Suite, test: &Test, initial_state: &Snapshot, seed: u64) -> Rc<Self> {
        let store = Store::from_snapshot(initial_state.clone(), environment(seed));
        let injector = Rc::new(FaultInjector::new(&store, |effect, permit| Self::current()?.fake(effect, permit)));
        let (mut runtime, printed) = (test.unit.runtime(), injector.printed.clone());
        runtime.lib.insert(0, FUNCTIONS.clone());
        Rc::new(Self {
            rules: Rules::enforce(&store, &suite.scripts, move |text| printed.add(text)),
            sandbox: Sandbox::start(injector.clone(), &suite.scripts, &[SCHEDULER, SIMULATOR], true).into(),
            store,
            injector,
            unit: test.unit.clone(),
            project: suite.project.clone(),
            package: suite.sources.package_of(&test.unit.path).map(|package| suite.sources.folder().join(package)),
            fakes: Fakes::default(),
            invariants: RefCell::default(),
            may_vary: RefCell::default(),
            story_end: u64::MAX.into(),
            warnings: RefCell::default(),
            seen: RefCell::default(),
            test: Test { unit: test.unit.clone(), name: test.name.clone() },
            runtime,
            failure: None.into(),
        })
    }

    pub fn run(self: &Rc<Self>, faulty: Option<(Faults, &Baseline)>) -> Result<Baseline, Box<Failure>> {
        let (faults, baseline) = faulty.unzip();
        self.injector.faults.replace(faults);
        CURRENT.set(Rc::downgrade(self));
        let test = || {
            drop(compile::call(&mut self.runtime.clone(), &mut Caches::new(), &self.test.name, &mut [])?);
            self.invariants.borrow().iter().for_each(|invariant| invariant.mark_stale());
            self.run_until(self.store.now(), |message| self.test.at_start(message))
        };
        let interceptor = Rc::new(WithoutFaults(self.injector.clone()));
        let (outcome, observed) = observer::observing(self.store.kinds(), || self.as_test(interceptor, test));
        self.warnings.replace(observed.warnings);
        // A slip is told first, since it is often why an assertion fails.
        let slip = observed.errors.into_iter().next().or_else(|| self.sandbox.borrow().slip(&self.seen.borrow()));
        let error = slip.or(self.rules.mistakes().pop()).or(self.failure.take());
        let error = error.or(outcome.err().map(|error| error.diagnostic));
        let counts = self.counts();
        match error.or_else(|| self.compare(&counts, baseline?)) {
            None => Ok(Baseline { writes: self.injector.writes.get(), counts }),
            Some(mut error) => {
                let others = self.errors().into_iter().filter(|other| !other.contains(&error.location()));
                error.notes.extend(others.take(MOST_ERRORS).collect::<Vec<_>>());
                let story = self.injector.history.borrow_mut().story(self.story_end.get(), STORY_LENGTH);
                Err(Box::new(Failure { error, seed: None, story }))
            }
        }
    }

    fn counts(&self) -> BTreeMap<KindId, usize> {
        let kinds = self.store.kinds_in_use().into_iter().filter(|kind| *kind != KindId::EVENT);
        kinds.map(|kind| (kind, self.store.count(&Query::all(kind)))).collect()
    }

    fn compare(&self, counts: &BTreeMap<KindId, usize>, baseline: &Baseline) -> Option<Diagnostic> {
        let both = |kind| [counts, &baseline.counts].map(|counts| counts.get(kind).copied().unwrap_or(0));
        let mut kinds = counts.keys().chain(baseline.counts.keys());
        let kind = kinds.find(|kind| both(kind)[0] != both(kind)[1] && !self.may_vary.borrow().contains(kind))?;
        let [ours, usual] = both(kind);
        let message = format!("the number of {kind} objects ends at {ours}, but at {usual} without faults");
        Some(self.test.at_start(message).note(format!("if either is right, call may_vary(\"{kind}\") in the test")))
    }

    pub fn printed(&self) -> Vec<String> {
        self.injector.printed.take()
    }

    /// Why passes are failing now.
    pub fn errors(&self) -> Vec<String> {
        let failing = self.sandbox.try_borrow().map(|sandbox| sandbox.reconciler.failing(usize::MAX));
        let told = failing.into_iter().flatten();
        told.map(|it| format!("{} fails on {}: {}", it.controller, it.object, it.error)).collect()
    }

    /// Ends the test in a way that no script can catch.
    pub fn fail<T>(&self, error: Diagnostic) -> ScriptResult<T> {
        self.failure.borrow_mut().get_or_insert(error);
        Err(limits::halt(Halt::Crash))
    }

    pub(in crate::sandbox) fn sandbox(&self) -> ScriptResult<RefMut<'_, Sandbox>> {
        self.sandbox.try_borrow_mut().map_err(|_| "an invariant or a fake can't call this".into())
    }

    /// `at` places a message in the test's file.
    pub fn run_until(&self, end: Timestamp, at: impl FnOnce(String) -> Diagnostic) -> ScriptResult<()> {
        let check = || match self.failure.borrow().clone() {
            Some(failure) => Err(SandboxError::from(failure)),
            None => Ok(()),
        };
        let mut sandbox = self.sandbox()?;
        // What the controllers use doesn't count against the test's own limits.
        let (outcome, _) =
            limits::metered(|| sandbox.run_until(end, &|| check().and_then(|()| self.check_invariants())));
        outcome.or_else(|error| self.fail(diagnose(error, at)))
    }

    /// Runs a test's own code, which reads and writes through `interceptor`.
    fn as_test<T>(
        &self,
        interceptor: Rc<dyn Interceptor>,
        work: impl FnOnce() -> ScriptResult<T>,
    ) -> Result<T, Box<ScriptError>> {
        let mut pass = Pass::new(&self.store, WRITER.into());
        pass.interceptor = Some(interceptor);
        let (_, result, halt) = pass.enter(work);
        self.unit.report_slips();
        self.unit.failure(&self.test.name, result, halt)
    }

    /// Calls a closure that the test handed over.
    pub fn call(
        &self,
        interceptor: Rc<dyn Interceptor>,
        closure: &FnPtr,
        args: Vec<Dynamic>,
    ) -> Result<Dynamic, Box<ScriptError>> {
        self.as_test(interceptor, || compile::call_closure(&self.runtime, closure, args))
    }
}

/// For a test's own code, which no fault touches.
pub struct WithoutFaults(pub Rc<FaultInjector>);

impl Interceptor for WithoutFaults {
    fn is_current(&self) -> bool {
        true
    }

    fn list(&self, store: &Store, query: &Query) -> Vec<Object> {
        store.list(query)
    }

    fn write(&self, _: &Store, write: Write, line: Option<&Line>) -> Result<Result<Written, Refusal>, Halt> {
        Ok(self.0.commit(write, line))
    }

    fn perform(&self, effect: &Effect, permit: Option<&Permit>) -> ScriptResult<Value> {
        self.0.perform(effect, permit)
    }

    fn print(&self, text: &str) {
        self.0.print(text);
    }
}
