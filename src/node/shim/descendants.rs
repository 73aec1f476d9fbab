//! A shim's command and everything that it started.
//!
//! Only direct children are signalled, because their ids cannot be reused before the shim collects them.
//! The shim is a subreaper, so each death hands it the next generation, detached or not.

use rustix::process::{Pid, Signal, WaitOptions, getpid, kill_process, wait};

use crate::linux::procfs::children;

pub struct Descendants {
    command: Pid,
    exit_code: Option<i32>,
    /// The children that have had SIGTERM.
    warned: Vec<Pid>,
}

impl Descendants {
    pub fn of(command: Pid) -> Self {
        Self { command, exit_code: None, warned: Vec::new() }
    }

    /// The command's exit code as a shell would give it, once it has ended.
    pub fn exit_code(&self) -> Option<i32> {
        self.exit_code
    }

    /// Collects those that ended, and says whether any are left.
    pub fn reap(&mut self) -> bool {
        loop {
            match wait(WaitOptions::NOHANG) {
                Ok(Some((pid, status))) if pid == self.command && self.exit_code.is_none() => {
                    self.exit_code = status.exit_status().or(status.terminating_signal().map(|signal| 128 + signal));
                }
                Ok(Some(_)) => {}
                Ok(None) => return true,
                Err(_) => return false,
            }
        }
    }

    pub fn terminate_command(&self) {
        if self.exit_code.is_none() {
            let _ = kill_process(self.command, Signal::TERM);
        }
    }

    /// Sends SIGTERM to each child that hasn't had it from here.
    pub fn terminate_rest(&mut self) {
        for child in children(getpid()) {
            if !self.warned.contains(&child) {
                self.warned.push(child);
                let _ = kill_process(child, Signal::TERM);
            }
        }
    }

    pub fn kill(&self) {
        for child in children(getpid()) {
            let _ = kill_process(child, Signal::KILL);
        }
    }
}
