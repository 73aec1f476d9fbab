//! Plain writes, and the one way by which every write of a script reaches the store.

use std::sync::Arc;

use rhai::plugin::*;

use crate::kinds::Kind;
use crate::object::patch::{self, Patch};
use crate::object::{KindId, Map, Object, Problem, Str, Value};
use crate::script::limits::{self, Halt, Limit};
use crate::script::options::{self, Type, Wake};
use crate::script::pass::{self, Pass};
use crate::script::value::{ScriptResult, from_object, to_map};
use crate::script::write_log::{Line, WriteRecord, changed_fields};
use crate::store::{DeleteOptions, Op, Outcome, Propagation, Reason, Refusal, Subresource, Write, Written};

/// A refusal as a script catches it.
pub fn thrown(refusal: &Refusal) -> Box<EvalAltResult> {
    let value = map! { "code": refusal.reason.code(), "message": &refusal.message, "reason": refusal.reason.name() };
    EvalAltResult::ErrorRuntime(Dynamic::from(value), Position::NONE).into()
}

/// Only a refusal that a fresh look would not cure is the script's to handle.
pub fn retried_or_thrown(refusal: Refusal) -> Box<EvalAltResult> {
    if refusal.reason == Reason::Conflict { limits::halt(Halt::Conflict) } else { thrown(&refusal) }
}

impl Pass {
    /// The outer error ends the pass. A write to an object that has gone is reported as a conflict.
    pub(in crate::script) fn send(
        &mut self,
        mut write: Write,
        line: Option<Line>,
    ) -> ScriptResult<Result<Written, Refusal>> {
        self.may_act()?;
        self.is_repeatable = false;
        write.depth = self.depth + 1;
        let (kind, is_delete) = (write.key.kind, matches!(write.op, Op::Delete(_) | Op::Evict(_)));
        let is_update = matches!(write.op, Op::Patch(_) | Op::Replace(_) | Op::Bind { .. });
        let (namespace, version) = (write.key.namespace.clone(), write.kind.clone());
        let before =
            (!is_delete && write.subresource != Subresource::Scale).then(|| self.store.get(&write.key)).flatten();
        if before.is_none() && !is_delete && !is_update {
            self.check_object_limits()?;
        }
        let outcome = match &self.interceptor {
            Some(interceptor) => interceptor.write(&self.store, write, line.as_ref()).map_err(limits::halt)?,
            None => self.store.write(write),
        };
        let written = match outcome {
            Ok(written) => written,
            Err(gone) if is_update && gone.reason == Reason::NotFound => {
                return Ok(Err(Refusal { reason: Reason::Conflict, ..gone }));
            }
            Err(refusal) if self.is_about_to_go(&namespace, &refusal) => {
                return Err(limits::halt(Halt::NamespaceTerminating));
            }
            Err(refusal) => {
                self.note_refusal(kind, &refusal);
                return Ok(Err(refusal));
            }
        };
        if written.object["kind"] == version.name.as_str() {
            self.hand_over(&version, std::slice::from_ref(&written.object));
        }
        let verb = match written.outcome {
            Outcome::Unchanged => return Ok(Ok(written)),
            Outcome::Created => "created",
            _ if is_delete => "deleted",
            _ => "changed",
        };
        self.write_log.add(|| {
            let fields = before.map(|before| changed_fields(&before, &written.object)).unwrap_or_default();
            WriteRecord { verb, key: written.object.key(kind), fields, line }
        });
        if written.outcome == Outcome::Created {
            self.write_log.creates += 1;
        } else if let Some(subject) =
            self.subject.as_mut().filter(|subject| !is_delete && subject.object.uid() == written.object.uid())
        {
            subject.latest = if written.object["kind"] == subject.object["kind"] {
                written.object.clone()
            } else {
                subject.latest.clone()
            };
        }
        Ok(Ok(written))
    }

