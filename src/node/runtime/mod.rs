//! The few things in which a host process and a container differ. Everything else about them is in `pod`.

mod cgroup;
mod host;
mod limits;
mod podman;

use std::io;
use std::path::Path;
use std::sync::OnceLock;

use rustix::process::Pid;
use tokio::sync::OnceCell;

pub use podman::{Sandbox, clean_up, reattach, remove_foreign_files};

use super::pod::{Mount, Pod, Variables, Waiting};
use super::procfs;
use super::run::Run;
use super::shim::Launch;
use crate::handlers::ExecRequest;
use crate::object::{Object, Str, Value};

#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Runtime {
    Host,
    Podman,
}

/// What this machine allows, each found out when it is first needed.
#[derive(Default)]
pub struct Abilities {
    private_mounts: OnceCell<Result<(), String>>,
    cgroups: OnceLock<Option<cgroup::Delegation>>,
}

#[derive(Default)]
pub struct Image {
    pub id: Str,
    /// The user that it runs as unless told otherwise.
    user: String,
}

/// All that goes into one run of a container.
pub struct Plan<'a> {
    pub pod: &'a Pod,
    pub spec: &'a Value,
    pub image: &'a Image,
    pub env: Variables,
    pub mounts: Vec<Mount>,
    /// The run's own folder, which exists.
    pub folder: &'a Path,
}

/// A field of the container's `securityContext`, or else of the Pod's.
fn security(pod: &Pod, container: &Value, field: &str) -> Value {
    match &container["securityContext"][field] {
        Value::Null => pod.object()["spec"]["securityContext"][field].clone(),
        own => own.clone(),
    }
}

impl Plan<'_> {
    fn security(&self, field: &str) -> Value {
        security(self.pod, self.spec, field)
    }

    /// Warns of the fields that no runtime honours, and of those of `others` that are set.
    fn warn_of_ignored<'f>(&self, others: impl IntoIterator<Item = (&'f str, bool)>) {
        let spec = self.spec;
        let always = [
            ("stdin", spec["stdin"].is_true()),
            ("tty", spec["tty"].is_true()),
            ("restartPolicyRules", !spec["restartPolicyRules"].is_empty()),
            ("targetContainerName", !spec["targetContainerName"].is_null()),
        ];
        let fields: Vec<_> =
            others.into_iter().chain(always).filter_map(|(field, is_set)| is_set.then_some(field)).collect();
        if !fields.is_empty() {
            let message = format!("Container {} runs without {}", spec["name"].str(), fields.join(", "));
            self.pod.warn_once("NotEnforced", &message);
        }
    }

    /// The groups that come on top of the user's own.
    fn extra_groups(&self) -> Vec<i64> {
        self.security("supplementalGroups")
            .items()
            .iter()
            .chain([&self.security("fsGroup")])
            .filter_map(Value::as_int)
            .collect()
    }

    /// Makes the file for the termination message, which any user of the container may write.
    fn termination_log(&self) -> io::Result<std::path::PathBuf> {
        let path = self.folder.join(Runtime::TERMINATION_LOG);
        std::fs::File::create(&path)?
            .set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o666))
            .map(|()| path)
    }
}

impl Runtime {
    /// The file in a run's folder that holds its termination message.
    pub const TERMINATION_LOG: &str = "termination-log";

    pub fn for_image(image: &str) -> Self {
        let is_host = image
            .strip_prefix("host")
            .is_some_and(|tag| tag.is_empty() || (tag.starts_with(':') && !tag.contains(['/', '@'])));
        if is_host { Self::Host } else { Self::Podman }
    }

    pub fn any_image(pod: &Object) -> bool {
        let mut containers = ["initContainers", "containers"].into_iter().flat_map(|list| pod["spec"][list].items());
        containers.any(|container| Self::for_image(container["image"].str()) == Self::Podman)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Host => "host",
            Self::Podman => "podman",
        }
    }

    /// Gets the image ready. This can be dropped at any point.
    pub async fn fetch(self, pod: &Pod, spec: &Value, progress: &(dyn Fn(String) + Sync)) -> Result<Image, Waiting> {
        match self {
            Self::Host => Ok(Image { id: spec["image"].text(), ..Image::default() }),
            Self::Podman => podman::fetch(pod, spec, progress).await,
        }
    }

    /// The variables that the runtime gives a container, below its own.
    pub fn variables(self, pod: &Pod, spec: &Value, attempt: u32, mounts: &[Mount]) -> Variables {
        match self {
            Self::Host => host::variables(pod, spec, attempt, mounts),
            Self::Podman => podman::variables(pod, spec),
        }
    }

    /// The variables that `$(VAR)` can name in a probe or a hook.
    pub fn known_variables(self, run: &Run, spec: &Value) -> Variables {
        let literal = spec["env"]
            .items()
            .iter()
            .filter_map(|entry| Some((entry["name"].str().into(), entry["value"].as_str()?.into())));
        match self {
            Self::Host => Variables(run.launch().unwrap_or_default().env.into_iter().collect()),
            Self::Podman => Variables(literal.collect()),
        }
    }

    /// Gives the command for a shim to hold.
    pub async fn create(self, plan: Plan<'_>) -> Result<Launch, Waiting> {
        match self {
            Self::Host => host::create(plan).await,
            Self::Podman => podman::create(plan).await,
        }
    }

    /// Waits until the container is really running, or says why it never will.
    pub async fn confirm(self, run: &Run) -> Result<(), String> {
        match self {
            Self::Host => Ok(()),
            Self::Podman => podman::confirm(run).await,
        }
    }

    /// How to run another command in the container's surroundings.
    pub fn beside(self, run: &Run, request: ExecRequest) -> io::Result<Launch> {
        let mut launch = Launch { terminal: request.tty, ..run.launch()? };
        if request.tty && !launch.env.iter().any(|(name, _)| name == "TERM") {
            launch.env.push(("TERM".into(), "xterm".into()));
        }
        launch.command = match self {
            Self::Host => request.command,
            Self::Podman => podman::exec_command(run, request),
        };
        Ok(launch)
    }

    pub fn processes(self, run: &Run) -> Vec<Pid> {
        match self {
            Self::Host => run.shim().map(procfs::descendants).unwrap_or_default(),
            Self::Podman => podman::processes(run),
        }
    }

    /// Never returns. Does what the kernel can't be asked to do about the container's limits.
    pub async fn enforce_limits(self, pod: &Pod, spec: Value, run: &Run) {
        Box::pin(limits::watch_memory(self, pod, &spec, run)).await;
        std::future::pending().await
    }

    pub async fn terminate(self, run: &Run) {
        match self {
            Self::Host => run.terminate(),
            Self::Podman => podman::terminate(run).await,
        }
    }

    pub async fn kill(self, run: &Run) {
        if self == Self::Podman {
            podman::kill(run).await;
        }
        run.kill();
    }

    /// Notes why a run ended, if only the runtime knows, and releases what it held.
    pub async fn collect(self, run: &Run) {
        match self {
            Self::Host => cgroup::collect(run),
            Self::Podman => podman::collect(run).await,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_host_with_any_tag_runs_on_the_host() {
        for image in ["host", "host:v2", "host:5000"] {
            assert_eq!(Runtime::for_image(image), Runtime::Host, "{image}");
        }
        for image in ["hostname", "host/app", "host:5000/app", "host@sha256:0", "library/host", "Host", ""] {
            assert_eq!(Runtime::for_image(image), Runtime::Podman, "{image}");
        }
    }
}
