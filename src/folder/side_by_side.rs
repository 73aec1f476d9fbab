//! Shares work on many files out among the cores.

use parking_lot::Mutex;

/// Fewer files than this are not worth a thread.
const FILES_PER_THREAD: usize = 32;

/// How many threads so many files are worth.
pub fn threads_for(files: usize) -> usize {
    (files / FILES_PER_THREAD).clamp(1, std::thread::available_parallelism().map_or(1, usize::from))
}

/// The result of each share, in order. This thread works too, and does all of it if no other can be started.
pub fn map<S: Send, R: Send>(shares: Vec<S>, work: impl Fn(S) -> R + Sync) -> Vec<R> {
    let (helpers, results) = (shares.len().saturating_sub(1), Mutex::new(Vec::new()));
    let shares = Mutex::new(shares.into_iter().enumerate());
    let next = || shares.lock().next();
    let work_off = || {
        while let Some((place, share)) = next() {
            let result = work(share);
            results.lock().push((place, result));
        }
    };
    std::thread::scope(|scope| {
        (0..helpers).for_each(|_| drop(std::thread::Builder::new().spawn_scoped(scope, work_off)));
        work_off();
    });
    let mut results = results.into_inner();
    results.sort_by_key(|(place, _)| *place);
    results.into_iter().map(|(_, result)| result).collect()
}
