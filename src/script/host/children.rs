//! Objects that belong to the subject: reading them, keeping them as wanted, and removing those no longer wanted.

use std::sync::Arc;

use rhai::Array;
use rhai::plugin::*;

use super::reads::LIST_OPTIONS;
use super::writes::{retried_or_thrown, thrown};
use crate::kinds::{Kind, fold_string_data};
use crate::object::ownership::{Ownership, applied_by};
use crate::object::patch::Patch;
use crate::object::{KindId, Map, OWNER_LABEL, Object, Selector, Str, Value, hash_of, patch};
use crate::script::options::{self, Type, Wake};
use crate::script::pass::{self, Pass, Subject};
use crate::script::value::{ScriptResult, from_object, to_map};
use crate::script::write_log::Line;
use crate::store::{Op, Query, Reason, Refusal, Write};

impl Subject {
    pub(super) fn owns(&self, object: &Object) -> bool {
        let uid = &self.object.metadata()["uid"];
        object.controller().is_some_and(|owner| owner["uid"] == *uid) || object.labels()[OWNER_LABEL] == *uid
    }

    fn narrow_to_children(&self, filter: &mut Map) -> ScriptResult<()> {
        let uid = &self.object.metadata()["uid"];
        if filter.get("owner").is_some_and(|owner| owner != uid) {
            return Err(
                "these are always the children of the controller's object; for another `owner`, use `list`".into()
            );
        }
        filter.set("owner", uid);
        Ok(())
    }

    fn has_cross_namespace_children(&self) -> bool {
        self.controller.names().holds_for_children(&self.latest)
    }

    fn cross_namespace_children(&self) -> Selector {
        Selector::from_labels(&value!({ OWNER_LABEL: self.object.uid() }))
    }
}

/// `()` stands for a field that is left out.
fn without_nulls(value: &Value) -> Value {
    match value {
        Value::Map(map) if any_null(value) => map
            .iter()
            .filter(|(_, value)| !value.is_null())
            .map(|(key, value)| (key, without_nulls(value)))
            .collect::<Map>()
            .into(),
        Value::List(items) if any_null(value) => {
            items.iter().filter(|item| !item.is_null()).map(without_nulls).collect()
        }
        _ => value.clone(),
    }
}

fn any_null(value: &Value) -> bool {
    value.is_null() || value.items().iter().any(any_null) || value.entries().iter().any(|(_, value)| any_null(value))
}

/// The values that `held` has at the leaves of `shape`.
fn kept(shape: &Map, held: &Map) -> Map {
    let keep = |(key, wanted): &(Str, Value)| match (wanted, held.get(key)?) {
        (Value::Map(shape), Value::Map(held)) => Some((key.clone(), kept(shape, held).into())),
        (_, held) => Some((key.clone(), held.clone())),
    };
    Map::from_entries(shape.iter().filter_map(keep).collect())
}

fn fingerprint(kind: &Kind, config: &Map, stored: &Object) -> u64 {
    hash_of((kind.revision, config.entries(), &stored.metadata()["resourceVersion"]))
}

impl Pass {
    /// These find every child, and also what only has the subject as an owner that is not its controller.
    pub(super) fn queries_for_children(&self, kind: &str, filter: &Map) -> ScriptResult<Vec<(Arc<Kind>, Query)>> {
        let (subject, mut filter) = (self.subject()?, filter.clone());
        subject.narrow_to_children(&mut filter)?;
        let mut queries = self.queries(kind, &filter)?;
        if subject.has_cross_namespace_children() {
            filter.remove("owner");
            filter.set_default("namespace", "*");
            for (kind, mut query) in self.queries(kind, &filter)? {
                query.labels.0.extend(subject.cross_namespace_children().0);
                queries.push((kind, query));
            }
        }
        Ok(queries)
    }

    fn children(&mut self, kind: &str, filter: &Map) -> ScriptResult<Vec<Object>> {
        let mut found = self.read_all(&self.queries_for_children(kind, filter)?, filter)?;
        let subject = self.subject()?;
        found.retain(|child| subject.owns(child));
        Ok(found)
    }

    fn count_children(&mut self, kind: &str, mut filter: Map) -> ScriptResult<usize> {
        let subject = self.subject()?;
        if subject.has_cross_namespace_children() {
            return Ok(self.children(kind, &filter)?.len());
        }
        let uid = subject.object.uid();
        subject.narrow_to_children(&mut filter)?;
        // This would turn anything else into a map.
        options::filter(&filter["fields"])?;
        filter.child("fields").set(format!("metadata.ownerReferences[uid={uid}].controller"), true);
        self.count(kind, &filter)
    }

