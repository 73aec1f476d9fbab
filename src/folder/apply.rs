//! Brings one object in line with its manifest.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::drift::{is_within, keeping_drift};
use super::inventory::{Inventory, Record};
use super::manifest::Manifest;
use super::report::Action;
use super::{FILE_ANNOTATION, removal};
use crate::kinds::Part;
use crate::object::ownership::applied_by;
use crate::object::{FieldError, KindId, Map, OWNER_LABEL, Object, ObjectKey, Problem, Str, Value, time};
use crate::store::{Event, FOLDER_WRITER, Fault, Op, Outcome, Query, Reason, Refusal, Ruling, Store, Write, Written};

pub const WRITER: &str = FOLDER_WRITER;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    DryRun,
    Write,
}

/// What came of applying one manifest.
#[derive(Default)]
pub struct Applied {
    /// `None` if the object is unchanged.
    pub action: Option<Action>,
    /// What has to happen before the object can be as its file says.
    pub waits: Option<String>,
    /// Whether it waits only because a controller's object has its name. Nothing in the file can be misspelt then.
    pub is_name_taken: bool,
    /// Of the rules that let it through.
    pub warnings: Vec<Fault>,
}

impl Applied {
    fn waiting(reason: impl ToString) -> Self {
        Self { waits: Some(reason.to_string()), ..Self::default() }
    }
}

pub enum Rejection {
    Invalid(Vec<FieldError>),
    /// Valid for a new object, but not as a change of the present one.
    Immutable(Vec<FieldError>),
    Refused(Refusal),
    Denied(Arc<Ruling>),
}

/// Objects are applied in this order, and pruned in the reverse.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum ApplyOrder {
    /// A Namespace or a definition: other objects can't exist without it.
    Container,
    /// It decides how others are admitted or scaled.
    Policy,
    /// A Pod reads it once, as it starts.
    Config,
    Other,
}

pub fn apply_order(kind: KindId) -> ApplyOrder {
    match kind {
        KindId::NAMESPACE | KindId::CUSTOM_RESOURCE_DEFINITION => ApplyOrder::Container,
        KindId::PRIORITY_CLASS | KindId::STORAGE_CLASS | KindId::LIMIT_RANGE | KindId::RESOURCE_QUOTA => {
            ApplyOrder::Policy
        }
        KindId::POLICY | KindId::POLICY_BINDING => ApplyOrder::Policy,
        KindId::NODE | KindId::PERSISTENT_VOLUME | KindId::HORIZONTAL_POD_AUTOSCALER => ApplyOrder::Policy,
        KindId::SERVICE | KindId::CONFIG_MAP | KindId::SECRET => ApplyOrder::Config,
        KindId::SERVICE_ACCOUNT | KindId::PERSISTENT_VOLUME_CLAIM => ApplyOrder::Config,
        _ => ApplyOrder::Other,
    }
}

/// Creates or updates the object, unless the inventory shows that this very manifest has been applied to it.
pub fn put(
    store: &Store,
    inventory: &mut Inventory,
    manifest: &Manifest,
    file: &Str,
    mode: Mode,
) -> Result<Applied, Rejection> {
    let key = &manifest.key;
    loop {
        let live = store.get(key);
        let made = inventory.get(key).filter(|record| !record.uid.is_empty());
        let last = made.filter(|record| live.as_ref().is_some_and(|live| record.uid == live.uid()));
        let (revision, is_misfit) =
            (manifest.kind.revision, live.iter().any(|it| !manifest.kind.misfits(it).is_empty()));
        let is_same = |record: &Record| {
            record.applied == manifest.object && record.file == *file && [0, revision].contains(&record.revision)
        };
        let is_current = match &live {
            // A Job whose uid is still recorded was removed by its TTL, and stays away. Any other deletion clears the uid.
            None => key.kind == KindId::JOB && made.is_some_and(|record| record.applied == manifest.object),
            Some(_) => last.is_some_and(is_same) && !is_misfit,
        };
        if is_current {
            if mode == Mode::Write {
                inventory.update(key, |record| {
                    let amended = record.amended.take();
                    *record =
                        Record { amended, revision, ..Record::new(file, record.uid.clone(), record.applied.clone()) };
                });
            }
            return Ok(Applied::default());
        }
        if live.as_ref().is_some_and(Object::is_terminating) {
            return postpone(store, manifest, "the object of that name is still being deleted");
        }
        // A script's test may stand in for any writer, so only a folder is held to this.
        if let Some(owner) = live.as_ref().filter(|_| inventory.is_of_folder).and_then(|it| foreign_owner(it, manifest))
        {
            let reason =
                format!("an object of that name belongs to {owner}; remove that owner, or choose another name");
            return Ok(Applied { is_name_taken: true, ..postpone(store, manifest, reason)? });
        }
        let config = config(store, manifest, file, last, live.as_ref()).0;
        let is_first = mode == Mode::Write && inventory.get(key).is_none();
        if is_first {
            // Ahead of the write, so that no crash leaves an object that the inventory doesn't know.
            inventory.set(key, Record { file: file.clone(), ..Record::default() });
        }
        let op = Op::Apply { config: config.clone(), force: true };
        let write = Write::new(manifest.kind.clone(), &key.namespace, &key.name, op, WRITER);
        // An update may leave old faults as they are, but a file must be one that a fresh start would take.
        if is_misfit && let Ok(tried) = store.write(Write { dry_run: true, ..write.clone() }) {
            let mut errors = manifest.kind.misfits(&tried.object);
            let own = errors_as_new(store, manifest);
            errors.retain(|error| own.contains(error));
            if !errors.is_empty() {
                return Err(Rejection::Invalid(errors));
            }
        }
        let refusal = match store.write(Write { dry_run: mode == Mode::DryRun, ..write }) {
            Ok(_) if mode == Mode::DryRun => return Ok(Applied::default()),
            Ok(written) => return Ok(record(store, inventory, manifest, file, config, written)),
            Err(refusal) => refusal,
        };
        if is_first {
            inventory.forget(key);
        }
        if refusal.reason == Reason::Conflict && store.get(key) != live {
            continue;
        }
        return match (classify_refusal(store, manifest, live.is_some(), refusal), live) {
            (Err(Rejection::Immutable(_)), Some(live)) if key.kind == KindId::JOB || key.kind == KindId::POD => {
                admit_as_new(store, manifest)?;
                match mode {
                    Mode::DryRun => Ok(Applied::default()),
                    Mode::Write => replace(store, inventory, manifest, file, &live),
                }
            }
            (outcome, _) => outcome,
        };
    }
}

