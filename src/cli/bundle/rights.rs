//! From what scripts may do to the RBAC rules that allow it, and no more.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::daemon::{Choice, SCHEDULER};
use crate::kinds::Registry;
use crate::object::{Diagnostic, KindId, Map};
use crate::rules::webhook;
use crate::script::needs::{Act, Need};
use crate::script::{Script, plural_of};

const ANY: &str = "*";
const READ: &[&str] = &["get", "list", "watch"];

/// A kind as RBAC sees it.
#[derive(Clone)]
struct Resource {
    group: String,
    plural: String,
    is_namespaced: bool,
    has_status: bool,
    is_custom: bool,
}

impl Resource {
    fn built_in(group: &str, plural: &str, is_namespaced: bool) -> Self {
        Self { group: group.into(), plural: plural.into(), is_namespaced, has_status: true, is_custom: false }
    }

    fn of(need: &Need, kinds: &Registry) -> Option<Self> {
        let name = need.kind.as_deref()?;
        if name == ANY {
            return Some(Self::built_in(ANY, ANY, false));
        }
        if let Some(kind) = need.resolve(kinds) {
            let plain = Self::built_in(kind.group(), &kind.plural, kind.namespaced);
            return Some(Self { has_status: kind.has_status, is_custom: kind.is_custom, ..plain });
        }
        // A kind that only the cluster knows, so its plural and scope are guessed.
        let (name, group) = match (name.split_once('.'), &need.api_versions[..]) {
            (Some(qualified), _) => qualified,
            (None, [version]) => (name, version.split_once('/')?.0),
            _ => return None,
        };
        Some(Self { is_custom: true, ..Self::built_in(group, &plural_of(name), true) })
    }
}

#[derive(Default)]
pub struct Rights {
    /// By whether the resource is in namespaces, its group and its name.
    verbs: BTreeMap<(bool, String, String), BTreeSet<&'static str>>,
    /// The definitions to read, which hold the schemas of the custom kinds in use.
    definitions: BTreeSet<String>,
}

