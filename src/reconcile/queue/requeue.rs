//! The one place that turns how a pass ended into when the next one runs.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::Queue;
use crate::reconcile::task::{Cause, ControllerId, PassRecord, Stage, TaskId, Trigger};
use crate::reconcile::{Cost, Job, Ran, loops};
use crate::script::ErrorClass;
use crate::script::pass::{Pass, PassOutcome, Subject, failing_passes};

const FIRST_RETRY: Duration = Duration::from_millis(100);
const FIRST_RETRY_OF_CONFLICT: Duration = Duration::from_millis(2);
const LONGEST_RETRY: Duration = Duration::from_secs(60);
const RETRY_AFTER_LIMIT: Duration = Duration::from_secs(300);
/// Even a pass that costs nothing moves its controller back in line, so that controllers take turns.
const LEAST_CHARGE: Duration = Duration::from_micros(1);

/// An object that was at rest gets a few passes at once. After that it waits between passes, the longer the more they
/// cost and the more others wait too, so that a flood of changes is taken in a few large steps.
const PACE_CREDIT: Duration = Duration::from_millis(8);
const SHORTEST_PACE: Duration = Duration::from_millis(1);
const LONGEST_SHARED_PACE: Duration = Duration::from_millis(150);
const PACE_PER_COST: u32 = 3;
/// Time that goes into writes is progress, and is not held against a pass.
const COST_OF_WRITE: Duration = Duration::from_micros(30);
const FURTHER_COST_OF_CREATE: Duration = Duration::from_micros(120);
/// On a busy machine a pass takes longer than its CPU time. The wait after it is then stretched by the same factor, so
/// that it gets no larger share of the machine. Below this CPU time that factor is mostly chance, and is ignored.
const COSTLY: Duration = Duration::from_millis(4);
const LONGEST_STRETCH: f64 = 4.0;

impl Queue {
    /// Returns a warning if the pass went round a loop.
    pub fn finish(&mut self, job: Job, ran: Option<Ran>, now: Timestamp) -> Option<String> {
        let id = job.task;
        let mut reads = self.reading.remove(&id).unwrap_or_default();
        reads.sort_unstable();
        reads.dedup();
        reads.shrink_to_fit();
        self.set_reads(id, reads);
        self.sub_passes.keep_only(id, &ran.as_ref().map(|ran| ran.pass.memory.series_ids()).unwrap_or_default());
        self.listeners.end_pass(id, ran.as_ref().is_none_or(|ran| matches!(ran.outcome, PassOutcome::Done)));
        self.set_stage(id, Stage::Idle);
        let was_failing = self.task(id).is_failing();
        let has_let_go = |ran: &Ran| {
            let is_left =
                |subject: &Subject| job.script.lacks_labels(subject.latest()) && !job.script.is_for(subject.latest());
            matches!(ran.outcome, PassOutcome::Done) && ran.pass.subject.as_ref().is_some_and(is_left)
        };
        let stays = ran.as_ref().is_some_and(|ran| !has_let_go(ran));
        if let Some(ran) = ran {
            self.account(self.task(id).controller, &job, &ran);
            self.requeue(job, ran, now);
        }
        if was_failing != self.task(id).is_failing() {
            self.wake_readers(&failing_passes(), &Cause::Failures, Some(id), now);
        }
        let task = self.task(id);
        if task.is_gone || !(stays || task.trigger.is_some()) {
            self.forget(id);
            return None;
        }
        let warning = task.loop_warning().map(String::from);
        if task.trigger.is_some() {
            self.enqueue(id, now);
        }
        self.loop_warning = warning.clone().or(self.loop_warning.take());
        warning
    }

    fn account(&mut self, controller: ControllerId, job: &Job, ran: &Ran) {
        let controller = &mut self.controllers[controller];
        controller.totals.passes += 1;
        controller.totals.writes += ran.pass.write_log.writes as u64;
        controller.totals.cpu += ran.cost.cpu;
        controller.virtual_time += ran.cost.cpu.max(LEAST_CHARGE);
        if let PassOutcome::Failed(error) = &ran.outcome {
            controller.totals.errors += 1;
            controller.has_hit_limit |=
                error.class == ErrorClass::Limit && Arc::ptr_eq(&controller.script, &job.script);
        }
    }

