//! What a script may do to which kinds, worked out from its text. On a cluster that decides its rights, and which kinds
//! `prune` looks through.

mod flow;
mod shape;
mod syntax;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use self::flow::{Call, Flow};
use self::shape::Shape;
use super::compile::Unit;
use super::controls::Controls;
use super::error::located;
use crate::kinds::{Kind, Registry};
use crate::object::Diagnostic;

#[derive(Clone, PartialEq, Eq, Debug)]
pub enum Act {
    Read,
    Ensure,
    Create,
    /// With the subresource, or "".
    Patch(String),
    Delete,
    Evict,
    /// The rest are about the controller's own object.
    SetStatus,
    /// It names the object as another's owner.
    Own,
    /// It ensures a child that may be in another namespace.
    Reach,
    Prune,
}

#[derive(Clone, PartialEq, Debug)]
pub struct Need {
    pub act: Act,
    /// As the script spells it, and `None` if it is only known as the script runs.
    pub kind: Option<String>,
    /// Those that may be given with the kind.
    pub api_versions: Vec<String>,
    /// The call, without a message.
    pub place: Diagnostic,
}

impl Need {
    pub fn resolve(&self, kinds: &Registry) -> Option<Arc<Kind>> {
        let name = self.kind.as_deref()?;
        let exact = self.api_versions.iter().find_map(|version| kinds.find(version, name));
        // With one apiVersion given, a namesake in another group is not what is meant.
        exact.or_else(|| kinds.named(name).filter(|_| self.api_versions.len() != 1))
    }
}

/// Of `reconcile` and `finalize`. The first need is to read its own kind.
pub fn of(unit: &Unit, controls: &Controls) -> Vec<Need> {
    let (mut found, whole) = (Found::new(controls), unit.at_controls(String::new()));
    found.add(Act::Read, &found.subject.clone(), &whole);
    if !found.follow(unit, &[("reconcile", 1), ("finalize", 1)]) {
        found.add(Act::Ensure, &Shape::unknown(), &whole);
    }
    found.needs
}

/// Of the functions of a rule, each given with its number of parameters.
pub fn of_rules(unit: &Unit, controls: &Controls, entries: &[(&str, usize)]) -> Vec<Need> {
    let mut found = Found::new(controls);
    found.follow(unit, entries);
    found.needs
}

struct Found {
    needs: Vec<Need>,
    subject: Shape,
}

impl Found {
    fn new(controls: &Controls) -> Self {
        let version = if controls.kind.is_some() { Shape::text(&controls.api_version) } else { Shape::default() };
        let subject = Shape::stored(Shape::text(controls.kind.map_or("*", |kind| kind.name())), version);
        Self { needs: Vec::new(), subject }
    }

    /// Returns whether every call was followed.
    fn follow(&mut self, unit: &Unit, entries: &[(&str, usize)]) -> bool {
        let (bodies, arguments) = (syntax::bodies(unit), [self.subject.clone(), Shape::unknown()]);
        let mut flow = Flow::new(&bodies, |call: &Call| self.note(call));
        for (entry, parameters) in entries {
            flow.enter(unit, entry, &Shape::default(), &arguments[..*parameters]);
        }
        !flow.is_cut_short
    }

    fn add(&mut self, act: Act, object: &Shape, place: &Diagnostic) {
        let (kind, api_versions) = (object.field("kind"), Vec::from_iter(object.field("apiVersion").texts));
        // With no shape at all, the object is `()` here, and the call is not reached.
        let unknown = (kind.is_unknown || (kind.texts.is_empty() && *object != Shape::default())).then_some(None);
        for kind in kind.texts.into_iter().map(Some).chain(unknown) {
            let need = Need { act: act.clone(), kind, api_versions: api_versions.clone(), place: place.clone() };
            if !self.needs.contains(&need) {
                self.needs.push(need);
            }
        }
    }

    /// The call's result, if it is one that reaches the store.
    fn note(&mut self, call: &Call) -> Option<Shape> {
        let argument = |index: usize| call.arguments.get(index).cloned().unwrap_or_default();
        let read = |options: usize| Shape::stored(argument(0), argument(options).field("apiVersion"));
        let (first, own) = (argument(0), self.subject.clone());
        let gives = |object: Shape, field: &str| object.field("metadata").fields.contains_key(field);
        let mut acts = match call.name {
            // Lists have a `count` of their own.
            "count" if call.is_method => return None,
            "list" | "count" | "children" | "count_children" => vec![(Act::Read, read(1))],
            "lookup" | "gather" => vec![(Act::Read, read(2))],
            "resolve" => vec![(Act::Read, first.clone())],
            "ensure" => vec![(Act::Ensure, first.clone()), (Act::Own, own.clone())],
            "create" => vec![(Act::Create, first.clone())],
            "patch" => {
                let options = argument(2);
                let (target, parts) =
                    (if options.fields.contains_key("kind") { &options } else { &first }, options.field("subresource"));
                let main = parts.texts.is_empty().then(String::new);
                parts.texts.into_iter().chain(main).map(|part| (Act::Patch(part), target.clone())).collect()
            }
            "delete" => vec![(Act::Delete, first.clone())],
            "evict" => vec![(Act::Evict, Shape::stored(Shape::text("Pod"), Shape::text("v1")))],
            "set_status" | "set_condition" | "remove_condition" => vec![(Act::SetStatus, own.clone())],
            "prune" => vec![(Act::Prune, own.clone())],
            _ => return None,
        };
        match call.name {
            "ensure" if gives(first.clone(), "namespace") => acts.push((Act::Reach, own)),
            "create" if gives(first, "ownerReferences") => acts.push((Act::Own, own)),
            "patch" if gives(argument(1), "ownerReferences") => acts.push((Act::Own, own)),
            _ => {}
        }
        let place = located(&call.unit.label, Some(&call.unit.text), call.at, "");
        acts.iter().for_each(|(act, object)| self.add(act.clone(), object, &place));
        Some(match &acts[0] {
            _ if ["count", "count_children"].contains(&call.name) => Shape::default(),
            _ if call.name == "gather" => Shape::unknown(),
            (Act::Read | Act::Ensure | Act::Create | Act::Patch(_), object) => {
                Shape::stored(object.field("kind"), object.field("apiVersion"))
            }
            _ => Shape::default(),
        })
    }
}
