//! What is known about one container of a Pod, now and after a restart of the daemon.

use std::fs;
use std::io::Read;
use std::os::unix::fs::OpenOptionsExt;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::Instant;

use super::Pod;
use super::crashes::Streak;
use crate::handlers::{ExecRequest, ExecSession};
use crate::kinds::pod::health::{KEEPS_CRASHING, TROUBLE};
use crate::linux::shortage;
use crate::node::keeper::StartError;
use crate::node::meter::Meter;
use crate::node::run::{self, Run};
use crate::node::runtime::{self, Runtime, TERMINATION_LOG, Waiting};
use crate::node::shim::record::Record;
use crate::node::{exec, logs};
use crate::object::{Object, Str, Value, time};

#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Role {
    Init,
    /// An init container with `restartPolicy: Always`.
    Sidecar,
    Main,
    /// An ephemeral container, as `kubectl debug` adds.
    Debug,
}

pub struct Container {
    pub name: Str,
    pub(super) role: Role,
    pub state: Mutex<State>,
    /// Set by the worker once the container is to stop for good.
    pub(super) stop: watch::Sender<Option<Stop>>,
}

/// An order to stop.
#[derive(Clone, Copy, PartialEq)]
pub struct Stop {
    /// When to kill what is left.
    pub deadline: Instant,
    /// It comes only because the daemon is stopping, so the next daemon starts the Pod again.
    pub interrupts: bool,
}

#[derive(Clone, Default)]
pub struct State {
    /// How many runs have begun.
    pub attempts: u32,
    /// The latest run, while it lasts.
    pub run: Option<Arc<Run>>,
    /// How the latest run ended, if it has.
    pub end: Option<Termination>,
    /// How the run before that ended.
    pub previous_end: Option<Termination>,
    pub waiting: Option<Waiting>,
    /// The image of the latest run.
    pub image: Str,
    pub image_id: Str,
    /// Its `postStart` hook is over.
    pub has_run_hook: bool,
    /// Its `postStart` hook and start-up probe have passed.
    pub has_started: bool,
    pub is_ready: bool,
    /// This daemon will not run it again.
    pub is_done: bool,
    pub meter: Meter,
    /// `end` has yet to be logged, and counted if it was a crash.
    pub is_end_unreported: bool,
    pub(super) streak: Streak,
    pub(super) trouble: Option<Trouble>,
}

/// What the Pod's condition `TROUBLE` says of a container. The message starts with the container's name.
#[derive(Clone, PartialEq)]
pub struct Trouble {
    pub reason: &'static str,
    pub message: String,
}

/// How a run ended: `terminated` in a container's status.
#[derive(Clone, Debug)]
pub struct Termination {
    pub code: i32,
    pub reason: Str,
    pub message: String,
    pub started: Timestamp,
    pub finished: Timestamp,
    /// It was cut short because the daemon or the machine stopped.
    pub interrupted: bool,
    /// Its command ended before the processes that it had started.
    pub left_processes: bool,
}

impl Role {
    pub fn spec_field(self) -> &'static str {
        match self {
            Self::Init | Self::Sidecar => "initContainers",
            Self::Main => "containers",
            Self::Debug => "ephemeralContainers",
        }
    }

    pub fn status_field(self) -> &'static str {
        match self {
            Self::Init | Self::Sidecar => "initContainerStatuses",
            Self::Main => "containerStatuses",
            Self::Debug => "ephemeralContainerStatuses",
        }
    }
}

impl State {
    pub fn has_succeeded(&self) -> bool {
        self.waiting.is_none() && self.end.as_ref().is_some_and(|end| end.code == 0 && !end.interrupted)
    }
}

impl Termination {
    pub fn lasted(&self) -> Duration {
        self.finished.duration_since(self.started).unsigned_abs()
    }

    /// For a run that this daemon saw end. It waits for descriptors, since an unread record would pass for a kill.
    pub async fn of_watched(run: &Run, spec: &Value) -> Self {
        shortage::outlast(|| Self::of(run, spec, true)).await
    }

    /// A record without an exit code means that the shim was killed if this daemon saw it end (`was_watched`), and otherwise
    /// that the machine went down.
    fn of(run: &Run, spec: &Value, was_watched: bool) -> Self {
        let record = run.record();
        let Some((code, at)) = record.exited.or(was_watched.then(|| (137, crate::node::shim::output::now()))) else {
            return Self::lost(run.started);
        };
        let reason = match code {
            0 => "Completed",
            _ if record.out_of_memory => "OOMKilled",
            _ => "Error",
        };
        let mut message = termination_message(run);
        if message.is_empty() && code != 0 && spec["terminationMessagePolicy"] == "FallbackToLogsOnError" {
            message = logs::tail(&run.folder);
        }
        let (started, finished) = (run.started, run::timestamp(at));
        let Record { interrupted, left_processes, .. } = record;
        Self { code, reason: reason.into(), message, started, finished, interrupted, left_processes }
    }

    fn lost(started: Timestamp) -> Self {
        let message = "The container was gone when Setpoint started, as after a reboot".to_owned();
        Self {
            code: 255,
            reason: "Unknown".into(),
            message,
            started,
            finished: Timestamp::now(),
            interrupted: true,
            left_processes: false,
        }
    }

