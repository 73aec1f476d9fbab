//! The daemon's side of the keeper: starts it when it is first needed, and asks it for shims.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::process::Stdio;
use std::time::Duration;

use rustix::net::{AddressFamily, SocketFlags, SocketType};
use rustix::pipe::{PipeFlags, pipe_with};
use rustix::process::{Resource, Rlimit};
use tokio::io::unix::AsyncFd;
use tokio::io::{AsyncReadExt, Interest};
use tokio::net::unix::pipe;
use tokio::process::{Child, Command};
use tokio::sync::{Mutex, Semaphore, SemaphorePermit};

use super::shim::{KEEPER_NAME, Launch, message};
use crate::linux::{procfs, syscalls};

pub struct Keeper {
    /// The socket to the keeper, and its process. `None` until the first request.
    link: Mutex<Option<(AsyncFd<OwnedFd>, Child)>>,
    /// Bounds the descriptors that are on their way to shims.
    starts: Semaphore,
    /// The limit on open files that the user gave the daemon, which is also the one for Pods.
    pub open_files: Option<u64>,
}

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    /// Something is wrong with the command, or with how it is to be run.
    #[error("{0}")]
    Command(String),
    /// The daemon could not get as far as trying the command.
    #[error("cannot start a process: {0}")]
    Shim(#[from] io::Error),
}

impl Keeper {
    pub fn new() -> Self {
        // Each container and each proxied connection takes descriptors.
        let limit = rustix::process::getrlimit(Resource::Nofile);
        let _ = rustix::process::setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
        Self { link: Mutex::new(None), starts: Semaphore::new(16), open_files: limit.current }
    }

    /// Take this before opening the descriptors for `launch`, and hold it until that returns.
    pub async fn permit(&self) -> Option<SemaphorePermit<'_>> {
        self.starts.acquire().await.ok()
    }

    /// Has a new shim run `launch`, and returns once the command has taken over its process.
    pub async fn launch(&self, kind: u8, launch: File, rest: Vec<OwnedFd>) -> Result<(), StartError> {
        let (errors, errors_end) = pipe_with(PipeFlags::CLOEXEC).map_err(io::Error::from)?;
        let all: Vec<_> =
            [launch.as_fd(), errors_end.as_fd()].into_iter().chain(rest.iter().map(AsFd::as_fd)).collect();
        self.send(kind, &all).await?;
        drop((launch, errors_end, rest));
        let mut error = String::new();
        pipe::Receiver::from_owned_fd(errors)?.read_to_string(&mut error).await?;
        if error.is_empty() { Ok(()) } else { Err(StartError::Command(error)) }
    }

    pub async fn send(&self, kind: u8, descriptors: &[BorrowedFd<'_>]) -> io::Result<()> {
        let mut link = self.link.lock().await;
        let mut is_new = false;
        loop {
            let (socket, _) = match &mut *link {
                Some(link) => link,
                None => {
                    is_new = true;
                    link.insert(spawn()?)
                }
            };
            match socket.async_io(Interest::WRITABLE, |socket| message::send(socket, kind, descriptors)).await {
                // Someone killed the keeper. Its shims live on, and another takes its place.
                Err(_) if !is_new => *link = None,
                outcome => return outcome,
            }
        }
    }

    /// Hangs up on the keeper, which exits once its last shim has.
    pub async fn dismiss(&self) {
        if let Some((socket, mut keeper)) = self.link.lock().await.take() {
            drop(socket);
            let _ = tokio::time::timeout(Duration::from_secs(2), keeper.wait()).await;
        }
    }
}

/// A socket pair for messages: a non-blocking end for the daemon, and a blocking one for the keeper or a shim.
pub fn channel() -> io::Result<(AsyncFd<OwnedFd>, OwnedFd)> {
    let (ours, theirs) =
        rustix::net::socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, SocketFlags::CLOEXEC, None)?;
    rustix::io::ioctl_fionbio(&ours, true)?;
    Ok((syscalls::watch(ours)?, theirs))
}

fn spawn() -> io::Result<(AsyncFd<OwnedFd>, Child)> {
    let (ours, theirs) = channel()?;
    let mut command = Command::new(procfs::OWN_PROGRAM);
    command.arg0(KEEPER_NAME).current_dir("/").stdin(theirs).stdout(Stdio::null()).stderr(Stdio::null());
    Ok((ours, command.spawn()?))
}

/// Writes `launch` to a file, and leaves it ready for a shim to read.
pub fn write_launch(mut file: File, launch: &Launch) -> io::Result<File> {
    file.write_all(&serde_json::to_vec(launch)?)?;
    file.rewind()?;
    Ok(file)
}
