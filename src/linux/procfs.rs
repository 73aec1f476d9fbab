//! What /proc says about processes, and about the CPU time and memory of the machine.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use rustix::process::Pid;

/// Leads to the running program, even after an upgrade has replaced its file.
pub const OWN_PROGRAM: &str = "/proc/self/exe";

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

pub fn all() -> impl Iterator<Item = Pid> {
    numbered_entries("/proc")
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
    all().filter(|pid| stat(*pid).is_some_and(|stat| stat.first() == Some(&parent))).collect()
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

/// The folder with one file for each of the process's namespaces, such as `net` and `user`.
pub fn namespaces(pid: Pid) -> PathBuf {
    format!("/proc/{}/ns", pid.as_raw_nonzero()).into()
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
