//! Wakes the tasks that a change in the store concerns.

use jiff::Timestamp;

use super::{Controller, Queue};
use crate::object::{KindId, hash_of};
use crate::reconcile::loops;
use crate::reconcile::task::{Cause, Stage, TaskId};
use crate::store::Change;

impl Queue {
    /// Wakes the tasks that a change concerns: those of the object itself, and those that have read it.
    pub fn dispatch(&mut self, change: &Change, now: Timestamp) {
        self.dispatched = change.version;
        self.count_created(change);
        let (mut woken, redefined) = (Vec::new(), redefined_by(change));
        for id in 0..self.controllers.len() {
            let Controller { script, is_stopped, tasks, .. } = &self.controllers[id];
            if *is_stopped {
                continue;
            }
            if redefined.is_some() && script.controls.kind == redefined {
                woken.extend(tasks.values());
            }
            if script.controls.kind.is_some_and(|kind| kind != change.key.kind) {
                continue;
            }
            let known = tasks.get(&change.key).copied();
            let [had_labels, has_labels] =
                [&change.old, &change.new].map(|it| it.as_ref().map(|it| !script.lacks_labels(it)));
            // An object that has lost its labels keeps its task until a pass has let go of it.
            let is_leaving = has_labels == Some(false)
                && (had_labels == Some(true) || known.is_some_and(|task| !self.task(task).is_gone));
            match (change.new.as_ref().filter(|new| is_leaving || script.is_for(new)), known) {
                (None, None) => {}
                (None, Some(task)) => self.forget(task),
                (Some(new), Some(task)) if !self.task(task).is_gone => {
                    let matters = |old| {
                        script.controls.wake.is_for(old, new)
                            || new.is_terminating() != old.is_terminating()
                            || had_labels != has_labels
                    };
                    woken.extend(change.old.as_ref().is_none_or(matters).then_some(task));
                }
                (Some(_), _) => {
                    let task = self.task_for(id, &change.key);
                    self.wake(task, || Cause::of(change), change.depth, true, now);
                }
            }
        }
        let cares = |task: &TaskId| self.is_news_to(*task, change);
        self.subscriptions
            .matching(change, cares, |tasks, wakes| woken.extend(wakes.then_some(tasks).into_iter().flatten()));
        self.sub_passes.note(change, &mut woken);
        // The order is to be the same in every run.
        woken.sort_unstable();
        woken.dedup();
        for id in woken {
            let task = self.task(id);
            let by_others = self.controllers[task.controller].script.name != change.writer;
            // A pass that failed waits out its back-off, whatever it wrote on the way.
            if task.is_gone
                || change.version <= task.seen_version
                || (!by_others && task.stage != Stage::Running && task.error().is_some())
            {
                continue;
            }
            if change.depth >= loops::DEEP - 2 {
                self.task_mut(id).extra_mut().loop_detector.note(change);
            }
            self.wake(id, || Cause::of(change), change.depth, by_others, now);
        }
    }

    /// Whether waking the task for this change would make a difference. In a flood, most tasks are woken already.
    fn is_news_to(&self, id: TaskId, change: &Change) -> bool {
        let task = self.task(id);
        let Some(trigger) = task.trigger.as_ref().filter(|_| change.depth < loops::DEEP - 2) else { return true };
        change.depth < trigger.depth
            || task.loop_warning().is_some()
            || !trigger.by_others && self.controllers[task.controller].script.name != change.writer
    }

    fn count_created(&mut self, change: &Change) {
        let hash = || hash_of(&change.key);
        if change.new.is_none() {
            if let Some(creator) = self.creators.remove(&hash()) {
                self.controllers[creator as usize].objects_made -= 1;
            }
        } else if change.old.is_none()
            && change.key.kind != KindId::EVENT
            && let Some(&creator) = self.by_name.get(&change.writer)
        {
            self.creators.insert(hash(), creator as u32);
            self.controllers[creator].objects_made += 1;
        }
    }
}

/// The kind whose objects may have come to fit their schema through this change, or ceased to.
fn redefined_by(change: &Change) -> Option<KindId> {
    let both =
        change.old.as_ref().zip(change.new.as_ref()).filter(|_| change.key.kind == KindId::CUSTOM_RESOURCE_DEFINITION);
    let spec = &both.filter(|(old, new)| old["spec"] != new["spec"])?.1["spec"];
    Some(KindId::new(spec["group"].str(), spec["names"]["kind"].str()))
}
