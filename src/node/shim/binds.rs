//! Notes in a run's record which ports its processes bind on every address, if its launch asks for that.

use std::io;
use std::os::fd::{AsFd, OwnedFd};

use rustix::event::PollFlags;
use rustix::net::{AddressFamily, SocketFlags, SocketType, socketpair};

use super::message;
use super::record::{self, Entry};
use crate::linux::binds;

/// Keeps the record small, whatever the program does.
const MOST_PORTS: usize = 32;

pub enum Watcher {
    /// The command has yet to send its filter's listener down this channel, or to close it.
    Awaiting(OwnedFd),
    /// With the listener, and the ports that are in the record.
    Watching(OwnedFd, Vec<u16>),
    Off,
}

/// For the command, before it execs. On a kernel that can't do this, the command runs unwatched.
pub fn begin(channel: &OwnedFd) -> io::Result<()> {
    binds::watch().map_or(Ok(()), |listener| message::send(channel, message::BINDS, &[listener.as_fd()]))
}

impl Watcher {
    /// Also gives the command's end of the channel.
    pub fn new() -> io::Result<(Self, OwnedFd)> {
        let (ours, theirs) = socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, SocketFlags::CLOEXEC, None)?;
        Ok((Self::Awaiting(ours), theirs))
    }

    pub fn descriptor(&self) -> Option<&OwnedFd> {
        match self {
            Self::Awaiting(descriptor) | Self::Watching(descriptor, _) => Some(descriptor),
            Self::Off => None,
        }
    }

    /// Takes what `poll` said about the `descriptor`.
    pub fn step(&mut self, events: PollFlags, record: &OwnedFd) {
        match self {
            _ if events.is_empty() => {}
            Self::Awaiting(channel) => {
                let listener = message::receive(channel).ok().flatten().and_then(|mut message| message.take().ok());
                *self = listener.map_or(Self::Off, |listener| Self::Watching(listener, Vec::new()));
            }
            Self::Watching(listener, ports) if events.contains(PollFlags::IN) => {
                if let Some(port) =
                    binds::answer(listener).filter(|port| ports.len() < MOST_PORTS && !ports.contains(port))
                {
                    ports.push(port);
                    let _ = record::append(record, Entry::BindsWildcard { port });
                }
            }
            // Every process that had the filter has ended.
            _ if events.contains(PollFlags::HUP) => *self = Self::Off,
            _ => {}
        }
    }
}
