//! The real store, controllers and scheduler on one thread and a virtual clock: what `test` and `plan` run on.
//! Depends on `reconcile`, `scheduler`, `folder` and the simulated Nodes.

pub mod check;
pub mod dry_run;
mod faults;
mod history;
mod injector;
pub mod plan;
pub mod testing;
#[cfg(test)]
mod work;

use std::rc::Rc;
use std::sync::Arc;

use jiff::Timestamp;

use self::injector::FaultInjector;
use crate::node::simulated::Simulator;
use crate::object::Diagnostic;
use crate::reconcile::{Cost, Job, Reconciler};
use crate::scheduler::Scheduler;
use crate::script::pass::PassOutcome;
use crate::script::{ErrorClass, Script, Slip};
use crate::store::{Actor, Store};

/// Far above what any test needs, and reached within seconds by one that would never end.
const MOST_STEPS: usize = 500_000;

/// A part other than a script, by its name and the way to start it.
type Part = (&'static str, fn(&Store) -> Box<dyn Actor>);

const SCHEDULER: Part = ("scheduler", |store| Box::new(Scheduler::new(store)));
const SIMULATOR: Part = ("simulator", |store| Box::new(Simulator::new(store)));

/// Why the sandbox can't go on.
#[derive(Debug)]
pub enum SandboxError {
    /// A script made a mistake or reached a limit, or a test's own check failed.
    At(Box<Diagnostic>),
    NeverSettles(String),
}

impl From<Diagnostic> for SandboxError {
    fn from(diagnostic: Diagnostic) -> Self {
        Self::At(Box::new(diagnostic))
    }
}

/// Called after each pass, and after each step of another part.
type Check<'a> = &'a dyn Fn() -> Result<(), SandboxError>;

struct Running {
    name: &'static str,
    actor: Box<dyn Actor>,
    due: Option<Timestamp>,
}

struct Sandbox {
    store: Store,
    injector: Rc<FaultInjector>,
    scripts: Vec<Arc<Script>>,
    parts: Vec<Part>,
    reconciler: Reconciler,
    running: Vec<Running>,
    /// Whether a script's mistake ends the run, where the daemon would report it and carry on.
    is_strict: bool,
    /// The slips that passes have failed on, each once.
    slips: Vec<(Slip, Diagnostic)>,
}

impl Sandbox {
    /// The scripts' kinds must be defined already.
    fn start(injector: Rc<FaultInjector>, scripts: &[Arc<Script>], parts: &[Part], is_strict: bool) -> Self {
        let store = injector.store.clone();
        let (scripts, parts, reconciler) = (scripts.to_vec(), parts.to_vec(), Reconciler::new(&store));
        let mut sandbox =
            Self { store, injector, scripts, parts, reconciler, running: Vec::new(), is_strict, slips: Vec::new() };
        sandbox.restart();
        sandbox
    }

    /// As after a crash, only the store is left.
    fn restart(&mut self) {
        self.reconciler = Reconciler::new(&self.store);
        for script in &self.scripts {
            self.reconciler.start(script).expect("only a cluster can refuse to follow a kind");
        }
        let start = |&(name, start): &Part| Running { name, actor: start(&self.store), due: Some(self.store.now()) };
        self.running = self.parts.iter().map(start).collect();
    }

    /// The first slip that still is one, and is in none of the `seen` errors. A kind may have been defined since.
    fn slip(&self, seen: &[String]) -> Option<Diagnostic> {
        let stands = |slip: &Slip| match slip {
            Slip::UnknownKind(name, version) => match version.as_str() {
                Some(version) => self.store.kinds().find(version, name).is_none(),
                None => self.store.kinds().named(name).is_none(),
            },
            Slip::MistypedWrite => true,
        };
        let is_seen = |error: &Diagnostic| seen.iter().any(|seen| seen.contains(&error.location()));
        self.slips.iter().find(|(slip, error)| stands(slip) && !is_seen(error)).map(|(_, error)| error.clone())
    }

    fn names(&self) -> impl Iterator<Item = &str> {
        self.scripts.iter().map(|script| script.name.as_str()).chain(self.parts.iter().map(|part| part.0))
    }

    fn disable(&mut self, name: &str) {
        self.reconciler.stop(name);
        self.scripts.retain(|script| script.name != name);
        self.parts.retain(|part| part.0 != name);
        self.running.retain(|part| part.name != name);
    }

    /// Does all that is due up to `end`, each thing at its time, and leaves the clock there.
    fn run_until(&mut self, end: Timestamp, check: Check) -> Result<(), SandboxError> {
        check()?;
        for _ in 0..MOST_STEPS {
            let Err(next) = self.step(check)? else { continue };
            self.injector.note_idle();
            if let Some(warning) = self.reconciler.take_loop_warning().filter(|_| self.is_strict) {
                return Err(SandboxError::NeverSettles(warning));
            }
            if self.store.now() >= end {
                return Ok(());
            }
            self.store.clock().set(next.map_or(end, |next| next.min(end)));
        }
        Err(SandboxError::NeverSettles(format!("there is still work after {MOST_STEPS} passes")))
    }

    /// Does one thing that is due, or else says when the next is.
    fn step(&mut self, check: Check) -> Result<Result<(), Option<Timestamp>>, SandboxError> {
        self.injector.news.take().iter().for_each(|news| news.tell(&self.reconciler));
        let now = self.store.now();
        let has_work = |part: &Running| !part.actor.feed().is_empty() || part.due.is_some_and(|due| due <= now);
        let busy: Vec<usize> = (0..self.running.len()).filter(|at| has_work(&self.running[*at])).collect();
        let (part, job) = {
            let mut faults = self.injector.faults.borrow_mut();
            let mut random = faults.as_mut().map(|faults| &mut faults.random);
            let part = random.as_mut().map_or(busy.first(), |random| random.choice(&busy)).copied();
            let goes_first = part.is_some() && random.as_mut().is_none_or(|random| random.bool());
            (part, if goes_first { Err(None) } else { self.reconciler.next(random) })
        };
        match (job, part) {
            (Ok(job), _) => self.run(job)?,
            (Err(_), Some(at)) => self.running[at].due = self.running[at].actor.step(),
            (Err(timer), None) => return Ok(Err(self.running.iter().filter_map(|part| part.due).chain(timer).min())),
        }
        check().map(Ok)
    }

    fn run(&mut self, job: Job) -> Result<(), SandboxError> {
        let (script, key) = (job.script.clone(), job.key.clone());
        self.injector.begin_pass(&script.name, &key);
        let completed = self.reconciler.run(job, Some(self.injector.clone()));
        let outcome = self.reconciler.finish(completed, Cost::ZERO);
        let met_fault = self.injector.end_pass();
        if let PassOutcome::Failed(error) = &outcome
            && let Some(slip) = error.slip.as_deref()
            && self
                .slips
                .iter()
                .all(|(_, known)| (&known.file, &known.place) != (&error.diagnostic.file, &error.diagnostic.place))
        {
            self.slips
                .push((slip.clone(), error.diagnostic.clone().note(format!("in {}'s pass on {key}", script.name))));
        }
        match outcome {
            PassOutcome::Crash => self.restart(),
            PassOutcome::Failed(error)
                if self.is_strict && matches!(error.class, ErrorClass::Mistake | ErrorClass::Limit) =>
            {
                return Err(error.diagnostic.note(format!("in {}'s pass on {key}", script.name)).into());
            }
            // A fault costs no time, so that a test's times mean the same with faults as without.
            _ if met_fault || matches!(outcome, PassOutcome::Conflict) => self.reconciler.again(&script.name, &key),
            _ => {}
        }
        Ok(())
    }
}
