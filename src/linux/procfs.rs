//! What /proc says about processes, and about the CPU time and memory of the machine.

use std::ffi::CStr;
use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;
use std::time::Duration;

use rustix::process::{Pid, Signal};

use super::shortage;

/// Leads to the running program, even after an upgrade has replaced its file.
pub const OWN_PROGRAM: &str = "/proc/self/exe";

fn read(pid: Pid, file: &str) -> Option<String> {
    let bytes = fs::read(format!("/proc/{}/{file}", pid.as_raw_nonzero())).inspect_err(shortage::note).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

pub fn parse_pid(text: &str) -> Option<Pid> {
    Pid::from_raw(text.trim().parse().ok().filter(|id| *id > 0)?)
}

fn numbered_entries(folder: &str) -> impl Iterator<Item = Pid> + use<> {
    let entries = fs::read_dir(folder).inspect_err(shortage::note).into_iter().flatten();
    entries.filter_map(|entry| parse_pid(entry.ok()?.file_name().to_str()?))
}

pub fn all() -> impl Iterator<Item = Pid> {
    numbered_entries("/proc")
}

/// The numbers in `stat` from the parent's id on. The name before them may hold anything.
fn stat(pid: Pid) -> Option<Vec<u64>> {
    let text = read(pid, "stat")?;
    Some(text.rsplit_once(") ")?.1.split(' ').skip(1).map(|field| field.parse().unwrap_or(0)).collect())
}

pub fn group(pid: Pid) -> Option<Pid> {
    Pid::from_raw(*stat(pid)?.get(1)? as i32)
}

/// Zero if the session began outside this PID namespace.
pub fn session(pid: Pid) -> Option<u64> {
    stat(pid)?.get(2).copied()
}

/// A variable of the environment with which the process started its program.
pub fn variable(pid: Pid, name: &str) -> Option<String> {
    read(pid, "environ")?.split('\0').find_map(|entry| Some(entry.strip_prefix(name)?.strip_prefix('=')?.to_owned()))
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

/// Lends the file name of the program that the process runs, which for a script is its interpreter's. It is not copied to
/// the heap, which a shim stays away from.
pub fn with_program<T>(pid: Pid, read: impl FnOnce(&str) -> T) -> Option<T> {
    let (mut link, mut target) = (io::Cursor::new([0; 32]), [0; 1024]);
    write!(link, "/proc/{}/exe", pid.as_raw_nonzero()).ok()?;
    let length =
        rustix::fs::readlinkat_raw(rustix::fs::CWD, CStr::from_bytes_until_nul(link.get_ref()).ok()?, &mut target)
            .ok()?;
    let name = target[..length].rsplit(|byte| *byte == b'/').next()?;
    Some(read(str::from_utf8(name).ok()?.trim_end_matches(" (deleted)")))
}

fn field<'a>(text: &'a str, label: &str) -> Option<&'a str> {
    text.lines().find_map(|line| line.strip_prefix(label))?.split_whitespace().next()
}

fn is_in_signal_mask(pid: Pid, label: &str, signal: Signal) -> bool {
    let mask = read(pid, "status").and_then(|status| u128::from_str_radix(field(&status, label)?, 16).ok());
    mask.is_some_and(|mask| mask >> (signal.as_raw() - 1) & 1 == 1)
}

pub fn ignores(pid: Pid, signal: Signal) -> bool {
    is_in_signal_mask(pid, "SigIgn:", signal)
}

/// Whether the process has a handler for the signal.
pub fn catches(pid: Pid, signal: Signal) -> bool {
    is_in_signal_mask(pid, "SigCgt:", signal)
}

/// What a descriptor of the process leads to: a path, or a name such as `pipe:[1234]`.
pub fn descriptor_target(pid: Pid, descriptor: u32) -> Option<String> {
    fs::read_link(format!("/proc/{}/fd/{descriptor}", pid.as_raw_nonzero())).ok()?.into_os_string().into_string().ok()
}

pub fn is_descriptor_read_only(pid: Pid, descriptor: u32) -> bool {
    let about = read(pid, &format!("fdinfo/{descriptor}"));
    let flags = about.and_then(|about| i32::from_str_radix(field(&about, "flags:")?, 8).ok());
    flags.is_some_and(|flags| flags & libc::O_ACCMODE == libc::O_RDONLY)
}

/// The folder with one file for each of the process's namespaces, such as `net` and `user`.
pub fn namespaces(pid: Pid) -> PathBuf {
    format!("/proc/{}/ns", pid.as_raw_nonzero()).into()
}

/// Whether anything leads out of the process's network.
pub fn has_routes(process: Pid) -> std::io::Result<bool> {
    Ok(std::fs::read_to_string(format!("/proc/{}/net/route", process.as_raw_pid()))?.lines().count() > 1)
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
    Some(field(text, label)?.parse::<u64>().ok()? * 1024)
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