    /// What a rule has refused is tried again when the rules change, or something that they read.
    fn note_refusal(&mut self, kind: KindId, refusal: &Refusal) {
        if let Some(ruling) = &refusal.ruling {
            ruling.reads.iter().chain([&pass::all_rules()]).for_each(|query| self.subscribe(query, &Wake::Always));
        }
        if refusal.ruling.is_some() || matches!(refusal.reason, Reason::Invalid | Reason::BadRequest) {
            self.refused = Some(Box::new((kind, refusal.clone())));
        }
    }

    /// Whether the refusal comes from the end of the subject's own Namespace, which has only not reached it yet.
    fn is_about_to_go(&self, namespace: &Str, refusal: &Refusal) -> bool {
        refusal.causes.iter().any(|cause| cause.problem == Problem::NamespaceTerminating)
            && self.subject.as_ref().is_some_and(|own| own.key.namespace == *namespace && !own.latest.is_terminating())
    }

    fn check_object_limits(&self) -> ScriptResult<()> {
        match self.subject.as_ref().map(|subject| subject.controller.controls().max_objects) {
            Some(most) if self.objects_made + self.write_log.creates >= most => {
                Err(limits::halt(Halt::Limit(Limit::Objects(most))))
            }
            Some(_) if self.write_log.creates >= limits::CREATES => Err(limits::halt(Halt::Limit(Limit::Creates))),
            _ => Ok(()),
        }
    }

    /// A write to `object`, or to the kind that `options` names in its place.
    pub(super) fn write_to(&self, object: &Map, options: &Map, op: Op) -> ScriptResult<Write> {
        let field = |name: &str| if options[name].is_null() { &object[name] } else { &options[name] };
        let Some(name) = field("kind").as_str() else {
            return Err("the object needs an `apiVersion` and a `kind`".into());
        };
        let kind: Arc<Kind> = self.kind(name, field("apiVersion"))?;
        let namespace = self.namespace_for(&kind, &object["metadata"]["namespace"])?;
        Ok(Write::new(kind, namespace, object["metadata"]["name"].text(), op, &self.writer))
    }

    /// The version that a write based on `object` holds for. If only the host has written to the subject
    /// since, as `set_status` does, that is the newest version, so that the script meets no conflict of its own making.
    fn version_read(&self, object: &Map) -> Value {
        let version = &object["metadata"]["resourceVersion"];
        match &self.subject {
            Some(own) if own.object.metadata()["uid"] == object["metadata"]["uid"] => {
                match own.own_versions.split_last() {
                    Some((current, earlier)) if earlier.contains(version) => current.clone(),
                    _ => version.clone(),
                }
            }
            _ => version.clone(),
        }
    }

    fn patch(&mut self, object: &Map, mut changes: Map, options: &Map, line: Option<Line>) -> ScriptResult<Object> {
        self.may_act()?;
        let mut write = self.write_to(object, options, Op::Patch(Patch::Merge(Map::new())))?;
        write.subresource = match Subresource::named(options["subresource"].str()) {
            Some(Subresource::Status) if !write.kind.has_status => Subresource::None,
            Some(known) => known,
            None => {
                return Err(
                    "`subresource` is \"status\", \"scale\", \"finalize\", \"resize\" or \"ephemeralcontainers\""
                        .into(),
                );
            }
        };
        if write.subresource == Subresource::None && write.kind.has_status && changes.contains("status") {
            return Err("status is written apart: use `set_status`, or pass #{ subresource: \"status\" }".into());
        }
        let held = self.store.get(&write.key).filter(|held| held.metadata()["uid"] == object["metadata"]["uid"]);
        if let Some(held) =
            held.map(|held| write.kind.present(held)).filter(|_| write.subresource != Subresource::Scale)
            && patch::merge(&held, &changes) == held.0
        {
            return Ok(held);
        }
        // A test says what should happen next, and doesn't mind what controllers have done since it looked.
        if self.subject.is_some() {
            changes.set_at(&["metadata", "resourceVersion"], self.version_read(object));
        }
        write.op = Op::Patch(Patch::Merge(changes));
        Ok(self.send(write, line)?.map_err(retried_or_thrown)?.object)
    }

