//! One Pod from its arrival to its removal: what starts when, when all of it stops, and what that means for the Pod.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::container::{Role, Stop};
use super::status::{self, FailureReason, WorkerStatus};
use super::supervisor::supervise;
use super::{Pod, Pods, leftovers, volumes};
use crate::kinds::pod::is_finished;
use crate::node::context::Shutdown;
use crate::node::events::WRITER;
use crate::node::order::{Member, Members};
use crate::node::runtime;
use crate::object::{Object, time};
use crate::store::{DeleteOptions, Reason};

const RETRY: Duration = Duration::from_secs(2);
/// The grace of a Pod whose object is gone, so that nothing says how long it may take.
pub(super) const LAST_GRACE: Duration = Duration::from_secs(2);
/// A daemon that is stopping doesn't wait for a disk that takes no more writes.
const WAIT_FOR_DISK: Duration = Duration::from_secs(2);

/// Runs the Pod, and takes it out of `pods` once nothing is left of it.
pub async fn work(pod: Arc<Pod>, pods: Arc<Pods>) {
    if !is_finished(&pod.object()) || pod.is_running() {
        Box::pin(Worker::new(pod.clone()).run()).await;
    }
    Box::pin(runtime::clean_up(&pod.folder)).await;
    pod.node.network.detach(&pod.network);
    *pod.sandbox.lock().await = None;

    // The logs of a finished Pod stay for as long as its object.
    let (mut object, mut shutdown) = (pod.object.subscribe(), pod.node.shutdown.subscribe());
    while !pod.is_gone() {
        let failed = pod.object().is_terminating() && !release_object(&pod);
        tokio::select! {
            biased;
            _ = object.changed() => {}
            () = sleep(RETRY), if failed => {}
            _ = shutdown.wait_for(|shutdown| *shutdown != Shutdown::NotAsked) => return,
        }
    }
    // Without its folder, a Pod that came back after a crash would look as if it had never run.
    if pod.node.store.durable().await.is_ok() {
        let own = pod.clone();
        let permit = pod.node.folder_removals.acquire().await;
        _ = tokio::task::spawn_blocking(move || own.runs().for_each(|(name, attempt)| own.retire(&name, attempt)))
            .await;
        drop(permit);
        leftovers::remove_folder(&pod.node, pod.folder.clone()).await;
    }
    pods.remove(&pod.uid);
}

/// Finishes the deletion of a Pod of which nothing runs any more. False if that must be tried again.
fn release_object(pod: &Pod) -> bool {
    let options = DeleteOptions { grace_seconds: Some(0), uid: Some(pod.uid.clone()), ..DeleteOptions::default() };
    let outcome = pod.node.store.delete(&pod.key, options, WRITER);
    outcome.err().is_none_or(|refusal| matches!(refusal.reason, Reason::NotFound | Reason::Conflict))
}

struct Worker {
    pod: Arc<Pod>,
    report: WorkerStatus,
    supervisors: JoinSet<()>,
    /// The order for all containers, once the Pod is to stop.
    stop: Option<Stop>,
    /// When the stop began.
    stopping_since: Option<Instant>,
    /// It has had its address and volumes, so containers may start.
    is_set_up: bool,
    /// What the Node's `Order` was last told of it. Its labels and annotations count as they were at first.
    member: Member,
    /// It is to stop, and waits for the Pods that come after it to end.
    is_held: bool,
}

impl Worker {
    fn new(pod: Arc<Pod>) -> Self {
        let started = time::parse(&pod.object()["status"]["startTime"]).unwrap_or_else(Timestamp::now);
        let report = WorkerStatus { started, is_initialized: false, setup_error: None, failure: None, is_over: false };
        Self {
            member: Member::of(&pod.object()),
            is_held: false,
            pod,
            report,
            supervisors: JoinSet::new(),
            stop: None,
            stopping_since: None,
            is_set_up: false,
        }
    }

