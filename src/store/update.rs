//! Creates and updates: work out the new object, then take it through defaults, admission and validation.
//! Each `try_` returns `None` when another write came first.

use super::admission::Request;
use super::commit::Draft;
use super::refusal::summary;
use super::{Op, Outcome, Reason, Refusal, Store, Subresource, UnknownFields, Write, Written, managers};
use crate::object::patch::{self, Patch};
use crate::object::{FieldError, KindId, Map, Object, Problem, Str, Value, condition, size, time};

/// Metadata that only the store sets.
const OWN_METADATA: [&str; 6] =
    ["uid", "creationTimestamp", "resourceVersion", "generation", "deletionTimestamp", "deletionGracePeriodSeconds"];
const NAMES_TRIED: usize = 16;

fn bad_request(message: String) -> Refusal {
    Refusal::new(Reason::BadRequest, message)
}

impl Store {
    pub(super) fn try_create(&self, write: &mut Write) -> Result<Option<Written>, Refusal> {
        let Op::Create(body) = &write.op else { unreachable!("only creates come here") };
        let (body, metadata) = (body.clone(), &body["metadata"]);
        let (name, prefix) = (&metadata["name"], metadata["generateName"].str());
        if !metadata["resourceVersion"].is_empty() {
            return Err(bad_request("a new object can't have a resourceVersion; remove it".into()));
        }
        if name.is_empty() && !prefix.is_empty() {
            let is_free = |name: &Str| self.find(write.key.kind, &write.key.namespace, name).is_none();
            write.key.name = (0..NAMES_TRIED)
                .map(|_| self.generate_name(prefix))
                .find(is_free)
                .unwrap_or_else(|| self.generate_name(prefix));
        } else if write.key.name.is_empty() {
            write.key.name = name.text();
        }
        self.admit(write, None, body)
    }

    pub(super) fn try_update(&self, write: &Write) -> Result<Option<Written>, Refusal> {
        let Some(old) = self.get(&write.key) else {
            return match &write.op {
                Op::Apply { config, .. } if write.subresource == Subresource::None => {
                    if !config["metadata"]["uid"].is_empty() {
                        return Err(Refusal::conflict(&write.resource(), &write.key, "no object has that uid"));
                    }
                    self.admit(write, None, config.clone())
                }
                _ => Err(write.not_found()),
            };
        };
        if let Op::Bind { node, uid, annotations } = &write.op {
            write.expect(&old, uid.as_deref(), None)?;
            return self.try_bind(write, &old, node, annotations.as_ref());
        }
        let shown = write.kind.present(old.clone());
        if write.subresource != Subresource::Scale {
            let new = revise(write, &shown, true)?;
            return self.admit(write, Some(&old), new);
        }
        let scale_of = |object: &Object| write.kind.scale_of(object).ok_or_else(|| write.not_found());
        let scale = revise(write, &scale_of(&shown)?, false)?;
        let replicas = match &scale["spec"]["replicas"] {
            Value::Null => 0,
            Value::Int(replicas) => *replicas,
            _ => return Err(bad_request("spec.replicas must be a whole number".into())),
        };
        let mut new = shown;
        write.kind.set_replicas(&mut new, replicas);
        let written = self.admit(write, Some(&old), new.0)?;
        written.map(|written| Ok(Written { object: scale_of(&written.object)?, ..written })).transpose()
    }

    fn try_bind(
        &self,
        write: &Write,
        old: &Object,
        node: &Str,
        annotations: Option<&Map>,
    ) -> Result<Option<Written>, Refusal> {
        let obstacle = match old["spec"]["nodeName"].str() {
            _ if write.key.kind != KindId::POD => return Err(write.not_found()),
            _ if node.is_empty() => {
                return Err(Refusal::invalid(&write.key, vec![FieldError::new("target.name", Problem::Required, "")]));
            }
            _ if old.is_terminating() => Some("it is being deleted".to_owned()),
            _ if !old["spec"]["schedulingGates"].is_empty() => Some("it has scheduling gates".to_owned()),
            "" => None,
            bound => Some(format!("it is already assigned to node {bound:?}")),
        };
        if let Some(why) = obstacle {
            return Err(Refusal::conflict(&write.resource(), &write.key, why));
        }
        let mut new = old.clone();
        new.child("spec").set("nodeName", node);
        for (key, value) in annotations.into_iter().flatten().filter(|(_, value)| value.as_str().is_some()) {
            new.metadata_mut().child("annotations").set(key, value);
        }
        new.child("status").remove("nominatedNodeName");
        new.set_condition(condition::new("PodScheduled", true), self.now());
        let bytes = size::measure(&new)?;
        Ok(self.finish(write, Some(old), new, bytes, Vec::new()))
    }

