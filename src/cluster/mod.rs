//! The store's `Writer` for a real Kubernetes: watches fill the cache, and writes go to the API server.
//! Depends on `store`.

mod cache;
mod connection;
mod decode;
mod discovery;
mod events;
mod lease;
mod metrics;
mod request;
mod versions;
mod watch;
mod write;

use std::sync::{Arc, Once, Weak};

use foldhash::HashMap;
use parking_lot::{Mutex, RwLock};
use tokio::task::JoinSet;

pub use connection::Connection;
pub use lease::{Election, Term};

use self::cache::Cache;
use self::request::Request;
use crate::kinds::Kind;
use crate::object::{KindId, Map, Object, ObjectKey, Str};
use crate::store::{Author, Outcome, Query, Reason, Refusal, Store, Write, Writer, Written, unchanged_by};

pub struct Cluster {
    connection: Connection,
    /// Empty for all of them.
    namespaces: Vec<Str>,
    /// Writes are sent only while it lasts.
    term: Term,
    caches: RwLock<HashMap<KindId, Arc<Cache>>>,
    discovered: Arc<discovery::Discovered>,
    metrics: [Arc<metrics::Samples>; 2],
    events: events::Recorder,
    tasks: Mutex<JoinSet<()>>,
    follows_all: Once,
    /// Held while a kind's objects are being replaced by those of another version.
    switching: tokio::sync::Mutex<()>,
    this: Weak<Self>,
}

impl Cluster {
    /// A store over the cluster, which knows its kinds and watches none yet.
    pub async fn open(connection: Connection, namespaces: Vec<Str>, term: Term) -> Result<(Arc<Self>, Store), Refusal> {
        let (events, sending) = events::Recorder::new(connection.clone());
        let cluster = Arc::new_cyclic(|this| Self {
            connection: connection.clone(),
            namespaces,
            term,
            caches: RwLock::default(),
            discovered: Arc::default(),
            metrics: Default::default(),
            events,
            tasks: Mutex::default(),
            follows_all: Once::new(),
            switching: Default::default(),
            this: this.clone(),
        });
        let store = Store::over(cluster.clone());
        for (kind, samples) in metrics::KINDS.into_iter().zip(&cluster.metrics) {
            store.provide(kind, samples.clone());
        }
        cluster.discovered.refresh(&connection, &store).await?;
        cluster.spawn(cluster.discovered.clone().keep_fresh(connection, store.clone()));
        cluster.spawn(sending);
        Ok((cluster, store))
    }

    /// Ends the watches, which hold the store.
    pub fn close(&self) {
        self.tasks.lock().abort_all();
    }

    fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.tasks.lock().spawn_on(task, self.connection.runtime());
    }

    fn cache_of(&self, kind: KindId) -> Option<Arc<Cache>> {
        self.caches.read().get(&kind).cloned()
    }

    /// The namespaces in which a kind is read, where "" stands for all.
    fn scopes(&self, namespaced: bool) -> Vec<Str> {
        if namespaced && !self.namespaces.is_empty() { self.namespaces.clone() } else { vec![Str::default()] }
    }

    fn live_cache_of(&self, kind: KindId) -> Option<Arc<Cache>> {
        self.cache_of(kind).filter(|cache| !cache.is_abandoned())
    }

    /// Returns once each kind that was not being watched has been listed, or refused.
    async fn watch_all(&self, store: &Store) {
        let mut started = Vec::new();
        for kind in store.kinds().stored() {
            if !kind.is_computed && kind.id != KindId::EVENT && self.live_cache_of(kind.id).is_none() {
                started.extend(self.start_watching(store, kind.id).await);
            }
        }
        for cache in started {
            // The watch tells the log of a refusal, and keeps trying.
            drop(cache.settled().await);
        }
    }

    async fn watch_new_kinds(self: Arc<Self>, store: Store) {
        let definitions = store.future_changes(|change| change.key.kind == KindId::CUSTOM_RESOURCE_DEFINITION);
        loop {
            self.watch_all(&store).await;
            // Kinds that have no definition, or one that may not be watched, come by discovery.
            drop(tokio::time::timeout(discovery::INTERVAL, definitions.ready()).await);
            definitions.drain();
        }
    }

    async fn start_watching(&self, store: &Store, kind: KindId) -> Result<Arc<Cache>, Refusal> {
        self.discovered.sharpen(&self.connection, store, kind).await;
        let scopes = self.scopes(store.kind(kind)?.namespaced);
        let mut caches = self.caches.write();
        if let Some(cache) = caches.get(&kind).filter(|cache| !cache.is_abandoned()) {
            return Ok(cache.clone());
        }
        let cache = Arc::new(Cache::new(kind, &scopes));
        caches.insert(kind, cache.clone());
        for scope in scopes {
            self.spawn(watch::follow(self.connection.clone(), store.clone(), cache.clone(), scope));
        }
        Ok(cache)
    }

    /// Reads one object from the server, and lets the cache profit.
    async fn refresh(&self, store: &Store, key: &ObjectKey, author: &Author) -> Result<Option<Object>, Refusal> {
        let (kind, held) = (request::served_version(store, key.kind)?, store.get(key));
        let found = self.connection.find(&Request::get(request::path(&kind, &key.namespace, &key.name))).await?;
        let found = found.map(|body| cache::adopt(&kind, body));
        match (&found, held) {
            (Some(object), _) => self.learn(store, key, object, author),
            (None, Some(held)) => self.learn_of_removal(store, key, held.uid(), author),
            (None, None) => {}
        }
        Ok(found)
    }

    /// Definitions are kept even if they are not watched, because they are how the store knows its kinds.
    fn learn(&self, store: &Store, key: &ObjectKey, object: &Object, author: &Author) {
        match self.cache_of(key.kind) {
            Some(cache) => cache.put_reply(store, key, object, author),
            None if key.kind == KindId::CUSTOM_RESOURCE_DEFINITION => store.mirror(key, Some(object.clone()), author),
            None => {}
        }
    }

    fn learn_of_removal(&self, store: &Store, key: &ObjectKey, uid: &str, author: &Author) {
        match self.cache_of(key.kind) {
            Some(cache) => cache.bury(store, key, uid, author),
            None => store.mirror(key, None, author),
        }
    }
}