    /// The earliest time for the task's next pass.
    fn pace(&self, id: TaskId, ran: &Ran, now: Timestamp) -> Timestamp {
        if ran.cost == Cost::ZERO {
            return now;
        }
        let task = self.task(id);
        let (writes, creates) = (ran.pass.write_log.writes as u32, ran.pass.write_log.creates as u32);
        let spent = ran.cost.cpu.saturating_sub(COST_OF_WRITE * writes + FURTHER_COST_OF_CREATE * creates);
        let stretch =
            if spent < COSTLY { 1.0 } else { ran.cost.elapsed.div_duration_f64(ran.cost.cpu).min(LONGEST_STRETCH) };
        let own = spent.mul_f64(stretch) * PACE_PER_COST;
        let shared = own * (self.controllers[task.controller].delayed as u32 + 1);
        task.not_before.max(now - PACE_CREDIT) + shared.min(LONGEST_SHARED_PACE).max(own).max(SHORTEST_PACE)
    }

    fn requeue(&mut self, job: Job, ran: Ran, now: Timestamp) {
        let (id, not_before) = (job.task, self.pace(job.task, &ran, now));
        let Ran { pass, outcome, .. } = ran;
        let Pass { memory, write_log, wake, .. } = *pass;
        let task = self.task_mut(id);
        (task.not_before, task.last) = (not_before, Some((now, job.cause.clone())));
        let is_plain = matches!(outcome, PassOutcome::Done)
            && write_log.writes == 0
            && memory.is_empty()
            && job.depth < loops::DEEP;
        let timer_is_past = wake.is_some_and(|wake| wake <= now);
        let mut timer = wake;
        let mut drops_reads = false;
        if !is_plain || task.extra.is_some() {
            let by_others = task.trigger.as_ref().is_some_and(|woken| woken.by_others);
            let extra = task.extra.get_or_insert_default();
            extra.memory = memory;
            let backed_off = |first: Duration| now + (first * 2u32.pow(extra.failures.min(16))).min(LONGEST_RETRY);
            match &outcome {
                PassOutcome::Done | PassOutcome::Crash => {}
                PassOutcome::Conflict => {
                    timer = Some(if extra.failures == 0 { now } else { backed_off(FIRST_RETRY_OF_CONFLICT) })
                }
                // It is unsubscribed, so that the objects it created don't wake it. If there are any, it gets no retry
                // either, which would create as many again.
                PassOutcome::Failed(error) if error.class == ErrorClass::Limit => {
                    (timer, drops_reads) = ((write_log.creates == 0).then(|| now + RETRY_AFTER_LIMIT), true);
                }
                // Only a change to the object or to its definition can help.
                PassOutcome::Failed(error) if error.class == ErrorClass::Misfit => timer = None,
                PassOutcome::Failed(_) => {
                    timer = wake.filter(|_| !timer_is_past).into_iter().chain([backed_off(FIRST_RETRY)]).min()
                }
            }
            extra.failures = if matches!(outcome, PassOutcome::Done) { 0 } else { extra.failures + 1 };
            let failure = if let PassOutcome::Failed(error) = &outcome { Some(error) } else { None };
            if !matches!(outcome, PassOutcome::Conflict) {
                extra.error = failure.cloned();
            }
            if let Some(delay) =
                extra.loop_detector.delay_after_pass(&job.script.name, job.depth, &write_log.records, timer_is_past)
            {
                task.not_before = now + delay;
            }
            if write_log.writes > 0 || failure.is_some() {
                extra.remember(PassRecord {
                    at: now,
                    cause: job.cause,
                    write_log,
                    error: failure.map(|error| error.diagnostic.to_string()),
                });
            }
            let is_reloaded = task.trigger.as_ref().is_some_and(|woken| matches!(woken.cause, Cause::Reload));
            if failure.is_some() && !is_reloaded && (drops_reads || !by_others) {
                task.trigger = None;
            }
        }
        if timer_is_past && matches!(outcome, PassOutcome::Done) {
            task.trigger.get_or_insert_with(|| {
                Box::new(Trigger { cause: Cause::Timer, depth: job.depth + 1, by_others: false })
            });
        }
        if drops_reads {
            self.set_reads(id, Vec::new());
            self.sub_passes.keep_only(id, &Default::default());
            self.listeners.forget(id);
        }
        self.set_timer(id, timer);
    }
}
