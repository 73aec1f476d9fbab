//! Group commit: one thread takes all that is pending, makes it durable at once, then lets it out.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::JoinHandle;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use tokio::sync::Notify;

use super::change::Change;
use super::disk::{Batch, Disk, DiskError};
use super::refusal::{Reason, Refusal};
use super::watch::Watchers;
use crate::object::{Str, Value};

/// Writers wait while this many changes or bytes are pending, which bounds the memory that a slow disk costs.
const MOST_PENDING: usize = 20_000;
const MOST_PENDING_BYTES: usize = 64 << 20;
/// A batch this large means a burst. The next one then gets time to fill, since an object that changes twice in one
/// batch is written once. Whoever waits for the disk cuts that short.
const BURST: usize = 48;
const BURST_PAUSE: Duration = Duration::from_millis(10);
const RETRY_PAUSE: Duration = Duration::from_millis(500);

pub struct Journal {
    /// `None` for a store in memory.
    writer: Option<Mutex<Option<JoinHandle<()>>>>,
    progress: Mutex<Progress>,
    /// Whether there is a fault or too much is pending. While it is false, a writer needn't take the lock to ask.
    troubled: AtomicBool,
    /// Wakes the disk's thread when something is pending.
    work: Condvar,
    /// Ends the thread's pause after a burst, once someone waits for the disk.
    hurry: Condvar,
    /// Both are told after each attempt to save.
    done_for_threads: Condvar,
    done_for_tasks: Notify,
    pub watchers: Arc<Mutex<Watchers>>,
}

#[derive(Default)]
struct Progress {
    /// Committed, and not yet taken by the disk's thread.
    pending: Batch,
    /// Every change up to this version is on disk.
    durable: u64,
    /// Why new writes are refused.
    fault: Option<Refusal>,
    /// Whether the fault also keeps what was accepted before it from the disk.
    is_stuck: bool,
    closing: bool,
    /// The highest version that anyone has waited for.
    awaited: u64,
}

impl Progress {
    fn is_full(&self) -> bool {
        self.pending.changes.len() >= MOST_PENDING || self.pending.bytes >= MOST_PENDING_BYTES
    }

    fn outcome(&self, version: u64) -> Option<Result<(), Refusal>> {
        if self.durable >= version { Some(Ok(())) } else { self.fault.clone().filter(|_| self.is_stuck).map(Err) }
    }
}

impl Journal {
    pub fn start(disk: Option<Disk>, version: u64) -> Arc<Self> {
        let journal = Arc::new(Self {
            writer: disk.is_some().then(Mutex::default),
            progress: Mutex::new(Progress { durable: version, ..Progress::default() }),
            troubled: AtomicBool::new(false),
            work: Condvar::new(),
            hurry: Condvar::new(),
            done_for_threads: Condvar::new(),
            done_for_tasks: Notify::new(),
            watchers: Arc::default(),
        });
        journal.watchers.lock().publish(std::iter::empty(), version);
        if let (Some(disk), Some(writer)) = (disk, &journal.writer) {
            let own = journal.clone();
            let thread = std::thread::Builder::new().name("journal".into()).spawn(move || own.run(disk));
            *writer.lock() = Some(thread.expect("a thread can be started at start-up"));
        }
        journal
    }

    /// Called under the store's lock, and so in order.
    pub fn append(&self, change: &Arc<Change>) {
        if self.writer.is_none() {
            self.watchers.lock().publish(std::iter::once(change), change.version);
        }
        self.extend(change.version, |batch| {
            batch.bytes += change.bytes;
            batch.changes.push(change.clone());
        });
    }

    pub fn append_note(&self, version: u64, note: (Str, Str, Option<Value>)) {
        self.extend(version, |batch| batch.notes.push(note));
    }

    fn extend(&self, version: u64, add: impl FnOnce(&mut Batch)) {
        let mut progress = self.progress.lock();
        if self.writer.is_none() {
            progress.durable = version;
            return;
        }
        add(&mut progress.pending);
        progress.pending.version = version;
        if progress.is_full() {
            self.troubled.store(true, Ordering::Relaxed);
        }
        self.work.notify_one();
    }

