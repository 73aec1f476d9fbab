//! What /proc says about listening sockets, and whose they are.

use std::collections::{BTreeSet, HashSet};
use std::fs::{self, File};
use std::io::{BufRead, BufReader, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::process::Pid;

use super::{procfs, shortage};

/// How long one reading of the kernel's table is reused, so that many Pods that start together share it.
const FRESH_FOR: Duration = Duration::from_millis(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Protocol {
    Tcp,
    Udp,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Listener {
    pub address: SocketAddr,
    /// Identifies the socket among the descriptors of a process.
    pub inode: u64,
}

/// Whether this process has the privilege to listen on the port.
pub fn may_bind(port: u16) -> bool {
    static LOWEST: LazyLock<u16> = LazyLock::new(|| {
        use rustix::thread::{CapabilitySet, capabilities};
        if capabilities(None).is_ok_and(|ours| ours.effective.contains(CapabilitySet::NET_BIND_SERVICE)) {
            return 0;
        }
        let setting = std::fs::read_to_string("/proc/sys/net/ipv4/ip_unprivileged_port_start");
        setting.ok().and_then(|text| text.trim().parse().ok()).unwrap_or(1024)
    });
    port >= *LOWEST
}

/// The sockets that listen on this port, at any address.
pub fn listening_on(protocol: Protocol, port: u16) -> Vec<Listener> {
    /// The kernel's table for one protocol, and when it was read.
    type Reading = (Instant, Vec<Listener>);
    static CACHE: [Mutex<Option<Reading>>; 2] = [const { Mutex::new(None) }; 2];
    let mut cached = CACHE[protocol as usize].lock();
    cached.take_if(|(at, _)| at.elapsed() > FRESH_FOR);
    let mark = shortage::Mark::now();
    let (_, all) = cached.get_or_insert_with(|| {
        let all = listeners(protocol);
        (Instant::now(), all)
    });
    let found = all.iter().filter(|listener| listener.address.port() == port).copied().collect();
    cached.take_if(|_| mark.has_run_short());
    found
}

/// The TCP ports on which any of these sockets listens.
pub fn tcp_ports_of(inodes: &HashSet<u64>) -> BTreeSet<u16> {
    let all = if inodes.is_empty() { Vec::new() } else { listeners(Protocol::Tcp) };
    all.iter().filter(|listener| inodes.contains(&listener.inode)).map(|listener| listener.address.port()).collect()
}

/// Every listening socket of this network namespace.
fn listeners(protocol: Protocol) -> Vec<Listener> {
    let (tables, listening) = match protocol {
        Protocol::Tcp => (["/proc/net/tcp", "/proc/net/tcp6"], "0A"),
        Protocol::Udp => (["/proc/net/udp", "/proc/net/udp6"], "07"),
    };
    let mut found = Vec::new();
    for table in tables.into_iter().filter_map(|path| File::open(path).inspect_err(shortage::note).ok()) {
        for row in BufReader::new(table).lines().skip(1).map_while(Result::ok) {
            match parse_socket(&row) {
                Some((state, listener)) if state == listening => found.push(listener),
                // Listeners come first, and a busy machine has tens of thousands of other rows.
                _ if protocol == Protocol::Tcp => break,
                _ => {}
            }
        }
    }
    found
}

fn parse_socket(row: &str) -> Option<(&str, Listener)> {
    let fields: Vec<&str> = row.split_whitespace().collect();
    let (address, port) = fields.get(1)?.split_once(':')?;
    let words = (0..address.len()).step_by(8).map(|at| u32::from_str_radix(address.get(at..at + 8)?, 16).ok());
    let bytes: Vec<u8> = words.collect::<Option<Vec<_>>>()?.into_iter().flat_map(u32::to_ne_bytes).collect();
    let address = match <[u8; 4]>::try_from(&bytes[..]) {
        Ok(four) => IpAddr::from(Ipv4Addr::from(four)),
        Err(_) => Ipv6Addr::from(<[u8; 16]>::try_from(&bytes[..]).ok()?).to_canonical(),
    };
    let address = SocketAddr::new(address, u16::from_str_radix(port, 16).ok()?);
    Some((fields.get(3)?, Listener { address, inode: fields.get(9)?.parse().ok()? }))
}

/// The sockets that these processes have open, or `None` if one of them hides its descriptors.
pub fn inodes(processes: impl IntoIterator<Item = Pid>) -> Option<HashSet<u64>> {
    let mut inodes = HashSet::new();
    for pid in processes {
        let entries = match fs::read_dir(format!("/proc/{}/fd", pid.as_raw_nonzero())) {
            Ok(entries) => entries,
            // A process that is ending hides them too, but has no memory left.
            Err(error) if error.kind() == ErrorKind::PermissionDenied && procfs::memory(pid) > 0 => return None,
            Err(error) => {
                shortage::note(&error);
                continue;
            }
        };
        inodes.extend(entries.filter_map(|entry| {
            let target = fs::read_link(entry.ok()?.path()).ok()?;
            target.to_str()?.strip_prefix("socket:[")?.strip_suffix(']')?.parse::<u64>().ok()
        }));
    }
    Some(inodes)
}

/// A process that has this socket open, among those that we may inspect.
pub fn holder(inode: u64) -> Option<Pid> {
    procfs::all().find(|pid| inodes([*pid]).is_some_and(|inodes| inodes.contains(&inode)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_listener_is_found_with_its_address_and_its_process() {
        let socket = std::net::TcpListener::bind("127.3.2.1:0").unwrap();
        let address = socket.local_addr().unwrap();
        let found = listeners(Protocol::Tcp).into_iter().find(|listener| listener.address == address).unwrap();
        assert!(inodes([rustix::process::getpid()]).unwrap().contains(&found.inode));
    }
}
