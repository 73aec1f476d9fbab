//! What /proc says about processes and the sockets that they listen on.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use rustix::process::Pid;

fn read(pid: Pid, file: &str) -> Option<String> {
    let bytes = fs::read(format!("/proc/{}/{file}", pid.as_raw_nonzero())).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

pub fn parse_pid(text: &str) -> Option<Pid> {
    Pid::from_raw(text.trim().parse().ok().filter(|id| *id > 0)?)
}

fn numbered_entries(folder: &str) -> impl Iterator<Item = Pid> + use<> {
    fs::read_dir(folder).into_iter().flatten().filter_map(|entry| parse_pid(entry.ok()?.file_name().to_str()?))
}

/// The numbers in `stat` from the parent's id on. The name before them may hold anything.
fn stat(pid: Pid) -> Option<Vec<u64>> {
    let text = read(pid, "stat")?;
    Some(text.rsplit_once(") ")?.1.split(' ').skip(1).map(|field| field.parse().unwrap_or(0)).collect())
}

pub fn children(parent: Pid) -> Vec<Pid> {
    if fs::exists("/proc/thread-self/children").unwrap_or(false) {
        let lists = numbered_entries(&format!("/proc/{}/task", parent.as_raw_nonzero()))
            .filter_map(|thread| read(parent, &format!("task/{}/children", thread.as_raw_nonzero())));
        return lists.flat_map(|list| list.split(' ').filter_map(parse_pid).collect::<Vec<_>>()).collect();
    }
    // Some kernels are built without that file.
    let parent = parent.as_raw_nonzero().get() as u64;
    numbered_entries("/proc").filter(|pid| stat(*pid).is_some_and(|stat| stat.first() == Some(&parent))).collect()
}

pub fn descendants(root: Pid) -> Vec<Pid> {
    let mut found = children(root);
    let mut next = 0;
    while let Some(parent) = found.get(next) {
        found.extend(children(*parent));
        next += 1;
    }
    found
}

pub fn name(pid: Pid) -> Option<String> {
    Some(read(pid, "comm")?.trim_end().to_owned())
}

fn ticks(count: u64) -> Duration {
    Duration::from_secs_f64(count as f64 / rustix::param::clock_ticks_per_second() as f64)
}

/// The processor time of a process itself, and that of the children that it has collected.
pub fn cpu_time(pid: Pid) -> (Duration, Duration) {
    match stat(pid).as_deref().and_then(|stat| stat.get(10..14)) {
        Some([user, system, their_user, their_system]) => (ticks(user + system), ticks(their_user + their_system)),
        _ => Default::default(),
    }
}

fn kibibytes(text: &str, label: &str) -> Option<u64> {
    let line = text.lines().find_map(|line| line.strip_prefix(label))?;
    Some(line.split_whitespace().next()?.parse::<u64>().ok()? * 1024)
}

/// Bytes in memory, with shared pages divided among their users where the kernel lets us see that.
pub fn memory(pid: Pid) -> u64 {
    let proportional = read(pid, "smaps_rollup").and_then(|text| kibibytes(&text, "Pss:"));
    proportional.or_else(|| kibibytes(&read(pid, "status")?, "VmRSS:")).unwrap_or(0)
}

/// The machine's memory in bytes: all of it, and what is in use.
pub fn machine_memory() -> (u64, u64) {
    let text = fs::read_to_string("/proc/meminfo").unwrap_or_default();
    let total = kibibytes(&text, "MemTotal:").unwrap_or(0);
    (total, total.saturating_sub(kibibytes(&text, "MemAvailable:").unwrap_or(0)))
}

pub fn machine_cpu_time() -> Duration {
    let text = fs::read_to_string("/proc/stat").unwrap_or_default();
    let columns = text.lines().next().unwrap_or_default().split_whitespace().skip(1).take(7).enumerate();
    // The fourth and fifth columns are idle time.
    ticks(columns.filter(|(column, _)| !matches!(column, 3 | 4)).filter_map(|(_, n)| n.parse::<u64>().ok()).sum())
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Protocol {
    Tcp,
    Udp,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Listener {
    pub address: SocketAddr,
    pub inode: u64,
}

/// Every listening socket of this network namespace.
pub fn listeners(protocol: Protocol) -> Vec<Listener> {
    let (tables, listening) = match protocol {
        Protocol::Tcp => (["/proc/net/tcp", "/proc/net/tcp6"], "0A"),
        Protocol::Udp => (["/proc/net/udp", "/proc/net/udp6"], "07"),
    };
    let mut found = Vec::new();
    for table in tables.into_iter().filter_map(|path| File::open(path).ok()) {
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
pub fn socket_inodes(processes: impl IntoIterator<Item = Pid>) -> Option<HashSet<u64>> {
    let mut inodes = HashSet::new();
    for pid in processes {
        let entries = match fs::read_dir(format!("/proc/{}/fd", pid.as_raw_nonzero())) {
            Ok(entries) => entries,
            // A process that is ending hides them too, but has no memory left.
            Err(error) if error.kind() == ErrorKind::PermissionDenied && memory(pid) > 0 => return None,
            Err(_) => continue,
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
    numbered_entries("/proc").find(|pid| socket_inodes([*pid]).is_some_and(|inodes| inodes.contains(&inode)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_listener_is_found_with_its_address_and_its_process() {
        let socket = std::net::TcpListener::bind("127.3.2.1:0").unwrap();
        let address = socket.local_addr().unwrap();
        let found = listeners(Protocol::Tcp).into_iter().find(|listener| listener.address == address).unwrap();
        assert!(socket_inodes([rustix::process::getpid()]).unwrap().contains(&found.inode));
    }
}
