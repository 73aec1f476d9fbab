//! Answers `setpoint why` and `setpoint tree`: what holds an object up, down to the cause, and what was done about it.

use serde::{Deserialize, Serialize};

use super::controllers::Controllers;
use crate::folder::{self, FILE_ANNOTATION};
use crate::handlers::HandlerError;
use crate::health::{DEEPEST, Judge, Source, dependents};
use crate::kinds::HealthStatus;
use crate::object::OWNER_LABEL;
use crate::object::{Filter, KindId, Map, Object, ObjectKey, time};
use crate::reconcile::TaskReport;
use crate::script::Script;
use crate::script::needs::{Act, Need};
use crate::store::{Query, Store};

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Explanation {
    pub object: String,
    pub status: HealthStatus,
    pub file: Option<String>,
    /// The script that made it. If that is no longer known, each that may have.
    pub made_by: Vec<String>,
    /// How it differs from its file.
    pub drift: Vec<String>,
    /// What rules changed in it.
    #[serde(default)]
    pub amendments: Vec<String>,
    /// When the daemon started, if the object is older: what was done before then is not remembered.
    pub trail_begins: Option<String>,
    /// Its controlling owner first, then that one's.
    pub owners: Vec<String>,
    /// From the object down to the cause. Empty if nothing holds it up.
    pub obstacles: Vec<Obstacle>,
    pub controllers: Vec<TaskReport>,
    /// The passes on its owner that wrote it.
    pub written_by: Vec<TaskReport>,
}

#[derive(Serialize, Deserialize)]
pub struct Obstacle {
    pub object: String,
    pub reasons: Vec<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Branch {
    pub object: String,
    /// `good`, `progressing` or `failed`.
    pub health: String,
    pub status: HealthStatus,
    /// Whether waiting is of no use: it has failed, or a controller throws.
    pub needs_change: bool,
    pub reason: String,
    pub children: Vec<Branch>,
}

/// The object that `kind`, `namespace` and `name` name. The kind may be in any form that `get` takes.
fn find(store: &Store, query: &Map) -> Result<(ObjectKey, Object), HandlerError> {
    let namespace = query["namespace"].as_str().unwrap_or("default");
    let key = store.key_typed(query["kind"].str(), namespace, query["name"].str()).map_err(HandlerError::NotFound)?;
    let object = store.fetch(&key).map_err(|refusal| HandlerError::Refused(refusal.message))?;
    let missing =
        || HandlerError::NotFound(format!("there is no {key}; if a file should make it, see `setpoint status`"));
    object.map(|object| (key.clone(), object)).ok_or_else(missing)
}

impl Controllers {
    fn finalizer_advice(&self, key: &ObjectKey, finalizer: &str) -> Option<String> {
        let (_, name) =
            finalizer.split_once("setpoint.local/").filter(|(prefix, _)| matches!(*prefix, "" | "children."))?;
        if self.is_running(name) {
            return Some(format!("the finalizer {finalizer} stays until `finalize` in {name}.rhai returns true"));
        }
        let place = if key.namespace.is_empty() { String::new() } else { format!(" -n {}", key.namespace) };
        Some(format!(
            "the finalizer {finalizer} belongs to the controller {name}, which is not running; put {name}.rhai back, name it \
             in its successor's `renamed_from`, or skip its clean-up with: kubectl patch {} {}{place} --type merge -p '{{\"metadata\":{{\"finalizers\":null}}}}'",
            key.kind.name().to_lowercase(),
            key.name
        ))
    }

    /// What each controller that fails on this object says.
    fn controller_problems(&self, key: &ObjectKey) -> Vec<String> {
        let reports = self.reconciler.task_reports(key);
        reports.iter().filter_map(|it| Some(format!("{}: {}", it.controller, it.problem.as_ref()?))).collect()
    }

