// Keeps a workload whose Pods fail at once from replacing them in a tight loop.
// It uses the object's scratch value; if that is lost, the delays merely start small again.

const LONGEST_DELAY = 300;

// Whether the `failed` Pods may be replaced now; if not, wakes the caller when they may.
// The first failure is replaced at once, and each further round waits twice as long as the one before.
fn may_replace(failed) {
    let last = recall() ?? #{ uids: [], at: 0, delay: 0 };
    let uids = failed.pluck("metadata.uid");
    if uids.except(last.uids).is_empty() {
        return true;
    }
    let waited = now() - last.at;
    if waited >= 0 && !has_come(last.at + last.delay) {
        return false;
    }
    let delay = if waited > 2 * LONGEST_DELAY { 1 } else { min(max(2 * last.delay, 1), LONGEST_DELAY) };
    remember(#{ uids: uids, at: now(), delay: delay });
    true
}