/// The old object must not be deleted for one that a rule will then refuse.
fn admit_as_new(store: &Store, manifest: &Manifest) -> Result<(), Rejection> {
    let Manifest { kind, key, object } = manifest;
    let write = Write::new(kind.clone(), &key.namespace, &key.name, Op::Create(object.0.clone()), WRITER);
    let ruling = store.write(Write { dry_run: true, ..write }).err().and_then(|refusal| refusal.ruling);
    ruling.map_or(Ok(()), |ruling| Err(Rejection::Denied(ruling)))
}

/// The owner whose controller made `live`. An object that a file made stays the file's, even if it is adopted.
fn foreign_owner(live: &Object, manifest: &Manifest) -> Option<String> {
    if applied_by(live, WRITER) {
        return None;
    }
    match live.controller() {
        Some(owner) if manifest.object.controller().is_some_and(|named| named["uid"] == owner["uid"]) => None,
        Some(owner) => Some(format!("{}/{}", owner["kind"].str(), owner["name"].str())),
        None => live.labels()[OWNER_LABEL].as_str().map(|uid| format!("the object with the uid {uid}")),
    }
}

/// The manifest as it is sent: with its file's name, and without undoing what others have changed since the last time.
fn config(store: &Store, manifest: &Manifest, file: &Str, last: Option<&Record>, live: Option<&Object>) -> Object {
    let mut config = manifest.object.clone();
    if let Some(live) = live.map(|live| manifest.kind.present(live.clone())) {
        // What a rule has put in place of the file's values is no drift, and the rule gets the file's values again.
        let is_as_amended = |last: &&Record| {
            last.amended.as_ref().is_some_and(|amended| is_within(&amended.clone().into(), &live.clone().into()))
        };
        if let Some(last) =
            last.filter(|last| last.applied["apiVersion"] == config["apiVersion"] && !is_as_amended(last))
        {
            let [new, last, live] = [&config, &last.applied, &live].map(|object| Value::from(object.clone()));
            config.0 = keeping_drift(&new, &last, &live, Some(manifest.kind.shape())).map_mut().clone();
        }
        if is_autoscaled(store, &manifest.key, &live) {
            config.set_at(&["spec", "replicas"], &live["spec"]["replicas"]);
        }
        // Values taken from the live object must not overwrite newer ones.
        config.metadata_mut().set("resourceVersion", &live.metadata()["resourceVersion"]);
    }
    config.set_at(&["metadata", "annotations", FILE_ANNOTATION], file);
    config
}

