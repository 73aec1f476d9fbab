//! Watches a running container's health: its `postStart` hook, and then its three probes.

use std::future::pending;
use std::time::Duration;

use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::action::{self, Failure, Purpose};
use super::container::{State, Trouble};
use super::supervisor::{KillReason, Supervisor};
use super::{mistakes, seconds};
use crate::kinds::pod::health::WRONG_PORT;
use crate::node::run::Run;
use crate::object::Value;

/// How long a container without a readiness probe must stay alive to be ready.
const SETTLE: Duration = Duration::from_millis(100);
const SETTLE_AFTER_CRASH: Duration = Duration::from_secs(1);
/// Until a readiness probe has passed once, its failures are no warnings for this long.
const TIME_TO_START: Duration = Duration::from_secs(60);

/// Keeps the container's readiness up to date, and returns once it should be restarted.
pub async fn monitor(of: Supervisor<'_>, run: &Run) -> KillReason {
    let spec = of.spec();
    if !of.container.state.lock().has_started
        && let Err(kill_reason) = Box::pin(start_up(of, run, &spec)).await
    {
        return kill_reason;
    }
    if spec["readinessProbe"].is_null() {
        Box::pin(settle(of, run)).await;
        if spec["livenessProbe"].is_null() {
            return pending().await;
        }
    }
    let readiness = async {
        let is_ready = of.container.state.lock().is_ready;
        let Some(mut probe) = Probe::new(of, run, "Readiness", &spec["readinessProbe"], !is_ready) else {
            return pending().await;
        };
        loop {
            let passed = probe.next_result().await;
            if passed != of.container.state.lock().is_ready {
                of.change(|state| state.is_ready = passed);
            }
        }
    };
    let liveness = async {
        let Some(mut probe) = Probe::new(of, run, "Liveness", &spec["livenessProbe"], false) else {
            return pending().await;
        };
        while probe.next_result().await {}
        probe.kill_reason()
    };
    Box::pin(async {
        tokio::select! { kill_reason = readiness => kill_reason, kill_reason = liveness => kill_reason }
    })
    .await
}

/// Without a readiness probe, staying alive is the test. A command that fails at once must not move a rollout on.
async fn settle(of: Supervisor<'_>, run: &Run) {
    let State { is_ready, previous_end, .. } = of.container.state.lock().clone();
    let has_crashed = previous_end.is_some_and(|end| !end.interrupted && end.lasted() < SETTLE_AFTER_CRASH);
    if !is_ready {
        sleep(if has_crashed { SETTLE_AFTER_CRASH } else { SETTLE }.saturating_sub(run.age())).await;
        of.change(|state| state.is_ready = true);
    }
}

async fn start_up(of: Supervisor<'_>, run: &Run, spec: &Value) -> Result<(), KillReason> {
    let hook = &spec["lifecycle"]["postStart"];
    if !hook.is_null()
        && let Err(failure) = action::perform_hook(of, hook).await
    {
        of.pod.warn("FailedPostStartHook", &format!("PostStartHook failed: {failure}"));
        return Err(KillReason { message: "FailedPostStartHook".to_owned(), grace_seconds: None, is_failure: true });
    }
    of.change(|state| state.has_run_hook = true);
    if let Some(mut probe) = Probe::new(of, run, "Startup", &spec["startupProbe"], true)
        && !probe.next_result().await
    {
        return Err(probe.kill_reason());
    }
    of.change(|state| state.has_started = true);
    Ok(())
}

struct Probe<'a> {
    of: Supervisor<'a>,
    run: &'a Run,
    name: &'static str,
    spec: &'a Value,
    /// When the next attempt begins.
    due: Instant,
    /// Until its first success, a probe waits for a closed port to open, so a Pod is ready as soon as it listens.
    awaits_port: bool,
    has_passed: bool,
    /// The latest outcome, and how often in a row it came.
    streak: (bool, i64),
}

impl<'a> Probe<'a> {
    fn new(of: Supervisor<'a>, run: &'a Run, name: &'static str, spec: &'a Value, awaits_port: bool) -> Option<Self> {
        let due = Instant::now() + seconds(spec["initialDelaySeconds"].int()).saturating_sub(run.age());
        let has_passed = of.container.state.lock().is_ready;
        (!spec.is_null()).then_some(Self { of, run, name, spec, due, awaits_port, has_passed, streak: (true, 0) })
    }

