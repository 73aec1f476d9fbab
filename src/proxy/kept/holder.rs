//! The process that holds sockets while the daemon comes and goes. It runs in the state folder.

use std::collections::HashMap;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;
use std::time::Duration;

use rustix::net::SocketFlags;
use rustix::process::{Resource, Rlimit};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::net::TcpStream;
use tokio::task::JoinSet;

use super::{CLOSE, DONE, FILE, HOLDER_NAME, KEEP, QUIT, RELAY, receive};
use crate::linux::{descriptors, syscalls};

/// How often it looks whether its project has been removed.
const LOOK_EVERY: Duration = Duration::from_secs(5);

/// Never returns if this process was started as the holder.
pub fn run_as_holder_if_asked() {
    if std::env::args_os().next().is_some_and(|name| name == HOLDER_NAME) {
        std::process::exit(i32::from(run().is_err()));
    }
}

fn run() -> io::Result<()> {
    rustix::process::setsid()?;
    rustix::thread::set_name(c"socket-holder")?;
    let limit = rustix::process::getrlimit(Resource::Nofile);
    _ = rustix::process::setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
    let until_removed = async {
        while Path::new(FILE).exists() {
            tokio::time::sleep(LOOK_EVERY).await;
        }
    };
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        tokio::select! { outcome = Holder::default().serve() => outcome, () = until_removed => Ok(()) }
    })
}

#[derive(Default)]
struct Holder {
    listeners: HashMap<String, OwnedFd>,
    relays: JoinSet<io::Result<(u64, u64)>>,
}

impl Holder {
    /// Serves one daemon after another, until it has none and holds nothing.
    async fn serve(mut self) -> io::Result<()> {
        let door = rustix::stdio::stdin().try_clone_to_owned()?;
        rustix::io::ioctl_fionbio(&door, true)?;
        let door = syscalls::watch(door)?;
        loop {
            let accept =
                |door: &OwnedFd| Ok(rustix::net::accept_with(door, SocketFlags::NONBLOCK | SocketFlags::CLOEXEC)?);
            tokio::select! {
                link = door.async_io(Interest::READABLE, accept) => drop(self.converse(&syscalls::watch(link?)?).await),
                Some(_) = self.relays.join_next() => {}
            }
            while self.relays.try_join_next().is_some() {}
            if self.listeners.is_empty() && self.relays.is_empty() {
                return std::fs::remove_file(FILE);
            }
        }
    }

    async fn converse(&mut self, link: &AsyncFd<OwnedFd>) -> io::Result<()> {
        for (name, socket) in &self.listeners {
            say(link, &format!("{KEEP} {name}"), &[socket.as_fd()]).await?;
        }
        loop {
            say(link, DONE, &[]).await?;
            let (message, [first, second, ..]) = link.async_io(Interest::READABLE, |link| receive(link)).await?;
            match (message.split_once(' ').unwrap_or((&message, "")), first, second) {
                ((KEEP, name), Some(socket), _) => _ = self.listeners.insert(name.into(), socket),
                ((CLOSE, name), ..) => _ = self.listeners.remove(name),
                ((QUIT, _), ..) => self.listeners.clear(),
                ((RELAY, _), Some(client), Some(server)) => _ = self.relays.spawn(relay(client, server)),
                _ => {}
            }
        }
    }
}

async fn say(link: &AsyncFd<OwnedFd>, message: &str, attached: &[BorrowedFd<'_>]) -> io::Result<()> {
    link.async_io(Interest::WRITABLE, |link| descriptors::send(link, message.as_bytes(), attached)).await
}

async fn relay(client: OwnedFd, server: OwnedFd) -> io::Result<(u64, u64)> {
    tokio::io::copy_bidirectional(&mut TcpStream::from_std(client.into())?, &mut TcpStream::from_std(server.into())?)
        .await
}