fn record(
    store: &Store,
    inventory: &mut Inventory,
    manifest: &Manifest,
    file: &Str,
    sent: Map,
    written: Written,
) -> Applied {
    let (uid, applied) = (written.object.metadata()["uid"].text(), manifest.object.clone());
    let amended = (!written.ruling.amendments.is_empty()).then(|| {
        let [wanted, sent, stored] = [&applied.0, &sent, &written.object.0].map(|map| Value::from(map.clone()));
        Object(keeping_drift(&wanted, &sent, &stored, Some(manifest.kind.shape())).map_mut().clone())
    });
    let amended = amended.filter(|amended| *amended != applied);
    inventory
        .set(&manifest.key, Record { amended, revision: manifest.kind.revision, ..Record::new(file, uid, applied) });
    for message in &written.warnings {
        store.record(Event {
            about: &written.object,
            is_warning: true,
            reason: "Unsupported",
            message,
            source: WRITER,
        });
    }
    let action = match written.outcome {
        Outcome::Created => Some(Action::Created),
        Outcome::Updated | Outcome::Removed => Some(Action::Updated),
        Outcome::Unchanged => None,
    };
    Applied { action, warnings: written.ruling.warnings, ..Applied::default() }
}

/// Sorts a refusal: an error in the file, or something to wait for.
fn classify_refusal(store: &Store, manifest: &Manifest, exists: bool, refusal: Refusal) -> Result<Applied, Rejection> {
    if let Some(ruling) = refusal.ruling {
        return Err(Rejection::Denied(ruling));
    }
    match refusal.reason {
        Reason::NotFound if refusal.object.as_ref().is_some_and(|key| key.kind == KindId::NAMESPACE) => {
            postpone(store, manifest, format!("the Namespace `{}` does not exist yet", manifest.key.namespace))
        }
        Reason::NotFound | Reason::Forbidden | Reason::Conflict => postpone(store, manifest, refusal),
        _ if refusal.reason.code() >= 500 => postpone(store, manifest, refusal),
        _ if refusal.causes.is_empty() => Err(Rejection::Refused(refusal)),
        Reason::Invalid
            if exists
                && refusal
                    .causes
                    .iter()
                    .any(|cause| matches!(cause.problem, Problem::Immutable | Problem::Forbidden)) =>
        {
            match errors_as_new(store, manifest) {
                errors if errors.is_empty() => Err(Rejection::Immutable(refusal.causes)),
                errors => Err(Rejection::Invalid(errors)),
            }
        }
        _ => Err(Rejection::Invalid(refusal.causes)),
    }
}

/// An object that has to wait is validated all the same, or the rest of a bad file would go live.
fn postpone(store: &Store, manifest: &Manifest, reason: impl ToString) -> Result<Applied, Rejection> {
    match errors_as_new(store, manifest) {
        errors if errors.is_empty() => Ok(Applied::waiting(reason)),
        errors => Err(Rejection::Invalid(errors)),
    }
}

pub fn errors_as_new(store: &Store, manifest: &Manifest) -> Vec<FieldError> {
    let mut object = manifest.kind.to_stored(manifest.object.clone());
    object.metadata_mut().set("uid", "00000000-0000-4000-8000-000000000000");
    manifest.kind.prepare(&mut object, None, Part::Main, store.now());
    manifest.kind.validate(&object, None, Part::Main)
}

fn replace(
    store: &Store,
    inventory: &mut Inventory,
    manifest: &Manifest,
    file: &Str,
    live: &Object,
) -> Result<Applied, Rejection> {
    inventory.update(&manifest.key, |record| record.uid = Str::default());
    if let Err(refusal) = removal::delete(store, &manifest.key, live, false) {
        return Ok(Applied::waiting(refusal));
    }
    Ok(Applied { action: Some(Action::Replaced), ..put(store, inventory, manifest, file, Mode::Write)? })
}

/// Whether an autoscaler decides its replicas. None does while they are zero.
pub fn is_autoscaled(store: &Store, key: &ObjectKey, live: &Object) -> bool {
    let autoscalers = Query::all(KindId::HORIZONTAL_POD_AUTOSCALER).in_namespace(&key.namespace);
    live["spec"]["replicas"].int() > 0 && store.list(&autoscalers).iter().any(|autoscaler| scales(autoscaler, key))
}

pub fn scales(autoscaler: &Object, key: &ObjectKey) -> bool {
    let target = &autoscaler["spec"]["scaleTargetRef"];
    target["name"] == key.name.as_str() && target["kind"] == key.kind.name() && key.namespace == autoscaler.namespace()
}

/// Whether this is a Job whose time to live after it finished is over.
pub fn has_expired(key: &ObjectKey, job: &Object, now: Timestamp) -> bool {
    let end = ["Complete", "Failed"].iter().find(|end| job.condition_is_true(end));
    let finished = end.and_then(|end| time::parse(&job.condition(end)["lastTransitionTime"]));
    let lifetime = job["spec"]["ttlSecondsAfterFinished"].as_int().map(SignedDuration::from_secs);
    key.kind == KindId::JOB
        && finished.zip(lifetime).is_some_and(|(finished, lifetime)| now.duration_since(finished) >= lifetime)
}
