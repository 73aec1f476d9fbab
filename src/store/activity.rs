//! A signal between parts that the store's contents can't carry: that more writes are on their way.

use tokio::sync::watch;

/// Counts the parts that are in the middle of some sort of work. Clones share the count.
#[derive(Clone, Default)]
pub struct Activity(watch::Sender<usize>);

/// Keeps its `Activity` busy until it is dropped.
pub struct Busy(Activity);

impl Activity {
    #[must_use = "the work counts as over once this is dropped"]
    pub fn begin(&self) -> Busy {
        self.0.send_if_modified(|count| {
            *count += 1;
            false
        });
        Busy(self.clone())
    }

    pub fn is_idle(&self) -> bool {
        *self.0.borrow() == 0
    }

    /// Returns at once if no part is busy, and otherwise when the last has finished. Safe to cancel.
    pub async fn idle(&self) {
        drop(self.0.subscribe().wait_for(|count| *count == 0).await);
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        self.0.0.send_if_modified(|count| {
            *count -= 1;
            *count == 0
        });
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn a_waiter_goes_on_when_the_last_part_has_finished() {
        let activity = Activity::default();
        let (first, second) = (activity.begin(), activity.clone().begin());
        let mut waiter = Box::pin(activity.idle());
        drop(first);
        assert!((&mut waiter).now_or_never().is_none() && !activity.is_idle());
        drop(second);
        assert!(waiter.now_or_never().is_some() && activity.is_idle());
    }
}
