//! The few things in which a host process and a container differ, behind one interface.
//!
//! A runtime is told what it needs in a `config`. It knows nothing of restarts, probes or a Pod's status.

mod config;
mod host;
mod limits;
mod podman;
mod variables;

use std::io;
use std::path::Path;

use futures_util::future::BoxFuture;
use rustix::process::Pid;

pub use self::config::{
    ContainerConfig, Image, ImageRequest, Mount, PORT_ANNOTATION, PodConfig, TERMINATION_LOG, Waiting,
};
pub use self::limits::watch_memory;
pub use self::podman::{Sandbox, SandboxSlot, clean_up, reattach, remove_foreign_files};
pub use self::variables::Variables;
use super::run::Run;
use super::shim::Launch;
use crate::handlers::ExecRequest;
use crate::kinds::pod::is_host_image;
use crate::object::Value;

/// The methods are in the order of a container's life.
pub trait Runtime: Sync {
    /// The scheme of its `containerID`s.
    fn name(&self) -> &'static str;

    /// Gets the image ready. This can be dropped at any point.
    fn fetch<'a>(&'a self, request: ImageRequest<'a>) -> BoxFuture<'a, Result<Image, Waiting>>;

    /// The variables that the runtime gives a container. The container's own take precedence.
    fn variables(&self, pod: &PodConfig, spec: &Value, run_folder: &Path, mounts: &[Mount]) -> Variables;

    /// Prepares a run, and gives the command for a shim to hold.
    fn create<'a>(&'a self, config: ContainerConfig<'a>) -> BoxFuture<'a, Result<Launch, Waiting>>;

    /// Waits until the container is really running, or says why it never will.
    fn confirm_start<'a>(&'a self, run: &'a Run) -> BoxFuture<'a, Result<(), String>>;

    /// The variables that `$(VAR)` can name in a probe or a hook.
    fn exec_variables(&self, run: &Run, spec: &Value) -> Variables;

    /// The command that runs `request` in the container's surroundings.
    fn exec_command(&self, run: &Run, request: ExecRequest) -> Vec<String>;

    fn processes(&self, run: &Run) -> Vec<Pid>;

    /// Asks the container to stop.
    fn terminate<'a>(&'a self, run: &'a Run) -> BoxFuture<'a, ()>;

    fn kill<'a>(&'a self, run: &'a Run) -> BoxFuture<'a, ()>;

    /// For a run that has ended: notes why, if only the runtime knows, and releases what it held.
    fn collect<'a>(&'a self, run: &'a Run) -> BoxFuture<'a, ()>;
}

pub fn for_image(image: &str) -> &'static dyn Runtime {
    if is_host_image(image) { &host::HOST } else { &podman::Podman }
}

/// How a shim is to run `request` beside the container.
pub fn exec_launch(runtime: &dyn Runtime, run: &Run, request: ExecRequest) -> io::Result<Launch> {
    let mut launch = Launch { terminal: request.tty, ..run.launch()? };
    if request.tty && !launch.env.iter().any(|(name, _)| name == "TERM") {
        launch.env.push(("TERM".into(), "xterm".into()));
    }
    launch.command = runtime.exec_command(run, request);
    Ok(launch)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_host_with_any_tag_runs_on_the_host() {
        for image in ["host", "host:v2", "host:5000"] {
            assert_eq!(for_image(image).name(), "host", "{image}");
        }
        for image in ["hostname", "host/app", "host:5000/app", "host@sha256:0", "library/host", "Host", ""] {
            assert_eq!(for_image(image).name(), "podman", "{image}");
        }
    }
}
