//! The state of all tasks, and how changes and timers move them from stage to stage.

mod ending;

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use jiff::{SignedDuration, Timestamp};

use super::subscriptions::Subscriptions;
use super::task::{Cause, ControllerId, Stage, Task, TaskId, Wakening};
use super::{Job, loops};
use crate::object::{KindId, ObjectKey, Str, hash_of};
use crate::script::{Script, Wake};
use crate::store::{Change, InterestId, Query};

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
    pub is_stopped: bool,
    pub tasks: HashMap<ObjectKey, TaskId>,
    pub ready: VecDeque<TaskId>,
    pub held: usize,
    pub running: usize,
    pub totals: Totals,
    /// Of controllers with work, the one that has had the least time goes first.
    served: Duration,
    made: usize,
    has_run_away: bool,
    /// Whether its passes count for `Reconciler::declaring`.
    declares: bool,
}

impl Controller {
    fn is_slow(&self) -> bool {
        self.has_run_away || !self.script.controls.effects.is_empty()
    }

    fn can_run(&self) -> bool {
        let most = || match () {
            () if self.script.controls.serial || self.has_run_away => 1,
            () if self.is_slow() => MOST_SLOW_PASSES,
            () => usize::MAX,
        };
        !self.ready.is_empty() && self.running < most()
    }
}

#[derive(Default)]
pub struct Queue {
    pub controllers: Vec<Controller>,
    by_name: HashMap<Str, ControllerId>,
    tasks: Vec<Option<Task>>,
    free: Vec<TaskId>,
    pub subscriptions: Subscriptions,
    /// The reads of the passes that are running.
    reading: HashMap<TaskId, Vec<InterestId>>,
    timers: BTreeSet<(Timestamp, TaskId)>,
    has_new_first_timer: bool,
    /// Who made each object that a script made, by a hash of its key.
    makers: HashMap<u64, u32>,
    /// `served` of the controller that ran last.
    front: Duration,
    last_now: Timestamp,
    is_paced: bool,
    /// The version of the latest change that has been dispatched.
    pub dispatched: u64,
    /// The latest, of any task.
    pub loop_warning: Option<String>,
}

