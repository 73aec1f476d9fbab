//! Tells when this process has run out of descriptors or kernel memory, which says nothing about any Pod.
//!
//! Many readers here treat a file that they can't open as one that is empty or gone. They `note` the error first, so
//! that a caller who is about to act on what they found can ask whether it is to be believed.

use std::io;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

/// How long to wait before trying again what a shortage has spoilt.
pub const PAUSE: Duration = Duration::from_millis(100);

/// How many shortages have been noted, on any thread.
static COUNT: AtomicU64 = AtomicU64::new(0);

pub fn is_cause_of(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE | libc::ENOMEM | libc::ENOBUFS))
}

pub fn note(error: &io::Error) {
    if is_cause_of(error) {
        COUNT.fetch_add(1, Ordering::SeqCst);
    }
}

/// A moment, since which a shortage may or may not have been noted.
#[derive(Clone, Copy)]
pub struct Mark(u64);

impl Mark {
    pub fn now() -> Self {
        Self(COUNT.load(Ordering::SeqCst))
    }

    pub fn has_run_short(self) -> bool {
        COUNT.load(Ordering::SeqCst) != self.0
    }
}

/// Calls `read` until it has run without a shortage.
pub async fn outlast<T>(mut read: impl FnMut() -> T) -> T {
    loop {
        let mark = Mark::now();
        if let Some(found) = Some(read()).filter(|_| !mark.has_run_short()) {
            return found;
        }
        tokio::time::sleep(PAUSE).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn what_was_read_during_a_shortage_is_read_again() {
        let mut reads = 0;
        let read = || {
            reads += 1;
            note(&io::Error::from_raw_os_error(if reads < 3 { libc::EMFILE } else { libc::ENOENT }));
            reads
        };
        assert_eq!(outlast(read).await, 3);
    }
}
