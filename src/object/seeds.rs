//! Runs a random test under fixed seeds. `SEEDS=100 cargo test` runs a hundred times as many.

use fastrand::Rng;

pub fn for_seeds(count: u64, mut test: impl FnMut(&mut Rng)) {
    struct Running(u64);

    impl Drop for Running {
        fn drop(&mut self) {
            if std::thread::panicking() {
                eprintln!("this failed under seed {}", self.0);
            }
        }
    }

    let factor = std::env::var("SEEDS").map_or(1, |factor| factor.parse().expect("SEEDS is a number"));
    for seed in 0..count * factor {
        let _running = Running(seed);
        test(&mut Rng::with_seed(seed));
    }
}

pub fn pick<T: Clone>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())].clone()
}

/// Up to `most` of the pieces in a row: text that is close enough to a grammar to get deep into its parser.
pub fn jumble(random: &mut Rng, pieces: &[&str], most: usize) -> String {
    (0..random.usize(..=most)).map(|_| pick(random, pieces)).collect()
}
