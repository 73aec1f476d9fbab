//! Decides which pass runs when: queues, subscriptions, timers and back-off, and the history that `why` shows.
//! Depends on `script`. It has no thread of its own, so tests drive it step by step; `workers` drives it in the daemon.

mod declaring;
mod failure;
mod listeners;
mod loops;
mod queue;
mod reads;
mod report;
mod sensing;
mod sub_passes;
mod subscriptions;
mod task;
#[cfg(test)]
mod tests;
mod tracker;
mod workers;

use std::rc::Rc;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;
pub use report::{ControllerStats, Failing, TaskReport};
pub use workers::Workers;

use self::declaring::Declaring;
use self::queue::Queue;
use self::task::{Cause, TaskId};
use self::tracker::Tracker;
use crate::object::ownership::applied_by;
use crate::object::{Object, ObjectKey};
use crate::script::pass::{Controller, Interceptor, Memory, Pass, PassOutcome};
use crate::script::{Script, run_pass};
use crate::sensors::Sensors;
use crate::store::{Activity, Feed, Query, Refusal, Store};

#[derive(Clone)]
pub struct Reconciler(Arc<Shared>);

struct Shared {
    store: Store,
    feed: Feed,
    queue: Mutex<Queue>,
    declaring: Arc<Declaring>,
    /// Only a daemon has them.
    sensors: OnceLock<Arc<Sensors>>,
}

/// A pass that is due. Its task stays busy until it has been run and finished.
pub struct Job {
    task: TaskId,
    pub script: Arc<Script>,
    pub key: ObjectKey,
    cause: Cause,
    /// These three go to the `Pass`.
    depth: u32,
    objects_made: usize,
    memory: Memory,
    /// It has effects, which may block, or its script has hit a limit before.
    is_slow: bool,
}

/// What a pass took. It is passed in, as time is, so that the queue can be tested with any cost.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Cost {
    pub cpu: Duration,
    /// By the wall clock.
    pub elapsed: Duration,
}

impl Cost {
    /// A pass that takes no time needs no pacing, so scripts' tests don't depend on the machine.
    pub const ZERO: Self = Self { cpu: Duration::ZERO, elapsed: Duration::ZERO };
}

/// A pass that has run, and is to be handed to `finish`.
#[must_use = "its task stays busy until it is finished"]
pub struct Completed {
    job: Job,
    /// `None` if the object was gone, or is no longer the controller's.
    ran: Option<(Object, Box<Pass>, PassOutcome)>,
}

/// What the queue learns of a pass.
struct Ran {
    pass: Box<Pass>,
    outcome: PassOutcome,
    cost: Cost,
}

impl Shared {
    /// Wakes the tasks that the latest changes concern, and says whether there were any changes.
    fn dispatch(&self, queue: &mut Queue) -> bool {
        let (changes, now) = (self.feed.drain(), self.store.now());
        changes.iter().for_each(|change| queue.dispatch(change, now));
        !changes.is_empty()
    }
}

impl Reconciler {
    pub fn new(store: &Store) -> Self {
        let queue = Mutex::default();
        let declaring = Arc::new(Declaring::default());
        let noting = declaring.clone();
        let feed = store.future_changes(move |change| {
            noting.note(change);
            true
        });
        Self(Arc::new(Shared { store: store.clone(), feed, queue, declaring, sensors: OnceLock::new() }))
    }

    /// Busy while a pass over an object of a custom kind is due or running. Passes that call servers or programs don't count, since
    /// they may wait for anything.
    pub fn declaring(&self) -> &Activity {
        &self.0.declaring.activity
    }

    /// Starts a controller, or replaces the one of its name. Each of its objects gets a pass.
    pub fn start(&self, script: &Arc<Script>) -> Result<(), Refusal> {
        if !script.has_reconcile {
            self.stop(&script.name);
            return Ok(());
        }
        let store = &self.0.store;
        let all = || store.kinds().stored().iter().filter(|kind| !kind.is_computed).map(|kind| kind.id).collect();
        match script.controls.kind {
            Some(kind) => {
                script.version_of(store.kinds(), kind).map_or(Ok(()), |version| store.use_version(&version))?;
                store.follow(kind)?
            }
            None => store.follow_all(),
        }
        let kinds: Vec<_> = script.controls.kind.map_or_else(all, |kind| vec![kind]);
        let parents = parents_of_ensured(store, script);
        // Under the lock, so that no change is dispatched between the list and the start.
        let mut queue = self.0.queue.lock();
        let objects =
            kinds.iter().flat_map(|kind| store.list(&Query::all(*kind)).into_iter().map(move |object| (*kind, object)));
        let is_owed = |it: &Object| script.is_for(it) || script.lacks_labels(it) && parents.contains(it.uid());
        let keys = objects.filter(|(_, object)| is_owed(object)).map(|(kind, object)| object.key(kind));
        let is_custom = |kind: &_| store.kinds().by_id(*kind).is_some_and(|kind| kind.is_custom);
        let declared = script.controls.kind.filter(|kind| is_custom(kind) && !script.controls.effects.calls_others());
        declared.into_iter().for_each(|kind| self.0.declaring.add_kind(kind));
        queue.start(script, keys, declared.is_some(), store.now());
        self.0.declaring.update(queue.is_declaring(), queue.dispatched);
        self.0.feed.nudge();
        Ok(())
    }

