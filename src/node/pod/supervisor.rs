//! The life of one container: start, hooks, probes, stop, and restarts with back-off.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::container::{Role, State, Stop, Termination};
use super::crashes::Ending;
use super::worker::fails_when_interrupted;
use super::{Container, Pod, action, port_conflict, probe, seconds};
use crate::kinds::pod::is_host_image;
use crate::linux::shortage;
use crate::node::context::Shutdown;
use crate::node::run::Run;
use crate::node::runtime::{self, Waiting};
use crate::node::shim::record::Entry;
use crate::object::Value;

const FIRST_DELAY: Duration = Duration::from_secs(1);
const LONGEST_DELAY: Duration = Duration::from_secs(300);
/// A run that lasts this long wipes out earlier failures.
const HEALTHY_RUN: Duration = Duration::from_secs(600);
/// What a container gets between SIGTERM and SIGKILL if its `preStop` hook used up the grace period.
const AFTER_SLOW_HOOK: Duration = Duration::from_secs(2);

/// The first retry comes at once, and each later one waits twice as long as the last.
pub(super) fn delay(failures: u32) -> Duration {
    failures
        .checked_sub(2)
        .map_or(Duration::ZERO, |doublings| (FIRST_DELAY * (1 << doublings.min(16))).min(LONGEST_DELAY))
}

pub async fn supervise(pod: Arc<Pod>, container: Arc<Container>) {
    let supervisor = Supervisor { pod: &pod, container: &container };
    supervisor.run().await;
    supervisor.change(|state| {
        state.is_done = true;
        state.waiting.take_if(|_| state.end.is_some());
    });
}

#[derive(Clone, Copy)]
pub(super) struct Supervisor<'a> {
    pub pod: &'a Arc<Pod>,
    pub container: &'a Container,
}

/// Why a container is to be stopped although its Pod goes on.
pub(super) struct KillReason {
    pub message: String,
    /// A probe's own grace period, in place of the Pod's.
    pub grace_seconds: Option<i64>,
    /// The container is at fault, whatever its exit code, so the Pod's `restartPolicy` decides what follows.
    pub is_failure: bool,
}

