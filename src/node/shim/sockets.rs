//! Makes sockets inside a container Pod's network, for the daemon to connect from.
//!
//! This takes a process of its own because only one with a single thread may enter a user namespace.

use std::io;
use std::net::Ipv4Addr;
use std::os::fd::{AsFd, OwnedFd};

use rustix::net::{AddressFamily, SocketFlags, SocketType, socket_with};

use super::message::{self, Message};
use crate::linux::namespaces;

pub fn serve(mut request: Message) -> io::Result<()> {
    let (channel, users, network) = (request.take()?, request.take()?, request.take()?);
    namespaces::enter_network(users, network)?;

    let mut address = [0; 4];
    rustix::io::read(&channel, &mut address)?;
    namespaces::share_loopback(Ipv4Addr::from(address))?;

    while let Some(asked) = message::receive(&channel)? {
        let socket = socket(if asked.kind == message::UDP { SocketType::DGRAM } else { SocketType::STREAM })?;
        message::send(&channel, asked.kind, &[socket.as_fd()])?;
    }
    Ok(())
}

fn socket(kind: SocketType) -> io::Result<OwnedFd> {
    Ok(socket_with(AddressFamily::INET, kind, SocketFlags::CLOEXEC | SocketFlags::NONBLOCK, None)?)
}