    async fn run(mut self) {
        let pod = self.pod.clone();
        let (mut object, mut shutdown) = (pod.object.subscribe(), pod.node.shutdown.subscribe());
        let mut members = pod.node.order.subscribe();
        self.resume();
        self.update_order();
        Box::pin(async { runtime::reattach(&pod.config()).await }).await;
        for container in pod.containers() {
            self.supervisors.spawn(supervise(pod.clone(), container));
        }
        let mut must_set_up = true;
        loop {
            self.decide_to_stop(&mut members).await;
            if must_set_up && self.stop.is_none() {
                self.set_up();
            }
            let startable = self.count_startable();
            let all_done = self.stop_containers();
            self.report.is_over =
                all_done && (self.report.failure.is_some() || self.stop.is_some_and(|stop| !stop.interrupts));
            // The Pod's address must be on record before any process has it.
            let is_reported = status::write(&pod, &self.report);
            self.update_order();
            if is_reported && self.is_set_up {
                pod.startable.send_if_modified(|count| std::mem::replace(count, startable.max(*count)) < startable);
            }
            if all_done && (is_reported || *shutdown.borrow() != Shutdown::NotAsked) {
                return;
            }
            let retry = (!is_reported || self.report.setup_error.is_some()).then(|| Instant::now() + RETRY);
            let wake_at = retry.into_iter().chain(self.time_left().map(|left| Instant::now() + left)).min();
            must_set_up = tokio::select! {
                () = pod.progress.notified() => false,
                _ = object.changed() => true,
                _ = shutdown.changed() => false,
                _ = members.changed(), if self.is_held => false,
                () = sleep_until(wake_at.unwrap_or_else(Instant::now)), if wake_at.is_some() => true,
            };
        }
    }

    fn update_order(&mut self) {
        let containers = self.pod.containers();
        let mut main = containers.iter().filter(|it| it.role == Role::Main);
        self.member.is_leaving = self.pod.object().is_terminating() || self.pod.is_gone();
        self.member.is_ready =
            !self.member.is_leaving && self.stop.is_none() && main.all(|it| it.state.lock().is_ready);
        self.member.is_running = self.pod.is_running();
        self.pod.node.order.update(&self.pod.uid, &self.member);
    }

    /// A Pod that the daemon or the machine stopped starts over, init containers included. Any other carries on.
    fn resume(&mut self) {
        let containers = self.pod.containers();
        let was_interrupted =
            containers.iter().any(|it| it.state.lock().end.as_ref().is_some_and(|end| end.interrupted));
        if was_interrupted && !self.pod.is_running() && !fails_when_interrupted(&self.pod.object()) {
            for container in containers.iter().filter(|container| container.role == Role::Init) {
                container.state.lock().end.iter_mut().for_each(|end| end.interrupted = true);
            }
        } else {
            self.report.is_initialized =
                containers.iter().any(|it| it.role == Role::Main && it.state.lock().attempts > 0);
        }
    }

    /// Also brings the volumes of a running Pod up to date.
    fn set_up(&mut self) {
        for container in self.pod.add_new_containers() {
            self.supervisors.spawn(supervise(self.pod.clone(), container));
        }
        let pod = &self.pod;
        let attached = pod
            .node
            .network
            .attach(&pod.network, &pod.object(), &pod.folder, &pod.events)
            .map_err(|why| ("FailedCreatePodSandBox", why));
        let outcome = attached.and_then(|()| volumes::set_up(&self.pod).map_err(|why| ("FailedMount", why)));
        if let Err((reason, why)) = &outcome
            && self.report.setup_error.as_ref() != Some(why)
        {
            self.pod.warn(reason, why);
        }
        self.is_set_up |= outcome.is_ok();
        self.report.setup_error = outcome.err().map(|(_, why)| why);
    }

    /// How many containers may have started by now: init containers go one at a time, and a `postStart` hook holds
    /// back the containers after its own.
    fn count_startable(&mut self) -> usize {
        let containers = self.pod.containers();
        let initializing = containers.iter().position(|container| match container.role {
            Role::Init => !container.state.lock().has_succeeded(),
            Role::Sidecar => !container.state.lock().has_started,
            Role::Main | Role::Debug => false,
        });
        self.report.is_initialized |= initializing.is_none();
        let in_hook = containers.iter().position(|container| {
            let has_hook =
                container.role == Role::Main && !container.spec(&self.pod)["lifecycle"]["postStart"].is_null();
            let state = container.state.lock();
            // One that can't start, or has ended, holds up nothing.
            let is_on_its_way =
                state.attempts == 0 && state.waiting.as_ref().is_none_or(|it| it.reason == "ContainerCreating");
            has_hook
                && (is_on_its_way
                    || (state.attempts == 1 && state.run.is_some() && !state.has_run_hook && !state.has_started))
        });
        initializing.filter(|_| !self.report.is_initialized).or(in_hook).map_or(usize::MAX, |index| index + 1)
    }

