//! What a Pod's annotations say is to become of it, and when.

use jiff::{SignedDuration, Timestamp};

use super::SIMULATE;
use crate::object::{Object, time};

const AFTER: &str = "setpoint.local/simulate-after";
const EXIT_CODE: &str = "setpoint.local/simulate-exit-code";
const STOPPING: &str = "setpoint.local/simulate-stopping";
const JOB_LASTS: SignedDuration = SignedDuration::from_secs(5);
/// What a shell reports for a process that SIGTERM ended.
pub const TERMINATED: i64 = 143;
pub const BACK_OFF: &str = "CrashLoopBackOff";

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum State {
    Pending,
    Running {
        is_ready: bool,
    },
    Exited(i64),
    /// Its containers have exited with this code, and wait to be started once more.
    CrashLooping {
        code: i64,
        restarts: i64,
    },
    PastDeadline,
}

#[derive(Debug, thiserror::Error)]
#[error("{annotation} is {value:?}; write {expected}")]
pub struct BadAnnotation {
    annotation: &'static str,
    value: String,
    expected: &'static str,
}

pub struct Scenario {
    outcome: State,
    after: SignedDuration,
    stopping: SignedDuration,
}

impl Default for Scenario {
    fn default() -> Self {
        Self { outcome: State::Running { is_ready: true }, after: SignedDuration::ZERO, stopping: SignedDuration::ZERO }
    }
}

fn read<T>(
    pod: &Object,
    annotation: &'static str,
    expected: &'static str,
    parse: impl Fn(&str) -> Option<T>,
) -> Result<Option<T>, BadAnnotation> {
    let read = |value: &str| parse(value).ok_or_else(|| BadAnnotation { annotation, value: value.into(), expected });
    pod.annotation(annotation).map(read).transpose()
}

/// How long a container that has been restarted so often waits for its next start: 10 s, doubling up to five minutes.
fn back_off(restarts: i64) -> SignedDuration {
    SignedDuration::from_secs((5 << restarts.clamp(1, 6)).min(300))
}

impl Scenario {
    pub fn of(pod: &Object) -> Result<Self, BadAnnotation> {
        let duration = |annotation| read(pod, annotation, "a duration such as 90s or 5m", |text| text.parse().ok());
        let code =
            read(pod, EXIT_CODE, "a number from 1 to 255", |text| text.parse().ok().filter(|code: &u8| *code > 0))?;
        let outcome = read(
            pod,
            SIMULATE,
            "ready, unready, pending, succeeded, failed, crash-loop or manual",
            |text| match text {
                "ready" | "unready" => Some(State::Running { is_ready: text == "ready" }),
                "pending" => Some(State::Pending),
                "succeeded" => Some(State::Exited(0)),
                "crash-loop" if pod["spec"]["restartPolicy"] != "Never" => {
                    Some(State::CrashLooping { code: code.unwrap_or(1).into(), restarts: 0 })
                }
                "failed" | "crash-loop" => Some(State::Exited(code.unwrap_or(1).into())),
                _ => None,
            },
        )?;
        let usual = match pod.controller() {
            Some(owner) if outcome.is_none() && owner["kind"] == "Job" => {
                Self { outcome: State::Exited(0), after: JOB_LASTS, ..Self::default() }
            }
            _ => Self::default(),
        };
        Ok(Self {
            outcome: outcome.unwrap_or(usual.outcome),
            after: duration(AFTER)?.unwrap_or(usual.after),
            stopping: duration(STOPPING)?.unwrap_or(usual.stopping),
        })
    }

    /// The Pod's state now, and when that changes.
    pub fn state(&self, pod: &Object, now: Timestamp) -> (State, Option<Timestamp>) {
        let deadline = pod["spec"]["activeDeadlineSeconds"].as_int().map(SignedDuration::from_secs);
        if self.after.is_zero() && deadline.is_none() && !matches!(self.outcome, State::CrashLooping { .. }) {
            return (self.outcome, None);
        }
        let started = time::parse(&pod["status"]["startTime"]).unwrap_or(now);
        let from_start = |length| started.checked_add(length).unwrap_or(Timestamp::MAX);
        let (turn, deadline) = (from_start(self.after), deadline.map(from_start));
        let ends_in_time = matches!(self.outcome, State::Exited(_)) && deadline.is_none_or(|deadline| turn <= deadline);
        let state = if deadline.is_some_and(|deadline| now >= deadline) && !ends_in_time {
            State::PastDeadline
        } else if now >= turn {
            self.outcome
        } else {
            State::Running { is_ready: self.outcome != State::Running { is_ready: true } }
        };
        let (state, turn) = match state {
            State::CrashLooping { code, .. } => {
                // The loop goes on from what the Pod shows, since the annotation may be younger than the Pod.
                let container = &pod["status"]["containerStatuses"][0];
                let last_crash = time::parse(&container["lastState"]["terminated"]["finishedAt"]);
                let restarts = container["restartCount"].int();
                let due = last_crash.filter(|_| container["state"]["waiting"]["reason"] == BACK_OFF);
                match due.map(|crash| crash + back_off(restarts)).filter(|due| *due > now) {
                    Some(due) => (State::CrashLooping { code, restarts }, due),
                    None => (State::CrashLooping { code, restarts: restarts + 1 }, now + back_off(restarts + 1)),
                }
            }
            _ => (state, turn),
        };
        (state, deadline.into_iter().chain([turn]).filter(|time| *time > now).min())
    }

    /// When a Pod that has been told to stop has done so: at the latest when its grace period is over.
    pub fn stopped_at(&self, pod: &Object) -> Option<Timestamp> {
        let killed = time::parse(&pod.metadata()["deletionTimestamp"])?;
        let grace = SignedDuration::from_secs(pod.metadata()["deletionGracePeriodSeconds"].int());
        killed.checked_sub(grace - self.stopping.clamp(SignedDuration::ZERO, grace.abs())).ok()
    }
}
