//! Answers `setpoint why` and `setpoint tree`: what holds an object up, down to the cause, and what was done about it.

use serde::{Deserialize, Serialize};

use super::controllers::Controllers;
use crate::folder::{Diagnosis, FILE_ANNOTATION};
use crate::handlers::HandlerError;
use crate::kinds::{Health, HealthStatus};
use crate::object::{Filter, KindId, Map, Object, ObjectKey, Selector, nearest};
use crate::reconcile::TaskReport;
use crate::script::OWNER_LABEL;
use crate::store::{Query, Store};

/// Owners can form a ring.
const DEEPEST: usize = 10;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Explanation {
    pub object: String,
    pub file: Option<String>,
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
pub struct Branch {
    pub object: String,
    /// `good`, `progressing` or `failed`.
    pub health: String,
    pub reason: String,
    pub children: Vec<Branch>,
}

/// The object that `kind`, `namespace` and `name` name. The kind may be in any form that `get` takes.
fn find(store: &Store, query: &Map) -> Result<(ObjectKey, Object), HandlerError> {
    let typed = query["kind"].str().to_lowercase();
    let (short, group) = typed.split_once('.').map_or((&*typed, None), |(short, group)| (short, Some(group)));
    let kinds = store.kinds().stored();
    let kind = kinds.iter().filter(|kind| group.is_none_or(|group| kind.group() == group)).find(|kind| {
        kind.name.eq_ignore_ascii_case(short)
            || kind.plural == short
            || kind.short_names.iter().any(|name| name == short)
    });
    let Some(kind) = kind else {
        let meant =
            nearest(short, kinds.iter().map(|kind| kind.singular.as_str())).map(|it| format!("; did you mean `{it}`?"));
        return Err(HandlerError::NotFound(format!("there is no kind {typed:?}{}", meant.unwrap_or_default())));
    };
    let namespace = if kind.namespaced { query["namespace"].as_str().unwrap_or("default") } else { "" };
    let key = ObjectKey::new(kind.id, namespace, query["name"].text());
    let object = store.fetch(&key).map_err(|refusal| HandlerError::Refused(refusal.message))?;
    let missing =
        || HandlerError::NotFound(format!("there is no {key}; if a file should make it, see `setpoint status`"));
    object.map(|object| (key.clone(), object)).ok_or_else(missing)
}

fn owner_of(store: &Store, object: &Object) -> Option<(ObjectKey, Object)> {
    let reference = object.controller().or(object.owners().first())?;
    let kind = store.kinds().find(reference["apiVersion"].str(), reference["kind"].str())?;
    let key = ObjectKey::new(kind.id, if kind.namespaced { object.namespace() } else { "" }, reference["name"].text());
    store.get(&key).filter(|owner| reference["uid"] == owner.uid()).map(|owner| (key, owner))
}

fn children_of(store: &Store, kinds: &[KindId], owner: &Object) -> Vec<(ObjectKey, Object)> {
    let labels = Selector::from_labels(&value!({ OWNER_LABEL: owner.uid() }));
    let queries = kinds.iter().flat_map(|kind| {
        [Query::all(*kind).owned_by(owner.uid()), Query { labels: labels.clone(), ..Query::all(*kind) }]
    });
    queries.flat_map(|query| store.list(&query).into_iter().map(move |child| (child.key(query.kind), child))).collect()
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
            "the finalizer {finalizer} belongs to the controller {name}, which is not running; put {name}.rhai back, or skip \
             its clean-up with: kubectl patch {} {}{place} --type merge -p '{{\"metadata\":{{\"finalizers\":null}}}}'",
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
        let fields = Filter::from_map(&map! { "involvedObject.uid": object.uid(), "type": "Warning" }).ok()?;
        let events = self.store.list(&Query { fields, ..Query::all(KindId::EVENT) });
        let last =
            events.into_iter().filter(|event| event["reason"] != "ReconcileError").max_by_key(Object::version)?;
        Some(format!("last warning: {}: {}", last["reason"].str(), last["message"].str()))
    }

    /// Follows the first child that is in trouble. A healthy workload's failed Pods are history, and hold nothing up.
    fn obstacles(&self, kinds: &[KindId], key: &ObjectKey, object: &Object, levels: usize) -> Vec<Obstacle> {
        let (mut reasons, health) = (self.controller_problems(key), Health::of(object));
        let is_in_trouble = !reasons.is_empty() || !health.is_healthy();
        let is_judged_by_children =
            is_in_trouble || self.store.kinds().by_id(key.kind).is_some_and(|kind| kind.is_custom);
        let children =
            if levels > 0 && is_judged_by_children { children_of(&self.store, kinds, object) } else { Vec::new() };
        let mut chains = children.iter().map(|(key, child)| self.obstacles(kinds, key, child, levels - 1));
        let below = chains.find(|chain| !chain.is_empty()).unwrap_or_default();
        if !is_in_trouble && below.is_empty() {
            return below;
        }
        if reasons.is_empty() && !health.is_healthy() {
            let mut diagnosis = Diagnosis::of(&self.store, object, health);
            // A Pod that has a line of its own is not quoted here too.
            diagnosis.cause.take_if(|(pod, _)| below.last().is_some_and(|last| last.object == pod.to_string()));
            reasons.push(diagnosis.to_string());
        }
        let finalizers = object.finalizers().iter().filter(|_| object.is_terminating());
        reasons.extend(finalizers.filter_map(|finalizer| self.finalizer_advice(key, finalizer.str())));
        if below.is_empty() {
            reasons.extend(self.last_warning(object));
        }
        [Obstacle { object: key.to_string(), reasons }].into_iter().chain(below).collect()
    }

    pub fn explain(&self, query: &Map) -> Result<Explanation, HandlerError> {
        let (key, object) = find(&self.store, query)?;
        let owners: Vec<_> = std::iter::successors(owner_of(&self.store, &object), |(_, it)| owner_of(&self.store, it))
            .take(DEEPEST)
            .collect();
        let name = key.to_string();
        let mut written_by = owners.first().map(|(owner, _)| self.reconciler.task_reports(owner)).unwrap_or_default();
        for task_report in &mut written_by {
            task_report.passes.iter_mut().for_each(|pass| pass.writes.retain(|write| write.object == name));
            task_report.passes.retain(|pass| !pass.writes.is_empty());
        }
        written_by.retain(|task_report| !task_report.passes.is_empty());
        Ok(Explanation {
            object: name,
            file: object.annotation(FILE_ANNOTATION).map(String::from),
            owners: owners.iter().map(|(key, _)| key.to_string()).collect(),
            obstacles: self.obstacles(&self.store.kinds_in_use(), &key, &object, DEEPEST),
            controllers: self.reconciler.task_reports(&key),
            written_by,
        })
    }

    fn branch(&self, kinds: &[KindId], key: &ObjectKey, object: &Object, levels: usize) -> Branch {
        let problem = self.reconciler.task_reports(key).into_iter().find_map(|task_report| task_report.problem);
        let diagnosis = Diagnosis::of(&self.store, object, Health::of(object));
        let health = match diagnosis.health.status {
            _ if problem.is_some() => "failed",
            HealthStatus::Healthy => "good",
            HealthStatus::Progressing | HealthStatus::Degraded => "progressing",
            HealthStatus::Failed => "failed",
        };
        let reason = problem.unwrap_or_else(|| diagnosis.to_string());
        let children = if levels > 0 { children_of(&self.store, kinds, object) } else { Vec::new() };
        let children = children.iter().map(|(key, child)| self.branch(kinds, key, child, levels - 1)).collect();
        Branch { object: key.to_string(), health: health.into(), reason, children }
    }

    /// Under one object, or else under each that nothing owns and that a user would know.
    pub fn tree(&self, query: &Map) -> Result<Vec<Branch>, HandlerError> {
        let (store, mut kinds) = (&self.store, self.store.kinds_in_use());
        kinds.retain(|kind| *kind != KindId::EVENT);
        if !query["kind"].is_empty() {
            return find(store, query).map(|(key, object)| vec![self.branch(&kinds, &key, &object, DEEPEST)]);
        }
        let namespace = query["namespace"].as_text().cloned();
        let mut roots = Vec::new();
        for &kind in &kinds {
            for object in store.list(&Query::all(kind)) {
                let is_from_file = object.annotation(FILE_ANNOTATION).is_some();
                let is_in_scope = namespace
                    .as_ref()
                    .is_none_or(|it| it == object.namespace() || (object.namespace().is_empty() && is_from_file));
                if is_in_scope && owner_of(store, &object).is_none() && object.labels()[OWNER_LABEL].is_null() {
                    let branch = self.branch(&kinds, &object.key(kind), &object, DEEPEST);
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
