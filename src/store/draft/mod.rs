//! Works out the object that a write asks for: patch or apply, schema and defaults. Nothing here changes the store.

pub mod managers;

use super::cache::Cache;
use super::refusal::{Reason, Refusal, summary};
use super::write::{Op, Purpose, Subresource, UnknownFields, Write};
use crate::object::patch::{self, Patch};
use crate::object::{FieldError, Map, Object, Problem, Value, size, time};

/// Metadata that only the store sets.
const OWN_METADATA: [&str; 6] =
    ["uid", "creationTimestamp", "resourceVersion", "generation", "deletionTimestamp", "deletionGracePeriodSeconds"];

/// An object as it would be stored, before admission and validation.
pub struct Draft {
    pub object: Object,
    /// Its size as it was sent.
    pub bytes: usize,
    pub warnings: Vec<String>,
}

impl Draft {
    /// `body` is in the writer's version, `old` as stored.
    pub fn new(cache: &Cache, write: &Write, old: Option<&Object>, body: Map) -> Result<Self, Refusal> {
        Self::of(cache, write, old, body, old)
    }

    /// The draft of what a rule has made of this one's object.
    pub fn amended(self, cache: &Cache, write: &Write, old: Option<&Object>, object: Object) -> Result<Self, Refusal> {
        let again = Self::of(cache, write, old, write.kind.present(object).0, Some(&self.object))?;
        Ok(Self { warnings: [self.warnings, again.warnings].concat(), ..again })
    }

    /// What `body` shares with `checked` fits the schema already.
    fn of(
        cache: &Cache,
        write: &Write,
        old: Option<&Object>,
        mut body: Map,
        checked: Option<&Object>,
    ) -> Result<Self, Refusal> {
        let bytes = size::measure(&body)?;
        let warnings = conform(write, &mut body, checked)?;
        let mut object = write.kind.to_stored(Object(body));
        if let Some(old) = old.filter(|_| keeps_version(write)) {
            object.set("apiVersion", &old["apiVersion"]);
        }
        identify(cache, write, &mut object, old)?;
        write.kind.prepare(&mut object, old, write.subresource.part(), cache.now());
        Ok(Self { object, bytes, warnings })
    }
}

/// Whether this is a small change by Setpoint to an object that may still be waiting for its migration.
fn keeps_version(write: &Write) -> bool {
    let is_small = matches!(write.op, Op::Patch(_) | Op::Replace(_)) && write.purpose != Purpose::Migration;
    write.kind.is_custom && is_small && !write.from_client
}

/// The body that a replace, a patch or an apply makes of the stored object, in the writer's version.
pub fn updated(write: &Write, old: &Object) -> Result<Map, Refusal> {
    let mut shown = write.kind.present(old.clone());
    if write.subresource != Subresource::Scale {
        return revise(write, &shown, true);
    }
    let scale = revise(write, &write.kind.scale_of(&shown).ok_or_else(|| write.not_found())?, false)?;
    let replicas = match &scale["spec"]["replicas"] {
        Value::Null => 0,
        Value::Int(replicas) => *replicas,
        _ => return Err(bad_request("spec.replicas must be a whole number".into())),
    };
    write.kind.set_replicas(&mut shown, replicas);
    Ok(shown.0)
}

/// The write's result, if the cache shows that it would change nothing, so that it need not be sent to a cluster.
/// Should the cache be behind, the change that it lacks wakes the writer again.
pub fn unchanged_by(cache: &Cache, write: &Write) -> Option<Object> {
    let held = cache.find(write.key.kind, &write.key.namespace, &write.key.name)?;
    match write.op {
        Op::Replace(_) | Op::Patch(_) => {}
        // The first apply changes who owns the fields, if nothing else.
        Op::Apply { .. } if !held.metadata()["managedFields"].item_with("manager", &write.writer).is_null() => {}
        _ => return None,
    }
    let new = Draft::new(cache, write, Some(&held), updated(write, &held).ok()?).ok()?.object;
    let shown = |object: Object| match write.subresource {
        Subresource::Scale => write.kind.scale_of(&object),
        _ => Some(write.kind.present(object)),
    };
    let held = shown(held)?;
    let [before, after] = [held.clone(), shown(new)?].map(|mut object| {
        object.metadata_mut().remove("managedFields");
        object
    });
    (before == after).then_some(held)
}

pub fn bad_request(message: String) -> Refusal {
    Refusal::new(Reason::BadRequest, message)
}

