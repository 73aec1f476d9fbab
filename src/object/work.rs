//! Counts the steps that parsers and merges take, so that tests can hold their cost to their input's size with no clock.

#[cfg(test)]
thread_local! {
    static STEPS: std::cell::Cell<usize> = const { std::cell::Cell::new(0) };
}

/// A step is a comparison, a lookup, an entry moved or a byte parsed. Outside tests this does nothing.
#[inline(always)]
pub fn count(_steps: usize) {
    #[cfg(test)]
    STEPS.set(STEPS.get() + _steps);
}

/// Fails if ten times the size takes much more than ten times the steps.
#[cfg(test)]
#[track_caller]
pub fn assert_linear(what: &str, run: impl Fn(usize)) {
    let [usual, tenfold] = [300, 3000].map(|size| {
        STEPS.set(0);
        run(size);
        STEPS.get()
    });
    assert!(usual > 0 && tenfold <= usual * 15, "{what}: {usual} steps, and {tenfold} at ten times the size");
}
