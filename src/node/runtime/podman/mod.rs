//! Runs images through the `podman` command. A shim holds `podman start --attach`, as it would hold a host process.
//!
//! Everything that Setpoint makes in Podman is named `setpoint-<Pod uid>…`, and nothing else is ever touched.

mod image;
mod options;
mod sandbox;
mod security;

use std::ffi::OsStr;
use std::io;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use rustix::process::Pid;
use tokio::process::Command;
use tokio::time::timeout;

pub use image::fetch;
pub use sandbox::{Sandbox, clean_up, reattach, sandbox};

use super::Plan;
use crate::handlers::ExecRequest;
use crate::node::network::PORT_WISH;
use crate::node::pod::{Pod, Variables, Waiting};
use crate::node::run::Run;
use crate::node::shim::Launch;
use crate::node::shim::record::Entry;
use crate::node::{logs, procfs};
use crate::object::Value;

const PROGRAM: &str = "podman";
/// In a run's folder, once the container has a process.
const PID_FILE: &str = "pid";
/// Under cgroup v1, Podman's monitor reports a kill for memory only by leaving this in its working directory.
const OUT_OF_MEMORY_FILE: &str = "oom";

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error("Podman is not installed")]
    Missing,
    #[error("cannot run Podman: {0}")]
    Io(io::Error),
    #[error("{0}")]
    Refused(String),
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        if error.kind() == io::ErrorKind::NotFound { Self::Missing } else { Self::Io(error) }
    }
}

fn command(arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Command {
    let mut command = Command::new(PROGRAM);
    // In a group of its own, a Ctrl-C that is meant for the daemon doesn't reach it.
    command.args(arguments).process_group(0).current_dir("/").env_remove("NOTIFY_SOCKET").stdin(Stdio::null());
    command
}

async fn output(command: &mut Command) -> Result<String, Error> {
    let output = command.output().await?;
    if output.status.success() {
        return Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned());
    }
    Err(Error::Refused(complaint(&String::from_utf8_lossy(&output.stderr))))
}

async fn podman(arguments: &[&str]) -> Result<String, Error> {
    output(&mut command(arguments)).await
}

async fn inspect(container: &str, field: &str) -> Result<String, Error> {
    podman(&["container", "inspect", &["--format={{", field, "}}"].concat(), container]).await
}

/// The part of Podman's chatter that says what went wrong.
fn complaint(text: &str) -> String {
    let text = text.trim();
    text.rfind("Error: ").map_or(text, |at| &text[at + "Error: ".len()..]).to_owned()
}

fn pod_name(pod_folder: &Path) -> String {
    format!("setpoint-{}", pod_folder.file_name().unwrap_or_default().display())
}

/// The same for every run of a container, so that a new one replaces what a crash left behind.
fn container_name(run_folder: &Path) -> String {
    format!(
        "{}-{}",
        pod_name(run_folder.parent().unwrap_or(run_folder)),
        run_folder.file_stem().unwrap_or_default().display()
    )
}

pub fn variables(pod: &Pod, spec: &Value) -> Variables {
    let mut variables = Variables::default();
    if pod.object().annotation(PORT_WISH).is_some() {
        variables.0.extend(pod.port_for(spec).map(|port| ("PORT".into(), port.to_string())));
    }
    variables
}

pub async fn create(plan: Plan<'_>) -> Result<Launch, Waiting> {
    let name = container_name(plan.folder);
    let options = options::of_container(&plan)?;
    sandbox(plan.pod).await?;
    let mut create =
        command(["create", "--replace", "--pull=never", "--name", &name, "--pod", &pod_name(&plan.pod.folder)]);
    let created = output(create.args(options.arguments).envs(options.long_variables)).await;
    created.map_err(|error| Waiting::new("CreateContainerError", error))?;
    Ok(Launch {
        command: [PROGRAM, "--log-level=error", "start", "--attach", "--sig-proxy=true", &name]
            .map(String::from)
            .into(),
        env: Variables::of_the_daemon(|name| name != "NOTIFY_SOCKET").0.into_iter().collect(),
        folder: plan.folder.to_owned(),
        ..Launch::default()
    })
}

fn main_process(run: &Run) -> Option<Pid> {
    procfs::parse_pid(&std::fs::read_to_string(run.folder.join(PID_FILE)).ok()?)
}

/// The process exists a moment before it becomes the container's command, and only Podman knows when it has.
pub async fn confirm(run: &Run) -> Result<(), String> {
    let name = container_name(&run.folder);
    loop {
        let has_ended = timeout(Duration::from_millis(50), run.ended()).await.is_ok();
        if main_process(run).is_some() {
            let started = inspect(&name, ".State.StartedAt.IsZero").await;
            if started.is_ok_and(|never| never == "false") {
                return Ok(());
            }
        }
        if has_ended {
            return Err(complaint(&logs::last_words(&run.folder)));
        }
    }
}

pub fn exec_command(run: &Run, request: ExecRequest) -> Vec<String> {
    let flags = [("--interactive", request.stdin), ("--tty", request.tty)]
        .into_iter()
        .filter(|(_, is_on)| *is_on)
        .map(|(flag, _)| flag);
    let words = [PROGRAM, "--log-level=error", "exec", "--detach-keys="].into_iter().chain(flags).map(String::from);
    words.chain([container_name(&run.folder)]).chain(request.command).collect()
}

pub fn processes(run: &Run) -> Vec<Pid> {
    main_process(run).map(|main| [vec![main], procfs::descendants(main)].concat()).unwrap_or_default()
}

/// Sends the signal that the image asks for.
pub async fn terminate(run: &Run) {
    let name = container_name(&run.folder);
    let signal = inspect(&name, ".Config.StopSignal").await.unwrap_or_else(|_| "TERM".into());
    if podman(&["kill", "--signal", &signal, &name]).await.is_err() {
        run.terminate();
    }
}

pub async fn kill(run: &Run) {
    let killing = async {
        if podman(&["kill", &container_name(&run.folder)]).await.is_ok() {
            run.ended().await;
        }
    };
    let _ = timeout(Duration::from_secs(10), killing).await;
}

pub async fn collect(run: &Run) {
    let (name, exited) = (container_name(&run.folder), crate::node::run::read_record(&run.folder).exited);
    if exited.is_some_and(|(code, _)| code == 137)
        && (run.folder.join(OUT_OF_MEMORY_FILE).exists()
            || inspect(&name, ".State.OOMKilled").await.is_ok_and(|was| was == "true"))
    {
        run.note(Entry::OutOfMemory);
    }
    // If its shim was killed, the container may still be there. Otherwise the next run or the Pod's end removes it.
    if exited.is_none() {
        let _ = podman(&["rm", "--force", "--time=0", "--volumes", &name]).await;
    }
}

/// Removes a folder in which a rootless container left files under other user ids. Says whether it did.
pub async fn remove_foreign_files(folder: &Path) -> bool {
    output(command(["unshare", "rm", "-rf", "--"]).arg(folder)).await.is_ok()
}
