//! The record of one run of a container: a few lines of text that the shim and the daemon append to.
//!
//! The shim holds a lock on the file for as long as it lives. That lock, and not the process id in the
//! file, says whether the run is alive, so an id that was reused or is from before a reboot means nothing.

use std::io::{self, Write};
use std::os::fd::AsFd;

use rustix::process::Pid;

pub const FILE: &str = "record";

/// Times are nanoseconds since 1970.
#[derive(Clone, Copy)]
pub enum Entry {
    Started {
        shim: Pid,
        at: u64,
    },
    Exited {
        code: i32,
        at: u64,
    },
    /// Stopped because the daemon or the machine was, through no fault of its own.
    Interrupted,
    OutOfMemory,
    /// The command ended by itself, and other processes had not.
    LeftProcesses,
    /// A process tried to bind this port on every address. Only noted in a run that is watched for it.
    BindsWildcard {
        port: u16,
    },
}

pub fn append(file: impl AsFd, entry: Entry) -> io::Result<()> {
    let mut line = io::Cursor::new([0; 64]);
    match entry {
        Entry::Started { shim, at } => writeln!(line, "started {} {at}", shim.as_raw_nonzero()),
        Entry::Exited { code, at } => writeln!(line, "exited {code} {at}"),
        Entry::Interrupted => writeln!(line, "interrupted"),
        Entry::OutOfMemory => writeln!(line, "out-of-memory"),
        Entry::LeftProcesses => writeln!(line, "left-processes"),
        Entry::BindsWildcard { port } => writeln!(line, "binds-wildcard {port}"),
    }?;
    rustix::io::write(file, &line.get_ref()[..line.position() as usize])?;
    Ok(())
}

#[derive(Debug, Default, PartialEq)]
pub struct Record {
    pub started: Option<(Pid, u64)>,
    pub exited: Option<(i32, u64)>,
    pub interrupted: bool,
    pub out_of_memory: bool,
    pub left_processes: bool,
    pub wildcard_ports: Vec<u16>,
}

impl Record {
    /// Skips lines that are unfinished or unknown: the shim may be of another release than the daemon.
    pub fn parse(text: &str) -> Self {
        let mut record = Self::default();
        for line in text.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n')) {
            let mut words = line.split(' ');
            let name = words.next();
            let mut numbers = || Some((words.next()?.parse::<u32>().ok()? as i32, words.next()?.parse().ok()?));
            match name {
                Some("started") => {
                    record.started = numbers().and_then(|(id, at)| Some((Pid::from_raw(id.max(0))?, at)))
                }
                Some("exited") => record.exited = numbers(),
                // A command that had ended already was not cut short.
                Some("interrupted") => record.interrupted |= record.exited.is_none(),
                Some("out-of-memory") => record.out_of_memory = true,
                Some("left-processes") => record.left_processes = true,
                Some("binds-wildcard") => {
                    record.wildcard_ports.extend(words.next().and_then(|port| port.parse::<u16>().ok()))
                }
                _ => {}
            }
        }
        record
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unfinished_and_unknown_lines_are_skipped() {
        let record = Record::parse("started 7 100\nnovelty 1\nexited 0 2");
        assert_eq!(record, Record { started: Pid::from_raw(7).map(|shim| (shim, 100)), ..Record::default() });
    }

    #[test]
    fn an_interruption_after_the_exit_does_not_count() {
        assert!(!Record::parse("started 7 1\nexited 0 2\ninterrupted\n").interrupted);
        assert!(Record::parse("started 7 1\ninterrupted\nexited 0 2\n").interrupted);
    }
}