    pub fn stop(&self, name: &str) {
        self.0.queue.lock().stop(name);
        self.0.feed.nudge();
    }

    /// The next pass that is due, or else when to ask again if nothing changes. With `shuffle`, any that is due.
    pub fn next(&self, shuffle: Option<&mut fastrand::Rng>) -> Result<Job, Option<Timestamp>> {
        let mut queue = self.0.queue.lock();
        let (version, now) = (self.0.store.version(), self.0.store.now());
        self.0.dispatch(&mut queue);
        queue.follow_rules(self.0.store.rules_version(), now);
        queue.fire_timers(now);
        let job = queue.take(version, shuffle).ok_or_else(|| queue.next_timer());
        self.0.declaring.update(queue.is_declaring(), queue.dispatched);
        // This thread is about to be busy, so another should look at what is left.
        if job.is_ok() && queue.needs_attention() {
            self.0.feed.nudge();
        }
        let released = std::mem::take(&mut queue.listeners.released);
        drop(queue);
        self.release(released);
        job
    }

    pub fn run(&self, mut job: Job, interceptor: Option<Rc<dyn Interceptor>>) -> Completed {
        let (store, script) = (&self.0.store, &job.script);
        let kind = script.version_of(store.kinds(), job.key.kind);
        let is_its_own = script.controls.kind.is_none_or(|kind| kind == job.key.kind);
        let Some((kind, object)) = kind
            .zip(store.get(&job.key))
            .filter(|(_, it)| is_its_own && (script.is_for(it) || script.lacks_labels(it)))
        else {
            return Completed { job, ran: None };
        };
        let mut pass = Pass::new(store, script.name.clone());
        (pass.depth, pass.objects_made, pass.interceptor) = (job.depth, job.objects_made, interceptor);
        pass.memory = std::mem::take(&mut job.memory);
        pass.tracker = Some(Box::new(Tracker { reconciler: self.clone(), task: job.task }));
        let (pass, outcome) = run_pass(pass, script, kind, &job.key, object.clone());
        Completed { job, ran: Some((object, pass, outcome)) }
    }

    /// Reports a failure on its object, and decides when the task runs next. Returns how the pass ended.
    pub fn finish(&self, Completed { job, ran }: Completed, cost: Cost) -> PassOutcome {
        let store = &self.0.store;
        let Some((object, pass, outcome)) = ran else {
            self.0.queue.lock().finish(job, None, store.now());
            return PassOutcome::Done;
        };
        failure::show(store, &job.script, &job.key, &object, &outcome);
        let (script, ran) = (job.script.clone(), Ran { pass, outcome: outcome.clone(), cost });
        let warning = self.0.queue.lock().finish(job, Some(ran), store.now());
        if let Some(warning) = warning {
            failure::warn(store, &script, &object, "NeverSettles", &loops::with_consequence(&warning));
        }
        outcome
    }

    /// Why a pass was throttled, if one has been since the last call.
    pub fn take_loop_warning(&self) -> Option<String> {
        self.0.queue.lock().loop_warning.take()
    }

    /// Gives an object another pass at once, whatever its back-off.
    pub fn again(&self, controller: &str, key: &ObjectKey) {
        self.0.queue.lock().again(controller, key, self.0.store.now());
    }
}

/// The uids of the objects for which a script with `labels` has ensured children. It may no longer be for some of them.
fn parents_of_ensured(store: &Store, script: &Script) -> foldhash::HashSet<String> {
    if script.controls.labels.is_everything() {
        return Default::default();
    }
    if store.is_remote() {
        script.ensured_kinds(store.kinds()).into_iter().flatten().for_each(|kind| drop(store.follow(kind)));
    }
    let all = store.kinds_in_use().into_iter().flat_map(|kind| store.list(&Query::all(kind)));
    let ensured = all.filter(|object| script.names.writers.iter().any(|name| applied_by(object, name)));
    ensured.filter_map(|child| Some(child.controller()?["uid"].str().to_owned())).collect()
}
