//! Calls that reach the store: which kinds they are for, what they need, and what they return.

use std::sync::Arc;

use super::calls::Call;
use super::flow::Flow;
use super::part::Part;
use super::shape::{Shape, Sort};
use super::sites::{Doubt, Evidence, Slip};
use super::syntax::Spot;
use crate::kinds::{Kind, Registry};
use crate::object::nearest;
use crate::script::host::{LIST_OPTIONS, LOOKUP_OPTIONS};
use crate::script::needs::{Act, Need};
use crate::script::options::Type;
use crate::script::requests;

/// The fields that say what an object is.
pub fn naming(kind: Shape, api_version: Shape) -> Shape {
    Shape::record([("kind", kind), ("apiVersion", api_version)])
}

impl Flow<'_> {
    /// The call's result, if it is one that reaches the store.
    pub fn store_call(&mut self, call: &Call) -> Option<Shape> {
        let (first, second, own) = (call.argument(0), call.argument(1), self.subject.clone());
        let gives = |object: &Shape, field: &str| object.field("metadata").fields.contains_key(field);
        let mut acts = Vec::new();
        let result = match call.name {
            // Lists have a `count` of their own.
            "count" if call.is_method || first.is(Sort::List) => return None,
            "list" | "children" | "count" | "count_children" => {
                let found = self.read_from_store(&first, &second, LIST_OPTIONS);
                acts.push((Act::Read, found.clone()));
                if call.name.starts_with("count") { Shape::of(Sort::Number) } else { Shape::list(found) }
            }
            "each" | "each_child" if !call.is_method => {
                let filter = if call.arguments.len() == 3 { second } else { Shape::default() };
                let found = self.read_from_store(&first, &filter, LIST_OPTIONS);
                acts.push((Act::Read, found.clone()));
                Shape::list(self.apply(call.arguments.last()?, &Shape::default(), &[found]))
            }
            "lookup" => {
                let found = self.read_from_store(&first, &call.argument(2), LOOKUP_OPTIONS);
                acts.push((Act::Read, found.clone()));
                found
            }
            "gather" => {
                let found = self.read_from_store(&first, &call.argument(2), LIST_OPTIONS);
                self.check_paths(&found, &Shape::list(second.clone()).with(&second));
                acts.push((Act::Read, found));
                Shape::unknown()
            }
            "resolve" => {
                let found = self.stored(&first);
                self.check_paths(&found, &second.field("wake"));
                acts.push((Act::Read, first));
                found
            }
            "ensure" | "create" => {
                let stored = self.stored(&first);
                self.check_write(&first.clone().with(&second.field("once")), &stored);
                if call.name == "ensure" {
                    acts.extend([(Act::Ensure, first.clone()), (Act::Own, own.clone())]);
                    acts.extend(gives(&first, "namespace").then_some((Act::Reach, own)));
                } else {
                    acts.push((Act::Create, first.clone()));
                    acts.extend(gives(&first, "ownerReferences").then_some((Act::Own, own)));
                }
                stored
            }
            "patch" => {
                let options = call.argument(2);
                let target = if options.fields.contains_key("kind") { &options } else { &first };
                let (stored, parts) = (self.stored(target), options.field("subresource"));
                let mut stored = as_subresource(stored, &parts);
                stored.parts.extend(first.parts.get(&Part::scale()).cloned());
                self.check_write(&second, &stored);
                let named: Vec<&str> = parts.whole_texts().map(|(part, _)| part).collect();
                let named = if named.is_empty() { vec![""] } else { named };
                acts.extend(named.into_iter().map(|part| (Act::Patch(part.into()), target.clone())));
                acts.extend(gives(&second, "ownerReferences").then_some((Act::Own, own)));
                stored
            }
            "requests" if call.arguments.is_empty() => {
                Shape::list(self.stored(&named(requests::KIND, requests::API_VERSION)))
            }
            "troubles" if call.arguments.is_empty() => {
                let fields = ["apiVersion", "kind", "namespace", "name", "uid", "owner", "status", "message"];
                Shape::list(Shape::record(fields.map(|name| (name, Shape::of(Sort::Text)))))
            }
            "remember" if call.arguments.len() == 1 => {
                self.remembered.join(&first);
                return None;
            }
            "recall" if call.arguments.is_empty() => return Some(self.recalled.clone()?.with(&Shape::of(Sort::Unit))),
            // Only tests have these two.
            "apply" if self.script.is_none() => self.stored(&first).with(&Shape::unknown()),
            "events" if self.script.is_none() => Shape::list(self.stored(&named("Event", "v1"))),
            name => {
                acts.push(match name {
                    "delete" => (Act::Delete, first),
                    "evict" => (Act::Evict, named("Pod", "v1")),
                    "bind" if call.arguments.len() == 2 => (Act::Bind, named("Pod", "v1")),
                    "prune" => (Act::Prune, own),
                    "set_condition" | "remove_condition" => (Act::SetStatus, own),
                    "set_status" => {
                        self.check_write(&first, &own.field("status"));
                        (Act::SetStatus, own)
                    }
                    _ => return None,
                });
                Shape::of(Sort::Unit)
            }
        };
        for (act, object) in acts {
            if self.is_in_rule && act != Act::Read {
                self.refuse_in_rule(call);
            }
            self.add_need(act, &object, call.spot);
        }
        Some(result)
    }

    pub fn refuse_in_rule(&mut self, call: &Call) {
        let slip = Slip::new(Evidence::Certain, "a rule can only read");
        self.sites.slip(call.spot, call.name, slip.remedy("to act on an object, write a controller with `reconcile`"));
    }

    pub fn add_need(&mut self, act: Act, object: &Shape, spot: Spot) {
        let (kind, versions) = (object.field("kind"), object.field("apiVersion"));
        let api_versions: Vec<String> = versions.whole_texts().map(|(version, _)| version.into()).collect();
        // With no shape at all, the object is `()` here, and the call is not reached.
        let is_unknown = kind.has_unknown_text() || kind.texts.is_empty() && !object.is_unset();
        let place = self.program.files[spot.file].unit.at(None, spot.at, "");
        for kind in kind.whole_texts().map(|(kind, _)| Some(kind.into())).chain(is_unknown.then_some(None)) {
            let need = Need { act: act.clone(), kind, api_versions: api_versions.clone(), place: place.clone() };
            if !self.needs.contains(&need) {
                self.needs.push(need);
            }
        }
    }

    /// One of the objects that a read finds.
    fn read_from_store(&mut self, kind: &Shape, options: &Shape, known: &[(&str, Type)]) -> Shape {
        let found = self.stored(&naming(kind.clone(), options.field("apiVersion")));
        let names = || known.iter().map(|(name, _)| *name);
        for (name, spot) in options.fields.iter().filter_map(|(name, field)| Some((name, field.spot?))) {
            self.offer(spot, name, &names().map(|name| Shape::entry(name, None, Shape::unknown())).collect());
            if names().any(|known| known == &**name) {
                self.sites.doubt(spot, name, Doubt::Fits);
            } else if options.others.is_none() {
                let slip = Slip::new(Evidence::Certain, format!("there is no option `{name}`"));
                let all = names().collect::<Vec<_>>().join(", ");
                self.sites.slip(spot, name, slip.meant(nearest(name, names())).remedy(format!("it takes {all}")));
            }
        }
        self.check_filter(&found, &options.field("fields"));
        self.check_paths(&found, &options.field("wake"));
        as_subresource(found, &options.field("subresource"))
    }

    /// An object from the store, of the kinds that `named` gives in its `kind` and `apiVersion`.
    pub fn stored(&mut self, named: &Shape) -> Shape {
        let (names, versions) = (named.field("kind"), named.field("apiVersion"));
        let mut is_known = !names.has_unknown_text() && !names.texts.is_empty();
        let mut object = naming(names.clone(), versions.clone());
        for (name, spot) in names.whole_texts() {
            let found = self.kinds.map(|kinds| self.kinds_named(kinds, name, &versions)).unwrap_or_default();
            is_known &= !found.is_empty();
            match self.kinds.zip(spot).filter(|_| name != "*") {
                Some((kinds, spot)) if found.is_empty() => {
                    let is_alone = names.texts.len() == 1 && !names.is_unknown && self.script.is_some();
                    let slip = unknown_kind(kinds, name, &versions);
                    if is_alone || slip.evidence == Evidence::Certain {
                        self.sites.slip(spot, name, slip);
                    }
                }
                Some((_, spot)) => self.sites.doubt(spot, name, Doubt::Fits),
                None => {}
            }
            object.parts.extend(found.iter().map(|kind| Part::object(kind)));
        }
        object.parts.extend((!is_known).then(Part::any_object));
        object
    }

    fn kinds_named(&self, kinds: &Registry, name: &str, versions: &Shape) -> Vec<Arc<Kind>> {
        if versions.has_unknown_text() {
            let all = kinds.served().into_iter().filter(|kind| kind.name == name);
            return all.chain(kinds.named(name)).collect();
        }
        if !versions.texts.is_empty() {
            return versions.whole_texts().filter_map(|(version, _)| kinds.find(version, name)).collect();
        }
        // A script's own kind wins over a namesake in another group.
        let own = self.script.and_then(|(controls, _)| {
            kinds.find(&controls.api_version, name).filter(|own| own.is_custom && Some(own.id) == controls.kind)
        });
        own.or_else(|| kinds.named(name)).into_iter().collect()
    }
}