    fn last_warning(&self, object: &Object) -> Option<String> {
        let fields = Filter::from_map(&map! { "involvedObject.uid": object.uid() }).ok()?;
        let events = self.store.list(&Query { fields, ..Query::all(KindId::EVENT) });
        // A probe that has never passed is no warning at first, but is still what a starting Pod waits for.
        let tells = |event: &Object| match event["reason"].str() {
            "ReconcileError" | "BackOff" | "Exited" => false,
            reason => event["type"] == "Warning" || reason == "Unhealthy",
        };
        let last = events.into_iter().filter(tells).max_by_key(Object::version)?;
        let what = if last["type"] == "Warning" { "warning" } else { "probe" };
        Some(format!("last {what}: {}: {}", last["reason"].str(), last["message"].str()))
    }

    /// Follows the dependents that lead to the verdict's cause, or else the first that is in trouble.
    fn obstacles(&self, judge: &Judge, key: &ObjectKey, object: &Object, levels: usize) -> Vec<Obstacle> {
        let mut verdict = judge.of(key, object);
        if verdict.is_healthy() {
            return Vec::new();
        }
        let children =
            if levels > 0 { dependents(&self.store, &self.store.kinds_in_use(), object) } else { Vec::new() };
        let cause = verdict.cause.as_ref().map(|(cause, _)| cause);
        let mut troubled = children.iter().map(|(key, child)| (key, child, judge.of(key, child)));
        let next = troubled.find(|(key, _, its)| match cause {
            Some(cause) => *key == cause || its.cause.as_ref().is_some_and(|(below, _)| below == cause),
            None => !its.is_healthy(),
        });
        let below = next.map(|(key, child, _)| self.obstacles(judge, key, child, levels - 1)).unwrap_or_default();
        let mut reasons = self.controller_problems(key);
        if reasons.is_empty() {
            // A cause that has a line of its own is not quoted here too.
            verdict.cause.take_if(|_| !below.is_empty());
            reasons.push(verdict.to_string());
        }
        let finalizers = object.finalizers().iter().filter(|_| object.is_terminating());
        reasons.extend(finalizers.filter_map(|finalizer| self.finalizer_advice(key, finalizer.str())));
        if below.is_empty() {
            reasons.extend(self.last_warning(object));
        }
        [Obstacle { object: key.to_string(), reasons }].into_iter().chain(below).collect()
    }

    /// `ensure` leaves the script's name on the object. `create` doesn't, so then it is the script that creates this kind
    /// for such an owner.
    fn makers(&self, key: &ObjectKey, object: &Object, owner: Option<&ObjectKey>) -> Vec<String> {
        let (scripts, managers) = (self.scripts(), object.metadata()["managedFields"].items());
        let has_applied = |script: &Script| {
            managers.iter().any(|it| it["manager"] == script.name.as_str() && it["operation"] == "Apply")
        };
        let creates = |script: &Script, is_meant: &dyn Fn(&Need) -> bool| {
            owner.is_none_or(|owner| script.controls.kind == Some(owner.kind))
                && script.needs().iter().any(|need| need.act == Act::Create && is_meant(need))
        };
        let is_this_kind = |need: &Need| need.resolve(self.store.kinds()).is_some_and(|kind| kind.id == key.kind);
        let tests: [&dyn Fn(&Script) -> bool; 3] =
            [&has_applied, &|script| managers.is_empty() && creates(script, &is_this_kind), &|script| {
                managers.is_empty() && owner.is_some() && creates(script, &|need| need.kind.is_none())
            }];
        let found = |test: &dyn Fn(&Script) -> bool| -> Vec<String> {
            scripts.iter().filter(|script| test(script)).map(|script| script.unit.label.to_string()).collect()
        };
        tests.into_iter().map(found).find(|labels| !labels.is_empty()).unwrap_or_default()
    }

