//! The keeper: forks a shim for each request on its standard input, and cleans up after one that is killed.

use std::io;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::{Mode, OFlags};
use rustix::process::{Signal, WaitOptions, getpid, getsid, kill_process, set_child_subreaper, setsid, wait};

use super::message::{self, Message};
use super::{container, exec, sockets};
use crate::linux::procfs;
use crate::linux::syscalls::{self, Signals, SingleThread};

/// What every shim inherits.
pub struct Inherited {
    pub thread: SingleThread,
    pub signals: Signals,
}

pub fn run() -> io::Result<()> {
    let thread = SingleThread::check().ok_or(io::ErrorKind::Unsupported)?;
    let inherited = Inherited { thread, signals: Signals::capture()? };
    setsid()?;
    set_child_subreaper(Some(getpid()))?;
    // Without "setpoint" in the name, so that killing the daemon by name leaves its Pods alone.
    rustix::thread::set_name(c"pod-keeper")?;
    let mut buffer = Vec::with_capacity(super::output::LARGEST_FRAME);

    let requests = rustix::stdio::stdin();
    let mut daemon_is_there = true;
    while reap() || daemon_is_there {
        let mut waits = [PollFd::new(inherited.signals.fd(), PollFlags::IN), PollFd::new(&requests, PollFlags::IN)];
        let _ = poll(&mut waits[..1 + usize::from(daemon_is_there)], None);
        while inherited.signals.next().is_some() {}
        if waits[1].revents().is_empty() {
            continue;
        }
        match message::receive(requests) {
            // If the fork fails, the daemon sees its descriptors close with nothing written.
            Ok(Some(request)) => {
                if let Ok(None) = thread.fork() {
                    syscalls::exit(i32::from(serve(request, &inherited, &mut buffer).is_err()));
                }
            }
            Ok(None) | Err(_) => daemon_is_there = false,
        }
    }
    Ok(())
}

fn serve(request: Message, inherited: &Inherited, buffer: &mut Vec<u8>) -> io::Result<()> {
    // A shim that held the requests open would hide the keeper's death. Its container inherits this as its input, which
    // is open for writing too so that `shells` can tell it from the one that a shell gives a background job.
    rustix::stdio::dup2_stdin(rustix::fs::open(c"/dev/null", OFlags::RDWR | OFlags::CLOEXEC, Mode::empty())?)?;
    rustix::thread::set_name(c"pod-shim")?;
    set_child_subreaper(Some(getpid()))?;
    match request.kind {
        message::CONTAINER => container::hold(request, inherited, buffer),
        message::EXEC => exec::hold(request, inherited),
        message::SOCKETS => sockets::serve(request),
        _ => Err(io::ErrorKind::InvalidInput.into()),
    }
}

/// Collects ended children, and says whether any are left.
fn reap() -> bool {
    let mut orphans_possible = false;
    loop {
        match wait(WaitOptions::NOHANG) {
            Ok(Some((_, status))) => orphans_possible |= status.exit_status() != Some(0),
            Ok(None) => break,
            Err(_) => return false,
        }
    }
    if orphans_possible {
        // Shims stay in the keeper's session and commands leave it, so any other child has lost its shim.
        let session = getpid();
        for child in procfs::children(session) {
            if getsid(Some(child)).is_ok_and(|its| its != session) {
                let _ = kill_process(child, Signal::KILL);
            }
        }
    }
    true
}
