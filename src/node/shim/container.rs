//! The shim of one run of one container.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::time::{Duration, Instant};

use rustix::buffer::spare_capacity;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::process::Signal;

use super::binds::Watcher;
use super::console::{Console, Options};
use super::descendants::Descendants;
use super::keeper::Inherited;
use super::launch;
use super::message::Message;
use super::output::{self, Writer};
use super::record::{self, Entry};
use crate::linux::syscalls;

/// Tells a shim to send the stop signal to its command, and to what is left once the command has ended.
pub const TERMINATE: Signal = Signal::USR1;
/// Tells a shim to send it to the processes for which it has put that off.
pub const TERMINATE_ALL: Signal = Signal::ALARM;
/// Tells a shim to kill every descendant.
pub const KILL: Signal = Signal::USR2;

/// How long descendants may outlive a command that ended by itself.
const LEFTOVER_GRACE: Duration = Duration::from_secs(1);
/// Killing is repeated, in case a process changed parents without a signal to the shim.
const KILL_AGAIN: Duration = Duration::from_millis(100);
/// No signal tells the shim that a pipe has lost its last writer, or that a disk has room again.
const POLL_EVERY: Duration = Duration::from_millis(100);

pub fn hold(mut request: Message, inherited: &Inherited, buffer: &mut Vec<u8>) -> io::Result<()> {
    let (launch, errors, folder, record) = (request.take()?, request.take()?, request.take()?, request.take()?);
    let mut log = Writer::create(&folder)?;
    let options = Options::read(&folder);
    let mut console = Console::open(&folder, options)?;
    let _ = syscalls::signal_removals(folder.as_fd());
    record::append(&record, Entry::Started { shim: rustix::process::getpid(), at: output::now() })?;

    let (mut binds, their_end) = Watcher::new()?;
    let command = launch::spawn(inherited, launch, errors, console.stdio(), Some(their_end))?;
    let mut descendants = Descendants::of(command, options.signal());

    let (mut stopping, mut has_pipelines) = (false, false);
    let mut kill_at: Option<Instant> = None;
    loop {
        let timeout = kill_at.map(|at| at.checked_duration_since(Instant::now()).unwrap_or(KILL_AGAIN));
        let timeout = timeout.into_iter().chain((has_pipelines || console.has_backlog()).then_some(POLL_EVERY)).min();
        let timeout = timeout.and_then(|left| Timespec::try_from(left).ok());
        let (optional, output) = ([binds.descriptor(), console.keyboard()], &console.output);
        let watched = [inherited.signals.fd(), output, optional[0].unwrap_or(output), optional[1].unwrap_or(output)];
        let mut waits = watched.map(|descriptor| PollFd::new(descriptor, PollFlags::IN));
        let _ = poll(&mut waits, timeout.as_ref());
        let [bind_calls, typing] =
            [0, 1].map(|at| optional[at].map_or(PollFlags::empty(), |_| waits[2 + at].revents()));
        let signals = waits[0].revents();
        binds.step(bind_calls, &record);
        console.pass_typing_on(!typing.is_empty());
        copy(&console.output, buffer, &mut log);
        if signals.is_empty() && kill_at.is_none() && !has_pipelines {
            continue;
        }

        while let Some(signal) = inherited.signals.next() {
            if signal == libc::SIGTERM {
                // Only a machine that is shutting down sends this.
                let _ = record::append(&record, Entry::Interrupted);
            }
            if (signal == TERMINATE.as_raw() || signal == libc::SIGTERM) && !stopping {
                stopping = true;
                descendants.terminate_command();
            }
            if signal == TERMINATE_ALL.as_raw() {
                descendants.terminate_deferred();
            }
            // With its record gone, no daemon could ever find this container again.
            if signal == KILL.as_raw() || (signal == libc::SIGIO && is_removed(&record)) {
                kill_at = Some(Instant::now());
            }
        }
        if !descendants.reap() {
            break;
        }
        if kill_at.is_some_and(|at| at <= Instant::now()) {
            descendants.kill();
        } else if descendants.exit_code().is_some() {
            descendants.terminate_rest();
            if !stopping && kill_at.is_none() {
                let _ = record::append(&record, Entry::LeftProcesses);
                kill_at = Some(Instant::now() + LEFTOVER_GRACE);
            }
        }
        has_pipelines = descendants.tend_pipelines();
    }

    while copy(&console.output, buffer, &mut log) {}
    let code = descendants.exit_code().unwrap_or(launch::START_FAILED);
    let exited = Entry::Exited { code, at: output::now() };
    // A run that ended without this line would count as killed.
    while let Err(error) = record::append(&record, exited) {
        if !matches!(error.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded)
            || is_removed(&record)
            || std::iter::from_fn(|| inherited.signals.next()).any(|signal| signal == KILL.as_raw())
        {
            return Err(error);
        }
        std::thread::sleep(POLL_EVERY);
    }
    if code == 0 && !stopping {
        // Work that is done must not look interrupted after a power cut, or it would run again.
        rustix::fs::fdatasync(&record)?;
    }
    Ok(())
}

/// Moves one read's worth of output to the log, and says whether there may be more.
fn copy(output: &OwnedFd, buffer: &mut Vec<u8>, log: &mut Writer) -> bool {
    buffer.clear();
    match rustix::io::read(output, spare_capacity(buffer)) {
        Ok(0) => false,
        Ok(_) => {
            log.append(buffer);
            true
        }
        Err(error) => error == Errno::INTR,
    }
}

fn is_removed(file: &OwnedFd) -> bool {
    rustix::fs::fstat(file).is_ok_and(|stat| stat.st_nlink == 0)
}
