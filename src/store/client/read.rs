//! Reads by name and by query. They go to the cache, unless the kind is one that is computed and not stored.

use std::sync::Arc;

use super::Store;
use crate::object::{KindId, Object, ObjectKey, Path, TextSet};
use crate::store::cache::Page;
use crate::store::query::Query;
use crate::store::refusal::Refusal;

/// Computes the objects of a kind that is not stored, such as PodMetrics. The store filters what it returns.
pub trait Provider: Send + Sync {
    fn list(&self, store: &Store, query: &Query) -> Vec<Object>;
}

impl Store {
    /// The object's controller, or else its first owner; then that one's, and so on for as long as they exist.
    pub fn owners_of(&self, object: &Object) -> Vec<(ObjectKey, Object)> {
        /// Owners can form a ring.
        const MOST_OWNERS: usize = 10;
        let owner_of = |object: &Object| {
            let reference = object.controller().or(object.owners().first())?.as_map()?;
            let kind = self.kinds().of_reference(reference)?;
            let key = ObjectKey::new(
                kind.id,
                if kind.namespaced { object.namespace() } else { "" },
                reference["name"].text(),
            );
            self.get(&key).filter(|owner| reference["uid"] == owner.uid()).map(|owner| (key, owner))
        };
        std::iter::successors(owner_of(object), |(_, owner)| owner_of(owner)).take(MOST_OWNERS).collect()
    }

    /// What a name alone may mean in a namespace, the likeliest first. With no name, all that has one worth offering.
    pub fn named(&self, namespace: &str, name: Option<&str>) -> Vec<ObjectKey> {
        const USUAL: [&str; 9] =
            ["App", "Stack", "Deployment", "StatefulSet", "DaemonSet", "CronJob", "Job", "Pod", "Service"];
        let mut kinds = Vec::from_iter(self.kinds_in_use().into_iter().filter_map(|kind| self.kinds().by_id(kind)));
        kinds.retain(|kind| {
            kind.id != KindId::EVENT && (name.is_some() || kind.is_custom || USUAL.contains(&kind.id.name()))
        });
        let mut found = Vec::new();
        for kind in kinds {
            let query = Query {
                namespace: kind.namespaced.then(|| namespace.into()),
                name: name.map(Into::into),
                ..Query::all(kind.id)
            };
            let place = USUAL.iter().position(|usual| kind.name == *usual).unwrap_or(if kind.is_custom {
                1
            } else {
                USUAL.len()
            });
            found.extend(self.list(&query).iter().map(|object| (place, !kind.gives_way(), object.key(kind.id))));
        }
        found.sort();
        found.into_iter().map(|(.., key)| key).collect()
    }

    /// The object that a command means by a kind in any spelling and a name, or by a name alone.
    pub fn key_typed(&self, kind: &str, namespace: &str, name: &str) -> Result<ObjectKey, String> {
        if kind.is_empty() {
            let missing = || {
                format!("nothing in namespace {namespace} is named {name:?}; `setpoint get all` lists the workloads")
            };
            return self.named(namespace, Some(name)).into_iter().next().ok_or_else(missing);
        }
        self.kinds().typed(kind).map(|kind| ObjectKey::new(kind.id, if kind.namespaced { namespace } else { "" }, name))
    }

    pub fn provide(&self, kind: KindId, provider: Arc<dyn Provider>) {
        self.0.providers.insert(kind, provider);
        self.kinds().serve_computed(kind);
    }

    pub fn is_computed(&self, kind: KindId) -> bool {
        self.provider(kind).is_some()
    }

    fn provider(&self, kind: KindId) -> Option<Arc<dyn Provider>> {
        // Only metrics are computed, and every read comes this way.
        let may_be = kind == KindId::POD_METRICS || kind == KindId::NODE_METRICS;
        may_be.then(|| Some(self.0.providers.get(&kind)?.clone()))?
    }

    pub fn get(&self, key: &ObjectKey) -> Option<Object> {
        self.find(key.kind, &key.namespace, &key.name)
    }

    pub fn find(&self, kind: KindId, namespace: &str, name: &str) -> Option<Object> {
        if self.is_computed(kind) {
            return self.list(&Query::one(&ObjectKey::new(kind, namespace, name))).pop();
        }
        self.0.cache.find(kind, namespace, name)
    }

    /// In order of namespace and name.
    pub fn list(&self, query: &Query) -> Vec<Object> {
        match self.provider(query.kind) {
            Some(provider) => provider.list(self, query).into_iter().filter(|object| query.matches(object)).collect(),
            None => self.0.cache.list(query),
        }
    }

    pub fn count(&self, query: &Query) -> usize {
        if self.is_computed(query.kind) { self.list(query).len() } else { self.0.cache.count(query) }
    }

    /// Up to `limit` objects that sort after `after` (a namespace and a name), as of `version` or as of now.
    pub fn page(
        &self,
        query: &Query,
        version: Option<u64>,
        after: Option<(&str, &str)>,
        limit: Option<usize>,
    ) -> Result<Page, Refusal> {
        if self.is_computed(query.kind) {
            return Ok(Page { objects: self.list(query), version: self.version(), more: false });
        }
        self.0.cache.page(query, version, after, limit)
    }

    /// The distinct texts that the matching objects have at the first of `paths` that leads to one.
    pub fn gather(&self, query: &Query, paths: &[Path]) -> TextSet {
        if self.is_computed(query.kind) {
            return self.gather_from(&self.list(query), paths);
        }
        self.0.cache.gather(query, paths)
    }
}
