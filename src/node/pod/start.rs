//! Gets a container from waiting to running: its turn, its image, its variables and mounts, and a shim.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::container::{End, State};
use super::supervisor::{Supervisor, delay};
use super::{Waiting, env, mounts};
use crate::node::metrics::Meter;
use crate::node::run::Run;
use crate::node::runtime::{Image, Plan, Runtime};
use crate::node::shim::START_FAILED;
use crate::object::Value;

/// How long the status says `ErrImagePull` before it says `ImagePullBackOff`.
const SHOW_PULL_ERROR: Duration = Duration::from_secs(2);

impl Supervisor<'_> {
    /// Keeps trying until a run has begun, or gives `None` if the container is stopped first.
    pub async fn start_when_possible(self) -> Option<()> {
        let place = self.pod.containers().iter().position(|other| other.name == self.container.name)?;
        let mut turn = self.pod.turn.subscribe();
        self.unless_stopped(async { turn.wait_for(|open| *open > place).await.is_ok() }).await?;
        let mut changes = self.pod.object.subscribe();
        for failures in 2.. {
            let spec = self.spec();
            changes.mark_unchanged();
            let obstacle = match self.unless_stopped(self.prepare(&spec)).await? {
                Ok(image) => match self.start(&spec, image).await {
                    Ok(()) => break,
                    Err(obstacle) => obstacle,
                },
                Err(obstacle) => obstacle,
            };
            let is_pull = obstacle.reason == "ErrImagePull";
            match obstacle.reason {
                "ContainerCreating" => self.pod.warn("FailedCreatePodSandBox", &obstacle.message),
                "ErrImagePull" => self.pod.warn("Failed", &format!("Error: ErrImagePull: {}", obstacle.message)),
                _ => self.pod.warn("Failed", &format!("Error: {}", obstacle.message)),
            }
            self.change(|state| state.waiting = Some(obstacle.clone()));
            let pause = async {
                if !is_pull {
                    return drop(timeout(delay(failures).min(Duration::from_secs(10)), changes.changed()).await);
                }
                sleep(SHOW_PULL_ERROR).await;
                let message = format!("Back-off pulling image {}", spec["image"]);
                self.pod.event("BackOff", &message);
                self.change(|state| {
                    state.waiting = Some(Waiting::new("ImagePullBackOff", format!("{message}: {}", obstacle.message)))
                });
                let _ = timeout(delay(failures + 3), changes.changed()).await;
            };
            self.unless_stopped(pause).await?;
        }
        Some(())
    }

    /// The part of a start that may take long, and can be dropped at any point.
    async fn prepare(self, spec: &Value) -> Result<Image, Waiting> {
        let progress =
            |message| self.change(|state| state.waiting = Some(Waiting { reason: "ContainerCreating", message }));
        let image = Runtime::for_image(spec["image"].str()).fetch(self.pod, spec, &progress).await?;
        env::wait_for_services(self.pod).await;
        self.pod.node.store.durable().await.map_err(|refusal| Waiting::new("CreateContainerError", refusal))?;
        Ok(image)
    }

    async fn start(self, spec: &Value, image: Image) -> Result<(), Waiting> {
        let (pod, name) = (self.pod, &self.container.name);
        let runtime = Runtime::for_image(spec["image"].str());
        let attempt = self.container.state.lock().attempts;
        let failed = |error: std::io::Error| Waiting::new("CreateContainerError", error);

        let mounts = mounts::of(pod, spec, runtime)?;
        let env = env::resolve(pod, spec, runtime.variables(pod, spec, attempt, &mounts)).map_err(Waiting::config)?;
        let mounts = mounts::narrow(mounts, &env).map_err(Waiting::config)?;
        let folder = pod.run_folder(name, attempt);
        Run::make_folder(&folder).map_err(failed)?;
        let launch = runtime.create(Plan { pod, spec, image: &image, env, mounts, folder: &folder }).await?;
        pod.event("Created", &format!("Created container: {name}"));
        let (run, error) = Run::start(&pod.node.keeper, &folder, &launch).await.map_err(failed)?;
        let error = match error {
            None => runtime.confirm(&run).await.err(),
            error => error,
        };
        let end = match error {
            None => None,
            Some(message) => {
                run.ended().await;
                runtime.collect(&run).await;
                pod.warn("Failed", &format!("Error: {message}"));
                Some(End { code: START_FAILED, reason: "StartError".into(), message, ..End::of(&run, spec, true) })
            }
        };
        if end.is_none() {
            pod.event("Started", &format!("Started container {name}"));
        }
        if let Some(stale) = attempt.checked_sub(2) {
            let _ = std::fs::remove_dir_all(pod.run_folder(name, stale));
        }
        let has_started = end.is_none() && spec["startupProbe"].is_null() && spec["lifecycle"]["postStart"].is_null();
        self.change(|state| {
            *state = State {
                attempts: attempt + 1,
                run: end.is_none().then(|| Arc::new(run)),
                previous_end: state.end.take(),
                end,
                image: spec["image"].text(),
                image_id: image.id,
                has_started,
                meter: Meter::from_zero(),
                ..State::default()
            }
        });
        if pod.network.is_apart {
            pod.reroute();
        }
        Ok(())
    }
}
