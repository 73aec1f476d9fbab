//! What the reconciler can tell about its controllers and their objects.

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::Reconciler;
use super::queue::{Controller, Queue};
use super::reads;
use super::task::{PassRecord, Stage, Task, TaskId};
use crate::object::{Diagnostic, ObjectKey, time};
use crate::script::{ErrorClass, Script, WriteRecord};
use crate::store::RefusedWrite;

/// One controller's present load, and its totals since the daemon started.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ControllerStats {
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
    #[serde(skip)]
    pub is_misfit: bool,
}

impl std::fmt::Display for Failing {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{} on {}: {}", self.controller, self.object, self.error)
    }
}

/// What one controller has done for one object, and what it waits for.
#[derive(Clone, Serialize, Deserialize)]
pub struct TaskReport {
    pub controller: String,
    /// Oldest first: the last few that wrote or failed, and the very last.
    pub passes: Vec<PassReport>,
    /// What the last pass read, and so what will wake the next.
    pub reads: Vec<String>,
    pub timer: Option<String>,
    pub problem: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PassReport {
    pub at: String,
    pub woken_by: String,
    pub writes: Vec<WriteReport>,
    /// Beyond those listed.
    pub more_writes: usize,
    pub error: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct WriteReport {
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

fn write_report(script: &Script, record: &WriteRecord) -> WriteReport {
    let source = record
        .line
        .as_ref()
        .and_then(|line| Some(script.unit.text_of(&line.file)?.lines().nth(line.number - 1)?.trim().to_owned()));
    WriteReport {
        verb: record.verb.into(),
        object: record.key.to_string(),
        fields: record.fields.iter().map(ToString::to_string).collect(),
        file: record.line.as_ref().map(|line| line.file.to_string()),
        line: record.line.as_ref().map(|line| line.number),
        source,
    }
}

fn task_report(queue: &Queue, controller: &Controller, id: TaskId) -> TaskReport {
    let task = queue.task(id);
    let mut records: Vec<PassRecord> = task.extra.iter().flat_map(|extra| extra.history.iter().cloned()).collect();
    let quiet = task.last.clone().filter(|(at, _)| records.last().is_none_or(|last| last.at != *at));
    records.extend(quiet.map(|(at, cause)| PassRecord { at, cause, write_log: Default::default(), error: None }));
    let pass = |record: PassRecord| PassReport {
        at: time::format(record.at).to_string(),
        woken_by: record.cause.to_string(),
        writes: record.write_log.records.iter().map(|record| write_report(&controller.script, record)).collect(),
        more_writes: record.write_log.writes - record.write_log.records.len(),
        error: record.error,
    };
    let queries = task.reads.iter().filter_map(|read| queue.subscriptions.query(*read));
    let queries = queries.chain(queue.sub_passes.queries_of(id));
    TaskReport {
        controller: controller.script.name.to_string(),
        passes: records.into_iter().map(pass).collect(),
        reads: reads::describe(queries, queue.listeners.of_last_pass(id)),
        timer: task.timer.filter(|_| task.stage == Stage::Idle).map(|at| time::format(at).to_string()),
        problem: problem(task),
    }
}

impl Reconciler {
    pub fn stats(&self) -> Vec<ControllerStats> {
        let stats = |controller: &Controller| ControllerStats {
            name: controller.script.name.to_string(),
            objects: controller.tasks.len(),
            queued: controller.ready.len() + controller.delayed,
            running: controller.running,
            passes: controller.totals.passes,
            errors: controller.totals.errors,
            writes: controller.totals.writes,
            cpu_seconds: controller.totals.cpu.as_secs_f64(),
        };
        self.0.queue.lock().controllers.iter().filter(|it| !it.is_stopped || it.running > 0).map(stats).collect()
    }

    /// How many passes are due or running; timers and back-off don't count.
    pub fn busy(&self) -> usize {
        let queue = self.0.queue.lock();
        let due = queue.controllers.iter().map(|it| it.ready.len() + it.delayed + it.running).sum::<usize>();
        due + usize::from(!self.0.feed.is_empty())
    }

    pub fn failing(&self, most: usize) -> Vec<Failing> {
        let queue = self.0.queue.lock();
        let tasks =
            queue.controllers.iter().flat_map(|controller| controller.tasks.values().map(move |id| (controller, id)));
        let failing = tasks.filter_map(|(controller, id)| {
            let task = queue.task(*id);
            let error = problem(task)?;
            let is_misfit = task.error().is_some_and(|error| error.class == ErrorClass::Misfit);
            Some(Failing {
                controller: controller.script.name.to_string(),
                object: task.key.to_string(),
                error,
                is_misfit,
            })
        });
        let mut failing: Vec<_> = failing.take(most).collect();
        failing.sort_by(|a, b| (&a.controller, &a.object).cmp(&(&b.controller, &b.object)));
        failing
    }

    /// What the controllers that fail, or are throttled, say of each such object.
    pub fn errors(&self) -> HashMap<ObjectKey, String> {
        let (queue, mut errors) = (self.0.queue.lock(), HashMap::default());
        for controller in &queue.controllers {
            for task in controller.tasks.values().map(|id| queue.task(*id)) {
                errors.extend(
                    problem(task).map(|error| (task.key.clone(), format!("{}: {error}", controller.script.name))),
                );
            }
        }
        errors
    }

    /// An error for each object that gets no pass, because it doesn't fit its schema.
    pub fn misfits(&self) -> Vec<Diagnostic> {
        let queue = self.0.queue.lock();
        let tasks = queue.controllers.iter().flat_map(|controller| controller.tasks.values()).map(|id| queue.task(*id));
        Diagnostic::in_order(tasks.filter_map(|task| {
            let found = task.error().filter(|error| error.class == ErrorClass::Misfit)?.diagnostic.clone();
            Some(Diagnostic { message: format!("{}: {}", task.key, found.message), ..found })
        }))
    }

    /// The writes that passes are failing on, and that a user's file is to blame for.
    pub fn refused_writes(&self) -> Vec<RefusedWrite> {
        let queue = self.0.queue.lock();
        let tasks = queue.controllers.iter().flat_map(|controller| controller.tasks.values());
        tasks.filter_map(|id| queue.task(*id).error()?.refused.as_deref().cloned()).collect()
    }

    pub fn task_reports(&self, key: &ObjectKey) -> Vec<TaskReport> {
        let queue = self.0.queue.lock();
        let of = |controller: &Controller| Some(task_report(&queue, controller, *controller.tasks.get(key)?));
        queue.controllers.iter().filter_map(of).collect()
    }
}