    /// Waits while the disk is far behind, and fails while it does.
    pub fn make_room(&self) -> Result<(), Refusal> {
        if !self.troubled.load(Ordering::Relaxed) {
            return Ok(());
        }
        let mut progress = self.progress.lock();
        while progress.fault.is_none() && progress.is_full() {
            self.done_for_threads.wait(&mut progress);
        }
        progress.fault.clone().map_or(Ok(()), Err)
    }

    pub fn fault(&self) -> Option<Refusal> {
        self.progress.lock().fault.clone()
    }

    /// `None` if the asker has to wait.
    fn ask(&self, progress: &mut Progress, version: u64) -> Option<Result<(), Refusal>> {
        let outcome = progress.outcome(version);
        if outcome.is_none() && version > progress.awaited {
            progress.awaited = version;
            self.hurry.notify_one();
        }
        outcome
    }

    pub async fn reached(&self, version: u64) -> Result<(), Refusal> {
        loop {
            let done = self.done_for_tasks.notified();
            if let Some(outcome) = self.ask(&mut self.progress.lock(), version) {
                return outcome;
            }
            done.await;
        }
    }

    pub fn reached_blocking(&self, version: u64) -> Result<(), Refusal> {
        let mut progress = self.progress.lock();
        loop {
            if let Some(outcome) = self.ask(&mut progress, version) {
                return outcome;
            }
            self.done_for_threads.wait(&mut progress);
        }
    }

    pub fn close(&self) {
        self.progress.lock().closing = true;
        self.work.notify_one();
        if let Some(thread) = self.writer.as_ref().and_then(|writer| writer.lock().take()) {
            drop(thread.join());
        }
    }

    fn run(&self, mut disk: Disk) {
        let mut batch = Batch::default();
        while self.take_pending(&mut batch) {
            let outcome = if batch.is_empty() { Ok(()) } else { disk.commit(&batch) };
            if let Err(error) = outcome {
                self.report(None, Some(error));
                if self.progress.lock().closing {
                    break;
                }
                std::thread::sleep(RETRY_PAUSE);
                continue;
            }
            let done = std::mem::take(&mut batch);
            if !done.is_empty() {
                self.watchers.lock().publish(done.changes.iter(), done.version);
            }
            self.report(Some(done.version), disk.ensure_reserve().err());
            if done.changes.len() >= BURST {
                drop(done);
                self.hurry.wait_while_for(&mut self.progress.lock(), |it| it.awaited <= it.durable, BURST_PAUSE);
            }
        }
        self.update(|progress| {
            progress.fault = Some(Refusal::new(Reason::ServiceUnavailable, "the daemon is stopping"));
            progress.is_stuck = true;
        });
    }

    /// Adds what is pending to `batch`, which holds what has failed so far. False once there is nothing more to do.
    fn take_pending(&self, batch: &mut Batch) -> bool {
        let mut progress = self.progress.lock();
        while batch.is_empty() && progress.pending.is_empty() && !progress.closing {
            if progress.fault.is_none() {
                self.work.wait(&mut progress);
            } else if self.work.wait_for(&mut progress, RETRY_PAUSE).timed_out() {
                return true;
            }
        }
        batch.absorb(std::mem::take(&mut progress.pending));
        !batch.is_empty()
    }

    /// `saved` is `None` if the commit failed. One that took the last of the room is saved, and a fault all the same.
    fn report(&self, saved: Option<u64>, fault: Option<DiskError>) {
        let message =
            fault.map(|error| format!("{error}; Pods keep running, and writes are refused until this is mended"));
        let mut was_sound = true;
        self.update(|progress| {
            was_sound = progress.fault.is_none();
            progress.durable = progress.durable.max(saved.unwrap_or(0));
            progress.is_stuck = saved.is_none();
            progress.fault = message.as_ref().map(|message| Refusal::new(Reason::ServiceUnavailable, message));
        });
        match message {
            Some(message) if was_sound => tracing::error!("{message}"),
            None if !was_sound => tracing::info!("the state can be saved again"),
            _ => {}
        }
    }

    fn update(&self, change: impl FnOnce(&mut Progress)) {
        let mut progress = self.progress.lock();
        change(&mut progress);
        let troubled = progress.fault.is_some() || progress.is_full();
        self.troubled.store(troubled, Ordering::Relaxed);
        drop(progress);
        self.done_for_threads.notify_all();
        self.done_for_tasks.notify_waiters();
    }
}
