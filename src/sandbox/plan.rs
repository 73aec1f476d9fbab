//! What applying a folder would change, found by applying it to a copy of the store and letting the controllers react.

use std::collections::BTreeMap;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use jiff::Timestamp;
use serde::Serialize;

use super::history::edits;
use super::injector::FaultInjector;
use super::{Part, SIMULATOR, Sandbox};
use crate::folder::{self, Drift, FILE_ANNOTATION, Remark};
use crate::object::{Clock, Diagnostic, KindId, Object, ObjectKey, condition, time};
use crate::reconcile::Failing;
use crate::rules::Rules;
use crate::script::{self, Script, ScriptSet, Sources};
use crate::store::disk::Snapshot;
use crate::store::{Actor, Change, DeleteOptions, Environment, Feed, Query, RefusedWrite, Store, Subresource};

/// An object may wait for what a controller makes of another, as a replaced Job waits for its Pods to go.
const MOST_ROUNDS: usize = 5;
const AGENT: Part = ("plan", |store| Box::new(FakeKubelet::new(store)));

#[derive(Serialize)]
pub struct Plan {
    pub steps: Vec<Step>,
    pub drift: Vec<Drift>,
    pub errors: Vec<Diagnostic>,
    pub warnings: Vec<Diagnostic>,
    pub waiting: Vec<Remark>,
    pub held: Vec<Remark>,
    /// Users' controllers whose reaction is not known, since they failed or wanted an effect.
    pub unknown: Vec<Failing>,
}

#[derive(Serialize)]
pub struct Step {
    /// `create`, `change`, `replace` or `delete`.
    pub action: &'static str,
    pub object: String,
    /// The file, or else the controller, that it comes from.
    pub by: String,
    pub fields: Vec<String>,
    /// What rules would change in it.
    pub amendments: Vec<String>,
}

/// `state` is `None` for a project that has not run yet.
pub fn plan(state: Option<Snapshot>, manifests: &Path, sources: &Sources) -> Plan {
    let environment = Environment { clock: Clock::starting_at(Timestamp::now()), seed: None };
    let store = Store::from_snapshot(state.unwrap_or_default(), environment);
    let injector = without_effects(&store);
    let script_set = ScriptSet::default().updated(&store, sources, |_| true);
    let scripts = script_set.scripts();
    let rules = Rules::enforce(&store, &scripts, |_| {});
    let settle = |sandbox: &mut Sandbox| drop(sandbox.run_until(store.now(), &|| Ok(())));

    // What the built-in controllers would do in any case is no part of the plan.
    let built_in: Vec<_> = scripts.iter().filter(|script| script.is_built_in()).cloned().collect();
    let parts = if store.count(&Query::all(KindId::NODE)) == 0 { [SIMULATOR] } else { [AGENT] };
    settle(&mut Sandbox::start(injector.clone(), &built_in, &parts, false));
    injector.history.borrow_mut().clear();

    let mut sandbox = Sandbox::start(injector.clone(), &scripts, &[AGENT], false);
    let mut report = folder::Report::default();
    for round in 0..MOST_ROUNDS {
        let changes;
        (changes, report) = folder::apply_folder(&store, manifests);
        if round > 0 && changes.is_empty() {
            break;
        }
        settle(&mut sandbox);
    }
    let (refused, of_rules) = (sandbox.reconciler.refused_writes(), rules.findings(&store));
    let refused = folder::blame(&store, manifests, &[refused, folder::invalid_apps(&store)].concat());
    let misfits = sandbox.reconciler.misfits();
    let errors = [script_set.errors(), of_rules.errors, report.errors, refused, misfits].concat();
    let warnings = [report.warnings, of_rules.warnings].concat();
    let mut unknown = sandbox.reconciler.failing(usize::MAX);
    let is_plain_built_in = |name: &str| built_in.iter().any(|it| it.name == name && it.controls.effects.is_empty());
    unknown.retain(|failing| !is_plain_built_in(&failing.controller));
    unknown.retain(|failing| !failing.is_misfit);
    let changes = injector.history.borrow_mut().changes_after(0);
    let steps = steps(&store, &changes, &scripts);
    Plan { steps, drift: folder::drift(&store), errors, warnings, waiting: report.waiting, held: report.held, unknown }
}