impl Writer for Cluster {
    fn is_remote(&self) -> bool {
        true
    }

    fn write(&self, store: &Store, write: Write) -> Result<Written, Refusal> {
        if let Some(object) = unchanged_by(store, &write) {
            return Ok(Written::new(object, Outcome::Unchanged, Vec::new()));
        }
        self.connection.block_on(self.send(store, write))
    }

    fn follow(&self, store: &Store, kind: KindId) -> Result<(), Refusal> {
        if let Some(index) = metrics::KINDS.iter().position(|metric| *metric == kind) {
            let all = Query::all(kind);
            return self.metrics[index].renew(|| self.fetch_all(store, &all));
        }
        let cache = match self.live_cache_of(kind) {
            Some(cache) => cache,
            None => self.connection.block_on(self.start_watching(store, kind))?,
        };
        cache.readiness().unwrap_or_else(|| self.connection.block_on(cache.settled()))
    }

    fn use_version(&self, store: &Store, kind: &Kind) -> Result<(), Refusal> {
        if kind.is_custom { self.connection.block_on(self.switch_to(store, kind)) } else { Ok(()) }
    }

    fn follow_all(&self, store: &Store) {
        self.follows_all.call_once(|| {
            self.connection.block_on(self.watch_all(store));
            self.this.upgrade().into_iter().for_each(|this| self.spawn(this.watch_new_kinds(store.clone())));
        });
    }

    fn covers(&self, namespace: &str) -> Result<(), Refusal> {
        if namespace.is_empty() || self.namespaces.is_empty() || self.namespaces.iter().any(|own| own == namespace) {
            return Ok(());
        }
        Err(Refusal::new(Reason::Forbidden, format!("namespace {namespace} is not watched; add it to --namespace")))
    }

    fn fetch(&self, store: &Store, key: &ObjectKey) -> Result<Option<Object>, Refusal> {
        self.connection.block_on(self.refresh(store, key, &Author::someone_else()))
    }

    fn fetch_all(&self, store: &Store, query: &Query) -> Result<Vec<Object>, Refusal> {
        let kind = request::served_version(store, query.kind)?;
        let given = query.namespace.clone().filter(|given| kind.namespaced && !given.is_empty());
        if let Some(name) = query
            .name
            .as_ref()
            .filter(|name| !name.is_empty() && given.is_some() == kind.namespaced && !kind.is_computed)
        {
            let found = self.fetch(store, &ObjectKey::new(kind.id, given.unwrap_or_default(), name))?;
            return Ok(found.into_iter().filter(|object| query.matches(object)).collect());
        }
        let mut found = Vec::new();
        for scope in given.map_or_else(|| self.scopes(kind.namespaced), |namespace| vec![namespace]) {
            let (objects, _) = self.connection.block_on(watch::list(&self.connection, &kind, &scope))?;
            found.extend(objects.into_iter().filter(|object| query.matches(object)));
        }
        Ok(found)
    }

    fn record(&self, _: &Store, event: Map) -> Result<(), Refusal> {
        self.events.record(event);
        Ok(())
    }
}
