//! Lets go of what only the start has needed.

use std::time::Duration;

/// By then the controllers have had their first passes.
const AFTER_START: Duration = Duration::from_millis(500);

/// Starting runs a little code in many places, and Linux maps 64 KiB around each. That is over half of an idle daemon's
/// resident memory, and most of it is never run again.
pub fn shed_soon() {
    crate::allocator::release_unused();
    tokio::spawn(async {
        tokio::time::sleep(AFTER_START).await;
        crate::allocator::release_unused();
        crate::linux::syscalls::unmap_own_code();
    });
}
