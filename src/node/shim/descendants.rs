//! A shim's command and everything that it started.
//!
//! A program such as a database stops its own workers, so SIGTERM goes to the shim's direct children only. The shim is
//! a subreaper, so each death hands it the next generation, detached or not. Shells need two exceptions:
//!
//! - One with a trap acts on the signal only after its foreground command has ended, so that command is told too.
//! - A later stage of a pipeline is left to finish at the end of its input, or the stage before it could write no more.

use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use rustix::process::{
    Pid, PidfdFlags, Signal, WaitOptions, getpid, kill_process, pidfd_open, pidfd_send_signal, wait,
};

use super::shells;
use crate::linux::procfs::{self, children};

/// How long a stage of a pipeline may go on after the end of its input.
const AFTER_INPUT: Duration = Duration::from_millis(500);

pub struct Descendants {
    command: Pid,
    /// Takes the place of SIGTERM.
    stop_signal: Signal,
    exit_code: Option<i32>,
    /// Whether the command has had SIGTERM. It is not in `handled`, so that a plain stop needs no heap.
    is_command_told: bool,
    /// The other processes that have had SIGTERM, or are in `deferred`.
    handled: Vec<Pid>,
    deferred: Vec<Deferred>,
}

/// A process that gets SIGTERM later, unless it ends by itself.
struct Deferred {
    /// A pidfd, because the id of a process that is not the shim's child may be reused.
    process: OwnedFd,
    until: Until,
}

enum Until {
    /// No process has written to this pipe for `AFTER_INPUT`. The time is that of the first look that found none.
    EndOfInput(String, Option<Instant>),
    /// `terminate_deferred` is called.
    Told,
}

impl Descendants {
    pub fn of(command: Pid, stop_signal: Signal) -> Self {
        Self {
            command,
            stop_signal,
            exit_code: None,
            is_command_told: false,
            handled: Vec::new(),
            deferred: Vec::new(),
        }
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

    pub fn terminate_command(&mut self) {
        if self.exit_code.is_none() {
            self.terminate_child(self.command);
        }
    }

    fn is_handled(&self, process: Pid) -> bool {
        self.handled.contains(&process) || (self.is_command_told && process == self.command)
    }

    /// Asks each child to stop that hasn't been asked yet.
    pub fn terminate_rest(&mut self) {
        for child in children(getpid()) {
            if self.is_handled(child) {
                continue;
            }
            match shells::input_pipe(child).zip(pidfd_open(child, PidfdFlags::empty()).ok()) {
                Some((pipe, process)) => self.defer(child, process, Until::EndOfInput(pipe, None)),
                None => self.terminate_child(child),
            }
        }
    }

    /// A child's id can't be reused before the shim collects it, so it needs no pidfd.
    fn terminate_child(&mut self, child: Pid) {
        if child == self.command {
            self.is_command_told = true;
        } else {
            self.handled.push(child);
        }
        // A shell has its background jobs ignore SIGINT and SIGQUIT.
        let is_deaf =
            child != self.command && self.stop_signal != Signal::TERM && procfs::ignores(child, self.stop_signal);
        let signal = if is_deaf { Signal::TERM } else { self.stop_signal };
        // They are listed first, so that the commands which the trap itself runs are not among them.
        let has_trap = shells::is_shell(child) && procfs::catches(child, signal);
        let commands = if has_trap { foreground_commands(child) } else { Vec::new() };
        let _ = kill_process(child, signal);
        for (id, process) in commands {
            if let Some(pipe) = shells::input_pipe(id) {
                self.defer(id, process, Until::EndOfInput(pipe, None));
            } else if procfs::catches(id, signal) || signal == Signal::INT {
                // Shells catch SIGINT with no trap, and count on a terminal to send it to their commands too.
                self.handled.push(id);
                let _ = pidfd_send_signal(&process, signal);
            } else {
                // The signal would cut it short, and the trap may be there to let it finish. If the shell ends first,
                // it becomes a child like any other.
                self.deferred.push(Deferred { process, until: Until::Told });
            }
        }
    }

    fn defer(&mut self, id: Pid, process: OwnedFd, until: Until) {
        self.handled.push(id);
        self.deferred.push(Deferred { process, until });
    }

    /// Signals the stages of pipelines that have outlasted their input. Says whether this is to be called again soon.
    pub fn tend_pipelines(&mut self) -> bool {
        let is_stage = |deferred: &Deferred| !matches!(deferred.until, Until::Told);
        if !self.deferred.iter().any(is_stage) {
            return false;
        }
        let (mut all, now) = (procfs::descendants(getpid()), Instant::now());
        // A background job that nobody has asked to stop would hold its pipe open for ever.
        all.retain(|process| self.is_handled(*process) || !shells::is_background_job(*process));
        self.deferred.retain_mut(|deferred| {
            let Until::EndOfInput(pipe, ended) = &mut deferred.until else { return true };
            // One look can miss a writer that is just moving its descriptors.
            let has_writer = all.iter().any(|process| shells::writes_to(*process, pipe));
            *ended = (!has_writer).then(|| ended.unwrap_or(now));
            let is_due = ended.is_some_and(|ended| ended + AFTER_INPUT <= now);
            if is_due {
                let _ = pidfd_send_signal(&deferred.process, self.stop_signal);
            }
            !is_due
        });
        self.deferred.iter().any(is_stage)
    }

    pub fn terminate_deferred(&mut self) {
        for deferred in self.deferred.drain(..) {
            let _ = pidfd_send_signal(&deferred.process, self.stop_signal);
        }
    }

    pub fn kill(&self) {
        for child in children(getpid()) {
            let _ = kill_process(child, Signal::KILL);
        }
    }
}

/// The commands that a shell is waiting for, and those of any shells among them, each with a pidfd.
fn foreground_commands(shell: Pid) -> Vec<(Pid, OwnedFd)> {
    let (mut found, mut shells_to_visit) = (Vec::new(), vec![shell]);
    while let Some(shell) = shells_to_visit.pop() {
        let open = |child| Some((child, pidfd_open(child, PidfdFlags::empty()).ok()?));
        let opened: Vec<_> = children(shell).into_iter().filter_map(open).collect();
        // If the id is still that of a child, then the pidfd is that child's.
        let still = children(shell);
        for (child, process) in opened {
            if still.contains(&child) && !shells::is_background_job(child) {
                shells_to_visit.extend(Some(child).filter(|child| shells::is_shell(*child)));
                found.push((child, process));
            }
        }
    }
    found
}
