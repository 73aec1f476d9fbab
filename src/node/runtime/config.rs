//! All that a runtime is told about a Pod and its containers, and how it says that one can't start.

use std::io;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};

use super::podman::SandboxSlot;
use super::variables::Variables;
use crate::kinds::pod::ignored_fields;
use crate::node::events::Recorder;
use crate::node::keeper::Keeper;
use crate::object::{Object, Str, Value};
use crate::proxy::{PortMap, first_port};

/// On a Pod: `assigned` asks for a free port in `PORT`.
pub const PORT_ANNOTATION: &str = "setpoint.local/port";
/// The file in a run's folder that holds its termination message.
pub const TERMINATION_LOG: &str = "termination-log";

/// A Pod as of one moment.
pub struct PodConfig<'a> {
    pub object: Object,
    /// The Pod's own folder in the state folder.
    pub folder: &'a Path,
    /// The project's folder, where relative paths begin.
    pub project: &'a Path,
    pub host_name: String,
    pub address: Ipv4Addr,
    pub ports: PortMap,
    /// It has a network namespace, which `sandbox` holds.
    pub has_own_network: bool,
    /// What its containers are to see as /etc/hosts, unless they keep the usual one.
    pub hosts_file: Option<PathBuf>,
    pub sandbox: &'a SandboxSlot,
    pub keeper: &'a Keeper,
    pub events: &'a Recorder,
}

/// All that goes into one run of a container.
pub struct ContainerConfig<'a> {
    pub pod: &'a PodConfig<'a>,
    /// The container's entry in the Pod's spec.
    pub spec: &'a Value,
    pub image: &'a Image,
    pub env: Variables,
    pub mounts: Vec<Mount>,
    /// The run's own folder, which exists.
    pub folder: &'a Path,
}

/// What fetching one container's image takes.
pub struct ImageRequest<'a> {
    pub pod: &'a PodConfig<'a>,
    /// The container's entry in the Pod's spec.
    pub spec: &'a Value,
    /// Finds a Secret of the Pod's namespace by name.
    pub secret: &'a (dyn Fn(&str) -> Option<Object> + Sync),
    /// Takes a line for the container's status, while the fetch goes on.
    pub progress: &'a (dyn Fn(String) + Sync),
}

#[derive(Default)]
pub struct Image {
    pub id: Str,
    /// The user that it runs as unless told otherwise.
    pub(super) user: String,
}

/// A volume as one container wants it.
pub struct Mount {
    /// The volume's name.
    pub name: Str,
    /// Its place on this machine.
    pub source: PathBuf,
    /// The `mountPath`.
    pub target: String,
    pub is_read_only: bool,
    /// It is the volume with the ServiceAccount's token and kubeconfig.
    pub holds_token: bool,
    /// The container's entry in `volumeMounts`.
    pub spec: Value,
}

/// Why a container isn't running.
#[derive(Clone, Debug, PartialEq)]
pub struct Waiting {
    pub reason: &'static str,
    pub message: String,
}

impl Waiting {
    pub fn new(reason: &'static str, message: impl ToString) -> Self {
        Self { reason, message: message.to_string() }
    }

    /// The container's spec asks for something that isn't there or can't be done.
    pub fn config(message: impl ToString) -> Self {
        Self::new("CreateContainerConfigError", message)
    }
}

impl PodConfig<'_> {
    pub(super) fn event(&self, reason: &str, message: &str) {
        self.events.normal(&self.object, reason, message);
    }

    pub(super) fn warn(&self, reason: &str, message: &str) {
        self.events.warn(&self.object, reason, message);
    }

    pub(super) fn warn_once(&self, reason: &str, message: &str) {
        self.events.warn_once(&self.object, reason, message);
    }

    /// A field of the container's `securityContext`, or else of the Pod's.
    pub(super) fn security(&self, container: &Value, field: &str) -> Value {
        match &container["securityContext"][field] {
            Value::Null => self.object["spec"]["securityContext"][field].clone(),
            own => own.clone(),
        }
    }

    /// The value of `PORT` for one of the Pod's containers.
    pub(super) fn port_for(&self, container: &Value) -> Option<u16> {
        let is_first = self.object["spec"]["containers"][0]["name"] == container["name"];
        let undeclared = self.ports.assigned.filter(|_| is_first && self.ports.first.is_none());
        first_port(container).map(|port| self.ports.real(port)).or(undeclared)
    }
}

impl ContainerConfig<'_> {
    pub(super) fn security(&self, field: &str) -> Value {
        self.pod.security(self.spec, field)
    }

    /// Warns of the fields that the container's runtime does not honour.
    pub(super) fn warn_of_ignored(&self) {
        let (name, fields) = (self.spec["name"].str(), ignored_fields(&self.pod.object["spec"], self.spec));
        if !fields.is_empty() {
            self.pod.warn_once("NotEnforced", &format!("Container {name} runs without {}", fields.join(", ")));
        }
    }

    /// The groups that come on top of the user's own.
    pub(super) fn extra_groups(&self) -> Vec<i64> {
        self.security("supplementalGroups")
            .items()
            .iter()
            .chain([&self.security("fsGroup")])
            .filter_map(Value::as_int)
            .collect()
    }

    /// Makes the file for the termination message, which any user of the container may write.
    pub(super) fn termination_log(&self) -> io::Result<PathBuf> {
        let path = self.folder.join(TERMINATION_LOG);
        std::fs::File::create(&path)?
            .set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o666))
            .map(|()| path)
    }
}
