//! Following one object until something holds of it, or time runs out.

use std::time::{Duration, Instant};

use jiff::SignedDuration;

use crate::cli::Failure;
use crate::cli::client::{Client, ClientError, JSON, Resource, object};
use crate::cli::output::Progress;
use crate::kinds::HealthStatus;
use crate::object::Object;

const LONGEST_TIMEOUT: Duration = Duration::from_secs(365 * 86_400);
/// A verdict follows from many objects, so there is nothing to watch.
const ASK_EVERY: Duration = Duration::from_millis(100);

pub enum WaitState {
    Done,
    /// What is still missing, with the steps done and the steps in all, if they can be counted.
    Waiting(String, Option<(i64, i64)>),
    /// It will not come to hold by itself.
    Failed(String),
}

pub struct Waiter<'a> {
    client: &'a Client,
    deadline: Instant,
    shows_progress: bool,
}

/// `90`, `30s`, `5m` or `1h30m`.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let spelt = || Duration::try_from(text.parse::<SignedDuration>().ok()?).ok();
    text.parse().ok().map(Duration::from_secs).or_else(spelt).ok_or_else(|| "give a time such as 30s or 5m".into())
}

impl<'a> Waiter<'a> {
    pub fn new(client: &'a Client, timeout: Option<Duration>) -> Self {
        Self {
            client,
            deadline: Instant::now() + timeout.unwrap_or(LONGEST_TIMEOUT).min(LONGEST_TIMEOUT),
            shows_progress: true,
        }
    }

    /// For a wait that is usually over at once.
    pub fn quiet(self) -> Self {
        Self { shows_progress: false, ..self }
    }

    /// The object as it was when `state_of` said `Done`. That gets `None` while there is no such object.
    pub fn until(
        &self,
        resource: &Resource,
        (namespace, name): (&str, &str),
        state_of: impl Fn(Option<&Object>) -> WaitState,
    ) -> Result<Option<Object>, Failure> {
        let (path, label) = (resource.path(Some(namespace), None), resource.label(name));
        let named = format!("metadata.name={name}");
        let mut progress = Progress::start();
        // What is missing, if anything.
        let mut consider = |present: Option<&Object>| match state_of(present) {
            WaitState::Done => Ok(None),
            WaitState::Failed(why) => Err(Failure::new(format!("{label}: {why}"))),
            WaitState::Waiting(what, share) => {
                let line = format!("{label}: {what}");
                match share {
                    _ if !self.shows_progress => {}
                    Some((done, total)) => progress.show_share(done.max(0) as u64, total.max(0) as u64, &line),
                    None => progress.show(&line),
                }
                Ok(Some(line))
            }
        };
        loop {
            let list = self.client.get(&path, &[("fieldSelector", &named)])?;
            let present = list["items"].items().first().map(object);
            let Some(missing) = consider(present.as_ref())? else { return Ok(present) };
            let left = self.deadline.saturating_duration_since(Instant::now());
            if left.is_zero() {
                return Err(Failure::new(format!(
                    "timed out waiting for {missing}; `setpoint why {label}` may tell why"
                )));
            }
            let (version, seconds) = (list["metadata"]["resourceVersion"].str(), left.as_secs_f64().ceil().to_string());
            let parameters = [("fieldSelector", &*named), ("resourceVersion", version), ("timeoutSeconds", &seconds)];
            for event in self.client.watch(JSON, &path, &parameters)? {
                let present = match event {
                    Ok((change, object)) => (change != "DELETED").then_some(object),
                    Err(ClientError::Refused { code: 410, .. }) => break,
                    Err(error) => return Err(error.into()),
                };
                if consider(present.as_ref())?.is_none() {
                    return Ok(present);
                }
            }
        }
    }

    pub fn until_healthy(&self, resource: &Resource, object: &Object) -> Result<(), Failure> {
        let (kind, label) = (format!("{}.{}", resource.kind, resource.group()), resource.label(object.name()));
        let named = [("kind", kind.as_str()), ("namespace", object.namespace()), ("name", object.name())];
        let mut progress = Progress::start();
        loop {
            let verdict = match self.client.get("/setpoint/v1/verdict", &named) {
                // A daemon of the first release has no verdict to give.
                Err(error) if error.is_not_found() => return Ok(()),
                verdict => verdict?,
            };
            let line = format!("{label}: {}", verdict["reason"].str());
            match () {
                () if verdict["status"] == HealthStatus::Healthy.name() => return Ok(()),
                () if verdict["needsChange"].is_true() => return Err(Failure::new(line)),
                () if Instant::now() >= self.deadline => {
                    return Err(Failure::new(format!("timed out waiting for {line}")));
                }
                () => progress.show(&line),
            }
            std::thread::sleep(ASK_EVERY);
        }
    }

    /// Until this very object is gone, even if another takes its name.
    pub fn until_gone(&self, resource: &Resource, doomed: &Object) -> Result<(), Failure> {
        let state_of = |present: Option<&Object>| match present.filter(|present| present.uid() == doomed.uid()) {
            None => WaitState::Done,
            Some(held) if held.is_terminating() && !held.finalizers().is_empty() => {
                let names: Vec<&str> = held.finalizers().iter().map(|name| name.str()).collect();
                WaitState::Waiting(format!("held by {}", names.join(", ")), None)
            }
            Some(_) => WaitState::Waiting("not gone yet".into(), None),
        };
        self.until(resource, (doomed.namespace(), doomed.name()), state_of).map(drop)
    }
}