    fn delete_if_meant(
        &mut self,
        object: &Map,
        options: &Map,
        op: fn(DeleteOptions) -> Op,
        line: Option<Line>,
    ) -> ScriptResult<()> {
        let Some(option) = self.unfiltered.get(&object["metadata"]["uid"].text()) else {
            return self.delete(object, options, op, line);
        };
        let (kind, name) = (object["kind"].str(), object["metadata"]["name"].str());
        let cause = format!("it was listed while `{option}` was (), which selects everything");
        Err(format!("{kind}/{name} is not deleted, because {cause}; if that is meant, write `{option}: … ?? #{{}}`")
            .into())
    }

    pub(super) fn delete(
        &mut self,
        object: &Map,
        options: &Map,
        op: fn(DeleteOptions) -> Op,
        line: Option<Line>,
    ) -> ScriptResult<()> {
        let propagation = Propagation::named(options["propagation"].as_str().unwrap_or("Background"));
        let delete = DeleteOptions {
            grace_seconds: options["grace"].as_int(),
            propagation: Some(propagation.ok_or("`propagation` is \"Background\", \"Foreground\" or \"Orphan\"")?),
            uid: object["metadata"]["uid"].as_text().cloned(),
            version: options["unchanged"].is_true().then(|| self.version_read(object).text()),
        };
        let write = self.write_to(object, &Map::new(), op(delete))?;
        match self.send(write, line)? {
            Err(refusal) if refusal.reason != Reason::NotFound => Err(retried_or_thrown(refusal)),
            _ => Ok(()),
        }
    }

    /// Writes a change of the host's making to the subject, as this pass last saw it.
    pub(super) fn revise_subject(
        &mut self,
        base: &Object,
        new: Object,
        subresource: Subresource,
        line: Option<Line>,
    ) -> ScriptResult<Result<(), Refusal>> {
        let subject = self.subject()?;
        let (key, seen) = (&subject.key, subject.latest.metadata()["resourceVersion"].clone());
        let write = Write::new(subject.kind.clone(), &key.namespace, &key.name, Op::Replace(new.0), &self.writer)
            .to(subresource);
        let outcome = self.send(write, line)?;
        if let (Ok(written), Some(subject)) = (&outcome, &mut self.subject)
            && base.metadata()["resourceVersion"] == seen
        {
            if subject.own_versions.last() != Some(&seen) {
                subject.own_versions = vec![seen];
            }
            subject.own_versions.push(written.object.metadata()["resourceVersion"].clone());
        }
        Ok(outcome.map(drop))
    }

    /// Puts `wanted` on the subject, if there is one, and takes off those of `unwanted` that are not it.
    pub fn swap_finalizers(&mut self, unwanted: &[Str], wanted: Option<&Str>) -> ScriptResult<Object> {
        let base = self.subject()?.latest.clone();
        let is_unwanted = |name: &Value| name.as_text() != wanted && unwanted.iter().any(|it| name == it.as_str());
        let is_missing = wanted.filter(|name| !base.has_finalizer(name));
        if is_missing.is_some() || base.finalizers().iter().any(is_unwanted) {
            let kept = base.finalizers().iter().filter(|name| !is_unwanted(name)).cloned();
            let (names, mut new) = (kept.chain(is_missing.map(Value::from)).collect::<Vec<_>>(), base.clone());
            new.metadata_mut().set_or_remove("finalizers", Some(names).filter(|names| !names.is_empty()));
            self.revise_subject(&base, new, Subresource::None, None)?.map_err(retried_or_thrown)?;
        }
        Ok(self.subject()?.latest.clone())
    }
}

#[export_module]
pub mod functions {
    /// Creates an object, and returns it as stored. A refusal, here and in every write, is thrown as
    /// `#{ message, reason, code }`.
    #[rhai_fn(return_raw, volatile)]
    pub fn create(call: NativeCallContext, object: Dynamic) -> ScriptResult<Dynamic> {
        let object = to_map(&object)?;
        pass::with(|pass| {
            let write = pass.write_to(&object, &Map::new(), Op::Create(object.clone()))?;
            Ok(from_object(pass.send(write, Line::of(&call))?.map_err(retried_or_thrown)?.object))
        })
    }