    fn from_status(terminated: &Value) -> Option<Self> {
        Some(Self {
            code: terminated["exitCode"].as_int()? as i32,
            reason: terminated["reason"].text(),
            message: terminated["message"].str().to_owned(),
            started: time::parse(&terminated["startedAt"])?,
            finished: time::parse(&terminated["finishedAt"])?,
            interrupted: false,
            left_processes: false,
        })
    }
}

fn termination_message(run: &Run) -> String {
    let mut bytes = Vec::new();
    // The container decides what is at this path, and a pipe must not stall the daemon.
    let file = fs::OpenOptions::new().read(true).custom_flags(libc::O_NONBLOCK).open(run.folder.join(TERMINATION_LOG));
    let _ = file.inspect_err(shortage::note).and_then(|file| file.take(4096).read_to_end(&mut bytes));
    String::from_utf8_lossy(&bytes).into_owned()
}

/// The runs in a Pod's folder, each as its container's name and its attempt.
pub fn runs_in(folder: &std::path::Path) -> impl Iterator<Item = (String, u32)> + use<> {
    fs::read_dir(folder).inspect_err(shortage::note).into_iter().flatten().filter_map(|entry| {
        let name = entry.ok()?.file_name().into_string().ok()?;
        let (container, attempt) = name.split_once('.')?;
        Some((container.to_owned(), attempt.parse().ok()?))
    })
}

impl Container {
    /// Goes by the runs' folders, and by the Pod's status for runs whose records were lost in a power cut.
    pub(super) fn recover(pod: &Pod, object: &Object, spec: &Value, role: Role) -> Self {
        let name = spec["name"].text();
        let status = object["status"][role.status_field()].item_with("name", &name);
        let [now, before] = ["state", "lastState"].map(|field| Termination::from_status(&status[field]["terminated"]));
        let running_since = time::parse(&status["state"]["running"]["startedAt"]);
        let (end, previous_end) = match (now, running_since) {
            (Some(end), _) => (Some(end), before),
            (None, Some(since)) => (Some(Termination::lost(since)), before),
            (None, None) => (before, None),
        };
        let attempts = if end.is_some() { status["restartCount"].int() as u32 + 1 } else { 0 };
        let image = if attempts > 0 { &status["image"] } else { &spec["image"] }.text();
        let mut state =
            State { attempts, end, previous_end, image, image_id: status["imageID"].text(), ..State::default() };

        let mut on_disk: Vec<_> =
            runs_in(&pod.folder).filter(|(of, _)| name == of.as_str()).map(|(_, attempt)| attempt).collect();
        on_disk.sort_unstable();
        let latest = on_disk
            .into_iter()
            .rev()
            .find_map(|attempt| Some((attempt + 1, Run::find(&pod.run_folder(&name, attempt))?)));
        if let Some((attempts, run)) = latest.filter(|(attempts, _)| *attempts >= state.attempts) {
            let was_reported = attempts == state.attempts;
            if !was_reported {
                let earlier = attempts.checked_sub(2).and_then(|attempt| Run::find(&pod.run_folder(&name, attempt)));
                state.previous_end = earlier.map(|run| Termination::of(&run, spec, false)).or(state.end.take());
                state.image = spec["image"].text();
            }
            state.attempts = attempts;
            if run.shim().is_some() {
                state.has_started = was_reported && status["started"].is_true();
                state.is_ready = was_reported && status["ready"].is_true();
                (state.run, state.end) = (Some(Arc::new(run)), None);
            } else if let Some(reported) = state.end.as_mut().filter(|end| was_reported && !end.interrupted) {
                reported.interrupted = run.record().interrupted;
            } else {
                (state.end, state.is_end_unreported) = (Some(Termination::of(&run, spec, false)), true);
            }
        }
        // A restart of the daemon is no cure.
        let told = object.condition(TROUBLE);
        if told["reason"] == KEEPS_CRASHING && told["message"].str().split(' ').next() == Some(&name) {
            let longest_gap = [&state.end, &state.previous_end].into_iter().flatten().map(Termination::lasted).max();
            state.streak = Streak { count: 2, longest_gap: longest_gap.unwrap_or_default() };
            state.trouble = Some(Trouble { reason: KEEPS_CRASHING, message: told["message"].str().to_owned() });
        }
        Self { name, role, state: Mutex::new(state), stop: watch::Sender::new(None) }
    }

    pub fn spec(&self, pod: &Pod) -> Value {
        pod.object.borrow()["spec"][self.role.spec_field()].item_with("name", &self.name).clone()
    }

    pub fn run(&self) -> Option<Arc<Run>> {
        self.state.lock().run.clone()
    }

    pub fn runtime(&self) -> &'static dyn Runtime {
        runtime::for_image(&self.state.lock().image)
    }

    pub async fn exec(&self, pod: &Pod, request: ExecRequest) -> Result<ExecSession, StartError> {
        let run = self.run().ok_or_else(|| StartError::Command(format!("container {:?} is not running", self.name)))?;
        if request.command.is_empty() {
            return Err(StartError::Command("there is no command to run".to_owned()));
        }
        let stdin = request.stdin;
        let launch = runtime::exec_launch(self.runtime(), &run, request)?;
        exec::start(&pod.node.keeper, run.handle()?, &launch, stdin).await
    }
}