pub fn named(kind: &str, api_version: &str) -> Shape {
    naming(Shape::text(kind, None), Shape::text(api_version, None))
}

/// What a read or a write of these subresources sees of an object.
fn as_subresource(mut object: Shape, subresource: &Shape) -> Shape {
    let may_be_scale = subresource.has_unknown_text() || subresource.texts.contains_key("scale");
    if may_be_scale && subresource.texts.len() == 1 && !subresource.has_unknown_text() {
        object.parts.clear();
    }
    object.parts.extend(may_be_scale.then(Part::scale));
    object
}

/// A definition may come from elsewhere, so only a name that is all but a known one is certainly wrong.
fn unknown_kind(kinds: &Registry, name: &str, versions: &Shape) -> Slip {
    let (known, version) = (kinds.served(), versions.whole_texts().next().map(|(version, _)| version));
    let group = version.map(|version| version.rsplit_once('/').map_or("", |(group, _)| group));
    let group = group.or(name.split_once('.').map(|(_, group)| group));
    let is_foreign = group.is_some_and(|group| group.contains('.') && known.iter().all(|kind| kind.group() != group));
    let short = name.split('.').next().unwrap_or(name);
    let meant = nearest(short, known.iter().map(|kind| kind.name.as_str())).and_then(|meant| kinds.named(meant));
    let message = format!("there is no kind `{name}`{}", version.map(|it| format!(" in `{it}`")).unwrap_or_default());
    let is_close = |meant: &Arc<Kind>| {
        let [typed, name] = [short, &meant.name].map(str::to_lowercase);
        strsim::damerau_levenshtein(&typed, &name) <= 1 || meant.plural == typed.as_str()
    };
    match meant.filter(|_| !is_foreign) {
        Some(meant) if meant.name == short => {
            Slip::new(Evidence::Certain, message).remedy(format!("it is in `{}`", meant.api_version))
        }
        Some(meant) => {
            let evidence = if is_close(&meant) { Evidence::Certain } else { Evidence::Likely };
            Slip::new(evidence, message).meant(Some(&meant.name))
        }
        None => Slip::new(Evidence::Likely, message).remedy("the pass fails until a script or a manifest defines it"),
    }
}
