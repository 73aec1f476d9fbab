//! What goes wrong in a run, as its seed decides.

use fastrand::Rng;

/// Each crash gives every object a new pass, which costs more than the rest of a test.
const MOST_CRASHES: usize = 4;
const HIGHEST_CHANCE: f64 = 0.3;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum WriteFault {
    CrashBefore,
    CrashAfter,
    Refusal,
}

pub struct Faults {
    pub random: Rng,
    crash: f64,
    refusal: f64,
    staleness: f64,
    crashes_left: usize,
}

impl Faults {
    /// `writes` is how many the scripts make when nothing goes wrong, so that faults spread over the whole of a run.
    /// Each seed has its own mix, since some bugs hide behind faults of another sort.
    pub fn new(seed: u64, writes: usize) -> Self {
        let mut random = Rng::with_seed(seed.wrapping_mul(0x9e37_79b9_7f4a_7c15));
        let mut pick = |choices: &[f64]| choices[random.usize(..choices.len())];
        let per_write = |expected: f64| (expected / writes.max(1) as f64).min(HIGHEST_CHANCE);
        let (crash, refusal) = (per_write(pick(&[0.0, 1.0, 1.0, 3.0])), per_write(pick(&[0.0, 1.0, 3.0, 10.0])));
        let staleness = pick(&[0.0, 0.1, 0.5, 0.9]);
        Self { random, crash, refusal, staleness, crashes_left: MOST_CRASHES }
    }

    pub fn of_write(&mut self) -> Option<WriteFault> {
        if self.crashes_left > 0 && self.random.f64() < self.crash {
            self.crashes_left -= 1;
            return Some(if self.random.bool() { WriteFault::CrashBefore } else { WriteFault::CrashAfter });
        }
        (self.random.f64() < self.refusal).then_some(WriteFault::Refusal)
    }

    /// The version that a cache has reached, which was at `seen` when last read.
    pub fn version_read(&mut self, seen: u64, latest: u64) -> u64 {
        if seen < latest && self.random.f64() < self.staleness { self.random.u64(seen..latest) } else { latest }
    }
}