impl Queue {
    pub fn new(is_paced: bool) -> Self {
        Self { is_paced, ..Self::default() }
    }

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
                held: 0,
                running: 0,
                totals: Totals::default(),
                served: self.front,
                made: 0,
                has_run_away: false,
                declares,
            });
        }
        let controller = &mut self.controllers[id];
        (controller.script, controller.is_stopped, controller.has_run_away) = (script.clone(), false, false);
        controller.declares = declares;
        for key in keys {
            let task = self.adopt(id, &key);
            self.wake(task, || if is_new { Cause::Start } else { Cause::Reload }, 0, true, now);
        }
    }

    pub fn stop(&mut self, name: &str) {
        let Some(controller) = self.by_name.get(name).map(|id| &mut self.controllers[*id]) else { return };
        controller.is_stopped = true;
        for task in controller.tasks.values().copied().collect::<Vec<_>>() {
            self.abandon(task);
        }
    }

    pub fn again(&mut self, controller: &str, key: &ObjectKey, now: Timestamp) {
        if let Some(&task) = self.by_name.get(controller).and_then(|id| self.controllers[*id].tasks.get(key)) {
            self.wake(task, || Cause::Retry, 0, true, now);
        }
    }

    /// The controller's task for this object, made if there is none.
    fn adopt(&mut self, controller: ControllerId, key: &ObjectKey) -> TaskId {
        if let Some(&known) = self.controllers[controller].tasks.get(key) {
            return known;
        }
        let id = self.free.pop().unwrap_or_else(|| {
            self.tasks.push(None);
            self.tasks.len() as TaskId - 1
        });
        self.tasks[id as usize] = Some(Task::new(controller, key.clone()));
        self.controllers[controller].tasks.insert(key.clone(), id);
        id
    }

    /// A task that is queued or running stays until its turn ends, so that a namesake's pass can't overlap with it.
    fn abandon(&mut self, id: TaskId) {
        let task = self.task_mut(id);
        (task.woken, task.extra, task.is_orphaned) = (None, None, true);
        if matches!(task.stage, Stage::Queued | Stage::Running) {
            return self.set_reads(id, Vec::new());
        }
        self.set_stage(id, Stage::Asleep);
        self.set_timer(id, None);
        self.set_reads(id, Vec::new());
        if let Some(task) = self.tasks[id as usize].take() {
            self.controllers[task.controller].tasks.remove(&task.key);
            self.free.push(id);
        }
    }

    pub fn subscribe(&mut self, task: TaskId, query: &Query, wake: &Wake) {
        let read = self.subscriptions.add(task, query, wake);
        self.reading.entry(task).or_default().push(read);
    }

    /// `reads` is sorted. What a running pass has read so far stays too.
    fn set_reads(&mut self, id: TaskId, reads: Vec<InterestId>) {
        let before = std::mem::take(&mut self.task_mut(id).reads);
        let is_current = |read: &InterestId| self.reading.get(&id).is_some_and(|current| current.contains(read));
        for stale in before.into_iter().filter(|read| reads.binary_search(read).is_err() && !is_current(read)) {
            self.subscriptions.remove(id, stale);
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
        controller.held = controller.held + usize::from(stage == Stage::Held) - usize::from(before == Stage::Held);
        controller.running =
            controller.running + usize::from(stage == Stage::Running) - usize::from(before == Stage::Running);
        if stage == Stage::Queued {
            controller.served = controller.served.max(self.front);
            controller.ready.push_back(id);
        }
    }

    pub fn dispatch(&mut self, change: &Change, now: Timestamp) {
        self.dispatched = change.version;
        self.count_makers(change);
        let mut woken = Vec::new();
        for id in 0..self.controllers.len() {
            let Controller { script, is_stopped, tasks, .. } = &self.controllers[id];
            if *is_stopped || script.controls.kind.is_some_and(|kind| kind != change.key.kind) {
                continue;
            }
            let known = tasks.get(&change.key).copied();
            match (change.new.as_ref().filter(|new| script.is_for(new)), known) {
                (None, None) => {}
                (None, Some(task)) => self.abandon(task),
                (Some(new), Some(task)) if !self.task(task).is_orphaned => {
                    let matters =
                        |old| script.controls.wake.is_for(old, new) || new.is_terminating() != old.is_terminating();
                    woken.extend(change.old.as_ref().is_none_or(matters).then_some(task));
                }
                (Some(_), _) => {
                    let task = self.adopt(id, &change.key);
                    self.wake(task, || Cause::of(change), change.depth, true, now);
                }
            }
        }
        self.subscriptions.woken_by(change, &mut woken);
        for id in woken {
            let task = self.task(id);
            let by_others = self.controllers[task.controller].script.name != change.writer;
            // A pass that failed waits out its back-off, whatever it wrote on the way.
            if task.is_orphaned
                || change.version <= task.seen
                || (!by_others && task.stage != Stage::Running && task.error().is_some())
            {
                continue;
            }
            if change.depth >= loops::DEEP - 2 {
                self.task_mut(id).extra_mut().suspicion.note(change);
            }
            self.wake(id, || Cause::of(change), change.depth, by_others, now);
        }
    }

    fn count_makers(&mut self, change: &Change) {
        let hash = || hash_of(&change.key);
        if change.new.is_none() {
            if let Some(maker) = self.makers.remove(&hash()) {
                self.controllers[maker as usize].made -= 1;
            }
        } else if change.old.is_none()
            && change.key.kind != KindId::EVENT
            && let Some(&maker) = self.by_name.get(&change.writer)
        {
            self.makers.insert(hash(), maker as u32);
            self.controllers[maker].made += 1;
        }
    }

    fn wake(&mut self, id: TaskId, cause: impl FnOnce() -> Cause, depth: u32, by_others: bool, now: Timestamp) {
        let task = self.task_mut(id);
        task.is_orphaned = false;
        let woken = task.woken.get_or_insert_with(|| Box::new(Wakening { cause: cause(), depth, by_others }));
        (woken.depth, woken.by_others) = (woken.depth.min(depth), woken.by_others || by_others);
        // A change from outside may be what ends a loop, so it doesn't wait for the throttle.
        let is_released = depth == 0 && task.loop_warning().is_some();
        if is_released {
            task.free_at = now;
        }
        if task.stage == Stage::Asleep || (task.stage == Stage::Held && is_released) {
            self.line_up(id, now);
        }
    }

    fn line_up(&mut self, id: TaskId, now: Timestamp) {
        let turn = Some(self.task(id).free_at).filter(|free_at| *free_at > now);
        self.set_timer(id, turn);
        self.set_stage(id, if turn.is_some() { Stage::Held } else { Stage::Queued });
    }

    pub fn next_timer(&self) -> Option<Timestamp> {
        self.timers.first().map(|(time, _)| *time)
    }

    pub fn fire_timers(&mut self, now: Timestamp) {
        // After the clock has been set back, no timer means what it did.
        let went_back = now < std::mem::replace(&mut self.last_now, now) - SignedDuration::from_secs(1);
        if went_back {
            self.tasks.iter_mut().flatten().for_each(|task| task.free_at = now);
        }
        while let Some(&(_, id)) = self.timers.first().filter(|(time, _)| went_back || *time <= now) {
            self.set_timer(id, None);
            let task = self.task(id);
            let cause =
                if task.extra.as_ref().is_some_and(|extra| extra.setbacks > 0) { Cause::Retry } else { Cause::Timer };
            if task.stage == Stage::Held { self.line_up(id, now) } else { self.wake(id, || cause, 0, true, now) }
        }
    }

    pub fn is_declaring(&self) -> bool {
        self.controllers.iter().any(|controller| controller.declares && controller.ready.len() + controller.running > 0)
    }

    /// Whether there is a pass to run, or a timer that no idle thread knows of.
    pub fn needs_attention(&mut self) -> bool {
        std::mem::take(&mut self.has_new_first_timer) || self.controllers.iter().any(Controller::can_run)
    }

    pub fn take(&mut self, version: u64, mut shuffle: Option<&mut fastrand::Rng>) -> Option<Job> {
        loop {
            let able = self.controllers.iter_mut().filter(|controller| controller.can_run());
            let id = match &mut shuffle {
                Some(random) => {
                    let ready = &mut random.choice(able.collect::<Vec<_>>())?.ready;
                    ready.remove(random.usize(..ready.len()))?
                }
                None => able.min_by_key(|controller| controller.served)?.ready.pop_front()?,
            };
            self.set_stage(id, Stage::Running);
            let task = self.task_mut(id);
            let Some(woken) = task.woken.take() else {
                self.set_stage(id, Stage::Asleep);
                self.abandon(id);
                continue;
            };
            task.seen = version;
            let memory = task.extra.as_mut().map(|extra| std::mem::take(&mut extra.memory)).unwrap_or_default();
            let (key, controller) = (task.key.clone(), task.controller);
            let controller = &self.controllers[controller];
            self.front = controller.served;
            let (script, made, is_slow) = (controller.script.clone(), controller.made, controller.is_slow());
            return Some(Job { task: id, script, key, cause: woken.cause, depth: woken.depth, made, memory, is_slow });
        }
    }
}
