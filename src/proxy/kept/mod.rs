//! Listening sockets that outlive the daemon, under `--keep-pods`.
//!
//! A small process, the `holder`, has a copy of each. While no daemon accepts, clients wait in the socket's queue and are
//! not refused, and the next daemon takes the copies. A daemon that stops also hands over Services' open connections,
//! which the holder carries to their end.
//!
//! The holder may be of an older release than the daemon, so the messages below must keep their meaning.

mod holder;

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::net::SocketAddr;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::net::sockopt::{self, Timeout};
use rustix::net::{AddressFamily, SocketAddrUnix, SocketFlags, SocketType};

pub use self::holder::run_as_holder_if_asked;
use super::routes::Frontend;
use crate::linux::sockets::Protocol;
use crate::linux::{descriptors, procfs};

/// In the state folder: where the holder is reached.
const FILE: &str = "sockets";
/// Its `argv[0]`. Without "setpoint" in it, so that killing the daemon by name leaves it alone.
const HOLDER_NAME: &str = "socket-holder";

/// With a socket's name after a space, and the socket. The holder greets a daemon with one of these for each that it has.
const KEEP: &str = "keep";
/// With a socket's name after a space.
const CLOSE: &str = "close";
/// With two connections to join.
const RELAY: &str = "relay";
/// Closes every listening socket.
const QUIT: &str = "quit";
/// Ends the greeting, and answers each message.
const DONE: &str = "done";

const PATIENCE: Duration = Duration::from_secs(2);
/// How long a socket from the last daemon waits for its Service to be routed again.
const TIME_TO_CLAIM: Duration = Duration::from_secs(10);
const BACKLOG: i32 = 4096;

pub struct KeptSockets {
    /// The state folder, or `None` if sockets are to end with this daemon.
    state: Option<PathBuf>,
    link: Mutex<Option<OwnedFd>>,
    /// The last daemon's, by name, until they are asked for.
    inherited: Mutex<HashMap<String, OwnedFd>>,
    started: Instant,
}

fn name_of(frontend: Frontend) -> String {
    format!("{} {}", if frontend.protocol == Protocol::Udp { "udp" } else { "tcp" }, frontend.address)
}

impl KeptSockets {
    pub fn take_over(state: &Path, keeps: bool) -> Self {
        let (link, inherited) = greet(state).map_or((None, HashMap::new()), |(link, all)| (Some(link), all));
        if !keeps && let Some(link) = &link {
            _ = ask(link, QUIT, &[]);
        }
        let (link, state) = (Mutex::new(link.filter(|_| keeps)), keeps.then(|| state.into()));
        Self { state, link, inherited: Mutex::new(inherited), started: Instant::now() }
    }

    /// The last daemon's socket for this address, or else a new one. It doesn't block.
    pub(super) fn listen(&self, frontend: Frontend) -> io::Result<OwnedFd> {
        let name = name_of(frontend);
        if let Some(socket) = self.inherited.lock().remove(&name) {
            return Ok(socket);
        }
        // One for the same port on another address may be in the way.
        let socket = bind(frontend).or_else(|_| {
            self.close_inherited(|it| {
                it.port() == frontend.address.port()
                    && (it.ip().is_unspecified() || frontend.address.ip().is_unspecified())
            });
            bind(frontend)
        })?;
        self.tell(&format!("{KEEP} {name}"), &[socket.as_fd()]);
        Ok(socket)
    }

    /// For a socket that this daemon has closed. Returns once the address is free.
    pub(super) fn close(&self, frontend: Frontend) {
        self.tell(&format!("{CLOSE} {}", name_of(frontend)), &[]);
    }

    /// Closes the last daemon's sockets that nothing has asked for in time, or whose port is `wanted` by a Pod.
    /// Says when to call again.
    pub(super) fn close_unclaimed(&self, is_wanted: impl Fn(u16) -> bool) -> Option<Duration> {
        let left = TIME_TO_CLAIM.checked_sub(self.started.elapsed());
        self.close_inherited(|address| left.is_none() || is_wanted(address.port()));
        left.filter(|_| !self.inherited.lock().is_empty())
    }

