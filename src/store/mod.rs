//! The one place where objects live: admit, commit, index, notify, persist. Depends on `kinds` and `object`.

mod activity;
mod admission;
mod change;
mod commit;
mod delete;
pub mod disk;
mod events;
mod feed;
mod identity;
mod interest;
mod journal;
mod managers;
#[cfg(test)]
mod model;
mod query;
mod refusal;
mod table;
mod update;
mod upstream;
mod views;
mod watch;
mod write;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};

use dashmap::DashMap;
use foldhash::HashMap;
use jiff::Timestamp;
use parking_lot::{Mutex, RwLock};

pub use activity::{Activity, Busy};
pub use change::Change;
pub use events::Event;
pub use feed::{Actor, Feed};
pub use identity::ServiceAccount;
pub use interest::{InterestId, Interests};
pub use query::Query;
pub use refusal::{Reason, Refusal};
pub use upstream::{Author, Upstream};
pub use watch::Watch;
pub use write::{DeleteOptions, Op, Outcome, Propagation, Subresource, UnknownFields, Write, Written};

use self::admission::Admission;
use self::disk::{Disk, DiskError, Snapshot};
use self::journal::Journal;
use self::table::Table;
use crate::kinds::{Kind, Registry};
use crate::object::{Clock, Dictionary, KindId, Object, ObjectKey, Str, Value};

/// Time and randomness, which tests replace.
#[derive(Clone, Default)]
pub struct Environment {
    pub clock: Clock,
    /// Decides uids and generated names; never secrets.
    pub seed: Option<u64>,
}

/// Computes the objects of a kind that is not stored, such as PodMetrics. The store filters what it returns.
pub trait Provider: Send + Sync {
    fn list(&self, store: &Store, query: &Query) -> Vec<Object>;
}

#[derive(Clone)]
pub struct Store(Arc<Shared>);

struct Shared {
    state: RwLock<State>,
    /// The version of `state`, readable without its lock.
    version: AtomicU64,
    kinds: Registry,
    clock: Clock,
    random: Mutex<fastrand::Rng>,
    dictionary: Mutex<Dictionary>,
    admission: Admission,
    providers: DashMap<KindId, Arc<dyn Provider>>,
    event_budget: events::Budget,
    identity: identity::Identity,
    journal: Arc<Journal>,
    upstream: Option<Arc<dyn Upstream>>,
}

#[derive(Default)]
struct State {
    tables: HashMap<KindId, Table>,
    notes: BTreeMap<Str, BTreeMap<Str, Value>>,
    feeds: Vec<Weak<feed::Queue>>,
    /// The version at which this process took over; it has no history from before.
    first_version: u64,
}

impl Store {
    pub fn in_memory(environment: Environment) -> Self {
        Self::assemble(Snapshot::default(), environment, None, None)
    }

    /// Opens the state folder, or starts a new one, and holds its lock until `close`.
    pub fn open(folder: &Path, environment: Environment) -> Result<Self, DiskError> {
        let (disk, snapshot) = Disk::open(folder)?;
        Ok(Self::assemble(snapshot, environment, Some(disk), None))
    }

    /// A cache of another API server, to which all writes go.
    pub fn over(upstream: Arc<dyn Upstream>) -> Self {
        Self::assemble(Snapshot::default(), Environment::default(), None, Some(upstream))
    }

    /// An in-memory store that starts with these contents.
    pub fn from_snapshot(snapshot: Snapshot, environment: Environment) -> Self {
        Self::assemble(snapshot, environment, None, None)
    }

    fn assemble(
        snapshot: Snapshot,
        with: Environment,
        disk: Option<Disk>,
        upstream: Option<Arc<dyn Upstream>>,
    ) -> Self {
        // Version 0 has a meaning of its own to clients.
        let version = snapshot.version.max(1);
        let mut state = State { first_version: version, ..State::default() };
        for (table, key, value) in snapshot.notes {
            state.notes.entry(table).or_default().insert(key, value);
        }
        let mut random = fastrand::Rng::with_seed(with.seed.unwrap_or_else(identity::entropy));
        let identity = identity::Identity::load_or_make(state.notes.get(identity::NOTES), &mut random);
        let store = Self(Arc::new(Shared {
            state: RwLock::new(state),
            version: version.into(),
            kinds: Registry::new(),
            clock: with.clock,
            random: Mutex::new(random),
            dictionary: Mutex::default(),
            admission: Admission::default(),
            providers: DashMap::new(),
            event_budget: events::Budget::default(),
            identity,
            journal: Journal::start(disk, version),
            upstream,
        }));
        store.load(snapshot.objects);
        store.0.identity.save(&store);
        if store.0.upstream.is_none() {
            admission::bootstrap(&store);
        }
        store
    }

    /// All objects and notes as of one moment. Cheap, because objects are shared.
    pub fn snapshot(&self) -> Snapshot {
        let state = self.0.state.read();
        let objects = state
            .tables
            .iter()
            .flat_map(|(kind, table)| table.rows().map(|(row, object)| (row, *kind, object.clone())));
        let mut objects: Vec<_> = objects.collect();
        objects.sort_by_key(|(row, ..)| *row);
        let notes = state
            .notes
            .iter()
            .flat_map(|(table, notes)| notes.iter().map(|(key, value)| (table.clone(), key.clone(), value.clone())));
        Snapshot { version: self.version(), objects, notes: notes.collect() }
    }

    /// Writes out what is pending and releases the state folder. Later writes are refused.
    pub fn close(&self) {
        self.0.journal.close();
    }

    pub fn kinds(&self) -> &Registry {
        &self.0.kinds
    }

    pub fn kind(&self, id: KindId) -> Result<Arc<Kind>, Refusal> {
        self.kinds().by_id(id).ok_or_else(|| Refusal::new(Reason::NotFound, format!("there is no kind {id}")))
    }

    pub fn clock(&self) -> &Clock {
        &self.0.clock
    }

    pub fn now(&self) -> Timestamp {
        self.0.clock.now()
    }

    /// Follows the seed, so it is not for secrets.
    pub fn random(&self) -> u64 {
        self.0.random.lock().u64(..)
    }

    /// Rises with every change.
    pub fn version(&self) -> u64 {
        self.0.version.load(Ordering::Acquire)
    }

    /// Waits until all that has been written so far is on disk. Fails while the disk does.
    pub async fn durable(&self) -> Result<(), Refusal> {
        self.0.journal.reached(self.version()).await
    }

    /// As `durable`, for a thread outside the async runtime.
    pub fn durable_blocking(&self) -> Result<(), Refusal> {
        self.0.journal.reached_blocking(self.version())
    }

    /// Why writes are being refused, if they are.
    pub fn disk_fault(&self) -> Option<Refusal> {
        self.0.journal.fault()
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
        self.0.state.read().tables.get(&kind)?.get(namespace, name).cloned()
    }

    /// A value from the side table, which is for what Setpoint's own parts must remember and clients need not see.
    pub fn note(&self, table: &str, key: &str) -> Option<Value> {
        self.0.state.read().notes.get(table)?.get(key).cloned()
    }

    pub fn notes(&self, table: &str) -> Vec<(Str, Value)> {
        let state = self.0.state.read();
        state.notes.get(table).into_iter().flatten().map(|(key, value)| (key.clone(), value.clone())).collect()
    }
}
