//! The state of all tasks, and how changes and timers move them from stage to stage.

mod dispatch;
mod outside;
mod requeue;

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use jiff::{SignedDuration, Timestamp};

use super::Job;
use super::listeners::Listeners;
use super::sub_passes::SubPasses;
use super::subscriptions::Subscriptions;
use super::task::{Cause, ControllerId, Stage, Task, TaskId, Trigger};
use crate::object::{ObjectKey, Str};
use crate::script::pass::all_rules;
use crate::script::{Script, Wake};
use crate::store::{InterestId, Query};

const MOST_SLOW_PASSES: usize = 4;

#[derive(Clone, Copy, Default)]
pub struct Totals {
    pub passes: u64,
    pub errors: u64,
    pub writes: u64,
    pub cpu: Duration,
}

pub struct Controller {
    pub script: Arc<Script>,
    /// A stopped controller keeps its place, so that ids and totals outlast a reload.
    pub is_stopped: bool,
    /// One for each object that it controls.
    pub tasks: HashMap<ObjectKey, TaskId>,
    /// Its tasks in `Stage::Queued`, in the order in which they will run.
    pub ready: VecDeque<TaskId>,
    /// How many of its tasks are in `Stage::Delayed`, and in `Stage::Running`. `set_stage` keeps both.
    pub delayed: usize,
    pub running: usize,
    pub totals: Totals,
    /// The CPU time that it is charged with, as in fair queuing: of controllers with work, the one with the least runs
    /// next. It is raised to `Queue::current_virtual_time` when work arrives, so idle time earns no credit.
    virtual_time: Duration,
    /// How many objects that it created still exist, for `max_objects`.
    objects_made: usize,
    /// A pass of this script has been stopped at a limit, so its passes run one at a time and off the workers.
    has_hit_limit: bool,
    /// Whether its passes count for `Reconciler::declaring`.
    declares: bool,
}

impl Controller {
    fn is_slow(&self) -> bool {
        self.has_hit_limit || !self.script.controls.effects.is_empty()
    }

    fn can_run(&self) -> bool {
        let most = || match () {
            () if self.script.controls.serial || self.has_hit_limit => 1,
            () if self.is_slow() => MOST_SLOW_PASSES,
            () => usize::MAX,
        };
        !self.ready.is_empty() && self.running < most()
    }
}

#[derive(Default)]
pub struct Queue {
    /// By `ControllerId`.
    pub controllers: Vec<Controller>,
    by_name: HashMap<Str, ControllerId>,
    /// By `TaskId`. A task's `stage` and `timer` are the truth; `ready`, the counts and `timers` follow them.
    tasks: Vec<Option<Box<Task>>>,
    /// The ids at which `tasks` holds `None`.
    free: Vec<TaskId>,
    pub subscriptions: Subscriptions<TaskId>,
    pub sub_passes: SubPasses,
    pub listeners: Listeners,
    /// What each running pass has read so far. When it ends, these replace the task's `reads`.
    reading: HashMap<TaskId, Vec<InterestId>>,
    timers: BTreeSet<(Timestamp, TaskId)>,
    /// Whether a timer has been set that is earlier than the one for which idle workers sleep.
    has_new_first_timer: bool,
    /// The controller that created each object, by a hash of the object's key.
    creators: HashMap<u64, u32>,
    /// `virtual_time` of the controller whose pass began last.
    current_virtual_time: Duration,
    /// The time at the last look at the timers, by which a clock that was set back is noticed.
    last_now: Timestamp,
    /// The version of the latest change that has been dispatched.
    pub dispatched: u64,
    /// The store's `rules_version` at the last look.
    rules_version: u64,
    /// Why a task was last throttled as a loop, until someone takes it.
    pub loop_warning: Option<String>,
}

impl Queue {
    pub fn task(&self, id: TaskId) -> &Task {
        self.tasks[id as usize].as_ref().expect("a task is forgotten everywhere as it is removed")
    }

    fn task_mut(&mut self, id: TaskId) -> &mut Task {
        self.tasks[id as usize].as_mut().expect("a task is forgotten everywhere as it is removed")
    }

