//! Runs images through the `podman` command. A shim holds `podman start --attach`, as it would hold a host process.
//!
//! Everything that Setpoint makes in Podman is named `setpoint-<Pod uid>…`, and nothing else is ever touched.

mod image;
mod options;
mod sandbox;
mod security;
mod uplink;

use std::ffi::OsStr;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use futures_util::future::BoxFuture;
use rustix::process::Pid;
use tokio::process::Command;
use tokio::sync::OnceCell;
use tokio::time::timeout;

pub use self::sandbox::{Sandbox, SandboxSlot, clean_up, reattach, sandbox};
use super::{ContainerConfig, Image, ImageRequest, Mount, PORT_ANNOTATION, PodConfig, Runtime, Variables, Waiting};
use crate::handlers::ExecRequest;
use crate::linux::{procfs, shortage};
use crate::node::logs;
use crate::node::run::Run;
use crate::node::shim::Launch;
use crate::node::shim::record::Entry;
use crate::object::Value;

const PROGRAM: &str = "podman";
/// In a run's folder, once the container has a process.
const PID_FILE: &str = "pid";
/// Under cgroup v1, Podman's monitor reports a kill for memory only by leaving this in its working directory.
const OUT_OF_MEMORY_FILE: &str = "oom";

pub struct Podman;

impl Runtime for Podman {
    fn name(&self) -> &'static str {
        "podman"
    }

    fn fetch<'a>(&'a self, request: ImageRequest<'a>) -> BoxFuture<'a, Result<Image, Waiting>> {
        Box::pin(image::fetch(request))
    }

    fn variables(&self, pod: &PodConfig, spec: &Value, _: &Path, _: &[Mount]) -> Variables {
        let port = pod.object.annotation(PORT_ANNOTATION).and_then(|_| pod.port_for(spec));
        Variables(port.map(|port| ("PORT".into(), port.to_string())).into_iter().collect())
    }

    fn create<'a>(&'a self, config: ContainerConfig<'a>) -> BoxFuture<'a, Result<Launch, Waiting>> {
        Box::pin(create(config))
    }

    fn confirm_start<'a>(&'a self, run: &'a Run) -> BoxFuture<'a, Result<(), String>> {
        Box::pin(confirm_start(run))
    }

    fn exec_variables(&self, _: &Run, spec: &Value) -> Variables {
        let literal = |entry: &Value| Some((entry["name"].str().into(), entry["value"].as_str()?.into()));
        Variables(spec["env"].items().iter().filter_map(literal).collect())
    }

    fn exec_command(&self, run: &Run, request: ExecRequest) -> Vec<String> {
        let flags = [request.stdin.then_some("--interactive"), request.tty.then_some("--tty")].into_iter().flatten();
        let words = [PROGRAM, "--log-level=error", "exec", "--detach-keys="].into_iter().chain(flags).map(String::from);
        words.chain([container_name(&run.folder)]).chain(request.command).collect()
    }

    fn processes(&self, run: &Run) -> Vec<Pid> {
        main_process(run).map(|main| [vec![main], procfs::descendants(main)].concat()).unwrap_or_default()
    }

    fn terminate<'a>(&'a self, run: &'a Run) -> BoxFuture<'a, ()> {
        Box::pin(terminate(run))
    }

    fn kill<'a>(&'a self, run: &'a Run) -> BoxFuture<'a, ()> {
        Box::pin(kill(run))
    }

    fn collect<'a>(&'a self, run: &'a Run) -> BoxFuture<'a, ()> {
        Box::pin(collect(run))
    }
}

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
        shortage::note(&error);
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
    Err(Error::Refused(error_message(&String::from_utf8_lossy(&output.stderr))))
}

async fn podman(arguments: &[&str]) -> Result<String, Error> {
    output(&mut command(arguments)).await
}

async fn inspect(container: &str, field: &str) -> Result<String, Error> {
    podman(&["container", "inspect", &["--format={{", field, "}}"].concat(), container]).await
}

/// The part of Podman's output that says what went wrong.
fn error_message(text: &str) -> String {
    let text = text.trim();
    text.rfind("Error: ").map_or(text, |at| &text[at + "Error: ".len()..]).to_owned()
}

/// A copy of the state folder has the same Pods, and must not reach the original's containers, so the name has the
/// inode of the Pod's folder. The first release's names don't, and it left their mark empty.
fn pod_name(pod_folder: &Path) -> String {
    let name = format!("setpoint-{}", pod_folder.file_name().unwrap_or_default().display());
    let is_of_first_release = pod_folder.join(sandbox::MARK).metadata().is_ok_and(|mark| mark.len() == 0);
    match rustix::fs::stat(pod_folder) {
        Ok(folder) if !is_of_first_release => format!("{name}-{:x}", folder.st_ino),
        _ => name,
    }
}

