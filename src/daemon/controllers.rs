//! Runs the controllers, follows their folder, and serves what is known about them.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use std::time::{Duration, SystemTime};

use jiff::Timestamp;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::audit::Offenders;
use super::requests::Requests;
use super::{Choice, StartError, Stop, metrics};
use crate::folder::{Places, Watch};
use crate::handlers::{Endpoint, HandlerError, Reply};
use crate::health::Judge;
use crate::object::{Diagnostic, ObjectKey, Value};
use crate::reconcile::{ControllerStats, Failing, Reconciler, Workers};
use crate::rules::{POLICIES, Rules};
use crate::script::{self, Script, ScriptSet, Sources, leftovers, limits};
use crate::store::disk::drafts;
use crate::store::{Query, Store};

/// Backs up the notifications.
const RESCAN: Duration = Duration::from_secs(30);
const RETRY: Duration = Duration::from_secs(3);
/// A save is several events.
const CALM: Duration = Duration::from_millis(20);
/// An editor may remove a file before it writes the new one.
const GRACE: Duration = Duration::from_millis(500);
const MOST_FAILING: usize = 100;

#[derive(Serialize, Deserialize)]
pub struct Report {
    pub controllers: Vec<Described>,
    /// Of the scripts that don't load.
    pub errors: Vec<Diagnostic>,
    pub busy: usize,
    pub failing: Vec<Failing>,
}

#[derive(Serialize, Deserialize)]
pub struct Described {
    pub origin: String,
    pub kind: String,
    pub error: Option<Diagnostic>,
    #[serde(flatten)]
    pub load: ControllerStats,
}

/// Each controller, with its load where there is one.
pub fn describe(sources: &Sources, script_set: &ScriptSet, loads: &[ControllerStats]) -> Vec<Described> {
    let described = script_set.entries.iter().map(|(name, entry)| Described {
        origin: sources.origin(&sources.path_of(name)).name().into(),
        kind: entry.script.as_ref().map(|script| script.controls.kind_names()).unwrap_or_default(),
        error: entry.error.clone(),
        load: loads
            .iter()
            .find(|load| *name == *load.name)
            .cloned()
            .unwrap_or_else(|| ControllerStats { name: name.to_string(), ..ControllerStats::default() }),
    });
    described.collect()
}

pub struct Controllers {
    pub store: Store,
    pub reconciler: Reconciler,
    pub rules: Arc<Rules>,
    offenders: Offenders,
    /// These two are `None` on a cluster.
    requests: Option<Arc<Requests>>,
    manifests: Option<PathBuf>,
    /// Passes from before this time are not remembered.
    pub started: Timestamp,
    folder: PathBuf,
    choice: Choice,
    loaded: Mutex<Loaded>,
}

#[derive(Default)]
struct Loaded {
    sources: Option<Sources>,
    script_set: ScriptSet,
    unreadable: Option<Diagnostic>,
    /// What `check` would find in the scripts that run.
    slips: Vec<Diagnostic>,
    /// A controller could not start, such as for a right that it lacks on a cluster.
    must_retry: bool,
    is_stopped: bool,
}

impl Controllers {
    pub fn is_running(&self, name: &str) -> bool {
        self.loaded.lock().script_set.entries.get(name).is_some_and(|entry| entry.script.is_some())
    }

    pub fn judge(&self) -> Judge {
        super::judge(&self.store, &self.reconciler)
    }

    pub fn scripts(&self) -> Vec<Arc<Script>> {
        self.loaded.lock().script_set.scripts()
    }

    /// Makes what runs match the folder.
    pub fn refresh(&self) {
        let mut loaded = self.loaded.lock();
        let mut read = Sources::read(&self.folder);
        let has_lost = |new: &Sources| {
            loaded.sources.iter().flat_map(Sources::own_paths).any(|old| !new.own_paths().any(|it| it == old))
        };
        if read.as_ref().is_ok_and(has_lost) {
            std::thread::sleep(GRACE);
            read = Sources::read(&self.folder);
        }
        if let Some(error) = read.as_ref().err().filter(|error| loaded.unreadable.as_ref() != Some(error)) {
            tracing::error!("{error}; the controllers stay as they were");
        }
        loaded.unreadable = read.as_ref().err().cloned();
        let sources = read.unwrap_or_else(|_| {
            loaded.sources.clone().unwrap_or_else(|| ScriptSet::last_sources(&self.store, &self.folder))
        });
        let sources = self.manifests.iter().fold(sources, |sources, manifests| sources.for_manifests(manifests));
        // A kind's definition can be deleted through the API, and comes back from its script as an object does from its file.
        let is_undefined = |kind| self.store.kinds().by_id(kind).is_none();
        let has_lost_its_kind = |it: &Arc<Script>| it.has_reconcile && it.controls.kind.is_some_and(is_undefined);
        let has_lost_kind = loaded.script_set.scripts().iter().any(has_lost_its_kind);
        if loaded.is_stopped || (loaded.sources.as_ref() == Some(&sources) && !loaded.must_retry && !has_lost_kind) {
            return;
        }
        let mut script_set =
            loaded.script_set.updated(&self.store, &sources, |name| self.choice.includes(&sources, name));
        // Before any controller starts, so that none gets a write past a rule that came with it.
        self.rules.set_scripts(&self.store, &script_set.scripts());
        self.requests.iter().for_each(|requests| requests.set_scripts(script_set.scripts()));
        let has_errors = !script_set.errors().is_empty();
        loaded.must_retry = self.switch(&loaded.script_set, &mut script_set) || (has_errors && self.store.is_remote());
        (loaded.sources, loaded.script_set) = (Some(sources), script_set);
        self.log_slips(&mut loaded);
    }

