//! What the daemon and the keeper say to each other: one byte, and open descriptors.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage, SendFlags,
};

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

const MOST: usize = 7;

pub struct Message {
    pub kind: u8,
    descriptors: [Option<OwnedFd>; MOST],
}

impl Message {
    /// The next descriptor, in the order in which they were sent.
    pub fn take(&mut self) -> io::Result<OwnedFd> {
        self.descriptors.iter_mut().find_map(Option::take).ok_or_else(|| rustix::io::Errno::MFILE.into())
    }
}

pub fn send(socket: impl AsFd, kind: u8, descriptors: &[BorrowedFd]) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MOST))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    if !descriptors.is_empty() {
        control.push(SendAncillaryMessage::ScmRights(descriptors));
    }
    rustix::net::sendmsg(socket, &[IoSlice::new(&[kind])], &mut control, SendFlags::NOSIGNAL)?;
    Ok(())
}

/// Gives `None` once the other side has gone.
pub fn receive(socket: impl AsFd) -> io::Result<Option<Message>> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MOST))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let mut kind = [0];
    let got = rustix::net::recvmsg(socket, &mut [IoSliceMut::new(&mut kind)], &mut control, RecvFlags::CMSG_CLOEXEC)?;
    let mut descriptors = [const { None }; MOST];
    if let Some(RecvAncillaryMessage::ScmRights(received)) = control.drain().next() {
        for (slot, descriptor) in descriptors.iter_mut().zip(received) {
            *slot = Some(descriptor);
        }
    }
    Ok((got.bytes > 0).then_some(Message { kind: kind[0], descriptors }))
}