    pub fn start(
        &mut self,
        script: &Arc<Script>,
        keys: impl Iterator<Item = ObjectKey>,
        declares: bool,
        now: Timestamp,
    ) {
        let is_new = !self.by_name.contains_key(&script.name);
        self.stop(&script.name);
        let id = *self.by_name.entry(script.name.clone()).or_insert(self.controllers.len());
        if is_new {
            self.controllers.push(Controller {
                script: script.clone(),
                is_stopped: false,
                tasks: HashMap::default(),
                ready: VecDeque::new(),
                delayed: 0,
                running: 0,
                totals: Totals::default(),
                virtual_time: self.current_virtual_time,
                objects_made: 0,
                has_hit_limit: false,
                declares,
            });
        }
        let controller = &mut self.controllers[id];
        (controller.script, controller.is_stopped, controller.has_hit_limit) = (script.clone(), false, false);
        controller.declares = declares;
        for key in keys {
            let task = self.task_for(id, &key);
            self.wake(task, || if is_new { Cause::Start } else { Cause::Reload }, 0, true, now);
        }
    }

    pub fn stop(&mut self, name: &str) {
        let Some(controller) = self.by_name.get(name).map(|id| &mut self.controllers[*id]) else { return };
        controller.is_stopped = true;
        for task in controller.tasks.values().copied().collect::<Vec<_>>() {
            self.forget(task);
        }
    }

    pub fn again(&mut self, controller: &str, key: &ObjectKey, now: Timestamp) {
        if let Some(&task) = self.by_name.get(controller).and_then(|id| self.controllers[*id].tasks.get(key)) {
            self.wake(task, || Cause::Retry, 0, true, now);
        }
    }

    /// If the rules have changed, wakes the tasks whose last pass had a write refused by one.
    pub fn follow_rules(&mut self, version: u64, now: Timestamp) {
        if std::mem::replace(&mut self.rules_version, version) != version {
            self.wake_readers(&all_rules(), &Cause::Rules, None, now);
        }
    }

    fn wake_readers(&mut self, query: &Query, cause: &Cause, except: Option<TaskId>, now: Timestamp) {
        for task in self.subscriptions.readers(query, &Wake::Always).into_iter().filter(|task| Some(*task) != except) {
            self.wake(task, || cause.clone(), 0, true, now);
        }
    }

    /// The controller's task for this object, made if there is none.
    fn task_for(&mut self, controller: ControllerId, key: &ObjectKey) -> TaskId {
        if let Some(&known) = self.controllers[controller].tasks.get(key) {
            return known;
        }
        let id = self.free.pop().unwrap_or_else(|| {
            self.tasks.push(None);
            self.tasks.len() as TaskId - 1
        });
        self.tasks[id as usize] = Some(Box::new(Task::new(controller, key.clone())));
        self.controllers[controller].tasks.insert(key.clone(), id);
        id
    }

    /// Removes a task. One that is queued or running stays until its turn ends, so that its pass can't overlap with one
    /// for a new object of the same name.
    fn forget(&mut self, id: TaskId) {
        let task = self.task_mut(id);
        (task.trigger, task.extra, task.is_gone) = (None, None, true);
        let stage = task.stage;
        self.sub_passes.keep_only(id, &HashSet::default());
        if matches!(stage, Stage::Queued | Stage::Running) {
            return self.set_reads(id, Vec::new());
        }
        self.set_stage(id, Stage::Idle);
        self.set_timer(id, None);
        self.set_reads(id, Vec::new());
        self.listeners.forget(id);
        if let Some(task) = self.tasks[id as usize].take() {
            self.controllers[task.controller].tasks.remove(&task.key);
            self.free.push(id);
        }
    }

    pub fn subscribe(&mut self, task: TaskId, query: &Query, wake: &Wake) {
        let read = self.subscriptions.add(&task, query, Some(wake));
        self.reading.entry(task).or_default().push(read);
    }

    /// Replaces the task's subscriptions with `reads`, which is sorted. Those of a pass that is running are kept too.
    fn set_reads(&mut self, id: TaskId, reads: Vec<InterestId>) {
        let before = std::mem::take(&mut self.task_mut(id).reads);
        let is_current = |read: &InterestId| self.reading.get(&id).is_some_and(|current| current.contains(read));
        for stale in before.into_iter().filter(|read| reads.binary_search(read).is_err() && !is_current(read)) {
            self.subscriptions.remove(&id, stale);
        }
        self.task_mut(id).reads = reads;
    }

    fn set_timer(&mut self, id: TaskId, time: Option<Timestamp>) {
        if let Some(old) = std::mem::replace(&mut self.task_mut(id).timer, time) {
            self.timers.remove(&(old, id));
        }
        if let Some(time) = time {
            self.has_new_first_timer |= self.next_timer().is_none_or(|first| time < first);
            self.timers.insert((time, id));
        }
    }

