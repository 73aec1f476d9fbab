//! Takes the log to standard error on a thread of its own, so that a reader who pauses stops nothing.

use std::io::{self, Write};
use std::path::PathBuf;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use rustix::fs::{FileType, fstat};
use tracing_subscriber::fmt::writer::BoxMakeWriter;

/// While this much waits for the reader, further entries are only counted.
const MOST_WAITING: usize = 1 << 20;
/// How long a daemon that is ending waits for the reader.
const LONGEST_FLUSH: Duration = Duration::from_secs(1);

/// A file of the daemon's own starts again at this size, and what it held is kept beside it until the next time.
const LARGEST_FILE: i64 = 5 << 20;

struct Queue {
    waiting: Vec<u8>,
    /// How many entries came after those in `waiting`, and had no room.
    dropped: usize,
    /// The thread has taken text that the reader has not.
    is_writing: bool,
}

static QUEUE: Mutex<Queue> = Mutex::new(Queue { waiting: Vec::new(), dropped: 0, is_writing: false });
static CHANGED: Condvar = Condvar::new();

/// Each write is one entry.
struct Queued;

impl Write for Queued {
    fn write(&mut self, entry: &[u8]) -> io::Result<usize> {
        let mut queue = QUEUE.lock();
        if queue.waiting.len() < MOST_WAITING {
            queue.waiting.extend_from_slice(entry);
        } else {
            queue.dropped += 1;
        }
        CHANGED.notify_all();
        Ok(entry.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub fn start(own_file: Option<PathBuf>) -> BoxMakeWriter {
    if let Some(path) = own_file {
        return BoxMakeWriter::new(move || {
            if fstat(io::stderr()).is_ok_and(|about| about.st_size > LARGEST_FILE) {
                _ = (std::fs::copy(&path, path.with_extension("log.1")), rustix::fs::ftruncate(io::stderr(), 0));
            }
            io::stderr()
        });
    }
    // A file has no reader to wait for, and so gets even the last line before a crash.
    let is_file = fstat(io::stderr()).is_ok_and(|about| FileType::from_raw_mode(about.st_mode).is_file());
    if is_file || std::thread::Builder::new().name("stderr".into()).spawn(write_for_ever).is_err() {
        return BoxMakeWriter::new(io::stderr);
    }
    BoxMakeWriter::new(|| Queued)
}

fn write_for_ever() {
    loop {
        let mut queue = QUEUE.lock();
        queue.is_writing = false;
        CHANGED.notify_all();
        CHANGED.wait_while(&mut queue, |queue| queue.waiting.is_empty());
        let (text, dropped) = (std::mem::take(&mut queue.waiting), std::mem::take(&mut queue.dropped));
        queue.is_writing = true;
        drop(queue);
        if dropped > 0 {
            tracing::warn!("{dropped} entries of this log were dropped, because its reader had paused");
        }
        // If the reader has gone, there is nobody to tell.
        _ = io::stderr().write_all(&text);
    }
}

/// Gives the reader a moment to take what is waiting.
pub fn flush() {
    CHANGED.wait_while_for(&mut QUEUE.lock(), |queue| queue.is_writing || !queue.waiting.is_empty(), LONGEST_FLUSH);
}
