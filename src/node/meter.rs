//! Turns readings of CPU time into a rate.

use std::time::{Duration, Instant};

/// The kernel counts CPU time in hundredths of a second, so a shorter window says little.
pub const SHORTEST_WINDOW: Duration = Duration::from_millis(500);
/// An average over more than this no longer describes the present.
const LONGEST_WINDOW: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Default)]
pub struct Meter {
    /// When the CPU time was last read, and what it was.
    last: Option<(Instant, Duration)>,
    /// Cores in use, and the time over which that was measured.
    rate: Option<(f64, Duration)>,
}

impl Meter {
    /// For a process that has only just started.
    pub fn from_zero() -> Self {
        Self { last: Some((Instant::now(), Duration::ZERO)), rate: None }
    }

    /// Takes the CPU time `used` so far, and gives the latest rate, if there is one yet.
    pub fn read(&mut self, now: Instant, used: Duration) -> Option<(f64, Duration)> {
        match self.last.map(|(then, before)| (now.saturating_duration_since(then), used.saturating_sub(before))) {
            Some((window, _)) if window < SHORTEST_WINDOW || (window < 4 * SHORTEST_WINDOW && self.rate.is_some()) => {}
            Some((window, spent)) if window <= LONGEST_WINDOW => {
                *self = Self { last: Some((now, used)), rate: Some((spent.div_duration_f64(window), window)) };
            }
            _ => *self = Self { last: Some((now, used)), rate: None },
        }
        self.rate
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rate_needs_two_readings_that_are_neither_too_close_nor_too_far_apart() {
        let (start, mut meter) = (Instant::now(), Meter::default());
        let mut read =
            |at, used| meter.read(start + Duration::from_secs(at), Duration::from_secs(used)).map(|(cores, _)| cores);
        assert_eq!(
            [read(0, 7), read(10, 12), read(11, 13), read(20, 22), read(500, 23)],
            [None, Some(0.5), Some(0.5), Some(1.0), None]
        );
    }
}
