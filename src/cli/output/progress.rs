//! What a command is waiting for, on standard error: one line that is redrawn on a terminal, and a line for each
//! change anywhere else.

use std::io::{self, Write};

use super::{clean, is_capable};

const BAR_WIDTH: u64 = 20;
const ERASE_LINE: &str = "\r\x1b[K";

/// The live line goes when this is dropped.
pub struct Progress {
    live: bool,
    shown: String,
}

impl Progress {
    pub fn start() -> Self {
        Self { live: is_capable(&io::stderr()), shown: String::new() }
    }

    pub fn show(&mut self, message: &str) {
        if message == self.shown {
            return;
        }
        message.clone_into(&mut self.shown);
        let line = clean(message);
        let _ = if self.live {
            // A line that wraps can't be erased.
            let columns = rustix::termios::tcgetwinsize(io::stderr()).map_or(0, |size| usize::from(size.ws_col));
            let room = columns.checked_sub(1).unwrap_or(79);
            write!(io::stderr(), "{ERASE_LINE}{}", line.chars().take(room).collect::<String>())
        } else {
            writeln!(io::stderr(), "{line}")
        };
    }

    /// Takes the live line away, so that something else can be printed.
    pub fn clear(&mut self) {
        if self.live && !std::mem::take(&mut self.shown).is_empty() {
            let _ = write!(io::stderr(), "{ERASE_LINE}");
        }
    }

    /// The message, after a bar where there is a terminal to draw it on.
    pub fn show_share(&mut self, done: u64, total: u64, message: &str) {
        if !self.live {
            return self.show(message);
        }
        let filled = (done * BAR_WIDTH).checked_div(total).map_or(0, |filled| filled.min(BAR_WIDTH));
        let bar: String = (0..BAR_WIDTH).map(|place| if place < filled { '█' } else { '░' }).collect();
        self.show(&format!("{bar} {message}"));
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.clear();
    }
}