    pub fn explain(&self, query: &Map) -> Result<Explanation, HandlerError> {
        let (key, object) = find(&self.store, query)?;
        let owners = self.store.owners_of(&object);
        let name = key.to_string();
        let mut written_by = owners.first().map(|(owner, _)| self.reconciler.task_reports(owner)).unwrap_or_default();
        for task_report in &mut written_by {
            task_report.passes.iter_mut().for_each(|pass| pass.writes.retain(|write| write.object == name));
            task_report.passes.retain(|pass| !pass.writes.is_empty());
        }
        written_by.retain(|task_report| !task_report.passes.is_empty());
        let judge = self.judge();
        let is_its = |it: &folder::Drift| {
            (&*it.kind, &*it.namespace, &*it.name) == (key.kind.name(), &*key.namespace, &*key.name)
        };
        let created = time::parse(&object.metadata()["creationTimestamp"]);
        let is_older = created.is_some_and(|created| created.as_second() < self.started.as_second());
        Ok(Explanation {
            object: name,
            status: judge.of(&key, &object).status,
            file: object.annotation(FILE_ANNOTATION).map(String::from),
            made_by: self.makers(&key, &object, owners.first().map(|(owner, _)| owner)),
            drift: folder::drift(&self.store).into_iter().filter(is_its).map(|it| it.difference).collect(),
            amendments: self.store.amendments(&key).iter().map(ToString::to_string).collect(),
            trail_begins: is_older.then(|| time::format(self.started).to_string()),
            owners: owners.iter().map(|(key, _)| key.to_string()).collect(),
            obstacles: self.obstacles(&judge, &key, &object, DEEPEST),
            controllers: self.reconciler.task_reports(&key),
            written_by,
        })
    }

    fn branch(&self, judge: &Judge, kinds: &[KindId], key: &ObjectKey, object: &Object, levels: usize) -> Branch {
        let verdict = judge.of(key, object);
        let children = if levels > 0 { dependents(&self.store, kinds, object) } else { Vec::new() };
        Branch {
            object: key.to_string(),
            health: verdict.mark().into(),
            status: verdict.status,
            needs_change: verdict.status == HealthStatus::Failed || verdict.source == Source::Script,
            reason: verdict.to_string(),
            children: children.iter().map(|(key, child)| self.branch(judge, kinds, key, child, levels - 1)).collect(),
        }
    }

    /// One object's line of the tree.
    pub fn verdict(&self, query: &Map) -> Result<Branch, HandlerError> {
        find(&self.store, query).map(|(key, object)| self.branch(&self.judge(), &[], &key, &object, 0))
    }

    /// Under one object, or else under each that nothing owns and that a user would know.
    pub fn tree(&self, query: &Map) -> Result<Vec<Branch>, HandlerError> {
        let (store, mut kinds, judge) = (&self.store, self.store.kinds_in_use(), self.judge());
        kinds.retain(|kind| *kind != KindId::EVENT);
        if !query["kind"].is_empty() {
            return find(store, query).map(|(key, object)| vec![self.branch(&judge, &kinds, &key, &object, DEEPEST)]);
        }
        let namespace = query["namespace"].as_text().cloned();
        let mut roots = Vec::new();
        for &kind in &kinds {
            for object in store.list(&Query::all(kind)) {
                let is_from_file = object.annotation(FILE_ANNOTATION).is_some();
                let is_in_scope = namespace
                    .as_ref()
                    .is_none_or(|it| it == object.namespace() || (object.namespace().is_empty() && is_from_file));
                if is_in_scope && store.owners_of(&object).is_empty() && object.labels()[OWNER_LABEL].is_null() {
                    let branch = self.branch(&judge, &kinds, &object.key(kind), &object, DEEPEST);
                    let is_users = is_from_file
                        || kind == KindId::POD
                        || store.kinds().by_id(kind).is_some_and(|kind| kind.is_custom);
                    let is_workload = matches!(kind.group(), "apps" | "batch");
                    let has_children = !branch.children.is_empty() && kind != KindId::NODE;
                    roots.extend((is_users || is_workload || has_children).then_some(branch));
                }
            }
        }
        Ok(roots)
    }
}
