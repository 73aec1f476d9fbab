//! Keeps a store in step with a folder for as long as the daemon runs, and logs what comes of it.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use foldhash::HashSet;
use parking_lot::{Mutex, RwLock};

use super::watch::Watch;
use super::{Change, Folder, Report, store_changes};
use crate::object::{Diagnostic, KindId, printable};
use crate::store::{Activity, Feed, Store};

/// The steps of one save, such as writing and renaming, come within this time and get one sync.
const SETTLE: Duration = Duration::from_millis(8);
/// A rescan finds what no notification told of. It takes about a thousandth of the time, within these bounds.
const RESCAN: (Duration, Duration) = (Duration::from_secs(5), Duration::from_secs(60));
/// How soon to sync again while a file is being written or notifications don't work.
const POLL: Duration = Duration::from_millis(500);
/// More lines of one sort than this at once are summed up.
const MOST_LINES: usize = 200;

pub struct Follower {
    feed: Feed,
    /// Whether a file has changed since the last sync.
    notified: Arc<AtomicBool>,
    /// The kinds whose changes may get a refused file through. The feed takes those too.
    awaited: Arc<RwLock<HashSet<KindId>>>,
    stopped: AtomicBool,
    /// Kept busy while files are being applied.
    applying: Activity,
    state: Mutex<State>,
}

struct State {
    folder: Folder,
    watch: Watch,
    started: Instant,
    /// Since `started`, as are all of the folder's times.
    next_sync: Duration,
    /// The last report, whose troubles are not logged again.
    logged: Report,
    /// The store's, at the last step.
    rules_version: u64,
}

impl Follower {
    /// `load_rules` is called between finding that files have changed and applying them, so that a rule which came with
    /// them is in force.
    pub fn new(store: &Store, root: &Path, applying: Activity, load_rules: impl Fn() + Send + Sync + 'static) -> Self {
        let (awaited, notified) = (Arc::<RwLock<HashSet<KindId>>>::default(), Arc::new(AtomicBool::new(false)));
        let feed = store.future_changes({
            let awaited = awaited.clone();
            move |change| store_changes::matters(change) || awaited.read().contains(&change.key.kind)
        });
        let watch = Watch::new({
            let (feed, notified) = (feed.clone(), notified.clone());
            move || {
                notified.store(true, Ordering::SeqCst);
                feed.nudge();
            }
        });
        let folder = Folder { before_applying: Box::new(load_rules), ..Folder::open(store, root) };
        let state = State {
            folder,
            watch,
            started: Instant::now(),
            next_sync: Duration::ZERO,
            logged: Report::default(),
            rules_version: 0,
        };
        Self { feed, notified, awaited, stopped: AtomicBool::new(false), applying, state: Mutex::new(state) }
    }

    /// Blocks until `stop`.
    pub fn run(&self) {
        while !self.stopped.load(Ordering::SeqCst) {
            let must_sync = self.notified.load(Ordering::SeqCst);
            if must_sync {
                std::thread::sleep(SETTLE);
            }
            let pause = self.step(&mut self.state.lock(), must_sync);
            self.feed.wait(Some(pause));
        }
    }

    /// Once this returns, the folder makes no more writes.
    pub fn stop(&self) {
        self.stopped.store(true, Ordering::SeqCst);
        self.feed.nudge();
        drop(self.state.lock());
    }

    /// Applies the folder as it is at this moment, and says what is left.
    pub fn report(&self) -> Report {
        let mut state = self.state.lock();
        self.step(&mut state, true);
        self.feed.nudge();
        state.logged.clone()
    }

    /// Carries out the deletions that wait for `setpoint confirm`.
    pub fn confirm(&self) -> Vec<Change> {
        let mut state = self.state.lock();
        self.step(&mut state, true);
        let changes = state.folder.confirm();
        state.log(&changes);
        self.feed.nudge();
        changes
    }

    /// Returns the time until the next sync is due.
    fn step(&self, state: &mut State, must_sync: bool) -> Duration {
        if self.stopped.load(Ordering::SeqCst) {
            return Duration::ZERO;
        }
        let _busy = self.applying.begin();
        let now = state.started.elapsed();
        state.folder.handle_changes(&self.feed.drain());
        let rules_version = state.folder.store.rules_version();
        let has_new_rules = std::mem::replace(&mut state.rules_version, rules_version) != rules_version;
        if must_sync || has_new_rules || now >= state.next_sync {
            self.notified.store(false, Ordering::SeqCst);
            state.sync(now);
        } else if !state.folder.dirty.is_empty() {
            let changes = state.folder.apply_pending(now);
            state.log(&changes);
        }
        *self.awaited.write() = state.folder.awaited_kinds();
        if let Some(due) = state.folder.prune_time().filter(|_| state.folder.being_written.is_empty()) {
            state.next_sync = state.next_sync.min(due);
        }
        state.next_sync.saturating_sub(state.started.elapsed())
    }
}

impl State {
    fn sync(&mut self, now: Duration) {
        self.folder.retry_waiting();
        let changes = self.folder.sync(now, || self.watch.being_written());
        self.log(&changes);
        let worked = self.watch.failure().is_none();
        let has_new_places = self.watch.follow(self.folder.places());
        if let Some(failure) = self.watch.failure().filter(|_| worked) {
            tracing::warn!("changes to the manifests can't be watched ({failure}), so the folder is polled");
        }
        let entries = self.folder.listing.files.len() + self.folder.listing.folders.len();
        let rescan = (Duration::from_millis(4) * entries as u32).clamp(RESCAN.0, RESCAN.1);
        let pause = match () {
            () if has_new_places => Duration::ZERO,
            () if !self.folder.being_written.is_empty() || self.folder.store.disk_fault().is_some() => POLL,
            () if self.watch.failure().is_some() => POLL.max(rescan / 10),
            () => rescan,
        };
        self.next_sync = self.started.elapsed() + pause;
    }

    /// Logs the changes, and each trouble once.
    fn log(&mut self, changes: &[Change]) {
        let (now, before) = (self.folder.report(), &self.logged);
        some_of(changes.iter(), |line| tracing::info!("{line}"));
        some_of(Diagnostic::grouped(new_in(&now.errors, &before.errors)).iter(), |line| tracing::error!("{line}"));
        some_of(Diagnostic::grouped(new_in(&now.warnings, &before.warnings)).iter(), |line| tracing::warn!("{line}"));
        some_of(new_in(&now.waiting, &before.waiting), |line| tracing::warn!("waiting: {line}"));
        some_of(new_in(&now.held, &before.held), |line| tracing::warn!("not deleted: {line}"));
        if now.errors.is_empty() && !before.errors.is_empty() {
            tracing::info!("the manifests have no more errors");
        }
        self.logged = now;
    }
}

fn new_in<'a, T: ToString>(now: &'a [T], before: &[T]) -> impl Iterator<Item = &'a T> {
    let before: foldhash::HashSet<String> = before.iter().map(T::to_string).collect();
    now.iter().filter(move |item| !before.contains(&item.to_string()))
}

fn some_of(mut items: impl Iterator<Item = impl ToString>, log: impl Fn(&str)) {
    items.by_ref().take(MOST_LINES).for_each(|item| log(&printable(&item.to_string())));
    match items.count() {
        0 => {}
        more => log(&format!("and {more} more like these")),
    }
}
