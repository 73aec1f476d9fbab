//! The one place that turns how a pass ended into when the next one runs.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::Queue;
use crate::reconcile::task::{Cause, ControllerId, Record, Stage, TaskId, Wakening};
use crate::reconcile::{Job, Ran, loops};
use crate::script::Blame;
use crate::script::pass::{Ending, Pass};

const FIRST_RETRY: Duration = Duration::from_millis(100);
const FIRST_RETRY_OF_CONFLICT: Duration = Duration::from_millis(2);
const LONGEST_RETRY: Duration = Duration::from_secs(60);
const RETRY_AFTER_LIMIT: Duration = Duration::from_secs(300);

/// An object that was at rest gets a few passes at once. After that it waits between passes, the longer the more they
/// cost and the more others wait too, so that a flood of changes is taken in a few large steps.
const PACE_CREDIT: Duration = Duration::from_millis(8);
const SHORTEST_PACE: Duration = Duration::from_millis(1);
const LONGEST_SHARED_PACE: Duration = Duration::from_millis(150);
const PACE_PER_COST: u32 = 3;
/// Time that goes into writes is progress, and is not held against a pass.
const COST_OF_WRITE: Duration = Duration::from_micros(30);
const FURTHER_COST_OF_CREATE: Duration = Duration::from_micros(120);
/// On a busy machine the wait after a pass this costly stretches as the pass did, so that it takes the same share of
/// the work. How long a cheaper pass took is mostly chance.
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
        self.set_stage(id, Stage::Asleep);
        let has_run = ran.is_some();
        if let Some(ran) = ran {
            self.account(self.task(id).controller, &job, &ran);
            self.plan_next(job, ran, now);
        }
        let task = self.task(id);
        if task.is_orphaned || !(has_run || task.woken.is_some()) {
            self.abandon(id);
            return None;
        }
        let warning = task.loop_warning().map(String::from);
        if task.woken.is_some() {
            self.line_up(id, now);
        }
        self.loop_warning = warning.clone().or(self.loop_warning.take());
        warning
    }

    fn account(&mut self, controller: ControllerId, job: &Job, ran: &Ran) {
        let controller = &mut self.controllers[controller];
        controller.totals.passes += 1;
        controller.totals.writes += ran.pass.write_log.writes as u64;
        controller.totals.cpu += ran.cost;
        controller.served += if self.is_paced { ran.cost } else { Duration::from_micros(1) };
        if let Ending::Failed(error) = &ran.ending {
            controller.totals.errors += 1;
            controller.has_run_away |= error.blame == Blame::Limit && Arc::ptr_eq(&controller.script, &job.script);
        }
    }

    fn pace(&self, id: TaskId, ran: &Ran, now: Timestamp) -> Timestamp {
        if !self.is_paced {
            return now;
        }
        let task = self.task(id);
        let (writes, creates) = (ran.pass.write_log.writes as u32, ran.pass.write_log.creates as u32);
        let spent = ran.cost.saturating_sub(COST_OF_WRITE * writes + FURTHER_COST_OF_CREATE * creates);
        let stretch = if spent < COSTLY { 1.0 } else { ran.elapsed.div_duration_f64(ran.cost).min(LONGEST_STRETCH) };
        let own = spent.mul_f64(stretch) * PACE_PER_COST;
        let shared = own * (self.controllers[task.controller].held as u32 + 1);
        task.free_at.max(now - PACE_CREDIT) + shared.min(LONGEST_SHARED_PACE).max(own).max(SHORTEST_PACE)
    }

    fn plan_next(&mut self, job: Job, ran: Ran, now: Timestamp) {
        let (id, free_at) = (job.task, self.pace(job.task, &ran, now));
        let Ran { pass, ending, .. } = ran;
        let Pass { memory, write_log, wake, .. } = *pass;
        let task = self.task_mut(id);
        (task.free_at, task.last) = (free_at, Some((now, job.cause.clone())));
        let is_plain =
            matches!(ending, Ending::Done) && write_log.writes == 0 && memory.is_empty() && job.depth < loops::DEEP;
        let timer_is_past = wake.is_some_and(|wake| wake <= now);
        let mut timer = wake;
        let mut drops_reads = false;
        if !is_plain || task.extra.is_some() {
            let by_others = task.woken.as_ref().is_some_and(|woken| woken.by_others);
            let extra = task.extra.get_or_insert_default();
            extra.memory = memory;
            let backed_off = |first: Duration| now + (first * 2u32.pow(extra.setbacks.min(16))).min(LONGEST_RETRY);
            match &ending {
                Ending::Done | Ending::Crash => {}
                Ending::Conflict => {
                    timer = Some(if extra.setbacks == 0 { now } else { backed_off(FIRST_RETRY_OF_CONFLICT) })
                }
                // What it made before it was stopped must neither wake it nor be made again.
                Ending::Failed(error) if error.blame == Blame::Limit => {
                    (timer, drops_reads) = ((write_log.creates == 0).then(|| now + RETRY_AFTER_LIMIT), true);
                }
                Ending::Failed(_) => {
                    timer = wake.filter(|_| !timer_is_past).into_iter().chain([backed_off(FIRST_RETRY)]).min()
                }
            }
            extra.setbacks = if matches!(ending, Ending::Done) { 0 } else { extra.setbacks + 1 };
            let failure = if let Ending::Failed(error) = &ending { Some(error) } else { None };
            if !matches!(ending, Ending::Conflict) {
                extra.error = failure.cloned();
            }
            if let Some(delay) = extra.suspicion.judge(&job.script.name, job.depth, &write_log.records, timer_is_past) {
                task.free_at = now + delay;
            }
            if write_log.writes > 0 || failure.is_some() {
                extra.remember(Record {
                    at: now,
                    cause: job.cause,
                    write_log,
                    error: failure.map(|error| error.diagnostic.to_string()),
                });
            }
            let is_reloaded = task.woken.as_ref().is_some_and(|woken| matches!(woken.cause, Cause::Reload));
            if failure.is_some() && !is_reloaded && (drops_reads || !by_others) {
                task.woken = None;
            }
        }
        if timer_is_past && matches!(ending, Ending::Done) {
            task.woken.get_or_insert_with(|| {
                Box::new(Wakening { cause: Cause::Timer, depth: job.depth + 1, by_others: false })
            });
        }
        if drops_reads {
            self.set_reads(id, Vec::new());
        }
        self.set_timer(id, timer);
    }
}