    /// A script with a slip runs all the same, since it may never reach that line.
    fn log_slips(&self, loaded: &mut Loaded) {
        let Some(sources) = &loaded.sources else { return };
        let found =
            script::check(sources, &loaded.script_set.scripts(), &self.store.kinds().with_metrics(), None, false);
        found.errors.iter().filter(|slip| !loaded.slips.contains(slip)).for_each(|slip| tracing::warn!("{slip}"));
        loaded.slips = found.errors;
    }

    /// Returns whether a controller failed to start.
    fn switch(&self, before: &ScriptSet, after: &mut ScriptSet) -> bool {
        for name in before.entries.keys().filter(|name| !after.entries.contains_key(*name)) {
            self.reconciler.stop(name);
            tracing::info!(
                "{} {name} is stopped, since its script is gone",
                role(before.entries[name].script.as_deref())
            );
        }
        let mut has_failed = false;
        let mut told = BTreeSet::new();
        for (name, entry) in &mut after.entries {
            let old = before.entries.get(name);
            let running = old.and_then(|old| old.script.clone());
            if let Some(script) =
                entry.script.clone().filter(|new| !running.as_ref().is_some_and(|old| Arc::ptr_eq(old, new)))
            {
                if let Err(refusal) = self.reconciler.start(&script) {
                    (entry.script, entry.error) = (running, Some(script.at_controls(refusal.message)));
                    has_failed = true;
                } else if old.is_some() || !script.is_built_in() {
                    tracing::info!("{} {name} runs {}", role(Some(&script)), script.unit.label);
                }
            }
            // One broken module breaks all that import it.
            if let Some(error) =
                entry.error.as_ref().filter(|error| old.is_none_or(|old| old.error.as_ref() != Some(error)))
                && told.insert(error.to_string())
            {
                let meanwhile = if entry.script.is_some() {
                    "the last good version keeps running"
                } else {
                    "the controller is not running"
                };
                tracing::error!("{}", error.clone().note(meanwhile).render());
            }
        }
        has_failed
    }

    /// Where the paths of scripts' effects start.
    fn project(&self) -> &Path {
        self.folder.parent().unwrap_or(&self.folder)
    }

    /// A crash may have left drafts in the folders that scripts write to.
    fn remove_drafts(&self, started: SystemTime) {
        let scripts = self.scripts();
        let mut folders = BTreeSet::new();
        for controls in scripts.iter().map(|script| &script.controls) {
            folders.extend(controls.effects.folders.iter().map(|folder| (folder.clone(), usize::MAX)));
            let kind = controls.kind.filter(|_| !controls.effects.folder_fields.is_empty());
            let objects = kind.map(|kind| self.store.list(&Query::all(kind))).unwrap_or_default();
            // An object may name a file, whose draft is beside it.
            for path in objects.iter().flat_map(|object| controls.effects.for_object(object).folders) {
                folders
                    .extend(path.parent().map(|above| (above.to_owned(), 1)).into_iter().chain([(path, usize::MAX)]));
            }
        }
        for (folder, depth) in folders {
            drafts::remove_stale(&self.project().join(folder), depth, started);
        }
    }

    fn report(&self) -> Report {
        self.refresh();
        self.reconciler.catch_up_with_files();
        let loaded = self.loaded.lock();
        let controllers =
            describe(&loaded.sources.clone().unwrap_or_default(), &loaded.script_set, &self.reconciler.stats());
        let errors = loaded.unreadable.clone().into_iter().chain(loaded.script_set.errors()).collect();
        Report { controllers, errors, busy: self.reconciler.busy(), failing: self.reconciler.failing(MOST_FAILING) }
    }