    fn ensure(&mut self, child: Map, once: Option<&Map>, line: Option<Line>) -> ScriptResult<Object> {
        let mut config = without_nulls(&child.into()).map_mut().clone();
        let mut write = self.write_to(&config, &Map::new(), Op::Create(Map::new()))?;
        if write.key.name.is_empty() {
            return Err("`ensure` needs a `metadata.name`; for a generated name, use `create`".into());
        }
        let (kind, key) = (write.kind.clone(), write.key.clone());
        self.wanted_children.insert(key.clone());
        let held = self.read(&kind, &Query::one(&key), Some(&Wake::Always), false)?.pop();
        let mut once = once.cloned();
        if kind.is_custom {
            // The defaults inside a list change only when the list is written again.
            self.subscribe(&Query::one(&kind.definition_key()), &Wake::Always);
        } else if kind.id == KindId::SECRET {
            once.iter_mut().chain([&mut config]).for_each(fold_string_data);
        }
        let subject = self.subject()?;
        // What is being deleted gets no new children, or a deletion that waits for them would never end.
        if subject.latest.is_terminating() {
            return Ok(held.unwrap_or(Object(config)));
        }
        if held.as_ref().is_some_and(|held| !subject.owns(held)) {
            let message =
                format!("{key} exists and doesn't belong to {}; delete it, or choose another name", subject.key);
            return Err(thrown(&Refusal::new(Reason::AlreadyExists, message)));
        }
        config = match (&once, &held) {
            (Some(once), Some(held)) => patch::merge(&config, &kept(once, held)),
            (Some(once), None) => patch::merge(&config, once),
            (None, _) => config,
        };
        self.mark_as_child(&mut config, &key.namespace)?;
        config.set("apiVersion", &kind.api_version);
        if let Some(held) = &held {
            self.inherit_fields(&write, held)?;
        }
        if let Some(held) =
            held.filter(|held| self.memory.ensured.get(&key) == Some(&fingerprint(&kind, &config, held)))
        {
            return Ok(held);
        }
        write.op = Op::Apply { config: config.clone(), force: true };
        let stored = self.send(write, line)?.map_err(retried_or_thrown)?.object;
        self.memory.ensured.insert(key, fingerprint(&kind, &config, &stored));
        Ok(stored)
    }

    /// Takes over what the controller has applied to a child under a former name, so that it can take that away again.
    fn inherit_fields(&mut self, write: &Write, child: &Object) -> ScriptResult<()> {
        let former = self.subject()?.controller.names().former();
        if !former.iter().any(|name| applied_by(child, name)) {
            return Ok(());
        }
        let mut ownership = Ownership::of(child);
        former.iter().for_each(|name| ownership.rename_applier(name, &self.writer));
        let record =
            map! { "managedFields": ownership.to_value(), "resourceVersion": &child.metadata()["resourceVersion"] };
        let op = Op::Patch(Patch::Merge(map! { "metadata": record }));
        self.send(Write { op, ..write.clone() }, None)?.map(drop).map_err(retried_or_thrown)
    }

    fn mark_as_child(&mut self, child: &mut Map, namespace: &str) -> ScriptResult<()> {
        let subject = self.subject()?;
        let (owner, metadata) = (&subject.object, child.child("metadata"));
        if subject.kind.namespaced && subject.key.namespace != namespace {
            metadata.child("labels").set(OWNER_LABEL, owner.uid());
            let finalizer = subject.controller.names().children_finalizers[0].clone();
            return self.swap_finalizers(&[], Some(&finalizer)).map(drop);
        }
        let references = metadata.entry("ownerReferences").list_mut();
        references.retain(|reference| reference["uid"] != owner.uid());
        references.push(value!({
            "apiVersion": &owner["apiVersion"],
            "blockOwnerDeletion": true,
            "controller": true,
            "kind": &owner["kind"],
            "name": &owner.metadata()["name"],
            "uid": &owner.metadata()["uid"],
        }));
        Ok(())
    }

    /// The kinds that may hold a child. A cluster has too many to follow, so there it is those that the script ensures.
    fn child_kinds(&self) -> ScriptResult<Vec<KindId>> {
        if self.store.is_remote() {
            for kind in self.subject()?.controller.ensured_kinds(self.store.kinds()) {
                match kind {
                    Some(kind) => self.store.follow(kind).map_err(|refusal| thrown(&refusal))?,
                    None => self.store.follow_all(),
                }
            }
        }
        Ok(self.store.kinds_in_use())
    }