    /// Until `activeDeadlineSeconds` runs out.
    fn time_left(&self) -> Option<Duration> {
        let allowed = self.pod.object()["spec"]["activeDeadlineSeconds"].as_int().filter(|_| self.stop.is_none())?;
        let used = Duration::try_from(Timestamp::now().duration_since(self.report.started)).unwrap_or_default();
        Some(super::seconds(allowed).saturating_sub(used))
    }

    async fn decide_to_stop(&mut self, members: &mut watch::Receiver<Members>) {
        let (object, shutdown) = (self.pod.object(), *self.pod.node.shutdown.borrow());
        let containers = self.pod.containers();
        let states = |role| containers.iter().filter(move |it| it.role == role).map(|it| it.state.lock().clone());
        let was_interrupted =
            states(Role::Init).chain(states(Role::Main)).any(|state| state.end.is_some_and(|end| end.interrupted));
        if was_interrupted && fails_when_interrupted(&object) {
            self.report.failure.get_or_insert(FailureReason::Disrupted);
        } else if self.time_left() == Some(Duration::ZERO) {
            self.pod.warn("DeadlineExceeded", status::PAST_DEADLINE);
            self.report.failure = Some(FailureReason::PastDeadline);
        }
        let has_completed = self.stop.is_none()
            && (states(Role::Main).all(|state| state.is_done)
                || states(Role::Init).any(|state| state.is_done && !state.has_succeeded()));
        let is_deleted = object.is_terminating() || self.pod.is_gone();
        let is_over = is_deleted || has_completed || is_finished(&object) || self.report.failure.is_some();
        if !is_over && shutdown == Shutdown::NotAsked && self.stop.is_none() {
            return;
        }
        let may_wait =
            self.stop.is_none() && shutdown != Shutdown::Immediate && self.pod.is_running() && (is_deleted || !is_over);
        self.is_held = may_wait && members.borrow_and_update().is_needed(&self.member, shutdown == Shutdown::Graceful);
        if self.is_held {
            return;
        }
        if self.stop.is_none() && is_deleted {
            let _ = timeout(WAIT_FOR_DISK, self.pod.node.store.durable()).await;
        }
        let asked = object.metadata()["deletionGracePeriodSeconds"].as_int();
        let grace = super::seconds(asked.unwrap_or(object["spec"]["terminationGracePeriodSeconds"].int()));
        let mut deadline = *self.stopping_since.get_or_insert_with(Instant::now) + grace;
        if shutdown == Shutdown::Immediate {
            deadline = Instant::now();
        } else if self.pod.is_gone() {
            deadline = deadline.min(Instant::now() + LAST_GRACE);
        }
        let earlier = self.stop.unwrap_or(Stop { deadline, interrupts: true });
        self.stop = Some(Stop { deadline: deadline.min(earlier.deadline), interrupts: earlier.interrupts && !is_over });
        self.pod.network.close();
    }

    /// Sidecars stop after the others, last first, unless time runs out. Says whether all have stopped.
    fn stop_containers(&self) -> bool {
        let Some(stop) = self.stop else { return false };
        let containers = self.pod.containers();
        let is_done = |container: &super::Container| container.state.lock().is_done;
        for (index, container) in containers.iter().enumerate() {
            let is_needed =
                container.role == Role::Sidecar && !containers[index + 1..].iter().all(|later| is_done(later));
            if !is_needed {
                container.stop.send_if_modified(|held| held.replace(stop) != Some(stop));
            }
        }
        containers.iter().all(|container| is_done(container))
    }
}

/// Whether to fail the Pod, as on a Node that is lost, and leave a retry to its owner.
pub(super) fn fails_when_interrupted(pod: &Object) -> bool {
    pod["spec"]["restartPolicy"] == "Never" || pod.controller().is_some_and(|owner| owner["kind"] == "Job")
}