    /// Merges `changes` into an object, and returns it as stored: maps merge, lists are replaced and `()` removes a
    /// field. If someone else has changed the object since it was read, the pass starts over. Options: `subresource`,
    /// and for `"scale"` the `apiVersion` and `kind` of what is scaled.
    #[rhai_fn(return_raw, volatile, name = "patch")]
    pub fn patch_with(
        call: NativeCallContext,
        object: Dynamic,
        changes: Dynamic,
        options: Dynamic,
    ) -> ScriptResult<Dynamic> {
        let known = [("subresource", Type::Text), ("apiVersion", Type::Text), ("kind", Type::Text)];
        let options = options::read(&options, &known, "patch")?;
        let (object, changes) = (to_map(&object)?, to_map(&changes)?);
        pass::with(|pass| pass.patch(&object, changes, &options, Line::of(&call)).map(from_object))
    }

    #[rhai_fn(return_raw, volatile)]
    pub fn patch(call: NativeCallContext, object: Dynamic, changes: Dynamic) -> ScriptResult<Dynamic> {
        patch_with(call, object, changes, Dynamic::UNIT)
    }

    /// Deletes this object and no later namesake. One that is gone already is no error. Options: `grace` in seconds;
    /// `propagation`, which is `"Background"` unless given as `"Foreground"` or `"Orphan"`; and `unchanged: true` to
    /// delete only the version that was read.
    #[rhai_fn(return_raw, volatile, name = "delete")]
    pub fn delete_with(call: NativeCallContext, object: Dynamic, options: Dynamic) -> ScriptResult<()> {
        let known = [("grace", Type::Seconds), ("propagation", Type::Text), ("unchanged", Type::Flag)];
        let (object, options) = (to_map(&object)?, options::read(&options, &known, "delete")?);
        pass::with(|pass| pass.delete_if_meant(&object, &options, Op::Delete, Line::of(&call)))
    }

    #[rhai_fn(return_raw, volatile)]
    pub fn delete(call: NativeCallContext, object: Dynamic) -> ScriptResult<()> {
        delete_with(call, object, Dynamic::UNIT)
    }

    /// Puts a Pod on the Node of this name, as a scheduler does. If it has got one meanwhile, the pass starts over.
    #[rhai_fn(return_raw, volatile)]
    pub fn bind(call: NativeCallContext, pod: Dynamic, node: &str) -> ScriptResult<()> {
        let pod = to_map(&pod)?;
        let obstacle = match &pod["spec"] {
            _ if pod["kind"] != "Pod" => Some("it is no Pod"),
            spec if !spec["nodeName"].is_empty() => Some("it has a Node already"),
            spec if !spec["schedulingGates"].is_empty() => Some("it has scheduling gates"),
            _ => (!pod["metadata"]["deletionTimestamp"].is_null()).then_some("it is being deleted"),
        };
        if let Some(why) = obstacle {
            return Err(format!("{} can't be bound, since {why}", pod["metadata"]["name"]).into());
        }
        pass::with(|pass| {
            let op = Op::Bind { node: node.into(), uid: pod["metadata"]["uid"].as_text().cloned(), annotations: None };
            let write = pass.write_to(&pod, &Map::new(), op)?;
            pass.send(write, Line::of(&call))?.map(drop).map_err(retried_or_thrown)
        })
    }

    /// Deletes a Pod if its disruption budget allows, and throws otherwise.
    #[rhai_fn(return_raw, volatile)]
    pub fn evict(call: NativeCallContext, pod: Dynamic) -> ScriptResult<()> {
        let pod = to_map(&pod)?;
        pass::with(|pass| pass.delete_if_meant(&pod, &Map::new(), Op::Evict, Line::of(&call)))
    }
}
