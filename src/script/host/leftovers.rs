//! Ends the programs that scripts have started, when the daemon stops or the next one starts.
//!
//! They are known by a variable that they inherit, so nothing has to be recorded, and no stranger can pass for one.

use std::path::Path;

use parking_lot::{RwLock, RwLockReadGuard};
use rustix::process::{Pid, Signal, getpid, kill_process_group};

use crate::linux::procfs;

const VARIABLE: &str = "SETPOINT_RUN_BY";

/// Whether the daemon is stopping. It is read for as long as a program is being started or a file written.
static IS_CLOSED: RwLock<bool> = RwLock::new(false);

/// Holds off `close` while the guard lives. `None` once the daemon is stopping.
pub fn admit() -> Option<RwLockReadGuard<'static, bool>> {
    Some(IS_CLOSED.read()).filter(|is_closed| !**is_closed)
}

/// The variable for a program that this daemon starts: the daemon's process, its session and its project.
pub fn mark(project: &Path) -> (&'static str, String) {
    let session = procfs::session(getpid()).unwrap_or_default();
    (VARIABLE, format!("{}:{session}:{}", getpid().as_raw_nonzero(), project.display()))
}

/// Kills what this daemon has started in `project`, and what one that is gone has. A program that has detached itself
/// into a session of its own, as a server or an agent does, is meant to stay.
pub fn end_programs(project: &Path) {
    let project = project.display().to_string();
    for process in procfs::all() {
        let Some(mark) = procfs::variable(process, VARIABLE) else { continue };
        let [daemon, session, its_project] = mark.splitn(3, ':').collect::<Vec<_>>()[..] else { continue };
        let is_anothers = |daemon: Pid| daemon != getpid() && procfs::with_program(daemon, str::to_owned).is_some();
        if its_project == project
            && session.parse().ok() == procfs::session(process)
            && !procfs::parse_pid(daemon).is_some_and(is_anothers)
            && let Some(group) = procfs::group(process).filter(|group| Some(*group) != procfs::group(getpid()))
        {
            _ = kill_process_group(group, Signal::KILL);
        }
    }
}

/// Lets no further program start and no file be written, and ends the programs that are left.
pub fn close(project: &Path) {
    *IS_CLOSED.write() = true;
    end_programs(project);
}
