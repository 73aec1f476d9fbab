//! Making and entering namespaces. Only a process with a single thread may do either.

use std::fs;
use std::io;
use std::net::Ipv4Addr;
use std::os::fd::{AsFd, OwnedFd};

use rustix::mount::{MountPropagationFlags, mount_change};
use rustix::net::{AddressFamily, SocketFlags, SocketType, socket_with};
use rustix::process::{getegid, geteuid};
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};

use super::syscalls;

/// From now on, this process's mounts are its own. An ordinary user gets a user namespace for that, with the same ids.
pub fn make_mounts_private() -> io::Result<()> {
    let (uid, gid) = (geteuid(), getegid());
    syscalls::unshare_mounts(!uid.is_root())?;
    if !uid.is_root() {
        fs::write("/proc/self/setgroups", "deny")?;
        fs::write("/proc/self/uid_map", format!("{0} {0} 1", uid.as_raw()))?;
        fs::write("/proc/self/gid_map", format!("{0} {0} 1", gid.as_raw()))?;
    }
    Ok(mount_change("/", MountPropagationFlags::DOWNSTREAM | MountPropagationFlags::REC)?)
}

/// Enters a network namespace, and first the user namespace that owns it.
pub fn enter_network(users: OwnedFd, network: OwnedFd) -> io::Result<()> {
    // This fails for root, whose containers are in the user namespace that it is in already.
    let _ = move_into_link_name_space(users.as_fd(), Some(LinkNameSpaceType::User));
    Ok(move_into_link_name_space(network.as_fd(), Some(LinkNameSpaceType::Network))?)
}

/// Keeps 127.0.0.0/24 and `own` inside this network namespace, and sends the rest of 127.0.0.0/8 out by the default
/// route. Services and other Pods then have the same addresses here as on the host.
pub fn share_loopback(own: Ipv4Addr) -> io::Result<()> {
    let handle = socket_with(AddressFamily::INET, SocketType::DGRAM, SocketFlags::CLOEXEC, None)?;
    syscalls::set_address(handle.as_fd(), c"lo", Ipv4Addr::LOCALHOST, Ipv4Addr::new(255, 255, 255, 0))?;
    syscalls::set_address(handle.as_fd(), c"lo:pod", own, Ipv4Addr::BROADCAST)?;
    fs::write("/proc/sys/net/ipv4/conf/all/route_localnet", "1")
}
