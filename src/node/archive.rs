//! The output of runs that their Pods no longer hold, kept within a bound of size and age.
//!
//! Each is a folder in `<state>/logs` with the run's segments, its record, and a file that says whose it was.

use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use jiff::{SignedDuration, Timestamp};
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;

use super::run;
use super::shim::{output, record};
use crate::object::{Object, Str, Value};
use crate::store::Store;

const KEPT_FOR: SignedDuration = SignedDuration::from_hours(7 * 24);
const MOST_BYTES: u64 = 256 << 20;
/// What a run counts as at least, which also bounds their number.
const LEAST_BYTES: u64 = 32 << 10;
const ORIGIN: &str = "origin.json";

/// The Pod that a run was of.
#[derive(Clone, Serialize, Deserialize)]
pub struct Origin {
    pub namespace: Str,
    pub pod: Str,
    pub uid: Str,
    pub labels: Value,
    /// Its controlling owner first, then that one's, each as its kind and name.
    pub owners: Vec<(Str, Str)>,
}

impl Origin {
    pub fn of(store: &Store, pod: &Object) -> Self {
        // By their references, since the topmost may be gone already.
        let owned = [pod.clone()].into_iter().chain(store.owners_of(pod).into_iter().map(|(_, owner)| owner));
        let named =
            |it: Object| it.controller().or(it.owners().first()).map(|to| (to["kind"].text(), to["name"].text()));
        let owners = owned.filter_map(named).collect();
        let [namespace, name, uid] = ["namespace", "name", "uid"].map(|field| pod.metadata()[field].text());
        Self { namespace, pod: name, uid, labels: pod.labels().clone(), owners }
    }

    /// Names the workload, whose runs share a part of the archive.
    fn workload(&self) -> Str {
        let (kind, name) = self.owners.last().map_or(("Pod", &self.pod), |(kind, name)| (kind, name));
        format!("{}/{kind}/{name}", self.namespace).into()
    }
}

/// A run's folder is named `UID.CONTAINER.ATTEMPT`.
pub fn folder_name(uid: &str, container: &str, attempt: u32) -> String {
    format!("{uid}.{container}.{attempt}")
}

struct Entry {
    name: String,
    workload: Str,
    ended: Timestamp,
    bytes: u64,
}

pub struct Archive {
    folder: PathBuf,
    /// Read from the disk when it is first needed.
    entries: Mutex<Option<Vec<Entry>>>,
    has_grown: Notify,
}

fn segments(run: &Path) -> impl Iterator<Item = fs::DirEntry> + use<> {
    let entries = fs::read_dir(run).into_iter().flatten().flatten();
    entries.filter(|entry| entry.file_name().to_str().and_then(output::segment_number).is_some())
}

fn output_bytes(run: &Path) -> u64 {
    segments(run).filter_map(|segment| Some(segment.metadata().ok()?.len())).sum()
}

pub fn read_origin(run: &Path) -> Option<Origin> {
    serde_json::from_slice(&fs::read(run.join(ORIGIN)).ok()?).ok()
}

impl Entry {
    /// One that a crash left half made has no workload, and goes in its turn.
    fn read(run: &Path) -> Option<Self> {
        let made = || run.metadata().and_then(|about| about.modified()).ok()?.try_into().ok();
        Some(Self {
            name: run.file_name()?.to_str()?.to_owned(),
            workload: read_origin(run).map(|origin| origin.workload()).unwrap_or_default(),
            ended: run::read_record(run).exited.map(|(_, at)| run::timestamp(at)).or_else(made)?,
            bytes: output_bytes(run).max(LEAST_BYTES),
        })
    }
}

/// Takes out what is too old, and then the oldest runs of whichever workload has the most, until the rest fits. So a noisy
/// workload pushes out its own output, and not last night's backup's.
fn surplus(entries: &mut Vec<Entry>, now: Timestamp) -> Vec<Entry> {
    let mut removed: Vec<_> = entries.extract_if(.., |entry| now.duration_since(entry.ended) > KEPT_FOR).collect();
    while entries.iter().map(|entry| entry.bytes).sum::<u64>() > MOST_BYTES {
        let mut shares: HashMap<&Str, u64> = HashMap::default();
        entries.iter().for_each(|entry| *shares.entry(&entry.workload).or_default() += entry.bytes);
        let rank = |place: &usize| (shares[&entries[*place].workload], std::cmp::Reverse(entries[*place].ended));
        let Some(place) = (0..entries.len()).max_by_key(rank) else { break };
        removed.push(entries.swap_remove(place));
    }
    removed
}

