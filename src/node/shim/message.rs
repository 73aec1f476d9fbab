//! What the daemon and the keeper say to each other: one byte, and open descriptors.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use crate::linux::descriptors;

/// With: the launch, the pipe for a start error, the run's folder, its locked record.
pub const CONTAINER: u8 = b'C';
/// With: the launch, the pipe for a start error, stdin, stdout, stderr, a channel, the container's pidfd.
pub const EXEC: u8 = b'X';
/// With: a channel, a user namespace, a network namespace.
pub const SOCKETS: u8 = b'N';
/// Requests on the channel of [`SOCKETS`], each answered with one descriptor.
pub const TCP: u8 = b't';
pub const UDP: u8 = b'u';
/// From a command to its shim, with the listener for its calls to `bind`.
pub const BINDS: u8 = b'b';

pub struct Message {
    pub kind: u8,
    descriptors: descriptors::Received,
}

impl Message {
    /// The next descriptor, in the order in which they were sent.
    pub fn take(&mut self) -> io::Result<OwnedFd> {
        self.descriptors.iter_mut().find_map(Option::take).ok_or_else(|| rustix::io::Errno::MFILE.into())
    }
}

pub fn send(socket: impl AsFd, kind: u8, attached: &[BorrowedFd]) -> io::Result<()> {
    descriptors::send(socket, &[kind], attached)
}

/// Gives `None` once the other side has gone.
pub fn receive(socket: impl AsFd) -> io::Result<Option<Message>> {
    let mut kind = [0];
    let (length, descriptors) = descriptors::receive(socket, &mut kind)?;
    Ok((length > 0).then_some(Message { kind: kind[0], descriptors }))
}
