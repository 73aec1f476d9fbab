//! The ways to make a `Store`. Each chooses its writer, and nothing asks again which it was.

use std::path::Path;
use std::sync::Arc;

use super::admission;
use super::cache::{Cache, Environment};
use super::client::{Store, Writer};
use super::disk::{Disk, DiskError, Snapshot};
use super::identity::Network;
use super::local::LocalWriter;

impl Store {
    /// Opens the state folder, or starts a new one, and holds its lock until `close`. `choose` sees the state first, and
    /// may give it another range of addresses.
    pub fn open(
        folder: &Path,
        environment: Environment,
        choose: impl FnOnce(&Snapshot) -> Option<Network>,
    ) -> Result<Self, DiskError> {
        let (mut disk, mut snapshot) = Disk::open(folder)?;
        if let Some(network) = choose(&snapshot) {
            disk.commit(&snapshot.renumber(network))?;
        }
        Ok(local(snapshot, environment, Some(disk)))
    }

    pub fn in_memory(environment: Environment) -> Self {
        Self::from_snapshot(Snapshot::default(), environment)
    }

    /// An in-memory store that starts with these contents.
    pub fn from_snapshot(snapshot: Snapshot, environment: Environment) -> Self {
        local(snapshot, environment, None)
    }

    /// An empty cache of another API server, which `writer` fills and sends all writes to.
    pub fn over(writer: Arc<dyn Writer>) -> Self {
        Self::new(Cache::new(Snapshot::default(), Environment::default(), None, Box::new(|_| {})), writer)
    }
}

fn local(snapshot: Snapshot, environment: Environment, disk: Option<Disk>) -> Store {
    let writer = Arc::new(LocalWriter::default());
    let observer = writer.clone();
    let cache = Cache::new(snapshot, environment, disk, Box::new(move |change| observer.observe(change)));
    let store = Store::new(cache, writer);
    admission::bootstrap(&store);
    store
}
