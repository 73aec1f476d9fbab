//! Gets a container from waiting to running: its turn, its image, its variables and mounts, and a shim.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::container::{State, Termination};
use super::supervisor::{Supervisor, delay};
use super::{env, mistakes, mounts, port_conflict, secrets};
use crate::kinds::pod::is_host_image;
use crate::node::meter::Meter;
use crate::node::order::Member;
use crate::node::run::Run;
use crate::node::runtime::{self, ContainerConfig, Image, ImageRequest, Waiting};
use crate::node::shim::{Launch, START_FAILED};
use crate::object::{KindId, Value};

/// How long the status says `ErrImagePull` before it says `ImagePullBackOff`.
const SHOW_PULL_ERROR: Duration = Duration::from_secs(2);

impl Supervisor<'_> {
    /// Keeps trying until a run has begun, or gives `None` if the container is stopped first.
    pub async fn start_when_possible(self) -> Option<()> {
        let place = self.pod.containers().iter().position(|other| other.name == self.container.name)?;
        let mut startable = self.pod.startable.subscribe();
        self.unless_stopped(async { startable.wait_for(|count| *count > place).await.is_ok() }).await?;
        let mut changes = self.pod.object.subscribe();
        for failures in 2.. {
            let spec = self.spec();
            changes.mark_unchanged();
            let waiting = match self.unless_stopped(self.prepare(&spec)).await? {
                Ok(image) => match self.start(&spec, image).await {
                    Ok(()) => break,
                    Err(waiting) => waiting,
                },
                Err(waiting) => waiting,
            };
            let is_pull = waiting.reason == "ErrImagePull";
            match waiting.reason {
                "ContainerCreating" => self.pod.warn("FailedCreatePodSandBox", &waiting.message),
                "ErrImagePull" => self.pod.warn("Failed", &format!("Error: ErrImagePull: {}", waiting.message)),
                _ => self.pod.warn("Failed", &format!("Error: {}", waiting.message)),
            }
            self.change(|state| state.waiting = Some(waiting.clone()));
            let pause = async {
                if !is_pull {
                    return drop(timeout(delay(failures).min(Duration::from_secs(10)), changes.changed()).await);
                }
                sleep(SHOW_PULL_ERROR).await;
                let message = format!("Back-off pulling image {}", spec["image"]);
                self.pod.event("BackOff", &message);
                self.change(|state| {
                    state.waiting = Some(Waiting::new("ImagePullBackOff", format!("{message}: {}", waiting.message)))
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
        let secret = |name: &str| self.pod.read(KindId::SECRET, name);
        let request = ImageRequest { pod: &self.pod.config(), spec, secret: &secret, progress: &progress };
        let image = runtime::for_image(spec["image"].str()).fetch(request).await?;
        self.wait_for_turn().await;
        env::wait_for_services(self.pod).await;
        let State { attempts, image: last_image, .. } = self.container.state.lock().clone();
        match self.pod.node.store.durable().await {
            // What has run before was on disk then, and must not stay down just because the disk has filled since.
            Err(refusal) if attempts == 0 || spec["image"] != last_image.as_str() => {
                Err(Waiting::new("CreateContainerError", refusal))
            }
            _ => Ok(image),
        }
    }

    async fn wait_for_turn(self) {
        let (member, mut members) = (Member::of(&self.pod.object()), self.pod.node.order.subscribe());
        loop {
            let Some(app) = members.borrow_and_update().awaited_by(&member) else { return };
            let waiting = Waiting::new("ContainerCreating", format!("it waits for {app} to be ready"));
            self.change(|state| state.waiting = Some(waiting));
            _ = members.changed().await;
        }
    }

    async fn start(self, spec: &Value, image: Image) -> Result<(), Waiting> {
        let (pod, name) = (self.pod, &self.container.name);
        let runtime = runtime::for_image(spec["image"].str());
        let attempt = self.container.state.lock().attempts;
        let failed = |error: std::io::Error| Waiting::new("CreateContainerError", error);

        let (config, folder) = (pod.config(), pod.run_folder(name, attempt));
        let mounts = mounts::of(pod, spec, runtime)?;
        let env =
            env::resolve(pod, spec, runtime.variables(&config, spec, &folder, &mounts)).map_err(Waiting::config)?;
        let mounts = mounts::expand_sub_paths(spec, mounts, &env).map_err(Waiting::config)?;
        let watches_binds = port_conflict::prepare(pod, name).await;
        pod.node.disk_reserve.prepare(attempt > 0);
        Run::make_folder(&folder).map_err(failed)?;
        let launch =
            runtime.create(ContainerConfig { pod: &config, spec, image: &image, env, mounts, folder: &folder }).await;
        let launch = Launch { watches_binds, ..launch.map_err(|waiting| without_secrets_of_podman(spec, waiting))? };
        pod.event("Created", &format!("Created container: {name}"));
        let (run, error) = Run::start(&pod.node.keeper, &folder, &launch).await.map_err(failed)?;
        let error = match error {
            None => runtime.confirm_start(&run).await.err(),
            error => error,
        };
        let error = error.map(|message| without_secrets(spec, &launch, message)).map(|message| {
            let hint = is_host_image(spec["image"].str()).then(|| mistakes::behind_start(spec, &launch)).flatten();
            hint.map_or(message.clone(), |hint| format!("{message}; {hint}"))
        });
        let end = match error {
            None => None,
            Some(message) => {
                run.ended().await;
                runtime.collect(&run).await;
                pod.warn("Failed", &format!("Error: {message}"));
                Some(Termination {
                    code: START_FAILED,
                    reason: "StartError".into(),
                    message,
                    ..Termination::of_watched(&run, spec).await
                })
            }
        };
        if end.is_none() {
            pod.event("Started", &format!("Started container {name}"));
        }
        if let Some(stale) = attempt.checked_sub(2) {
            pod.retire(name, stale);
        }
        let has_started = end.is_none() && spec["startupProbe"].is_null() && spec["lifecycle"]["postStart"].is_null();
        self.change(|state| {
            *state = State {
                attempts: attempt + 1,
                run: end.is_none().then(|| Arc::new(run)),
                previous_end: state.end.take(),
                is_end_unreported: end.is_some(),
                streak: state.streak,
                trouble: state.trouble.take(),
                end,
                image: spec["image"].text(),
                image_id: image.id,
                has_started,
                meter: Meter::from_zero(),
                ..State::default()
            }
        });
        Ok(())
    }
}

/// Why a command could not be started, in words that quote no Secret.
fn without_secrets(spec: &Value, launch: &Launch, message: String) -> String {
    if !is_host_image(spec["image"].str()) {
        return secrets::withhold(spec, message);
    }
    let program = if spec["command"].is_empty() { &spec["args"][0] } else { &spec["command"][0] };
    let message = secrets::unexpand(spec, message, &launch.command[0], program.str());
    secrets::unexpand(spec, message, &launch.folder, spec["workingDir"].str())
}

/// The same for a container that could not be created. Only Podman's reasons for that quote its arguments.
fn without_secrets_of_podman(spec: &Value, waiting: Waiting) -> Waiting {
    if is_host_image(spec["image"].str()) || waiting.reason != "CreateContainerError" {
        return waiting;
    }
    Waiting { message: secrets::withhold(spec, waiting.message), ..waiting }
}