/// The writes that controllers would have refused as they act on what `store` holds. No clock moves, and no Pod starts.
pub(super) fn refused_writes(store: &Store, scripts: &[Arc<Script>], rules: &Rules) -> Vec<RefusedWrite> {
    // Only what can end in a refusal is worth the time.
    let runs_all = rules.reach_past_templates(store);
    let is_wanted = |script: &&Arc<Script>| {
        // The Apps of a Stack or a Source are yet to be made.
        let has_any = |kind| store.count(&Query::all(KindId::new("setpoint.local", kind))) > 0;
        let has_objects = script.controls.kind.is_some_and(|kind| store.count(&Query::all(kind)) > 0)
            || ["app", "stack"].contains(&script.name.as_str()) && (has_any("Stack") || has_any("Source"));
        runs_all
            || script.controls.definition.is_some()
                && has_objects
                && (script.is_built_in() || rules.has_users_scripts())
    };
    let scripts: Vec<_> = scripts.iter().filter(is_wanted).cloned().collect();
    let mut sandbox = Sandbox::start(without_effects(store), &scripts, &[], false);
    drop(sandbox.run_until(store.now(), &|| Ok(())));
    [sandbox.reconciler.refused_writes(), folder::invalid_apps(store)].concat()
}

/// Files can be read, and manifests rendered.
fn without_effects(store: &Store) -> Rc<FaultInjector> {
    Rc::new(FaultInjector::new(store, |effect, permit| match permit {
        Some(permit) if effect.only_reads_files() || effect.only_renders() => {
            Ok(script::perform(effect, permit, None)?)
        }
        _ => Err(format!("it would {effect}, which a plan doesn't do").into()),
    }))
}

/// For each object, the sum of its changes, in the order in which they began.
fn steps(store: &Store, changes: &[Arc<Change>], scripts: &[Arc<Script>]) -> Vec<Step> {
    let mut by_object: BTreeMap<&ObjectKey, Vec<&Change>> = BTreeMap::new();
    for change in changes.iter().filter(|change| ![KindId::EVENT, KindId::LEASE].contains(&change.key.kind)) {
        by_object.entry(&change.key).or_default().push(change);
    }
    let mut steps: Vec<(u64, Step)> = by_object.values().filter_map(|changes| step(store, changes, scripts)).collect();
    steps.sort_by_key(|(version, _)| *version);
    steps.into_iter().map(|(_, step)| step).collect()
}

fn step(store: &Store, changes: &[&Change], scripts: &[Arc<Script>]) -> Option<(u64, Step)> {
    let (key, old, new) = (&changes.first()?.key, &changes.first()?.old, &changes.last()?.new);
    let (action, fields) = match (old, new) {
        (None, None) => return None,
        (None, Some(_)) => ("create", Vec::new()),
        (Some(old), Some(new)) if old.uid() != new.uid() => ("replace", Vec::new()),
        (Some(old), Some(new)) if old.is_terminating() || !new.is_terminating() => {
            ("change", Some(edits(key.kind, &intent(old), &intent(new))).filter(|fields| !fields.is_empty())?)
        }
        (Some(_), _) => ("delete", Vec::new()),
    };
    let cause = changes.iter().find(|it| it.old.as_ref().map(intent) != it.new.as_ref().map(intent))?;
    let is_scripts = scripts.iter().any(|script| script.name == cause.writer);
    let by = cause.object().annotation(FILE_ANNOTATION).filter(|_| !is_scripts).unwrap_or(&cause.writer);
    let amendments = store.amendments(key).iter().map(ToString::to_string).collect();
    Some((cause.version, Step { action, object: key.to_string(), by: by.into(), fields, amendments }))
}

/// Without what is only reported about it.
pub(super) fn intent(object: &Object) -> Object {
    let mut object = object.clone();
    object.remove("status");
    for bookkeeping in ["resourceVersion", "managedFields"] {
        object.metadata_mut().remove(bookkeeping);
    }
    object
}

/// Stands in for the Nodes: they are alive, each new Pod becomes ready, and each deleted one goes.
struct FakeKubelet {
    store: Store,
    feed: Feed,
}

impl FakeKubelet {
    fn new(store: &Store) -> Self {
        let renew = |lease: &mut Object| lease.set_at(&["spec", "renewTime"], time::format_micro(store.now()));
        for lease in store.list(&Query::all(KindId::LEASE).in_namespace("kube-node-lease")) {
            drop(store.update(&lease.key(KindId::LEASE), Subresource::None, AGENT.0, renew));
        }
        Self { store: store.clone(), feed: store.future_changes(|change| change.key.kind == KindId::POD) }
    }
}

impl Actor for FakeKubelet {
    fn feed(&self) -> &Feed {
        &self.feed
    }

    fn step(&mut self) -> Option<Timestamp> {
        for change in self.feed.drain() {
            if change.new.as_ref().is_some_and(Object::is_terminating) {
                let uid = Some(change.object().uid().into());
                let at_once = DeleteOptions { grace_seconds: Some(0), uid, ..DeleteOptions::default() };
                drop(self.store.delete(&change.key, at_once, AGENT.0));
            } else if change.old.is_none() {
                drop(self.store.update(&change.key, Subresource::Status, AGENT.0, |pod| {
                    pod.set_at(&["status", "phase"], "Running");
                    pod.set_condition(condition::new("Ready", true), self.store.now());
                }));
            }
        }
        None
    }
}
