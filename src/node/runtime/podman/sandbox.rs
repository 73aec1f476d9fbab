//! The Podman pod that holds a Pod's namespaces, and the way into its network.
//!
//! Nothing is published: the daemon connects from sockets that were made inside (`shim::sockets`).

use std::fs::{self, File};
use std::io;
use std::net::Ipv4Addr;
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::sync::Mutex;

use super::{Error, command, inspect, options, output, pod_name, podman, uplink};
use crate::linux::procfs;
use crate::linux::sockets::Protocol;
use crate::node::keeper::{self, Keeper};
use crate::node::runtime::{PodConfig, Waiting};
use crate::node::shim::message;

/// A file in a Pod's folder that says that Podman may hold something for it. It is written before Podman is asked.
pub(super) const MARK: &str = "podman";

/// A Pod's sandbox, once it has one. The lock is held while one is being made.
pub type SandboxSlot = Mutex<Option<Arc<Sandbox>>>;

pub struct Sandbox {
    /// The process of the container that holds the namespaces.
    process: rustix::process::Pid,
    /// The user and network namespaces, held open so that the process's id can't come to mean others.
    namespaces: [File; 2],
    address: Ipv4Addr,
    /// The channel to a shim inside the network.
    channel: Mutex<Option<AsyncFd<OwnedFd>>>,
}

/// The container that holds the namespaces. The name of a Pod's own container can't have an underscore.
fn holder_name(pod: &PodConfig<'_>) -> String {
    format!("{}_sandbox", pod_name(pod.folder))
}

impl Sandbox {
    /// The address that leads from inside to the machine's `localhost`.
    pub const HOST: Ipv4Addr = Ipv4Addr::new(10, 0, 2, 2);

    /// The sandbox that is running for this Pod, if any.
    async fn find(pod: &PodConfig<'_>) -> Result<Self, Error> {
        let state = inspect(&holder_name(pod), ".State.Pid").await?;
        let process =
            procfs::parse_pid(&state).ok_or_else(|| Error::Refused("the Pod's sandbox is not running".into()))?;
        let open = |name| File::open(procfs::namespaces(process).join(name)).map_err(Error::Io);
        let sandbox = Self {
            process,
            namespaces: [open("user")?, open("net")?],
            address: pod.address,
            channel: Mutex::new(None),
        };
        if pod.has_own_network {
            uplink::connect(pod, process).await.map_err(|error| Error::Refused(error.to_string()))?;
            // The first socket also sets up the network, which must be done before a container starts.
            sandbox.socket(pod.keeper, Protocol::Tcp).await.map_err(Error::Io)?;
        }
        Ok(sandbox)
    }

    async fn make(pod: &PodConfig<'_>, arguments: Vec<String>) -> Result<Self, Error> {
        let mark = pod.folder.join(MARK);
        if !mark.exists() {
            fs::create_dir_all(pod.folder).and_then(|()| fs::write(mark, "\n")).map_err(Error::Io)?;
        }
        let name = pod_name(pod.folder);
        output(
            command(["pod", "create", "--replace", "--name", &name, "--infra-name", &holder_name(pod)]).args(arguments),
        )
        .await?;
        podman(&["pod", "start", &name]).await?;
        Self::find(pod).await
    }

    pub fn namespaces(&self) -> PathBuf {
        procfs::namespaces(self.process)
    }

    fn is_alive(&self) -> bool {
        use std::os::unix::fs::MetadataExt;
        let held = self.namespaces[1].metadata().map(|held| held.ino());
        fs::metadata(self.namespaces().join("net")).is_ok_and(|found| held.is_ok_and(|held| held == found.ino()))
    }

    /// A new socket that belongs to the Pod's network.
    pub async fn socket(&self, keeper: &Keeper, protocol: Protocol) -> io::Result<OwnedFd> {
        let mut held = self.channel.lock().await;
        // It is put back only after a whole exchange, so that one that is dropped half-way confuses no later one.
        let channel = match held.take() {
            Some(channel) => channel,
            None => {
                let (ours, theirs) = keeper::channel()?;
                rustix::io::write(&ours, &self.address.octets())?;
                keeper
                    .send(message::SOCKETS, &[theirs.as_fd(), self.namespaces[0].as_fd(), self.namespaces[1].as_fd()])
                    .await?;
                ours
            }
        };
        message::send(&channel, if protocol == Protocol::Udp { message::UDP } else { message::TCP }, &[])?;
        let reply = channel.async_io(Interest::READABLE, |channel| message::receive(channel)).await?;
        let socket = reply.ok_or_else(|| io::Error::other("cannot enter the Pod's network"))?.take();
        *held = Some(channel);
        socket
    }
}

/// The Pod's sandbox, which is made if it isn't running.
pub async fn sandbox(pod: &PodConfig<'_>) -> Result<Arc<Sandbox>, Waiting> {
    let mut held = pod.sandbox.lock().await;
    if let Some(sandbox) = held.as_ref().filter(|sandbox| sandbox.is_alive()) {
        return Ok(sandbox.clone());
    }
    let made = Sandbox::make(pod, options::of_sandbox(pod)?).await;
    let made =
        made.map_err(|error| Waiting::new("ContainerCreating", format!("Failed to create pod sandbox: {error}")))?;
    Ok(held.insert(Arc::new(made)).clone())
}

/// Finds the sandbox that an earlier daemon made.
pub async fn reattach(pod: &PodConfig<'_>) {
    if pod.folder.join(MARK).exists() {
        let mut held = pod.sandbox.lock().await;
        *held = Sandbox::find(pod).await.ok().map(Arc::new);
    }
}

/// Removes all that Podman holds for the Pod with this folder.
pub async fn clean_up(pod_folder: &Path) {
    if !pod_folder.join(MARK).exists() {
        return;
    }
    let name = pod_name(pod_folder);
    match podman(&["pod", "rm", "--force", "--ignore", "--time=0", &name]).await {
        Ok(_) => drop(fs::remove_file(pod_folder.join(MARK))),
        Err(error) => tracing::warn!("{error}; `podman pod rm --force {name}` removes what is left"),
    }
}
