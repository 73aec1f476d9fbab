//! The processes that `run` starts beside the daemon: one that prints the programs' output, and the command of `--until`.
//! They are clients like any other, so neither can hold the daemon up.

use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process};
use tokio::sync::Notify;

use crate::cli::{Failure, Outcome};
use crate::linux::procfs;

pub struct Companions {
    /// The manifests, the controllers and the state.
    folders: [PathBuf; 3],
    /// From when on output is printed, if it is.
    since: Option<Timestamp>,
    until: Option<String>,
    follower: Option<Child>,
    /// Gives the exit code.
    waiter: Option<JoinHandle<io::Result<u8>>>,
    /// The daemon has ended, and so must whatever the waiter runs.
    is_over: Arc<Mutex<bool>>,
}

impl Companions {
    pub fn new(folders: [PathBuf; 3], prints_output: bool, until: Option<String>) -> Self {
        Self {
            folders,
            since: prints_output.then(Timestamp::now),
            until,
            follower: None,
            waiter: None,
            is_over: Arc::default(),
        }
    }

    /// A `setpoint` that it runs finds this project.
    fn command(&self, program: impl AsRef<std::ffi::OsStr>, arguments: &[&str]) -> Command {
        let mut command = Command::new(program);
        command
            .args(arguments)
            .envs(["SETPOINT_MANIFESTS", "SETPOINT_CONTROLLERS", "SETPOINT_STATE"].into_iter().zip(&self.folders));
        command.env_remove("NOTIFY_SOCKET");
        command
    }

    /// `done` is told when the daemon is to stop.
    pub fn start(&mut self, done: &Arc<Notify>) {
        let own = std::env::current_exe().unwrap_or("setpoint".into());
        if let Some(since) = self.since {
            let mut logs =
                self.command(&own, &["logs", "--follow", "--all-namespaces", "--for-run", &since.to_string()]);
            // Ctrl-C is not for it, since the programs have their last words to say.
            let spawned = logs.stdin(Stdio::null()).process_group(0).spawn();
            self.follower =
                spawned.inspect_err(|error| tracing::warn!("cannot show the programs' output: {error}")).ok();
        }
        let Some(line) = &self.until else { return };
        let (mut wait, mut command) =
            (self.command(&own, &["status", "--wait", "--fail-fast"]), self.command("sh", &["-c", line]));
        let (is_over, done) = (self.is_over.clone(), done.clone());
        self.waiter = Some(std::thread::spawn(move || {
            let code = run(wait.stdin(Stdio::null()).stdout(io::stderr()), &is_over);
            let code = code.and_then(|code| if code == 0 { run(&mut command, &is_over) } else { Ok(code) });
            done.notify_one();
            code
        }));
    }

    /// For once the daemon has stopped.
    pub fn finish(self) -> Outcome {
        *self.is_over.lock() = true;
        self.follower.into_iter().for_each(|mut follower| drop(follower.kill().and_then(|()| follower.wait())));
        match self.waiter.map_or(Ok(0), |waiter| waiter.join().unwrap_or(Ok(1)))? {
            0 => Ok(()),
            code => Err(Failure::Exit(code)),
        }
    }
}

/// Gives the exit code as a shell would.
fn run(command: &mut Command, is_over: &Mutex<bool>) -> io::Result<u8> {
    let mut child = command.spawn()?;
    let status = loop {
        match child.try_wait()? {
            Some(status) => break status,
            None if *is_over.lock() => {
                procfs::descendants(Pid::from_child(&child))
                    .into_iter()
                    .for_each(|it| _ = kill_process(it, Signal::TERM));
                break child.kill().and_then(|()| child.wait())?;
            }
            None => std::thread::sleep(Duration::from_millis(10)),
        }
    };
    Ok(status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8)
}
