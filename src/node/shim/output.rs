//! A container's output on disk: numbered segments (`0.log`, `1.log`…), of which the last two are kept.
//!
//! A segment is a series of frames. Each is the line `<nanoseconds since 1970> <length>` and then that many
//! bytes as the container wrote them, so a line without an end or binary data needs no buffering.

use std::io::{self, IoSlice, Write};
use std::os::fd::OwnedFd;
use std::time::{SystemTime, UNIX_EPOCH};

use rustix::fs::{AtFlags, Mode, OFlags};

pub const LARGEST_FRAME: usize = 64 * 1024;
const SEGMENT_BYTES: u64 = 5 * 1024 * 1024;
const SEGMENTS_KEPT: u64 = 2;

pub fn now() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_nanos() as u64)
}

pub struct Writer<'a> {
    folder: &'a OwnedFd,
    file: OwnedFd,
    segment: u64,
    size: u64,
}

impl<'a> Writer<'a> {
    pub fn create(folder: &'a OwnedFd) -> io::Result<Self> {
        Ok(Self { folder, file: open(folder, 0)?, segment: 0, size: 0 })
    }

    /// Drops what the disk has no room for: a container must not stall on its log.
    pub fn append(&mut self, data: &[u8]) {
        if self.size >= SEGMENT_BYTES && self.rotate().is_err() {
            return;
        }
        let mut space = [0; 48];
        let header = format_into(&mut space, format_args!("{} {}\n", now(), data.len()));
        match rustix::io::writev(&self.file, &[IoSlice::new(header), IoSlice::new(data)]) {
            Ok(written) if written == header.len() + data.len() => self.size += written as u64,
            _ => drop(rustix::fs::ftruncate(&self.file, self.size)),
        }
    }

    fn rotate(&mut self) -> io::Result<()> {
        if let Some(oldest) = (self.segment + 1).checked_sub(SEGMENTS_KEPT) {
            let _ = rustix::fs::unlinkat(self.folder, name(&mut [0; 48], oldest), AtFlags::empty());
        }
        self.file = open(self.folder, self.segment + 1)?;
        self.segment += 1;
        self.size = 0;
        Ok(())
    }
}

fn open(folder: &OwnedFd, segment: u64) -> io::Result<OwnedFd> {
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::APPEND | OFlags::CLOEXEC;
    Ok(rustix::fs::openat(folder, name(&mut [0; 48], segment), flags, Mode::RUSR | Mode::WUSR)?)
}

fn name(space: &mut [u8; 48], segment: u64) -> &[u8] {
    format_into(space, format_args!("{segment}.log"))
}

fn format_into<'s>(space: &'s mut [u8; 48], text: std::fmt::Arguments) -> &'s [u8] {
    let mut cursor = io::Cursor::new(&mut space[..]);
    let _ = cursor.write_fmt(text);
    let length = cursor.position() as usize;
    &space[..length]
}

/// The number of the segment with this file name.
pub fn segment_number(name: &str) -> Option<u64> {
    name.strip_suffix(".log")?.parse().ok()
}

/// The first whole frame of `bytes`: its time, its data and the bytes after it.
pub fn split_frame(bytes: &[u8]) -> Option<(u64, &[u8], &[u8])> {
    let end = bytes.iter().take(48).position(|byte| *byte == b'\n')?;
    let (time, length) = str::from_utf8(&bytes[..end]).ok()?.split_once(' ')?;
    let (data, rest) = bytes[end + 1..].split_at_checked(length.parse().ok()?)?;
    Some((time.parse().ok()?, data, rest))
}