    /// Until `events` gives `false`.
    fn follow(&self, mut watch: Watch, events: &mpsc::Receiver<bool>) {
        loop {
            let mut places = Places::default();
            places.add_entry(&self.folder);
            places.add_folder(&self.folder);
            for path in
                self.loaded.lock().sources.iter().flat_map(Sources::own_paths).map(|path| self.folder.join(path))
            {
                path.parent().into_iter().for_each(|folder| places.add_folder(folder));
                places.add_entry(&path);
            }
            places.add_folder(&self.folder.join("lib"));
            let mut wait = if watch.follow(places) || watch.failure().is_some() { GRACE } else { RESCAN };
            if self.loaded.lock().must_retry {
                wait = wait.min(RETRY);
            }
            loop {
                match events.recv_timeout(wait) {
                    Ok(true) => wait = CALM,
                    Err(mpsc::RecvTimeoutError::Timeout) if wait == CALM && !watch.being_written().is_empty() => {}
                    Err(mpsc::RecvTimeoutError::Timeout) => break,
                    _ => return,
                }
            }
            self.refresh();
        }
    }
}

fn role(script: Option<&Script>) -> &'static str {
    if script.is_none_or(|script| script.has_reconcile) { "controller" } else { "rule" }
}

fn as_json(report: &impl Serialize) -> Reply {
    Reply::Json(serde_json::to_value(report).and_then(serde_json::from_value::<Value>).unwrap_or_default())
}

/// Returns once the scripts' kinds are defined, and their rules in force.
pub async fn start(
    store: &Store,
    (folder, state): (&Path, &Path),
    choice: Choice,
    workers: usize,
    of_machine: Option<(Arc<Requests>, PathBuf)>,
) -> Result<(Arc<Controllers>, Vec<Endpoint>, Stop), StartError> {
    let (requests, manifests) = of_machine.unzip();
    let rules = Rules::new(|text| tracing::info!("{text}"));
    let has_policies = !store.is_remote() && choice.includes_built_in(POLICIES);
    let controllers = Arc::new(Controllers {
        store: store.clone(),
        reconciler: Reconciler::new(store),
        rules: if has_policies { rules.with_policies(store) } else { rules }.install(store),
        offenders: Offenders::default(),
        requests,
        manifests,
        started: store.now(),
        folder: folder.into(),
        choice,
        loaded: Mutex::default(),
    });
    let (events, received) = mpsc::channel();
    let (is_loaded, first_load) = tokio::sync::oneshot::channel();
    let (own, wake, handed) = (controllers.clone(), events.clone(), Arc::new(Mutex::new(Some((received, is_loaded)))));
    let follow = move || {
        let Some((received, is_loaded)) = handed.lock().take() else { return };
        // A file's time may lag the clock, and a draft that this daemon is writing must not pass for an old one.
        let started = SystemTime::now() - CALM;
        own.refresh();
        _ = is_loaded.send(());
        own.remove_drafts(started);
        own.follow(Watch::new(move || _ = wake.send(true)), &received);
    };
    limits::spawn("scripts", follow).map_err(StartError::new)?;
    let project = controllers.project().to_owned();
    leftovers::end_programs(&project);
    controllers.reconciler.attach_sensors(&project, state);
    first_load.await.map_err(StartError::new)?;
    let workers = Workers::start(&controllers.reconciler, workers).map_err(StartError::new)?;

    let mut endpoints = Vec::new();
    let mut serve = |path, answer: fn(&Controllers, &crate::object::Map) -> _| {
        let own = controllers.clone();
        endpoints.push(Endpoint { path, writes: false, answer: Box::new(move |query| answer(&own, query)) });
    };
    serve("/setpoint/v1/controllers", |own, _| Ok(as_json(&own.report())));
    serve("/setpoint/v1/why", |own, query| Ok(as_json(&own.explain(query)?)));
    serve("/setpoint/v1/tree", |own, query| Ok(as_json(&own.tree(query)?)));
    serve("/setpoint/v1/verdict", |own, query| Ok(as_json(&own.verdict(query)?)));
    serve("/setpoint/v1/names", |own, query| {
        let found = own.store.named(query["namespace"].as_str().unwrap_or("default"), query["name"].as_str());
        let described =
            |key: &ObjectKey| value!({ "group": key.kind.group(), "kind": key.kind.name(), "name": &key.name });
        Ok(Reply::Json(found.iter().map(described).collect()))
    });
    serve("/setpoint/v1/audit", |own, _| {
        own.refresh();
        Ok(as_json(&own.rules.audit(&own.store).map_err(|refusal| HandlerError::Refused(refusal.message))?))
    });
    serve("/setpoint/v1/offenders", |own, query| {
        let count = own.offenders.count(&own.store, &own.rules, query["recent"] == "true");
        Ok(as_json(&count.map_err(|refusal| HandlerError::Refused(refusal.message))?))
    });
    serve("/metrics", |own, _| Ok(Reply::Text(metrics::render(&own.judge(), &own.reconciler.stats()))));

    let own = controllers.clone();
    let stop = move || {
        _ = events.send(false);
        own.loaded.lock().is_stopped = true;
        own.requests.iter().for_each(|requests| requests.stop());
        workers.stop();
        leftovers::close(&project);
    };
    Ok((controllers, endpoints, Box::pin(async move { drop(tokio::task::spawn_blocking(stop).await) })))
}