    fn delete_ensured(&mut self, near: bool, line: Option<Line>) -> ScriptResult<()> {
        let subject = self.subject()?;
        let mut unwanted = Vec::new();
        for kind in self.child_kinds()? {
            let near = near.then(|| Query::all(kind).owned_by(subject.object.metadata()["uid"].text()));
            let distant = subject
                .has_cross_namespace_children()
                .then(|| Query { labels: subject.cross_namespace_children(), ..Query::all(kind) });
            let found = near.iter().chain(&distant).flat_map(|query| self.store.list(query));
            let is_ensured = |child: &Object| subject.controller.names().writers.iter().any(|it| applied_by(child, it));
            let is_ours = |child: &Object| subject.owns(child) && is_ensured(child) && !child.is_terminating();
            unwanted.extend(found.filter(|child| !self.wanted_children.contains(&child.key(kind)) && is_ours(child)));
        }
        unwanted.iter().try_for_each(|child| self.delete(child, &Map::new(), Op::Delete, line.clone()))?;
        let wanted_children = &self.wanted_children;
        self.memory.ensured.retain(|key, _| wanted_children.contains(key));
        Ok(())
    }
}

/// Deletes all that the controller has ensured for its object. Without `near`, only those in other namespaces, which the
/// garbage collector can't tell for children.
pub fn delete_children(pass: &mut Pass, near: bool) -> ScriptResult<()> {
    pass.wanted_children.clear();
    pass.delete_ensured(near, None)
}

#[export_module]
pub mod functions {
    /// The objects of a kind that the controller's object controls. The filter is as for `list`.
    #[rhai_fn(return_raw, volatile, name = "children")]
    pub fn children_with(kind: &str, filter: Dynamic) -> ScriptResult<Array> {
        let filter = options::read(&filter, LIST_OPTIONS, "a filter")?;
        pass::repeatable(|pass| Ok(pass.children(kind, &filter)?.into_iter().map(from_object).collect()))
    }

    #[rhai_fn(return_raw, volatile)]
    pub fn children(kind: &str) -> ScriptResult<Array> {
        children_with(kind, Dynamic::UNIT)
    }

    /// How many objects `children` would give. Only their coming and going wakes the pass.
    #[rhai_fn(return_raw, volatile, name = "count_children")]
    pub fn count_children_with(kind: &str, filter: Dynamic) -> ScriptResult<i64> {
        let filter = options::read(&filter, LIST_OPTIONS, "a filter")?;
        pass::repeatable(|pass| Ok(pass.count_children(kind, filter)? as i64))
    }

    #[rhai_fn(return_raw, volatile)]
    pub fn count_children(kind: &str) -> ScriptResult<i64> {
        count_children_with(kind, Dynamic::UNIT)
    }

    /// Creates or updates a child, in any namespace, and returns it as stored. A field that was given before and is
    /// left out now goes, and others' fields stay. Throws if the name belongs to an object that is not this one's child.
    /// Writes nothing once the owner is being deleted. The fields under the option `once` are written only when the
    /// child is created: `#{ once: #{ stringData: #{ password: random_secret(24) } } }`.
    #[rhai_fn(return_raw, volatile, name = "ensure")]
    pub fn ensure_with(call: NativeCallContext, child: Dynamic, options: Dynamic) -> ScriptResult<Dynamic> {
        let (child, options) = (to_map(&child)?, options::read(&options, &[("once", Type::Map)], "ensure")?);
        pass::repeatable(|pass| pass.ensure(child, options["once"].as_map(), Line::of(&call)).map(from_object))
    }

    #[rhai_fn(return_raw, volatile)]
    pub fn ensure(call: NativeCallContext, child: Dynamic) -> ScriptResult<Dynamic> {
        ensure_with(call, child, Dynamic::UNIT)
    }

    /// Deletes the children that this controller has ensured at some time, but has not tried to in this pass.
    #[rhai_fn(return_raw, volatile)]
    pub fn prune(call: NativeCallContext) -> ScriptResult<()> {
        pass::with(|pass| {
            if pass.subject()?.latest.is_terminating() { Ok(()) } else { pass.delete_ensured(true, Line::of(&call)) }
        })
    }
}
