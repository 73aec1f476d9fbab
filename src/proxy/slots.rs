//! Caps the connections that the proxy carries, so that clients can't use up the descriptors that Pods depend on.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::process::{Resource, getrlimit};
use tokio::sync::Notify;

/// A listener may hold this many slots for each one that is free, so a flood of one Service leaves room for the others.
const HELD_PER_FREE: usize = 4;
const WARN_EVERY: Duration = Duration::from_secs(60);

/// One slot is one TCP connection or one UDP client.
pub struct Slots {
    total: usize,
    used: AtomicUsize,
    freed: Notify,
    warned_at: Mutex<Option<Instant>>,
}

/// What one listener holds of the slots.
pub struct Share {
    slots: Arc<Slots>,
    used: AtomicUsize,
}

/// Frees its slot when it is dropped.
pub struct Slot(Arc<Share>);

impl Slots {
    /// A connection takes two descriptors, and a quarter of all is kept for the rest of the daemon. The daemon raises
    /// its soft limit to the hard one.
    pub fn within_open_file_limit() -> Arc<Self> {
        let limit = getrlimit(Resource::Nofile).maximum.unwrap_or(u64::MAX).min(1 << 20) as usize;
        Self::new((limit - limit / 4) / 2)
    }

    fn new(total: usize) -> Arc<Self> {
        Arc::new(Self { total, used: AtomicUsize::new(0), freed: Notify::new(), warned_at: Mutex::default() })
    }

    pub fn share(self: &Arc<Self>) -> Arc<Share> {
        Arc::new(Share { slots: self.clone(), used: AtomicUsize::new(0) })
    }

    fn warn(&self) {
        let mut warned_at = self.warned_at.lock();
        if warned_at.is_none_or(|at| at.elapsed() > WARN_EVERY) {
            *warned_at = Some(Instant::now());
            tracing::warn!(
                "a Service has as many connections as the limit on open files allows, and new ones wait; to allow more, raise `ulimit -Hn`"
            );
        }
    }
}

impl Share {
    pub fn try_take(self: &Arc<Self>) -> Option<Slot> {
        let (slots, held) = (&self.slots, self.used.load(Ordering::SeqCst));
        let one_more = |used: usize| (held < HELD_PER_FREE * (slots.total - used)).then_some(used + 1);
        if slots.used.fetch_update(Ordering::SeqCst, Ordering::SeqCst, one_more).is_err() {
            slots.warn();
            return None;
        }
        self.used.fetch_add(1, Ordering::SeqCst);
        Some(Slot(self.clone()))
    }

    pub async fn take(self: &Arc<Self>) -> Slot {
        loop {
            let freed = self.slots.freed.notified();
            if let Some(slot) = self.try_take() {
                return slot;
            }
            freed.await;
        }
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.0.used.fetch_sub(1, Ordering::SeqCst);
        self.0.slots.used.fetch_sub(1, Ordering::SeqCst);
        self.0.slots.freed.notify_waiters();
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    fn flood(share: &Arc<Share>) -> Vec<Slot> {
        std::iter::from_fn(|| share.try_take()).collect()
    }

    #[test]
    fn a_flooded_listener_leaves_slots_for_others_and_all_stay_within_the_total() {
        let slots = Slots::new(100);
        let floods = [(); 5].map(|()| flood(&slots.share()));
        assert_eq!(floods.each_ref().map(Vec::len), [80, 16, 4, 0, 0]);
    }

    #[test]
    fn a_client_that_waits_gets_the_next_slot_that_is_freed() {
        let share = Slots::new(5).share();
        let mut held = flood(&share);
        let mut waiting = Box::pin(share.take());
        assert!((&mut waiting).now_or_never().is_none());
        held.pop();
        assert!(waiting.now_or_never().is_some());
    }
}
