//! Creates and updates: draft the new object, take it through admission and validation, and commit it.

use super::Attempt;
use crate::object::{FieldError, KindId, Map, Object, Problem, Str, condition, size};
use crate::store::admission::Request;
use crate::store::cache::{Author, Commit};
use crate::store::client::{AdmissionRequest, Store};
use crate::store::draft::{self, Draft, bad_request, managers};
use crate::store::refusal::{Reason, Refusal};
use crate::store::ruling::{Fault, Ruling};
use crate::store::write::{Op, Outcome, Subresource, Write, Written};

const NAMES_TRIED: usize = 16;

/// The name that a create is for: from the body's `generateName`, or else the request's or the body's own.
pub fn name_for(store: &Store, write: &Write, body: &Map) -> Str {
    let (name, prefix) = (&body["metadata"]["name"], body["metadata"]["generateName"].str());
    if name.is_empty() && !prefix.is_empty() {
        let is_free = |name: &Str| store.find(write.key.kind, &write.key.namespace, name).is_none();
        let free = (0..NAMES_TRIED).map(|_| store.generate_name(prefix)).find(is_free);
        free.unwrap_or_else(|| store.generate_name(prefix))
    } else if write.key.name.is_empty() {
        name.text()
    } else {
        write.key.name.clone()
    }
}