impl Supervisor<'_> {
    pub fn change(self, change: impl FnOnce(&mut State)) {
        change(&mut self.container.state.lock());
        self.pod.progress.notify_one();
    }

    pub fn spec(self) -> Value {
        self.container.spec(self.pod)
    }

    async fn run(self) {
        let (mut failures, mut kill_reason) = (0, None);
        loop {
            if let Some(run) = self.container.run() {
                kill_reason = self.watch(&run).await;
            }
            let end = self.container.state.lock().end.clone();
            if let Some(end) = end {
                let is_stopped = self.container.stop.borrow().is_some();
                let ending = match &kill_reason {
                    Some(KillReason { is_failure: true, .. }) => Ending::Unwell,
                    None if !is_stopped => Ending::ByItself,
                    _ => Ending::Asked,
                };
                let restarts = !is_stopped && self.restarts_after(&end, kill_reason.take());
                if std::mem::take(&mut self.container.state.lock().is_end_unreported) {
                    self.report(&end, ending, restarts);
                    self.pod.progress.notify_one();
                }
                if !restarts {
                    return;
                }
                failures = if end.lasted() >= HEALTHY_RUN || end.interrupted { 1 } else { failures + 1 };
                if !end.interrupted && self.unless_stopped(self.back_off(delay(failures))).await.is_none() {
                    return;
                }
            }
            if Box::pin(self.start_when_possible()).await.is_none() {
                return;
            }
        }
    }

    fn restarts_after(self, end: &Termination, kill_reason: Option<KillReason>) -> bool {
        let object = self.pod.object();
        let failed = end.code != 0 || kill_reason.as_ref().is_some_and(|kill_reason| kill_reason.is_failure);
        match (self.container.role, object["spec"]["restartPolicy"].str()) {
            (Role::Debug, _) => false,
            (Role::Sidecar, _) => true,
            _ if end.interrupted => !fails_when_interrupted(&object),
            _ if kill_reason.is_some_and(|kill_reason| !kill_reason.is_failure) => true,
            (_, "Never") => false,
            (Role::Main, "Always") => true,
            _ => failed,
        }
    }

    async fn back_off(self, delay: Duration) {
        if delay.is_zero() {
            return;
        }
        let (name, pod) = (&self.container.name, &self.pod.key.name);
        let message = format!("back-off {}s restarting failed container={name} pod={pod}", delay.as_secs());
        self.change(|state| state.waiting = Some(Waiting::new("CrashLoopBackOff", message)));
        self.pod.warn("BackOff", &format!("Back-off restarting failed container {name} in pod {pod}"));
        let image = self.container.state.lock().image.clone();
        let _ = timeout(delay, self.image_differs_from(&image)).await;
    }

    pub async fn unless_stopped<T>(self, work: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            biased;
            _ = self.stop_order() => None,
            outcome = work => Some(outcome),
        }
    }

    async fn stop_order(self) -> Stop {
        let mut orders = self.container.stop.subscribe();
        let order = orders.wait_for(Option::is_some).await.ok().and_then(|order| *order);
        order.expect("the container holds the sender")
    }

    async fn image_differs_from(self, image: &str) {
        let mut object = self.pod.object.subscribe();
        while self.spec()["image"] == image && object.changed().await.is_ok() {}
    }

    /// Stays with a run until it has ended.
    async fn watch(self, run: &Run) -> Option<KillReason> {
        let mut kill_reason = None;
        let runtime = self.container.runtime();
        let stopping = async {
            let deadline = tokio::select! {
                order = self.stop_order() => {
                    if order.interrupts {
                        run.note(Entry::Interrupted);
                    }
                    self.pod.event("Killing", &format!("Stopping container {}", self.container.name));
                    order.deadline
                }
                found = self.wait_for_kill_reason(run) => {
                    self.pod.event("Killing", &found.message);
                    self.change(|state| state.is_ready = false);
                    let grace = found.grace_seconds.unwrap_or(self.pod.object()["spec"]["terminationGracePeriodSeconds"].int());
                    kill_reason = Some(found);
                    Instant::now() + seconds(grace)
                }
            };
            Box::pin(self.stop(run, deadline)).await;
            pending().await
        };
        tokio::select! {
            biased;
            () = run.ended() => {}
            () = stopping => {}
            () = self.enforce_memory_limit(run) => {}
            () = async { self.prove_recovery(run).await; pending().await } => {}
        }
        runtime.collect(run).await;
        let end = Termination::of_watched(run, &self.spec()).await;
        let bound = self.pod.forget_bindings();
        let has_failed = end.code != 0 && kill_reason.is_none() && self.container.stop.borrow().is_none();
        self.change(|state| {
            (state.run, state.end, state.has_started, state.is_ready) = (None, Some(end), false, false);
            state.is_end_unreported = true;
        });
        let is_on_host = is_host_image(&self.container.state.lock().image);
        if has_failed && is_on_host {
            Box::pin(port_conflict::explain(self.pod, &self.spec(), run, &bound)).await;
        }
        kill_reason
    }

    async fn wait_for_kill_reason(self, run: &Run) -> KillReason {
        let name = &self.container.name;
        let restart = |message| KillReason { message, grace_seconds: None, is_failure: false };
        if shortage::outlast(|| run.record()).await.interrupted {
            return restart(format!("Container {name} was being stopped when Setpoint ended, will be restarted"));
        }
        let image = self.container.state.lock().image.clone();
        tokio::select! {
            () = self.image_differs_from(&image) => restart(format!("Container {name} definition changed, will be restarted")),
            kill_reason = probe::monitor(self, run) => kill_reason,
        }
    }

    /// Kills the container if it goes over a limit that the kernel doesn't enforce. Never returns.
    async fn enforce_memory_limit(self, run: &Run) {
        let (runtime, name) = (self.container.runtime(), &self.container.name);
        if let Some(limit) = Box::pin(runtime::watch_memory(runtime, &self.spec(), run)).await {
            self.pod.warn("OOMKilling", &format!("Container {name} used more than its memory limit of {limit}"));
            runtime.kill(run).await;
        }
        pending().await
    }

    async fn stop(self, run: &Run, deadline: Instant) {
        let runtime = self.container.runtime();
        let had_time = deadline > Instant::now();
        let hook = self.spec()["lifecycle"]["preStop"].clone();
        let drain_and_hook = async {
            self.pod.network.drain(deadline).await;
            if !hook.is_null()
                && let Err(failure) = action::perform_hook(self, &hook).await
            {
                self.pod.warn("FailedPreStopHook", &format!("PreStopHook failed: {failure}"));
            }
        };
        let deadline = tokio::select! {
            () = drain_and_hook => Some(deadline),
            () = self.time_runs_out(deadline) => None,
        };
        let terminate = async {
            runtime.terminate(run).await;
            sleep(deadline.map_or(Duration::ZERO, |at| at.saturating_duration_since(Instant::now())) / 2).await;
            run.terminate_all();
            pending().await
        };
        let grace = async {
            match deadline {
                Some(deadline) => self.time_runs_out(deadline).await,
                None if hook.is_null() => {}
                None => sleep(AFTER_SLOW_HOOK).await,
            }
        };
        tokio::select! {
            biased;
            () = terminate => {}
            () = grace => {}
        }
        if had_time && *self.pod.node.shutdown.borrow() != Shutdown::Immediate {
            let message =
                format!("Container {} did not stop within its grace period, and is killed", self.container.name);
            self.pod.warn("Killing", &message);
        }
        runtime.kill(run).await;
    }

    /// A later order may bring the deadline forward.
    async fn time_runs_out(self, deadline: Instant) {
        let mut orders = self.container.stop.subscribe();
        loop {
            let deadline = orders.borrow_and_update().map_or(deadline, |order| order.deadline.min(deadline));
            tokio::select! {
                () = sleep_until(deadline) => return,
                _ = orders.changed() => {}
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn restarts_begin_at_once_and_slow_down_to_five_minutes() {
        assert_eq!([1, 2, 3, 6, 11, u32::MAX].map(|failures| delay(failures).as_secs()), [0, 1, 2, 16, 300, 300]);
    }
}