    fn close_inherited(&self, is_meant: impl Fn(SocketAddr) -> bool) {
        let address = |name: &str| name.split_once(' ')?.1.parse().ok();
        let closed: Vec<_> = self.inherited.lock().extract_if(|name, _| address(name).is_none_or(&is_meant)).collect();
        closed.iter().for_each(|(name, _)| self.tell(&format!("{CLOSE} {name}"), &[]));
    }

    pub(super) fn hand_over(&self, client: BorrowedFd, server: BorrowedFd) {
        self.tell(RELAY, &[client, server]);
    }

    fn tell(&self, message: &str, descriptors: &[BorrowedFd]) {
        let Some(state) = &self.state else { return };
        let mut link = self.link.lock();
        let mut send = || match &*link {
            Some(link) => ask(link, message, descriptors),
            None if descriptors.is_empty() => Ok(()),
            None => ask(link.insert(spawn(state)?), message, descriptors),
        };
        if let Err(error) = send() {
            tracing::warn!("{HOLDER_NAME} can't be reached ({error}), so the next restart may refuse connections");
            *link = None;
        }
    }
}

/// Closes the sockets that have outlived the last daemon of this state folder.
pub fn close_kept_sockets(state: &Path) {
    drop(KeptSockets::take_over(state, false));
}

fn bind(frontend: Frontend) -> io::Result<OwnedFd> {
    let family = if frontend.address.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
    let is_tcp = frontend.protocol == Protocol::Tcp;
    let sort = if is_tcp { SocketType::STREAM } else { SocketType::DGRAM };
    let socket = rustix::net::socket_with(family, sort, SocketFlags::CLOEXEC | SocketFlags::NONBLOCK, None)?;
    sockopt::set_socket_reuseaddr(&socket, is_tcp)?;
    rustix::net::bind(&socket, &frontend.address)?;
    if is_tcp {
        rustix::net::listen(&socket, BACKLOG)?;
    }
    Ok(socket)
}

/// A new socket, and the holder's address. That leads through the open folder, since a real path may be too long for one.
fn socket_for(state: &Path) -> io::Result<(OwnedFd, SocketAddrUnix, File)> {
    let folder = File::open(state)?;
    let address = SocketAddrUnix::new(format!("/proc/self/fd/{}/{FILE}", folder.as_raw_fd()))?;
    let socket = rustix::net::socket_with(AddressFamily::UNIX, SocketType::SEQPACKET, SocketFlags::CLOEXEC, None)?;
    Ok((socket, address, folder))
}

fn greet(state: &Path) -> io::Result<(OwnedFd, HashMap<String, OwnedFd>)> {
    let (link, address, _folder) = socket_for(state)?;
    for way in [Timeout::Recv, Timeout::Send] {
        sockopt::set_socket_timeout(&link, way, Some(PATIENCE))?;
    }
    rustix::net::connect(&link, &address)?;
    let mut sockets = HashMap::new();
    loop {
        match receive(&link)? {
            (message, _) if message == DONE => return Ok((link, sockets)),
            (message, [socket, ..]) => sockets.extend(message.split_once(' ').map(|(_, name)| name.into()).zip(socket)),
        }
    }
}

fn receive(link: impl AsFd) -> io::Result<(String, descriptors::Received)> {
    let mut buffer = [0; 128];
    loop {
        return match descriptors::receive(&link, &mut buffer) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            Err(error) => Err(error),
            Ok((0, _)) => Err(io::ErrorKind::UnexpectedEof.into()),
            Ok((length, received)) => Ok((String::from_utf8_lossy(&buffer[..length]).into(), received)),
        };
    }
}

fn ask(link: &OwnedFd, message: &str, descriptors: &[BorrowedFd]) -> io::Result<()> {
    descriptors::send(link, message.as_bytes(), descriptors)?;
    receive(link).map(drop)
}

fn spawn(state: &Path) -> io::Result<OwnedFd> {
    let (socket, address, _folder) = socket_for(state)?;
    _ = std::fs::remove_file(state.join(FILE));
    rustix::net::bind(&socket, &address)?;
    rustix::net::listen(&socket, 4)?;
    let mut command = tokio::process::Command::new(procfs::OWN_PROGRAM);
    command.arg0(HOLDER_NAME).current_dir(state).stdin(socket).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
    Ok(greet(state)?.0)
}
