//! Wakes the tasks that a change outside the store concerns.

use jiff::Timestamp;

use super::Queue;
use crate::reconcile::loops;
use crate::reconcile::task::{Cause, Stage};
use crate::sensors::{Reader, Topic};

impl Queue {
    /// `author` is the pass that has made the change, if one has.
    pub fn tell(&mut self, topic: &Topic, cause: &str, author: Option<&Reader>, now: Timestamp) {
        let author = author.and_then(|(name, key)| self.controllers[*self.by_name.get(name)?].tasks.get(key).copied());
        for id in self.listeners.of(topic) {
            let task = self.task(id);
            let is_running = task.stage == Stage::Running;
            // A running pass will see the change for itself, if it still looks.
            let will_see = is_running && !self.listeners.has_looked_in_running_pass(id, topic);
            // A program's lines wait for the retry.
            let is_backing_off = matches!(topic, Topic::Program(..)) && !is_running && task.error().is_some();
            if task.is_gone || author == Some(id) || will_see || is_backing_off {
                continue;
            }
            // A program that the pass has run may be what changed the file.
            let has_programs = !self.controllers[task.controller].script.controls.effects.programs.is_empty();
            let suspect = author.or((is_running && has_programs && !matches!(topic, Topic::Program(..))).then_some(id));
            let depth = suspect.map_or(0, |suspect| self.task(suspect).depth.saturating_add(1));
            if depth >= loops::DEEP - 2 {
                self.task_mut(id).extra_mut().loop_detector.outside = Some(cause.into());
            }
            self.wake(id, || Cause::Outside(cause.into()), depth, true, now);
        }
    }
}