impl Attempt<'_> {
    pub(super) fn create(&self, body: &Map) -> Result<Option<Written>, Refusal> {
        if !body["metadata"]["resourceVersion"].is_empty() {
            return Err(bad_request("a new object can't have a resourceVersion; remove it".into()));
        }
        self.admit(None, body.clone())
    }

    pub(super) fn update(&self) -> Result<Option<Written>, Refusal> {
        let write = self.write;
        let Some(old) = self.store.get(&write.key) else {
            return match &write.op {
                Op::Apply { config, .. } if write.subresource == Subresource::None => {
                    if !config["metadata"]["uid"].is_empty() {
                        return Err(Refusal::conflict(&write.resource(), &write.key, "no object has that uid"));
                    }
                    self.admit(None, config.clone())
                }
                _ => Err(write.not_found()),
            };
        };
        if let Op::Bind { node, uid, annotations } = &write.op {
            write.expect(&old, uid.as_deref(), None)?;
            return self.bind(&old, node, annotations.as_ref());
        }
        let written = self.admit(Some(&old), draft::updated(write, &old)?)?;
        if write.subresource != Subresource::Scale {
            return Ok(written);
        }
        let scale_of = |object: &Object| write.kind.scale_of(object).ok_or_else(|| write.not_found());
        written.map(|written| Ok(Written { object: scale_of(&written.object)?, ..written })).transpose()
    }

    fn bind(&self, old: &Object, node: &Str, annotations: Option<&Map>) -> Result<Option<Written>, Refusal> {
        let write = self.write;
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
        new.set_condition(condition::new("PodScheduled", true), self.store.now());
        let bytes = size::measure(&new)?;
        Ok(self.finish(Some(old), new, bytes, Ruling::default()))
    }

    /// `body` is in the writer's version, `old` as stored.
    fn admit(&self, old: Option<&Object>, body: Map) -> Result<Option<Written>, Refusal> {
        let Self { store, write, admission } = *self;
        let (kind, part) = (&write.kind, write.subresource.part());
        let _turn = store.admission_hook().and_then(|hook| hook.turn(write));
        let mut ruling = Ruling::default();
        let draft = Draft::new(store, write, old, body)?;
        let Draft { object: mut new, bytes, mut warnings } = self.mutate(old, draft, &mut ruling)?;

        let mut request = Request { store, write, old, locks: Vec::new() };
        admission.complete(&mut request, &mut new)?;
        managers::update(write, old, &mut new, store.now())?;
        if let Some(old) = old.filter(|old| **old == new) {
            return Ok(Some(Written {
                ruling,
                ..Written::new(kind.present(old.clone()), Outcome::Unchanged, warnings)
            }));
        }
        let errors = kind.validate(&new, old, part);
        if !errors.is_empty() {
            return Err(self.invalid(errors, ruling));
        }
        self.validate_by_hook(old, Some(&new), &mut ruling)?;
        if old.is_none() && !matches!(write.op, Op::Apply { .. }) && store.get(&write.key).is_some() {
            let message = format!("{} {:?} already exists", write.resource(), write.key.name);
            return Err(Refusal::new(Reason::AlreadyExists, message).about(&write.key));
        }
        admission.check(&mut request, &new)?;
        if write.subresource == Subresource::None {
            warnings.extend(kind.warnings(&new, old).iter().map(|found| format!("{}: {}", found.field, found.detail)));
        }
        Ok(self.finish(old, new, bytes, ruling).map(|written| Written { warnings, ..written }))
    }

    /// Lets the hook amend the draft. What it makes is drafted afresh, so it can do nothing that the writer couldn't.
    fn mutate(&self, old: Option<&Object>, draft: Draft, ruling: &mut Ruling) -> Result<Draft, Refusal> {
        let Self { store, write, .. } = *self;
        let Some(hook) = store.admission_hook() else { return Ok(draft) };
        let mut amended = draft.object.clone();
        hook.mutate(AdmissionRequest { store, write, old }, &mut amended, ruling)?;
        if amended == draft.object {
            return Ok(draft);
        }
        draft.amended(store, write, old, amended)
    }

    /// If every error is in a field that a rule has changed, the refusal names that rule.
    fn invalid(&self, errors: Vec<FieldError>, ruling: Ruling) -> Refusal {
        let blame = |error: &FieldError| {
            let spelt = error.field.replace('[', ".").replace(']', "");
            let is_in = |field: &Str| spelt.starts_with(field.as_str()) || field.starts_with(&spelt);
            let amendment = ruling.amendments.iter().rfind(|amendment| amendment.fields.iter().any(is_in))?;
            Some(Fault::new(&amendment.rule, &error.field, format!("invalid as amended: {}", error.message())))
        };
        match errors.iter().map(blame).collect() {
            Some(denials) => Refusal {
                reason: Reason::Invalid,
                ..Refusal::by_rules(&self.write.resource(), &self.write.key, Ruling { denials, ..ruling })
            },
            None => Refusal::invalid(&self.write.key, errors),
        }
    }

    pub(super) fn validate_by_hook(
        &self,
        old: Option<&Object>,
        new: Option<&Object>,
        ruling: &mut Ruling,
    ) -> Result<(), Refusal> {
        let request = AdmissionRequest { store: self.store, write: self.write, old };
        self.store.admission_hook().map_or(Ok(()), |hook| hook.validate(request, new, ruling))
    }

    /// Stores `new`, or removes it if it is terminating and nothing holds it any longer.
    pub(super) fn finish(&self, old: Option<&Object>, new: Object, bytes: usize, ruling: Ruling) -> Option<Written> {
        let write = self.write;
        let is_released = new.is_terminating()
            && new.finalizers().is_empty()
            && new.metadata()["deletionGracePeriodSeconds"].int() == 0
            && !write.kind.holds_deletion(&new);
        let outcome = match old {
            None => Outcome::Created,
            Some(_) if is_released => Outcome::Removed,
            Some(_) => Outcome::Updated,
        };
        let commit = |new| self.store.commit(Commit { key: &write.key, old, new, author: Author::of(write) }, bytes);
        let object = match outcome {
            _ if write.dry_run => new,
            Outcome::Removed => commit(None).map(|_| new)?,
            _ => commit(Some(new))?.object().clone(),
        };
        match outcome {
            _ if write.dry_run => {}
            Outcome::Removed => self.store.forget_amendments(&write.key),
            _ => self.store.note_amendments(&write.key, &ruling.amendments),
        }
        Some(Written { ruling, ..Written::new(write.kind.present(object), outcome, Vec::new()) })
    }
}
