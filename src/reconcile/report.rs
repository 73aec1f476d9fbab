//! What the reconciler can tell about its controllers and their objects.

use serde::{Deserialize, Serialize};

use super::Reconciler;
use super::queue::{Controller, Queue};
use super::task::{Record, Stage, Task};
use crate::object::{ObjectKey, time};
use crate::script::{Deed, Script};

const MOST_READS: usize = 20;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Load {
    pub name: String,
    pub objects: usize,
    /// Passes that are due and have not begun.
    pub queued: usize,
    pub running: usize,
    pub passes: u64,
    pub errors: u64,
    pub writes: u64,
    pub cpu_seconds: f64,
}

/// An object whose last pass failed, or is throttled.
#[derive(Clone, Serialize, Deserialize)]
pub struct Failing {
    pub controller: String,
    pub object: String,
    pub error: String,
}

impl std::fmt::Display for Failing {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{} on {}: {}", self.controller, self.object, self.error)
    }
}

/// One controller's dealings with one object.
#[derive(Clone, Serialize, Deserialize)]
pub struct Account {
    pub controller: String,
    /// Oldest first: the last few that wrote or failed, and the very last.
    pub passes: Vec<PassAccount>,
    /// What the last pass read, and so what will wake the next.
    pub reads: Vec<String>,
    pub timer: Option<String>,
    pub problem: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PassAccount {
    pub at: String,
    pub woken_by: String,
    pub writes: Vec<WriteAccount>,
    /// Beyond those listed.
    pub more_writes: usize,
    pub error: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct WriteAccount {
    pub verb: String,
    pub object: String,
    pub fields: Vec<String>,
    pub file: Option<String>,
    pub line: Option<usize>,
    /// That line's text.
    pub source: Option<String>,
}

fn problem(task: &Task) -> Option<String> {
    task.error()
        .map(|error| error.diagnostic.to_string())
        .or_else(|| task.loop_warning().map(super::loops::with_consequence))
}

fn write_account(script: &Script, deed: &Deed) -> WriteAccount {
    let source = deed.line.as_ref().and_then(|line| {
        let file = script.unit.files().into_iter().find(|file| *line.file == file.label)?;
        Some(file.text.lines().nth(line.number - 1)?.trim().to_owned())
    });
    WriteAccount {
        verb: deed.verb.into(),
        object: deed.key.to_string(),
        fields: deed.fields.iter().map(ToString::to_string).collect(),
        file: deed.line.as_ref().map(|line| line.file.to_string()),
        line: deed.line.as_ref().map(|line| line.number),
        source,
    }
}

fn account(queue: &Queue, controller: &Controller, task: &Task) -> Account {
    let mut records: Vec<Record> = task.extra.iter().flat_map(|extra| extra.trail.iter().cloned()).collect();
    let quiet = task.last.clone().filter(|(at, _)| records.last().is_none_or(|last| last.at != *at));
    records.extend(quiet.map(|(at, cause)| Record { at, cause, deeds: Default::default(), error: None }));
    let pass = |record: Record| PassAccount {
        at: time::format(record.at).to_string(),
        woken_by: record.cause.to_string(),
        writes: record.deeds.kept.iter().map(|deed| write_account(&controller.script, deed)).collect(),
        more_writes: record.deeds.writes - record.deeds.kept.len(),
        error: record.error,
    };
    let queries = task.reads.iter().filter_map(|read| queue.subscriptions.query(*read));
    let mut reads: Vec<String> = queries.take(MOST_READS).map(ToString::to_string).collect();
    reads.sort();
    reads.dedup();
    reads.extend((task.reads.len() > MOST_READS).then(|| format!("and {} more", task.reads.len() - MOST_READS)));
    Account {
        controller: controller.script.name.to_string(),
        passes: records.into_iter().map(pass).collect(),
        reads,
        timer: task.timer.filter(|_| task.stage == Stage::Asleep).map(|at| time::format(at).to_string()),
        problem: problem(task),
    }
}

impl Reconciler {
    pub fn load(&self) -> Vec<Load> {
        let load = |controller: &Controller| Load {
            name: controller.script.name.to_string(),
            objects: controller.tasks.len(),
            queued: controller.ready.len() + controller.held,
            running: controller.running,
            passes: controller.totals.passes,
            errors: controller.totals.errors,
            writes: controller.totals.writes,
            cpu_seconds: controller.totals.cpu.as_secs_f64(),
        };
        self.0.queue.lock().controllers.iter().filter(|it| !it.is_stopped || it.running > 0).map(load).collect()
    }

    /// How many passes are due or running; timers and back-off don't count.
    pub fn busy(&self) -> usize {
        let queue = self.0.queue.lock();
        let due = queue.controllers.iter().map(|it| it.ready.len() + it.held + it.running).sum::<usize>();
        due + usize::from(!self.0.feed.is_empty())
    }

    /// Whether a pass over an object of a user's kind is due or running. Those that wait on the world don't count.
    pub fn is_busy_with_custom_kinds(&self) -> bool {
        let (kinds, mut queue) = (self.0.store.kinds(), self.0.queue.lock());
        let changes = self.0.feed.drain();
        changes.iter().for_each(|change| queue.dispatch(change, self.0.store.now()));
        if !changes.is_empty() {
            self.0.feed.nudge();
        }
        let busy = queue.controllers.iter().filter(|it| it.ready.len() + it.running > 0);
        let mut controlled = busy.map(|it| &it.script.controls).filter(|controls| controls.effects.is_empty());
        controlled.any(|controls| controls.kind.and_then(|kind| kinds.by_id(kind)).is_some_and(|kind| kind.is_custom))
    }

    pub fn failing(&self, most: usize) -> Vec<Failing> {
        let queue = self.0.queue.lock();
        let tasks =
            queue.controllers.iter().flat_map(|controller| controller.tasks.values().map(move |id| (controller, id)));
        let failing = tasks.filter_map(|(controller, id)| {
            let task = queue.task(*id);
            let error = problem(task)?;
            Some(Failing { controller: controller.script.name.to_string(), object: task.key.to_string(), error })
        });
        let mut failing: Vec<_> = failing.take(most).collect();
        failing.sort_by(|a, b| (&a.controller, &a.object).cmp(&(&b.controller, &b.object)));
        failing
    }

    pub fn accounts(&self, key: &ObjectKey) -> Vec<Account> {
        let queue = self.0.queue.lock();
        let of = |controller: &Controller| Some(account(&queue, controller, queue.task(*controller.tasks.get(key)?)));
        queue.controllers.iter().filter_map(of).collect()
    }
}