    /// `body` is in the writer's version, `old` as stored.
    fn admit(&self, write: &Write, old: Option<&Object>, mut body: Map) -> Result<Option<Written>, Refusal> {
        let (kind, part) = (&write.kind, write.subresource.part());
        let bytes = size::measure(&body)?;
        let mut warnings = conform(write, &mut body, old)?;
        let mut new = kind.to_stored(Object(body));
        self.identify(write, &mut new, old)?;
        kind.prepare(&mut new, old, part, self.now());

        let mut request = Request { store: self, write, old, locks: Vec::new() };
        self.0.admission.complete(&mut request, &mut new)?;
        managers::account(write, old, &mut new, self.now())?;
        if let Some(old) = old.filter(|old| **old == new) {
            return Ok(Some(Written { object: kind.present(old.clone()), outcome: Outcome::Unchanged, warnings }));
        }
        let errors = kind.validate(&new, old, part);
        if !errors.is_empty() {
            return Err(Refusal::invalid(&write.key, errors));
        }
        if old.is_none() && !matches!(write.op, Op::Apply { .. }) && self.get(&write.key).is_some() {
            let message = format!("{} {:?} already exists", write.resource(), write.key.name);
            return Err(Refusal::new(Reason::AlreadyExists, message).about(&write.key));
        }
        self.0.admission.check(&mut request, &new)?;
        if write.subresource == Subresource::None {
            warnings.extend(kind.warnings(&new, old));
        }
        Ok(self.finish(write, old, new, bytes, warnings))
    }

    /// Gives `new` the metadata that a writer can't choose.
    fn identify(&self, write: &Write, new: &mut Object, old: Option<&Object>) -> Result<(), Refusal> {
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
            metadata.set("creationTimestamp", time::format(self.now()));
            metadata.set("uid", self.new_uid());
        }
        Ok(())
    }

    fn new_uid(&self) -> Str {
        let bits = self.0.random.lock().u128(..);
        let mut uid = *b"xxxxxxxx-xxxx-4xxx-8xxx-xxxxxxxxxxxx";
        for (digit, shift) in uid.iter_mut().filter(|digit| **digit == b'x').zip((0..).step_by(4)) {
            *digit = b"0123456789abcdef"[(bits >> shift) as usize & 15];
        }
        Str::unique(&String::from_utf8_lossy(&uid))
    }

    /// Stores `new`, or removes it if it is terminating and nothing holds it any longer.
    pub(super) fn finish(
        &self,
        write: &Write,
        old: Option<&Object>,
        new: Object,
        bytes: usize,
        warnings: Vec<String>,
    ) -> Option<Written> {
        let is_released = new.is_terminating()
            && new.finalizers().is_empty()
            && new.metadata()["deletionGracePeriodSeconds"].int() == 0
            && !write.kind.holds_deletion(&new);
        let outcome = match old {
            None => Outcome::Created,
            Some(_) if is_released => Outcome::Removed,
            Some(_) => Outcome::Updated,
        };
        let commit =
            |new| self.commit(Draft { key: &write.key, old, new, writer: &write.writer, depth: write.depth, bytes });
        let object = match outcome {
            _ if write.dry_run => new,
            Outcome::Removed => commit(None).map(|_| new)?,
            _ => commit(Some(new))?.object().clone(),
        };
        Some(Written { object: write.kind.present(object), outcome, warnings })
    }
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
    let checked = old.filter(|old| old["apiVersion"] == body["apiVersion"]).map(|old| &old.0);
    let unknown =
        write.kind.conform(body, checked).map_err(|causes| refuse(causes, is_patch || write.kind.is_custom))?;
    match write.unknown_fields {
        UnknownFields::Refuse if !unknown.is_empty() => Err(refuse(unknown, is_patch)),
        UnknownFields::Warn => Ok(unknown.iter().map(|error| format!("unknown field {:?}", error.field)).collect()),
        _ => Ok(Vec::new()),
    }
}
