//! Limits on memory and CPU through cgroup v2, where a part of the tree has been delegated to the daemon.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use super::procfs;

const ROOT: &str = "/sys/fs/cgroup";
/// A cgroup that has controllers for its children can hold no processes, so the daemon's own move here.
const LEAF: &str = "daemon";
const PERIOD_MICROSECONDS: i64 = 100_000;

/// The folder of the cgroup under which the daemon may make others.
pub struct Delegation(PathBuf);

impl Delegation {
    pub fn claim() -> Option<Self> {
        let membership = fs::read_to_string("/proc/self/cgroup").ok()?;
        let own = Path::new(ROOT).join(membership.lines().find_map(|line| line.strip_prefix("0::/"))?);
        let base = own.ancestors().take(if own.ends_with(LEAF) { 2 } else { 1 }).find(|group| is_delegated(group))?;
        Self::prepare(base)
            .inspect_err(|error| tracing::warn!("cannot use the cgroup {}: {error}", base.display()))
            .ok()
    }

    fn prepare(base: &Path) -> io::Result<Self> {
        fs::create_dir_all(base.join(LEAF))?;
        for process in fs::read_to_string(base.join("cgroup.procs"))?.lines() {
            let _ = fs::write(base.join(LEAF).join("cgroup.procs"), process);
        }
        fs::write(base.join("cgroup.subtree_control"), "+cpu +memory").map(|()| Self(base.to_owned()))
    }

    /// Makes the cgroup for one container.
    pub fn limit(&self, name: &str, memory_bytes: Option<i64>, millicores: Option<i64>) -> io::Result<PathBuf> {
        let group = self.0.join(name);
        fs::create_dir_all(&group)?;
        if let Some(memory) = memory_bytes {
            fs::write(group.join("memory.max"), memory.to_string())?;
            let _ = fs::write(group.join("memory.swap.max"), "0");
            let _ = fs::write(group.join("memory.oom.group"), "1");
        }
        if let Some(cpu) = millicores {
            let quota = cpu.saturating_mul(PERIOD_MICROSECONDS / 1000).max(1000);
            fs::write(group.join("cpu.max"), format!("{quota} {PERIOD_MICROSECONDS}"))?;
        }
        Ok(group)
    }
}

/// systemd marks what it delegates. The root of a container's cgroup namespace has a type, which the real root lacks.
fn is_delegated(group: &Path) -> bool {
    let is_marked = |name| rustix::fs::getxattr(group, name, &mut [0; 8][..]).is_ok();
    let is_namespace_root =
        group == Path::new(ROOT) && group.join("cgroup.type").exists() && holds_only_our_processes(group);
    (is_marked("user.delegate") || is_marked("trusted.delegate") || is_namespace_root)
        && rustix::fs::access(group, rustix::fs::Access::WRITE_OK).is_ok()
}

/// Using a cgroup moves its processes, and nobody asked for that on behalf of other programs.
fn holds_only_our_processes(group: &Path) -> bool {
    let daemon = rustix::process::getpid();
    let ours = [vec![daemon], procfs::descendants(daemon)].concat();
    let members = fs::read_to_string(group.join("cgroup.procs"));
    members.is_ok_and(|members| members.lines().filter_map(procfs::parse_pid).all(|member| ours.contains(&member)))
}

/// Whether the kernel has killed a process of this cgroup for its memory.
pub fn has_killed_for_memory(group: &Path) -> bool {
    let events = fs::read_to_string(group.join("memory.events")).unwrap_or_default();
    events.lines().any(|line| line.strip_prefix("oom_kill ").is_some_and(|count| count != "0"))
}

/// Whether systemd lets this user's session limit both memory and CPU.
pub fn is_delegated_to_user(uid: u32) -> bool {
    let controllers = format!("{ROOT}/user.slice/user-{uid}.slice/user@{uid}.service/cgroup.controllers");
    fs::read_to_string(controllers).is_ok_and(|names| names.contains("memory") && names.contains("cpu"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn limits_are_written_in_the_kernels_units() {
        let base = tempfile::tempdir().unwrap();
        fs::write(base.path().join("cgroup.procs"), "7\n").unwrap();
        let group = Delegation::prepare(base.path()).unwrap().limit("web", Some(1 << 20), Some(250)).unwrap();
        let read = |path: PathBuf| fs::read_to_string(path).unwrap();
        assert_eq!(read(base.path().join("daemon/cgroup.procs")), "7");
        assert_eq!([read(group.join("cpu.max")), read(group.join("memory.max"))], ["25000 100000", "1048576"]);
    }
}