    /// Probes until an outcome has come as often as its threshold asks.
    async fn next_result(&mut self) -> bool {
        loop {
            sleep_until(self.due).await;
            self.due = Instant::now() + seconds(self.spec["periodSeconds"].int().max(1));
            let outcome = Box::pin(self.attempt()).await;
            if let Err(Failure::Unknown(cause)) = outcome {
                let message = format!(
                    "Setpoint could not run the {} probe, which is not counted: {cause}",
                    self.name.to_lowercase()
                );
                self.of.pod.warn("ProbeError", &message);
                continue;
            }
            let passed = outcome.is_ok();
            self.streak = (passed, if self.streak.0 == passed { self.streak.1 + 1 } else { 1 });
            let is_decided =
                self.streak.1 >= self.spec[if passed { "successThreshold" } else { "failureThreshold" }].int();
            match outcome {
                Err(failure) => self.report(&failure, is_decided),
                Ok(()) if !self.has_passed => {
                    self.of.pod.look_for_fixed_port();
                    self.say_of_port(None);
                }
                Ok(()) => {}
            }
            (self.awaits_port, self.has_passed) = (self.awaits_port && !passed, self.has_passed || passed);
            if is_decided {
                return passed;
            }
        }
    }

    /// A failure is no warning while the program may still be starting. For a probe that can restart it, that is until it does.
    fn report(&self, failure: &Failure, is_decided: bool) {
        let message = format!("{} probe failed: {failure}", self.name);
        let has_time = if self.name == "Readiness" { self.run.age() < TIME_TO_START } else { !is_decided };
        match has_time && !self.has_passed {
            true => self.of.pod.event("Unhealthy", &message),
            false => self.of.pod.warn("Unhealthy", &message),
        }
        if let (Failure::Closed { port, .. }, false) = (failure, self.has_passed) {
            self.say_of_port(mistakes::behind_closed_port(self.of, self.run, *port));
        }
    }

    fn say_of_port(&self, mistake: Option<String>) {
        let said = self.of.container.state.lock().trouble.clone();
        let new = mistake.map(|message| Trouble { reason: WRONG_PORT, message });
        if said != new && (new.is_some() || said.is_some_and(|said| said.reason == WRONG_PORT)) {
            new.iter().for_each(|new| self.of.pod.warn_once(WRONG_PORT, &new.message));
            self.of.change(|state| state.trouble = new);
        }
    }

    async fn attempt(&self) -> Result<(), Failure> {
        let allowed = seconds(self.spec["timeoutSeconds"].int().max(1));
        let is_first_readiness = self.name == "Readiness" && self.awaits_port && self.run.age() < TIME_TO_START;
        let is_eager = is_first_readiness && self.spec["periodSeconds"].int() == 1 && !self.spec["exec"].is_null();
        let mut pause = Duration::from_millis(20);
        loop {
            match timeout(allowed, action::perform(self.of, self.spec, Purpose::Probe)).await {
                Ok(Err(Failure::Closed { .. })) if self.awaits_port && Instant::now() + pause < self.due => {
                    sleep(pause).await
                }
                // Whoever probes a command each second is in a hurry, and each try costs a process.
                Ok(Err(Failure::Other(_))) if is_eager && Instant::now() + pause < self.due => {
                    sleep(pause).await;
                    pause *= 2;
                    continue;
                }
                Ok(outcome) => return outcome,
                Err(_) => return Err(Failure::Other(format!("timed out after {}s", allowed.as_secs()))),
            }
            pause = pause.mul_f32(1.3).min(Duration::from_secs(1));
        }
    }

    fn kill_reason(&self) -> KillReason {
        let (container, probe) = (&self.of.container.name, self.name.to_lowercase());
        let message = format!("Container {container} failed {probe} probe, will be restarted");
        KillReason { message, grace_seconds: self.spec["terminationGracePeriodSeconds"].as_int(), is_failure: true }
    }
}
