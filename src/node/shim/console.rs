//! A container's standard streams: a pipe or a terminal for its output, and a way in for whoever attaches.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::fs::{FileType, Mode, OFlags, mknodat, openat, symlinkat};
use rustix::pipe::{PipeFlags, pipe_with};
use rustix::process::Signal;
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{Winsize, tcsetwinsize};

/// In a run's folder: the three bytes of `Options`, unless they are the usual ones.
pub const OPTIONS: &str = "options";
/// A named pipe that leads to the command's input.
pub const INPUT: &str = "input";
/// A link to the command's terminal.
pub const TERMINAL: &str = "terminal";

/// What a shim itself must know of a `Launch`, in a form that it can read without the heap.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Options {
    /// 0 for SIGTERM.
    pub stop_signal: u8,
    pub terminal: bool,
    pub input: bool,
}

impl Options {
    pub fn bytes(self) -> [u8; 3] {
        [self.stop_signal, self.terminal.into(), self.input.into()]
    }

    pub fn read(folder: &OwnedFd) -> Self {
        let mut bytes = [0; 3];
        _ = openat(folder, OPTIONS, OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty())
            .and_then(|file| rustix::io::read(file, &mut bytes));
        Self { stop_signal: bytes[0], terminal: bytes[1] > 0, input: bytes[2] > 0 }
    }

    pub fn signal(self) -> Signal {
        Signal::from_named_raw(self.stop_signal.into()).unwrap_or(Signal::TERM)
    }
}

/// The controlling end of a new terminal, which doesn't block, and the program's.
pub fn open_terminal() -> io::Result<(OwnedFd, OwnedFd)> {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let ours = pty::openpt(flags)?;
    pty::unlockpt(&ours)?;
    let theirs = pty::ioctl_tiocgptpeer(&ours, flags)?;
    rustix::io::ioctl_fionbio(&ours, true)?;
    set_size(&ours, 80, 24);
    Ok((ours, theirs))
}

pub fn set_size(terminal: impl AsFd, columns: u16, rows: u16) {
    _ = tcsetwinsize(terminal, Winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 });
}

pub struct Console {
    /// The shim's end of the output. It doesn't block.
    pub output: OwnedFd,
    /// The command's. It stays open here too, so that a command which closes it doesn't make `poll` spin.
    theirs: OwnedFd,
    /// `INPUT`. It is open for writing too, so that it doesn't end when a writer goes.
    input: Option<OwnedFd>,
    is_terminal: bool,
    /// What has been typed, and the terminal has had no room for yet.
    typed: ([u8; 512], usize),
}

impl Console {
    pub fn open(folder: &OwnedFd, options: Options) -> io::Result<Self> {
        let (output, theirs) = if options.terminal { open_terminal()? } else { pipe_with(PipeFlags::CLOEXEC)? };
        rustix::io::ioctl_fionbio(&output, true)?;
        if options.terminal {
            symlinkat(pty::ptsname(&output, Vec::new())?, folder, TERMINAL)?;
        }
        let open_input = || {
            mknodat(folder, INPUT, FileType::Fifo, Mode::RUSR | Mode::WUSR, 0)?;
            openat(folder, INPUT, OFlags::RDWR | OFlags::CLOEXEC, Mode::empty())
        };
        Ok(Self {
            output,
            theirs,
            input: options.input.then(open_input).transpose()?,
            is_terminal: options.terminal,
            typed: ([0; 512], 0),
        })
    }

    pub fn stdio(&self) -> [BorrowedFd<'_>; 3] {
        let input = if self.is_terminal { Some(&self.theirs) } else { self.input.as_ref() };
        [input.map_or(rustix::stdio::stdin(), AsFd::as_fd), self.theirs.as_fd(), self.theirs.as_fd()]
    }

    /// What becomes readable when there is typing to pass on.
    pub fn keyboard(&self) -> Option<&OwnedFd> {
        self.input.as_ref().filter(|_| self.is_terminal && !self.has_backlog())
    }

    /// Whether `pass_typing_on` is to be called again soon.
    pub fn has_backlog(&self) -> bool {
        self.typed.1 > 0
    }

    pub fn pass_typing_on(&mut self, is_readable: bool) {
        let (bytes, length) = &mut self.typed;
        if let Some(input) = self.input.as_ref().filter(|_| is_readable) {
            *length = rustix::io::read(input, &mut *bytes).unwrap_or(0);
        }
        if *length > 0 {
            let taken = rustix::io::write(&self.output, &bytes[..*length]).unwrap_or(0);
            bytes.copy_within(taken..*length, 0);
            *length -= taken;
        }
    }
}