/// Gives `new` the metadata that a writer can't choose.
fn identify(cache: &Cache, write: &Write, new: &mut Object, old: Option<&Object>) -> Result<(), Refusal> {
    let key = &write.key;
    let namespace = if write.kind.namespaced { new.namespace() } else { "" };
    for (field, given, addressed) in [("name", new.name(), &key.name), ("namespace", namespace, &key.namespace)] {
        if !given.is_empty() && addressed != given {
            return Err(bad_request(format!(
                "the object's {field} is {given:?}, but the request is for {addressed:?}"
            )));
        }
    }
    let metadata = new.metadata_mut();
    metadata.set("name", &key.name);
    metadata.set_or_remove("namespace", write.kind.namespaced.then_some(&key.namespace));
    for field in OWN_METADATA {
        metadata.set_or_remove(field, old.map(|old| &old.metadata()[field]));
    }
    if old.is_none() {
        metadata.set("creationTimestamp", time::format(cache.now()));
        metadata.set("uid", cache.new_uid());
    }
    Ok(())
}

/// What the write makes of `shown`, which is the object as the writer sees it or else its Scale.
fn revise(write: &Write, shown: &Object, is_whole: bool) -> Result<Map, Refusal> {
    let shape = is_whole.then(|| write.kind.shape());
    let new = match &write.op {
        Op::Replace(body) => {
            if write.kind.is_custom && is_whole && body["metadata"]["resourceVersion"].is_empty() {
                let missing =
                    FieldError::new("metadata.resourceVersion", Problem::Invalid, "must be given for an update");
                return Err(Refusal::invalid(&write.key, vec![missing]));
            }
            body.clone()
        }
        Op::Patch(Patch::Strategic(_)) if write.kind.is_custom && is_whole => {
            let message = "a custom kind takes JSON patches, merge patches and applies, but no strategic merge patch";
            return Err(Refusal::new(Reason::UnsupportedMediaType, message));
        }
        Op::Patch(patch) => {
            if let Patch::Merge(changes) | Patch::Strategic(changes) = patch {
                size::measure(changes)?;
            }
            patch.apply(shown, shape)?
        }
        Op::Apply { config, .. } => {
            size::measure(config)?;
            if is_whole { managers::merge(write, shown, config) } else { patch::merge(shown, config) }
        }
        Op::Create(_) | Op::Delete(_) | Op::Bind { .. } | Op::Evict(_) => unreachable!("these are not revisions"),
    };
    let expected = &new["metadata"];
    if write.from_client && expected["name"].is_empty() {
        return Err(bad_request(format!("the object has no name, but the request is for {:?}", write.key.name)));
    }
    write.expect(shown, expected["uid"].as_str(), expected["resourceVersion"].as_str())?;
    Ok(new)
}

/// Fits `body` to its schema, and returns a warning for each field that had to go.
fn conform(write: &Write, body: &mut Map, old: Option<&Object>) -> Result<Vec<String>, Refusal> {
    for (field, expected) in [("apiVersion", &write.kind.api_version), ("kind", &write.kind.name)] {
        if !body[field].is_empty() && body[field] != expected.as_str() {
            return Err(bad_request(format!(
                "the object's {field} is {}, but the request is for {expected:?}",
                body[field]
            )));
        }
        body.set(field, expected);
    }
    // A patch that leads to a bad object is well-formed itself, and so is anything sent for a custom kind.
    let refuse = |causes: Vec<FieldError>, is_well_formed: bool| {
        if is_well_formed {
            return Refusal::invalid(&write.key, causes);
        }
        let message = format!("{} {:?} can't be read: {}", write.kind.name, write.key.name, summary(&causes));
        bad_request(message).about(&write.key).because(causes)
    };
    let is_patch = matches!(write.op, Op::Patch(_));
    let checked = old.filter(|old| old["apiVersion"] == body["apiVersion"] || keeps_version(write)).map(|old| &old.0);
    let unknown =
        write.kind.conform(body, checked).map_err(|causes| refuse(causes, is_patch || write.kind.is_custom))?;
    match write.unknown_fields {
        UnknownFields::Refuse if !unknown.is_empty() => Err(refuse(unknown, is_patch)),
        UnknownFields::Warn => Ok(unknown.iter().map(|error| format!("unknown field {:?}", error.field)).collect()),
        _ => Ok(Vec::new()),
    }
}