/// The same for every run of a container, so that a new one replaces what a crash left behind.
fn container_name(run_folder: &Path) -> String {
    format!(
        "{}-{}",
        pod_name(run_folder.parent().unwrap_or(run_folder)),
        run_folder.file_stem().unwrap_or_default().display()
    )
}

async fn create(config: ContainerConfig<'_>) -> Result<Launch, Waiting> {
    let name = container_name(config.folder);
    let options = options::of_container(&config)?;
    sandbox(config.pod).await?;
    let mut create =
        command(["create", "--replace", "--pull=never", "--name", &name, "--pod", &pod_name(config.pod.folder)]);
    create.args(limits_processes().await.then_some("--pids-limit=-1"));
    let created = output(create.args(options.arguments).envs(options.long_variables)).await;
    created.map_err(|error| Waiting::new("CreateContainerError", error))?;
    make_working_folder(&config, &name).await.map_err(|error| Waiting::new("CreateContainerError", error))?;
    let (terminal, input) = (config.spec["tty"].is_true(), config.spec["stdin"].is_true());
    let for_input = ["--interactive", "--detach-keys="].into_iter().filter(|_| input);
    let words = [PROGRAM, "--log-level=error", "start", "--attach", "--sig-proxy=true"].into_iter().chain(for_input);
    Ok(Launch {
        command: words.chain([name.as_str()]).map(String::from).collect(),
        terminal,
        input,
        env: Variables::for_helper(),
        folder: config.folder.to_owned(),
        ..Launch::default()
    })
}

/// Whether Podman would hold a container to 2,048 processes, which a kubelet doesn't. Where it has no cgroup to do so
/// in, even lifting the limit keeps the container from starting.
async fn limits_processes() -> bool {
    static ANSWER: OnceCell<bool> = OnceCell::const_new();
    let ask = async || {
        let cgroups = podman(&["info", "--format={{.Host.CgroupManager}} {{.Host.CgroupControllers}}"]).await?;
        Ok::<_, Error>(cgroups.starts_with("systemd") && cgroups.contains("pids"))
    };
    rustix::process::geteuid().is_root() || ANSWER.get_or_try_init(ask).await.is_ok_and(|limits| *limits)
}

/// A kubelet makes a `workingDir` that the image lacks, and Podman refuses to start. Copying the contents of an empty
/// folder to it makes it, one level at a time, and changes nothing where it exists.
async fn make_working_folder(config: &ContainerConfig<'_>, container: &str) -> Result<(), Error> {
    let is_on_volume = |folder: &&Path| config.mounts.iter().any(|mount| folder.starts_with(&mount.target));
    let Some(folder) = config.spec["workingDir"].as_str().map(Path::new).filter(|it| !is_on_volume(it)) else {
        return Ok(());
    };
    let empty = config.folder.join("empty");
    std::fs::create_dir_all(&empty)
        .and_then(|()| std::fs::set_permissions(&empty, PermissionsExt::from_mode(0o755)))
        .map_err(Error::Io)?;
    let levels: Vec<&Path> = folder.ancestors().filter(|level| level.file_name().is_some()).collect();
    for level in levels.into_iter().rev() {
        podman(&["cp", &format!("{}/.", empty.display()), &format!("{container}:{}", level.display())]).await?;
    }
    Ok(())
}

fn main_process(run: &Run) -> Option<Pid> {
    procfs::parse_pid(&std::fs::read_to_string(run.folder.join(PID_FILE)).inspect_err(shortage::note).ok()?)
}

/// The process exists a moment before it becomes the container's command, and only Podman knows when it has.
async fn confirm_start(run: &Run) -> Result<(), String> {
    let name = container_name(&run.folder);
    loop {
        let has_ended = timeout(Duration::from_millis(50), run.ended()).await.is_ok();
        let mark = shortage::Mark::now();
        if main_process(run).is_some() {
            let started = inspect(&name, ".State.StartedAt.IsZero").await;
            if started.is_ok_and(|never| never == "false") {
                return Ok(());
            }
        }
        if mark.has_run_short() {
            tokio::time::sleep(shortage::PAUSE).await;
        } else if has_ended {
            return Err(error_message(&logs::tail(&run.folder)));
        }
    }
}

/// Sends the signal that the image asks for.
async fn terminate(run: &Run) {
    let name = container_name(&run.folder);
    let signal = inspect(&name, ".Config.StopSignal").await.unwrap_or_else(|_| "TERM".into());
    if podman(&["kill", "--signal", &signal, &name]).await.is_err() {
        run.terminate();
    }
}

async fn kill(run: &Run) {
    let killing = async {
        if podman(&["kill", &container_name(&run.folder)]).await.is_ok() {
            run.ended().await;
        }
    };
    let _ = timeout(Duration::from_secs(10), killing).await;
    run.kill();
}

async fn collect(run: &Run) {
    let (name, exited) = (container_name(&run.folder), shortage::outlast(|| run.record()).await.exited);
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
