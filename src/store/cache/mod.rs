//! The store's reading half: a table of objects for each kind, their indexes, and the feeds that follow them.
//! It takes changes as they are given. Deciding whether one is allowed is the writer's job.

mod commit;
mod feed;
mod read;
mod table;
mod views;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};

use foldhash::HashMap;
use jiff::Timestamp;
use parking_lot::{Mutex, RwLock};

pub use commit::{Author, Commit};
pub use feed::{Actor, Feed};
pub use read::Page;

use self::table::Table;
use super::change::Change;
use super::disk::{Disk, Snapshot};
use super::identity::{self, Identity, Network, Tokens};
use super::journal::Journal;
use super::refusal::{Reason, Refusal};
use crate::kinds::{Kind, Registry};
use crate::object::{Clock, Dictionary, KindId, Str, Value};

/// Time and randomness, which tests replace.
#[derive(Clone, Default)]
pub struct Environment {
    pub clock: Clock,
    /// Decides uids and generated names; never secrets.
    pub seed: Option<u64>,
}

/// Sees each loaded object and each change, in order, under the cache's lock: it must not call the store.
pub type Observer = Box<dyn Fn(&Change) + Send + Sync>;

pub struct Cache {
    state: RwLock<State>,
    /// The version of `state`, readable without its lock.
    version: AtomicU64,
    /// Follows the CustomResourceDefinitions in `state`.
    kinds: Registry,
    clock: Clock,
    random: Mutex<fastrand::Rng>,
    /// Numbers the texts in the sets that `gather` gives, so that sets can be combined bit by bit.
    dictionary: Mutex<Dictionary>,
    identity: Identity,
    /// Gets each change in order, makes it durable, and then shows it to clients' watches.
    journal: Arc<Journal>,
    observer: Observer,
}

/// What the cache's lock guards.
#[derive(Default)]
struct State {
    tables: HashMap<KindId, Table>,
    /// By table and key. See `note`.
    notes: BTreeMap<Str, BTreeMap<Str, Value>>,
    /// One whose `Feed` has been dropped is taken out at the next change.
    feeds: Vec<Weak<feed::Queue>>,
    /// The version at which this process took over; it has no history from before.
    first_version: u64,
}

impl Cache {
    /// Without a `disk`, every change counts as durable at once.
    pub(super) fn new(snapshot: Snapshot, with: Environment, disk: Option<Disk>, observer: Observer) -> Self {
        // Version 0 has a meaning of its own to clients.
        let version = snapshot.version.max(1);
        let mut state = State { first_version: version, ..State::default() };
        for (table, key, value) in snapshot.notes {
            state.notes.entry(table).or_default().insert(key, value);
        }
        let mut random = fastrand::Rng::with_seed(with.seed.unwrap_or_else(identity::entropy));
        let identity = Identity::load_or_make(state.notes.get(identity::NOTES), &mut random);
        let cache = Self {
            state: RwLock::new(state),
            version: version.into(),
            kinds: Registry::new(),
            clock: with.clock,
            random: Mutex::new(random),
            dictionary: Mutex::default(),
            identity,
            journal: Journal::start(disk, version),
            observer,
        };
        cache.load(snapshot.objects);
        for (key, value) in cache.identity.as_notes() {
            cache.set_note(identity::NOTES, key, Some(value.into()));
        }
        cache
    }

    /// All objects and notes as of one moment. Cheap, because objects are shared.
    pub fn snapshot(&self) -> Snapshot {
        let state = self.state.read();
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
        self.journal.close();
    }

    pub fn kinds(&self) -> &Registry {
        &self.kinds
    }

    pub fn kind(&self, id: KindId) -> Result<Arc<Kind>, Refusal> {
        self.kinds().by_id(id).ok_or_else(|| Refusal::new(Reason::NotFound, format!("there is no kind {id}")))
    }

    pub fn clock(&self) -> &Clock {
        &self.clock
    }

    pub fn now(&self) -> Timestamp {
        self.clock.now()
    }

    /// Follows the seed, so it is not for secrets.
    pub fn random(&self) -> u64 {
        self.random.lock().u64(..)
    }

    /// Rises with every change.
    pub fn version(&self) -> u64 {
        self.version.load(Ordering::Acquire)
    }

    /// Waits until all that has been written so far is on disk. Fails while the disk does.
    pub async fn durable(&self) -> Result<(), Refusal> {
        self.journal.reached(self.version()).await
    }

    /// As `durable`, for a thread outside the async runtime.
    pub fn durable_blocking(&self) -> Result<(), Refusal> {
        self.journal.reached_blocking(self.version())
    }

    /// Why writes are being refused, if they are.
    pub fn disk_fault(&self) -> Option<Refusal> {
        self.journal.fault()
    }

    /// Waits while the disk is far behind, and fails while it does.
    pub(super) fn make_room(&self) -> Result<(), Refusal> {
        self.journal.make_room()
    }

    pub fn network(&self) -> Network {
        self.identity.network
    }

    pub fn tokens(&self) -> Tokens {
        self.identity.tokens()
    }

    /// `prefix` with five random characters, among which are no vowels, so that they spell nothing.
    pub fn generate_name(&self, prefix: &str) -> Str {
        const ALPHABET: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";
        let mut name = prefix[..prefix.floor_char_boundary(58)].to_owned();
        let mut random = self.random.lock();
        name.extend((0..5).map(|_| char::from(ALPHABET[random.usize(..ALPHABET.len())])));
        Str::unique(&name)
    }

    pub(super) fn new_uid(&self) -> Str {
        let bits = self.random.lock().u128(..);
        let mut uid = *b"xxxxxxxx-xxxx-4xxx-8xxx-xxxxxxxxxxxx";
        for (digit, shift) in uid.iter_mut().filter(|digit| **digit == b'x').zip((0..).step_by(4)) {
            *digit = b"0123456789abcdef"[(bits >> shift) as usize & 15];
        }
        Str::unique(&String::from_utf8_lossy(&uid))
    }

    /// A value from the side table, which is for what Setpoint's own parts must remember and clients need not see.
    pub fn note(&self, table: &str, key: &str) -> Option<Value> {
        self.state.read().notes.get(table)?.get(key).cloned()
    }

    pub fn notes(&self, table: &str) -> Vec<(Str, Value)> {
        let state = self.state.read();
        state.notes.get(table).into_iter().flatten().map(|(key, value)| (key.clone(), value.clone())).collect()
    }
}