impl Rights {
    fn grant(&mut self, on: &Resource, subresource: &str, verbs: &[&'static str]) {
        let is_whole = subresource.is_empty() || on.plural == ANY;
        let name = if is_whole { on.plural.clone() } else { format!("{}/{subresource}", on.plural) };
        self.verbs.entry((on.is_namespaced, on.group.clone(), name)).or_default().extend(verbs);
        self.definitions.extend(on.is_custom.then(|| format!("{}.{}", on.plural, on.group)));
    }

    fn has_for_every_kind(&self, verb: &str) -> bool {
        self.verbs.get(&(false, ANY.into(), ANY.into())).is_some_and(|verbs| verbs.contains(verb))
    }

    /// The rules for the resources that pass `wanted`, which is told whether they are in namespaces.
    pub fn rules(&self, wanted: impl Fn(bool) -> bool) -> Vec<Map> {
        let mut merged = BTreeMap::<_, BTreeSet<&str>>::new();
        for ((_, group, name), verbs) in self.verbs.iter().filter(|((is_namespaced, ..), _)| wanted(*is_namespaced)) {
            let verbs = verbs.iter().copied().filter(|verb| name == ANY || !self.has_for_every_kind(verb));
            merged.entry((group, Vec::from_iter(verbs))).or_default().insert(name);
        }
        let rules = merged.into_iter().filter(|((_, verbs), _)| !verbs.is_empty());
        let rules = rules.map(
            |((group, verbs), names)| map! { "apiGroups": [group], "resources": Vec::from_iter(names), "verbs": verbs },
        );
        let definitions = (wanted(false) && !self.definitions.is_empty()).then(|| {
            let names = Vec::from_iter(&self.definitions);
            map! { "apiGroups": ["apiextensions.k8s.io"], "resources": ["customresourcedefinitions"], "resourceNames": names, "verbs": ["get"] }
        });
        rules.chain(definitions).collect()
    }

    /// Every write comes with `get`, by which a conflict or a lost reply is cleared up.
    fn allow(&mut self, script: &Script, act: &Act, on: &Resource) {
        let does = |act| script.needs().iter().any(|need| need.act == act);
        let status = if on.has_status { "status" } else { "" };
        match act {
            Act::Read if on.group == "metrics.k8s.io" => self.grant(on, "", &["list"]),
            Act::Read => self.grant(on, "", READ),
            Act::Ensure => {
                self.grant(on, "", &[READ, &["create", "patch"]].concat());
                if does(Act::Prune) || does(Act::Reach) {
                    self.grant(on, "", &["delete"]);
                }
            }
            Act::Create => self.grant(on, "", &["create", "get"]),
            Act::Patch(part) => {
                self.grant(
                    on,
                    if part == "status" { status } else { part },
                    &[if part == "finalize" { "update" } else { "patch" }],
                );
                self.grant(on, "", &["get"]);
            }
            Act::Delete => self.grant(on, "", &["delete", "get"]),
            Act::Evict => {
                self.grant(on, "eviction", &["create"]);
                self.grant(on, "", &["get"]);
            }
            Act::Bind => self.grant(on, "binding", &["create"]),
            Act::SetStatus => self.grant(on, status, &["update"]),
            // Some clusters ask for this before they let a child hold up its owner's deletion.
            Act::Own => self.grant(on, "finalizers", &["update"]),
            // An owner with children in other namespaces gets a finalizer, which takes an update.
            Act::Reach if on.is_namespaced || on.plural == ANY => self.grant(on, "", &["update"]),
            Act::Reach | Act::Prune => {}
        }
    }

    /// What the host does for every script: Events, the condition that shows a failure, and the finalizer.
    fn allow_hosting(&mut self, script: &Script, own: &Resource) {
        self.grant(&Resource::built_in("", "events", own.is_namespaced), "", &["create", "patch"]);
        if own.is_custom && own.has_status {
            self.grant(own, "status", &["update"]);
        }
        if script.has_finalize || script.controls.migrates || !script.names.former().is_empty() {
            self.grant(own, "", &["update"]);
        }
    }

    /// What the host reads for a rule: the object behind a scale or an eviction, all of them for an audit, and whatever
    /// decides where the rule runs.
    fn allow_ruling(&mut self, script: &Script, kinds: &Registry) {
        for it in webhook::Resource::all_for(script, kinds).concat() {
            self.grant(&Resource::built_in(&it.group, &it.plural, it.is_namespaced), "", &["get", "list"]);
        }
        let Some(rules) = &script.controls.rules else { return };
        let labelled = (!rules.namespaces.is_empty()).then_some("Namespace");
        for kind in labelled.into_iter().chain(rules.only_with.as_deref()).filter_map(|name| kinds.named(name)) {
            self.grant(&Resource::built_in(kind.group(), &kind.plural, kind.namespaced), "", READ);
        }
    }

    fn allow_scheduling(&mut self) {
        let core =
            |plural| Resource::built_in("", plural, ["pods", "persistentvolumeclaims", "events"].contains(&plural));
        for plural in ["pods", "nodes", "namespaces", "persistentvolumes", "persistentvolumeclaims"] {
            self.grant(&core(plural), "", READ);
        }
        self.grant(&Resource::built_in("storage.k8s.io", "storageclasses", false), "", READ);
        self.grant(&Resource::built_in("policy", "poddisruptionbudgets", true), "", READ);
        self.grant(&core("pods"), "", &["delete"]);
        self.grant(&core("pods"), "binding", &["create"]);
        self.grant(&core("pods"), "status", &["update"]);
        self.grant(&core("persistentvolumes"), "", &["update"]);
        self.grant(&core("persistentvolumeclaims"), "", &["update"]);
        self.grant(&core("events"), "", &["create", "patch"]);
    }
}

/// With each call whose kind is not clear, and that therefore gets no right.
pub fn needed(scripts: &[Arc<Script>], choice: &Choice, kinds: &Registry) -> (Rights, Vec<Diagnostic>) {
    let (mut rights, mut unclear) = (Rights::default(), Vec::new());
    kinds.serve_computed(KindId::POD_METRICS);
    kinds.serve_computed(KindId::NODE_METRICS);
    for script in scripts {
        rights.allow_ruling(script, kinds);
        let reads = script.rule_needs().into_iter().filter(|need| need.act == Act::Read);
        for (index, need) in script.needs().iter().cloned().chain(reads).enumerate() {
            let Some(resource) = Resource::of(&need, kinds) else {
                unclear.push(need);
                continue;
            };
            rights.allow(script, &need.act, &resource);
            // The first need is to read its own kind.
            if index == 0 && script.has_reconcile {
                rights.allow_hosting(script, &resource);
            }
        }
    }
    if choice.includes_built_in(SCHEDULER) {
        rights.allow_scheduling();
    }
    let doubt = |need: &Need| {
        let verb = match need.act {
            Act::Read => "list",
            Act::Patch(_) => "patch",
            Act::Delete => "delete",
            _ => "create",
        };
        let message = match &need.kind {
            Some(kind) => format!(
                "there is no right to {verb} {kind:?}, since its group is not known; write it as `{kind}.GROUP`"
            ),
            None => format!(
                "there is no right to {verb} here, since the kind is only known as the script runs; grant it yourself"
            ),
        };
        (!rights.has_for_every_kind(verb)).then(|| Diagnostic { message, ..need.place.clone() })
    };
    let mut doubts: Vec<_> = unclear.iter().filter_map(doubt).collect();
    doubts.dedup();
    (rights, doubts)
}
