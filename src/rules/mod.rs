//! Lets scripts and ValidatingAdmissionPolicies refuse or amend writes. Depends on `script`.
//!
//! `Rules` is the store's `AdmissionHook` on one machine, and answers a cluster's webhooks there. Either way a write
//! becomes a `Review`, and what the rules say of it a `Ruling`.

mod audit;
mod hook;
mod mutation;
mod policy;
mod review;
mod templates;
mod validation;
pub mod webhook;

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::{Mutex, ReentrantMutex, RwLock};

pub use self::audit::Violation;
use self::policy::Policies;
use crate::object::{Diagnostic, Findings, KindId, Str, nearest};
use crate::script::needs::Act;
use crate::script::{KindName, RuleControls, SHADOWED, Script, Sources};
use crate::store::{Query, Store};

/// Not a script, but turned off like one.
pub const POLICIES: &str = "admission-policies";

/// A script that has rules.
struct Rule {
    script: Arc<Script>,
    /// Whether its verdict on one object depends on others that it is for, as when a name must be unique.
    is_serial: bool,
    /// Whether it is a user's, and reads anything.
    reads: bool,
}

impl Rule {
    fn new(script: &Arc<Script>) -> Option<Self> {
        let controls = script.controls.rules.as_ref()?;
        let is_own = |kind: &str| controls.kinds.is_empty() || kind == "*" || controls.covers_name(kind);
        let mut reads = if script.is_built_in() { Vec::new() } else { script.rule_needs() };
        reads.retain(|need| need.act == Act::Read);
        let is_serial = script.controls.serial || reads.iter().any(|need| need.kind.as_deref().is_none_or(is_own));
        Some(Self { script: script.clone(), is_serial, reads: !reads.is_empty() })
    }

    fn controls(&self) -> &RuleControls {
        self.script.controls.rules.as_ref().expect("only a script with rules is made a `Rule`")
    }

    fn has_built_in_name(&self) -> bool {
        self.script.name.ends_with(SHADOWED) || Sources::built_in(&self.script.unit.path).is_some()
    }
}

pub struct Rules {
    /// The users' in order of name, and then the built-in ones, which so see all that the others have added.
    scripts: RwLock<Arc<[Rule]>>,
    /// `None` if they are turned off, or a cluster's own business.
    policies: Option<Policies>,
    /// Held from the verdict of a serial rule until the write is committed.
    turn: ReentrantMutex<()>,
    /// By script, the last mistake that it has made since it was saved.
    mistakes: Mutex<BTreeMap<Str, Diagnostic>>,
    print: Box<dyn Fn(&str) + Send + Sync>,
}

impl Rules {
    /// With no script yet. `print` gets what rules print.
    pub fn new(print: impl Fn(&str) + Send + Sync + 'static) -> Self {
        let (scripts, turn, mistakes) = Default::default();
        Self { scripts, policies: None, turn, mistakes, print: Box::new(print) }
    }

    /// With the policies that `store` holds.
    pub fn with_policies(self, store: &Store) -> Self {
        Self { policies: Some(Policies::follow(store)), ..self }
    }

    /// From now on, each write to `store` comes this way.
    pub fn install(self, store: &Store) -> Arc<Self> {
        let rules = Arc::new(self);
        store.set_admission_hook(rules.clone());
        rules
    }

    /// Puts the rules of these scripts and the store's policies in force, for a store that lasts for one command.
    pub fn enforce(store: &Store, scripts: &[Arc<Script>], print: impl Fn(&str) + Send + Sync + 'static) -> Arc<Self> {
        let rules = Self::new(print).with_policies(store).install(store);
        rules.set_scripts(store, scripts);
        rules
    }

    /// Those without rules are passed over.
    pub fn set_scripts(&self, store: &Store, scripts: &[Arc<Script>]) {
        let (before, mut rules) = (self.current(), Vec::from_iter(scripts.iter().filter_map(Rule::new)));
        rules.sort_by_key(|rule| (rule.has_built_in_name(), rule.script.name.clone()));
        let stays = |old: &&Rule| rules.iter().any(|new| Arc::ptr_eq(&old.script, &new.script));
        let kept: Vec<&Str> = before.iter().filter(stays).map(|old| &old.script.name).collect();
        if kept.len() != before.len() || kept.len() != rules.len() {
            *self.scripts.write() = rules.into();
            self.mistakes.lock().retain(|name, _| kept.contains(&name));
            store.announce_new_rules();
        }
    }

    fn current(&self) -> Arc<[Rule]> {
        self.scripts.read().clone()
    }

    fn note_mistake(&self, rule: &Rule, mistake: Diagnostic) {
        if self.mistakes.lock().insert(rule.script.name.clone(), mistake.clone()).is_none() {
            tracing::warn!("{mistake}");
        }
    }

    /// What has gone wrong in rules as they ran. A `throw` is no mistake.
    pub fn mistakes(&self) -> Vec<Diagnostic> {
        self.mistakes.lock().values().cloned().collect()
    }

    /// The kinds that rules name and that don't exist, as errors where a slip is likely; and their mistakes, as warnings.
    pub fn findings(&self, store: &Store) -> Findings {
        let (known, mut errors, mut warnings) = (store.kinds().stored(), Vec::new(), Vec::new());
        for rule in self.current().iter().filter(|rule| rule.script.controls.definition.is_none()) {
            let required = rule.controls().only_with.as_deref().map(KindName::listed);
            for name in rule.controls().kinds.iter().chain(&required) {
                if known.iter().any(|kind| name.matches(kind.id)) {
                    continue;
                }
                let found = rule
                    .script
                    .at_controls(format!("there is no kind {}, so this rule has no effect on it", name.name));
                let is_foreign = name.group.as_ref().is_some_and(|it| known.iter().all(|kind| *it != kind.group()));
                let meant = nearest(&name.name, known.iter().map(|kind| kind.name.as_str())).filter(|_| !is_foreign);
                match meant.and_then(|meant| store.kinds().named(meant)) {
                    Some(meant) => {
                        errors.push(found.hint(format!("did you mean {} in {}?", meant.name, meant.api_version)))
                    }
                    None => warnings.push(found.note("it takes effect once something defines that kind")),
                }
            }
        }
        Findings { errors, warnings: [warnings, self.mistakes()].concat() }
    }

    /// Whether a verdict may depend on objects besides Namespaces and LimitRanges, and so on the order of writes.
    pub fn depend_on_order(&self) -> bool {
        self.current()
            .iter()
            .any(|rule| rule.reads || rule.controls().only_with.is_some() && !rule.script.is_built_in())
    }

    /// Whether a user's script is among them.
    pub fn has_users_scripts(&self) -> bool {
        self.current().iter().any(|rule| !rule.script.is_built_in())
    }

    /// Whether something may be refused that the built-in controllers make, and that no workload's template shows.
    pub fn reach_past_templates(&self, store: &Store) -> bool {
        const MADE: [KindId; 3] = [KindId::REPLICA_SET, KindId::PERSISTENT_VOLUME_CLAIM, KindId::ENDPOINT_SLICE];
        let namespaces = store.list(&Query::all(KindId::NAMESPACE));
        let reaches = |rule: &Rule| match rule.has_built_in_name() {
            // The built-in rules for Pods only warn of a template.
            true if rule.controls().covers(KindId::POD) => {
                namespaces.iter().any(|namespace| review::is_on_in(rule, store, namespace.name(), Some(namespace)))
            }
            _ => MADE.into_iter().any(|kind| rule.controls().covers(kind)),
        };
        store.count(&Query::all(KindId::POLICY_BINDING)) > 0 || self.current().iter().any(reaches)
    }
}
