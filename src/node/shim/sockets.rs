//! Makes sockets inside a container Pod's network, for the daemon to connect from.
//!
//! This takes a process of its own because only one with a single thread may enter a user namespace.

use std::io;
use std::net::Ipv4Addr;
use std::os::fd::{AsFd, OwnedFd};

use rustix::net::{AddressFamily, SocketFlags, SocketType, socket_with};
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};

use super::message::{self, Message};
use crate::node::os;

pub fn serve(mut request: Message) -> io::Result<()> {
    let (channel, users, network) = (request.take()?, request.take()?, request.take()?);
    enter(users, network)?;

    let mut address = [0; 4];
    rustix::io::read(&channel, &mut address)?;
    share_loopback(Ipv4Addr::from(address))?;

    while let Some(asked) = message::receive(&channel)? {
        let socket = socket(if asked.kind == message::UDP { SocketType::DGRAM } else { SocketType::STREAM })?;
        message::send(&channel, asked.kind, &[socket.as_fd()])?;
    }
    Ok(())
}

pub fn enter(users: OwnedFd, network: OwnedFd) -> io::Result<()> {
    // This fails for root, whose containers are in the user namespace that it is in already.
    let _ = move_into_link_name_space(users.as_fd(), Some(LinkNameSpaceType::User));
    Ok(move_into_link_name_space(network.as_fd(), Some(LinkNameSpaceType::Network))?)
}

fn socket(kind: SocketType) -> io::Result<OwnedFd> {
    Ok(socket_with(AddressFamily::INET, kind, SocketFlags::CLOEXEC | SocketFlags::NONBLOCK, None)?)
}

/// Keeps 127.0.0.0/24 and the Pod's own address inside the Pod, and sends the rest of 127.0.0.0/8 out
/// by the default route. Services and other Pods then have the same addresses here as on the host.
fn share_loopback(own: Ipv4Addr) -> io::Result<()> {
    let handle = socket(SocketType::DGRAM)?;
    os::set_address(handle.as_fd(), c"lo", Ipv4Addr::LOCALHOST, Ipv4Addr::new(255, 255, 255, 0))?;
    os::set_address(handle.as_fd(), c"lo:pod", own, Ipv4Addr::BROADCAST)?;
    std::fs::write("/proc/sys/net/ipv4/conf/all/route_localnet", "1")
}
