//! Tells of each end of a run, and tells a program that keeps crashing from one that has crashed now and then.

use std::time::Duration;

use super::container::{State, Termination, Trouble};
use super::mistakes;
use super::supervisor::Supervisor;
use crate::kinds::pod::health::{HAS_CRASHED, KEEPS_CRASHING, WRONG_PORT};
use crate::node::run::Run;
use crate::object::time;

/// Crashes that are further apart than this have nothing to do with each other.
const UNRELATED: Duration = Duration::from_secs(24 * 3600);
/// After a burst of crashes, a run of this length and of ten times theirs starts a new count.
const NEW_COUNT: Duration = Duration::from_secs(60);
/// Two crashes within this time are a loop. Further apart, it takes three.
const CLOSE: Duration = Duration::from_secs(600);
const SHORTEST_PROOF: Duration = Duration::from_secs(5);
/// A program that is restarted after it has ended well, as a worker with a limit on its age is, crashed only if it ran for
/// less than this.
const SHORTEST_SHIFT: Duration = Duration::from_secs(10);

/// A container's crashes in a row.
#[derive(Clone, Copy, Default)]
pub struct Streak {
    pub count: u32,
    /// The longest run between two of them.
    pub longest_gap: Duration,
}

impl Streak {
    fn after_run_of(self, lasted: Duration) -> Self {
        let had_recovered = self.count >= 2 && lasted > NEW_COUNT.max(self.longest_gap * 10);
        match self.count == 0 || had_recovered || lasted > UNRELATED {
            true => Self { count: 1, longest_gap: Duration::ZERO },
            false => Self { count: self.count + 1, longest_gap: self.longest_gap.max(lasted) },
        }
    }

    fn is_loop(self) -> bool {
        self.count >= 3 || self.count == 2 && self.longest_gap <= CLOSE
    }

    /// How long a run must last to show that the crashes are over.
    fn proof(self) -> Duration {
        (self.longest_gap * 2).max(SHORTEST_PROOF)
    }
}

/// Why a run ended.
#[derive(Clone, Copy, PartialEq)]
pub enum Ending {
    /// The Pod or the daemon is stopping, or the container's definition has changed.
    Asked,
    /// It failed a probe or a hook, and was stopped for that.
    Unwell,
    ByItself,
}

/// Such as `exited with code 137 (SIGKILL) after 3s`.
fn account(end: &Termination) -> String {
    const SIGNALS: [(i32, &str); 9] = [
        (1, "HUP"),
        (2, "INT"),
        (4, "ILL"),
        (6, "ABRT"),
        (7, "BUS"),
        (9, "KILL"),
        (11, "SEGV"),
        (13, "PIPE"),
        (15, "TERM"),
    ];
    let signal = SIGNALS.iter().find(|(number, _)| number + 128 == end.code).map(|(_, name)| format!(" (SIG{name})"));
    let what = if end.reason == "OOMKilled" { "ran out of memory and exited" } else { "exited" };
    format!(
        "{what} with code {}{} after {}",
        end.code,
        signal.unwrap_or_default(),
        time::age(end.lasted().as_secs() as i64)
    )
}

impl Supervisor<'_> {
    /// Logs the end of the latest run and, if it was a crash, counts it and says what may have caused it.
    pub(super) fn report(self, end: &Termination, ending: Ending, will_restart: bool) {
        let (pod, name, account) = (self.pod, &self.container.name, account(end));
        let is_cut_short = will_restart && (end.lasted() < SHORTEST_SHIFT || end.left_processes);
        let is_crash = !end.interrupted
            && (ending == Ending::Unwell || ending == Ending::ByItself && (end.code != 0 || is_cut_short));
        let hint = (ending == Ending::ByItself).then(|| mistakes::behind_exit(self, end)).flatten();
        let with_hint = |text: String| hint.as_ref().map_or(text.clone(), |hint| format!("{text}; {hint}"));
        let told = with_hint(format!("Container {name} {account}"));
        match () {
            // The failed start has had its own warning.
            () if end.reason == "StartError" => {}
            () if is_crash || hint.is_some() => {
                tracing::warn!("{}: Exited: {told}", pod.key);
                pod.warn("Exited", &told);
            }
            () => tracing::info!("{}: {told}", pod.key),
        }
        let mut state = self.container.state.lock();
        if !is_crash {
            return drop(state.trouble.take_if(|_| !end.interrupted));
        }
        state.streak = state.streak.after_run_of(end.lasted());
        let last = if end.reason == "StartError" { format!("could not start: {}", end.message) } else { account };
        let (reason, again) = match state.streak.is_loop() {
            true => (KEEPS_CRASHING, format!(", and has crashed {} times in a row", state.streak.count)),
            false => (HAS_CRASHED, String::new()),
        };
        let message = with_hint(format!("{name} {last}{again}"));
        state.trouble = (state.streak.is_loop() || hint.is_some()).then_some(Trouble { reason, message });
    }

    /// Takes back the news of crashes once this run has outlasted them.
    pub(super) async fn prove_recovery(self, run: &Run) {
        let State { streak, trouble, .. } = self.container.state.lock().clone();
        if trouble.is_some() {
            tokio::time::sleep(streak.proof().saturating_sub(run.age())).await;
            self.change(|state| drop(state.trouble.take_if(|trouble| trouble.reason != WRONG_PORT)));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether runs of these many seconds make a loop, and how many seconds the next must last.
    fn after(runs: &[u64]) -> (bool, u64) {
        let streak = runs.iter().fold(Streak::default(), |streak, run| streak.after_run_of(Duration::from_secs(*run)));
        (streak.is_loop(), streak.proof().as_secs())
    }

    #[test]
    fn crashes_are_a_loop_however_long_the_runs_between_them_unless_they_are_unrelated() {
        assert_eq!(
            [after(&[0, 0]), after(&[9000, 30]), after(&[7200, 7200, 7200])],
            [(true, 5), (true, 60), (true, 14400)]
        );
        for runs in [&[5][..], &[7200, 7200], &[0, 0, 0, 3600], &[1, 90_000, 90_000]] {
            assert!(!after(runs).0, "{runs:?}");
        }
    }
}