impl Archive {
    pub fn in_folder(state: &Path) -> Arc<Self> {
        Arc::new(Self { folder: state.join("logs"), entries: Mutex::default(), has_grown: Notify::new() })
    }

    fn entries(&self) -> MappedMutexGuard<'_, Vec<Entry>> {
        let on_disk =
            || fs::read_dir(&self.folder).into_iter().flatten().flatten().filter_map(|it| Entry::read(&it.path()));
        MutexGuard::map(self.entries.lock(), |entries| entries.get_or_insert_with(|| on_disk().collect()))
    }

    /// Takes the output of a run that has ended, and removes the rest of its folder, which has its variables. A run that
    /// wrote nothing and did not fail leaves no trace.
    pub fn keep(&self, origin: &Origin, container: &str, attempt: u32, run: &Path) {
        let has_failed =
            || run::read_record(run).exited.is_some_and(|(code, _)| ![0, 128 + libc::SIGTERM].contains(&code));
        if output_bytes(run) > 0 || has_failed() {
            let (mut entries, place) = (self.entries(), self.folder.join(folder_name(&origin.uid, container, attempt)));
            match move_output(origin, run, &place) {
                Ok(()) => entries.extend(Entry::read(&place)),
                // On a full disk, room for a restart matters more.
                Err(_) => _ = fs::remove_dir_all(place),
            }
            self.has_grown.notify_one();
        }
        _ = fs::remove_dir_all(run);
    }

    /// The folders of the runs that ended at `since` or later.
    pub fn runs(&self, since: Timestamp) -> Vec<PathBuf> {
        self.entries().iter().filter(|entry| entry.ended >= since).map(|entry| self.folder.join(&entry.name)).collect()
    }

    pub fn find(&self, name: &str) -> Option<PathBuf> {
        self.entries().iter().find(|entry| entry.name == name).map(|entry| self.folder.join(&entry.name))
    }

    /// Says how long it is until the oldest run that is left is due.
    fn trim(&self) -> Option<Duration> {
        let (mut entries, now) = (self.entries(), Timestamp::now());
        let removed = surplus(&mut entries, now);
        let oldest = entries.iter().map(|entry| entry.ended).min();
        drop(entries);
        removed.iter().for_each(|entry| _ = fs::remove_dir_all(self.folder.join(&entry.name)));
        Some((KEPT_FOR - now.duration_since(oldest?)).unsigned_abs() + Duration::from_secs(1))
    }

    /// Holds the archive to its bounds for as long as the daemon runs.
    pub async fn tend(self: Arc<Self>) {
        loop {
            let own = self.clone();
            let due = match self.folder.exists() {
                true => tokio::task::spawn_blocking(move || own.trim()).await.ok().flatten(),
                false => None,
            };
            tokio::select! {
                () = self.has_grown.notified() => {}
                () = tokio::time::sleep(due.unwrap_or_default()), if due.is_some() => {}
            }
        }
    }
}

fn move_output(origin: &Origin, run: &Path, place: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(place)?;
    fs::write(place.join(ORIGIN), serde_json::to_vec(origin)?)?;
    let mut names = segments(run).map(|segment| segment.file_name()).chain([record::FILE.into()]);
    names.try_for_each(|name| fs::rename(run.join(&name), place.join(&name)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn old_runs_go_and_a_noisy_workload_pushes_out_only_its_own() {
        let now = Timestamp::UNIX_EPOCH + KEPT_FOR * 2;
        let entry = |workload: &str, hours_ago: i64, mebibytes: u64| Entry {
            name: format!("{workload}-{hours_ago}"),
            workload: workload.into(),
            ended: now - SignedDuration::from_hours(hours_ago),
            bytes: mebibytes << 20,
        };
        let mut entries = vec![entry("backup", 169, 1), entry("backup", 100, 1)];
        entries.extend((1..=27).map(|hours_ago| entry("noisy", hours_ago, 10)));
        let removed: Vec<_> = surplus(&mut entries, now).into_iter().map(|entry| entry.name).collect();
        assert_eq!(removed, ["backup-169", "noisy-27", "noisy-26"]);
    }
}
