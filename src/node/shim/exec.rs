//! The shim of one command run beside a container: a probe, a hook or `exec`.
//!
//! It sends the exit code down its channel. Everything is killed if the daemon hangs up before that,
//! and whatever the command left in the background lives until the container ends.

use std::io;
use std::os::fd::AsFd;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::Signal;

use super::descendants::Descendants;
use super::keeper::Inherited;
use super::launch;
use super::message::Message;

const KILL_AGAIN: Timespec = Timespec { tv_sec: 0, tv_nsec: 100_000_000 };

pub fn hold(mut request: Message, inherited: &Inherited) -> io::Result<()> {
    let (launch, errors) = (request.take()?, request.take()?);
    let stdio = [request.take()?, request.take()?, request.take()?];
    let (channel, container) = (request.take()?, request.take()?);
    let mut descendants = Descendants::of(
        launch::spawn(inherited, launch, errors, stdio.each_ref().map(AsFd::as_fd), None)?,
        Signal::TERM,
    );
    drop(stdio);

    let mut reported = false;
    let mut killing = false;
    loop {
        let mut waits = [inherited.signals.fd(), &container, &channel].map(|fd| PollFd::new(fd, PollFlags::IN));
        let watched = if killing { 1 } else { 3 - usize::from(reported) };
        let _ = poll(&mut waits[..watched], killing.then_some(&KILL_AGAIN));
        killing |= waits[1..].iter().any(|wait| !wait.revents().is_empty());
        while inherited.signals.next().is_some() {}

        let any_left = descendants.reap();
        if let (Some(code), false) = (descendants.exit_code(), reported) {
            reported = true;
            let _ = rustix::io::write(&channel, &code.to_be_bytes());
        }
        if !any_left {
            return Ok(());
        }
        if killing {
            descendants.kill();
        }
    }
}