    fn set_stage(&mut self, id: TaskId, stage: Stage) {
        let task = self.task_mut(id);
        let (before, controller) = (std::mem::replace(&mut task.stage, stage), task.controller);
        let controller = &mut self.controllers[controller];
        controller.delayed =
            controller.delayed + usize::from(stage == Stage::Delayed) - usize::from(before == Stage::Delayed);
        controller.running =
            controller.running + usize::from(stage == Stage::Running) - usize::from(before == Stage::Running);
        if stage == Stage::Queued {
            controller.virtual_time = controller.virtual_time.max(self.current_virtual_time);
            controller.ready.push_back(id);
        }
    }

    fn wake(&mut self, id: TaskId, cause: impl FnOnce() -> Cause, depth: u32, by_others: bool, now: Timestamp) {
        let task = self.task_mut(id);
        task.is_gone = false;
        let woken = task.trigger.get_or_insert_with(|| Box::new(Trigger { cause: cause(), depth, by_others }));
        (woken.depth, woken.by_others) = (woken.depth.min(depth), woken.by_others || by_others);
        // A change from outside may be what ends a loop, so it doesn't wait for the throttle.
        let is_released = depth == 0 && task.loop_warning().is_some();
        if is_released {
            task.not_before = now;
        }
        if task.stage == Stage::Idle || (task.stage == Stage::Delayed && is_released) {
            self.enqueue(id, now);
        }
    }

    fn enqueue(&mut self, id: TaskId, now: Timestamp) {
        let turn = Some(self.task(id).not_before).filter(|not_before| *not_before > now);
        self.set_timer(id, turn);
        self.set_stage(id, if turn.is_some() { Stage::Delayed } else { Stage::Queued });
    }

    pub fn next_timer(&self) -> Option<Timestamp> {
        self.timers.first().map(|(time, _)| *time)
    }

    pub fn fire_timers(&mut self, now: Timestamp) {
        // After the clock has been set back, no timer means what it did.
        let went_back = now < std::mem::replace(&mut self.last_now, now) - SignedDuration::from_secs(1);
        if went_back {
            self.tasks.iter_mut().flatten().for_each(|task| task.not_before = now);
        }
        while let Some(&(_, id)) = self.timers.first().filter(|(time, _)| went_back || *time <= now) {
            self.set_timer(id, None);
            let task = self.task(id);
            let cause =
                if task.extra.as_ref().is_some_and(|extra| extra.failures > 0) { Cause::Retry } else { Cause::Timer };
            if task.stage == Stage::Delayed { self.enqueue(id, now) } else { self.wake(id, || cause, 0, true, now) }
        }
    }

    pub fn is_declaring(&self) -> bool {
        self.controllers.iter().any(|controller| controller.declares && controller.ready.len() + controller.running > 0)
    }

    /// Whether there is a pass to run, or a timer that no idle thread knows of.
    pub fn needs_attention(&mut self) -> bool {
        std::mem::take(&mut self.has_new_first_timer) || self.controllers.iter().any(Controller::can_run)
    }

    /// The next pass to run. `version` is the store's, from before the changes that have just been dispatched.
    pub fn take(&mut self, version: u64, mut shuffle: Option<&mut fastrand::Rng>) -> Option<Job> {
        loop {
            let able = self.controllers.iter_mut().filter(|controller| controller.can_run());
            let id = match &mut shuffle {
                Some(random) => {
                    let ready = &mut random.choice(able.collect::<Vec<_>>())?.ready;
                    ready.remove(random.usize(..ready.len()))?
                }
                None => able.min_by_key(|controller| controller.virtual_time)?.ready.pop_front()?,
            };
            self.set_stage(id, Stage::Running);
            let task = self.task_mut(id);
            let Some(woken) = task.trigger.take() else {
                self.set_stage(id, Stage::Idle);
                self.forget(id);
                continue;
            };
            (task.seen_version, task.depth) = (version, woken.depth);
            let memory = task.extra.as_mut().map(|extra| std::mem::take(&mut extra.memory)).unwrap_or_default();
            let (key, controller) = (task.key.clone(), task.controller);
            let controller = &self.controllers[controller];
            self.current_virtual_time = controller.virtual_time;
            let (script, objects_made, is_slow) =
                (controller.script.clone(), controller.objects_made, controller.is_slow());
            return Some(Job {
                task: id,
                script,
                key,
                cause: woken.cause,
                depth: woken.depth,
                objects_made,
                memory,
                is_slow,
            });
        }
    }
}
