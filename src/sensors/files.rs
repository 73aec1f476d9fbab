//! Watches the files that passes have looked at. A notification only says where to look again.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock, mpsc};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use notify::event::{AccessKind, EventKind, ModifyKind};
use notify::{Config, Event, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher as _};
use parking_lot::{Condvar, Mutex};

use super::entry::Entry;
use super::snapshot::{Snapshot, Watcher};
use super::watches::{Place, TopicId, Watches};
use super::{Audience, Reader, Topic};
use crate::linux::syscalls;
use crate::object::Value;

/// The steps of one save, such as writing and renaming, come within this time.
const GATHER: Duration = Duration::from_millis(8);
/// The longest that a read waits for a writer. A log is never closed, and is told of this often.
const LONGEST_WAIT: Duration = Duration::from_secs(10);
/// A file that is left open counts as written once it has been still for this long.
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
const MOST_OWN_WRITES: usize = 10_000;

pub struct Files {
    pub project: PathBuf,
    /// A file that is watched too. Once its closing is told, so has every change before that been.
    marker: PathBuf,
    audience: Arc<dyn Audience>,
    running: OnceLock<Result<Running, String>>,
}

struct Running {
    shared: Arc<(Mutex<State>, Condvar)>,
    messages: mpsc::Sender<Message>,
    /// Held while the marker is on its way.
    marking: Mutex<()>,
}

enum Message {
    Event(notify::Result<Event>),
    Release(Topic),
}

/// A file that a program has begun to write and not finished.
struct Writing {
    since: Instant,
    last: Instant,
    /// When it is next told of, if it has changed by then.
    due: Option<Instant>,
}

struct State {
    disk: Disk,
    ids: HashMap<Topic, TopicId>,
    snapshots: HashMap<TopicId, (Topic, Snapshot)>,
    next_id: TopicId,
    /// Why a topic lacks one of its watches.
    failures: HashMap<TopicId, String>,
    /// By the path that a script gave: who has last written or removed it, and what that left.
    own_writes: HashMap<PathBuf, (Reader, Option<Entry>)>,
    /// How often the marker has come by.
    marks: u64,
}

struct Disk {
    watches: Watches,
    /// By real path.
    writing: HashMap<PathBuf, Writing>,
    /// The topic that is being looked at, and why a watch for it has failed.
    topic: TopicId,
    failure: Option<notify::Error>,
}

impl Watcher for Disk {
    fn watch(&mut self, place: &Place) {
        self.failure = self.watches.add(place, self.topic).err().or(self.failure.take());
    }

    /// Its writing may have begun before the watch did.
    fn is_being_written(&mut self, file: &Path, entry: &Entry) -> bool {
        if entry.age() < LONGEST_PAUSE && !self.writing.contains_key(file) && is_open(file) == Some(true) {
            self.note_write(file);
        }
        self.writing.contains_key(file)
    }
}

impl Disk {
    fn note_write(&mut self, file: &Path) {
        let now = Instant::now();
        let writing = self.writing.entry(file.into()).or_insert(Writing { since: now, last: now, due: None });
        (writing.last, writing.due) = (now, writing.due.or(Some(now + LONGEST_WAIT)));
    }
}

/// `None` where the system won't say, as for another user's file.
fn is_open(file: &Path) -> Option<bool> {
    if file.symlink_metadata().is_ok_and(|about| about.is_file()) {
        syscalls::is_open_for_writing(file)
    } else {
        Some(false)
    }
}

impl Files {
    pub fn new(project: &Path, scratch: &Path, audience: Arc<dyn Audience>) -> Self {
        Self { project: project.into(), marker: scratch.join("watch-marker"), audience, running: OnceLock::new() }
    }

    fn start(&self) -> Result<Running, Box<dyn std::error::Error>> {
        let (messages, received) = mpsc::channel();
        let events = messages.clone();
        // By default opening a file is an event too, and each read would cause the next.
        let config = Config::default().with_event_kinds(EventKindMask::CORE | EventKindMask::ACCESS_CLOSE);
        let mut watcher = RecommendedWatcher::new(move |event| _ = events.send(Message::Event(event)), config)?;
        self.marker.parent().into_iter().try_for_each(std::fs::create_dir_all)?;
        File::create(&self.marker)?;
        let marker = self.marker.canonicalize()?;
        watcher.watch(&marker, RecursiveMode::NonRecursive)?;
        let disk = Disk { watches: Watches::new(watcher), writing: HashMap::default(), topic: 0, failure: None };
        let (ids, snapshots, failures, own_writes) = Default::default();
        let shared = Arc::new((
            Mutex::new(State { disk, ids, snapshots, next_id: 0, failures, own_writes, marks: 0 }),
            Condvar::new(),
        ));
        let (own, audience) = (shared.clone(), self.audience.clone());
        std::thread::Builder::new().name("files".into()).spawn(move || follow(&own, &received, &marker, &*audience))?;
        Ok(Running { shared, messages, marking: Mutex::new(()) })
    }

    fn if_running(&self) -> Option<&Running> {
        self.running.get()?.as_ref().ok()
    }

    /// Starts to watch a topic, if need be, and gives what a glob finds. The outer error says why it can't be watched.
    pub fn watch(&self, topic: &Topic, afresh: bool) -> Result<Result<Value, String>, String> {
        let running = self.running.get_or_init(|| self.start().map_err(|error| error.to_string())).as_ref()?;
        let mut state = running.shared.0.lock();
        let known = state.ids.get(topic).copied();
        let id = known.unwrap_or(state.next_id);
        if known.is_none() {
            let snapshot = match Snapshot::new(&self.project, topic) {
                Ok(snapshot) => snapshot,
                Err(error) => return Ok(Err(error)),
            };
            state.next_id += 1;
            state.ids.insert(topic.clone(), id);
            state.snapshots.insert(id, (topic.clone(), snapshot));
        }
        if known.is_none() || afresh {
            let changed = state.look(id, None);
            known.iter().for_each(|_| state.tell(id, &changed, &*self.audience));
            // It may have found a file that is being written, for which the thread must set its timer.
            _ = running.messages.send(Message::Event(Ok(Event::new(EventKind::Other))));
        }
        if let Some(failure) = state.failures.remove(&id) {
            state.forget(topic);
            return Err(failure);
        }
        let snapshot = &state.snapshots[&id].1;
        Ok(if snapshot.waits_for_writers() { snapshot.found() } else { Ok(Value::Null) })
    }

    /// Returns once every change that has been made has also been told.
    pub fn catch_up(&self) {
        let Some(Running { shared, marking, .. }) = self.if_running() else { return };
        let (_turn, mut state) = (marking.lock(), shared.0.lock());
        let marks = state.marks;
        if File::options().write(true).open(&self.marker).is_ok() {
            shared.1.wait_while_for(&mut state, |state| state.marks == marks, Duration::from_secs(1));
        }
    }

    /// Calls `look` at a moment when nobody is writing the file, if it is watched. Past `LONGEST_WAIT`, any moment will do.
    pub fn when_written<T>(&self, file: &Path, look: impl Fn() -> T) -> T {
        let (Some(Running { shared, .. }), Ok(real)) = (self.if_running(), file.canonicalize()) else { return look() };
        if shared.0.lock().disk.watches.of(&real)[0].is_empty() {
            return look();
        }
        let mut end = Instant::now() + LONGEST_WAIT;
        loop {
            let mut state = shared.0.lock();
            if Entry::at(&real).is_some_and(|entry| state.disk.is_being_written(&real, &entry)) {
                end = end.min(state.disk.writing[&real].since + LONGEST_WAIT);
                shared.1.wait_while_until(&mut state, |state| state.disk.writing.contains_key(&real), end);
            }
            drop(state);
            let (before, seen) = (Entry::at(&real), look());
            if Instant::now() >= end || is_open(&real) != Some(true) && Entry::at(&real) == before {
                return seen;
            }
            // It is open, and has been still for too long to count as being written.
            let is_stale = |entry: Entry| entry.age() >= LONGEST_PAUSE;
            if before.is_some_and(is_stale) && Entry::at(&real) == before {
                return seen;
            }
            self.catch_up();
        }
    }

    /// Called just before `author` makes `path` so, which is then no news to it.
    pub fn expect(&self, author: &Reader, path: &Path, entry: Option<Entry>) {
        let Some(running) = self.if_running() else { return };
        if running.shared.0.lock().own_writes.len() >= MOST_OWN_WRITES {
            self.catch_up();
            running.shared.0.lock().own_writes.clear();
        }
        running.shared.0.lock().own_writes.insert(path.into(), (author.clone(), entry));
    }

    pub fn release(&self, topic: Topic) {
        self.if_running().into_iter().for_each(|running| _ = running.messages.send(Message::Release(topic.clone())));
    }
}

/// The thread that takes the notifications. It sleeps while nothing changes.
fn follow(
    shared: &(Mutex<State>, Condvar),
    received: &mpsc::Receiver<Message>,
    marker: &Path,
    audience: &dyn Audience,
) {
    let is_mark = |message: &Message| matches!(message, Message::Event(Ok(event)) if event.kind.is_access() && event.paths.iter().any(|path| path == marker));
    loop {
        let due = shared.0.lock().disk.writing.values().map(|it| it.due.unwrap_or(it.last + LONGEST_PAUSE)).min();
        let first = match due {
            Some(due) => received.recv_timeout(due.saturating_duration_since(Instant::now())).ok(),
            None => received.recv().ok(),
        };
        let (mut batch, end) = (Vec::from_iter(first), Instant::now() + GATHER);
        while batch.last().is_some_and(|last| !is_mark(last))
            && let Some(left) = end.checked_duration_since(Instant::now())
            && let Ok(next) = received.recv_timeout(left)
        {
            batch.push(next);
        }
        let mut state = shared.0.lock();
        let is_marked = batch.last().is_some_and(is_mark);
        state.take(batch, audience);
        state.marks += u64::from(is_marked);
        shared.1.notify_all();
    }
}

impl State {
    fn take(&mut self, batch: Vec<Message>, audience: &dyn Audience) {
        // By real path, whether it was written to. Its size and time may not show that.
        let (mut touched, mut stale) = (BTreeMap::<PathBuf, bool>::new(), Vec::new());
        for message in batch {
            match message {
                Message::Release(topic) if !audience.listens_to(&topic) => self.forget(&topic),
                Message::Release(_) => {}
                Message::Event(Ok(event)) if !event.need_rescan() => {
                    for path in event.paths {
                        if matches!(event.kind, EventKind::Remove(_) | EventKind::Modify(ModifyKind::Name(_))) {
                            stale.extend(self.disk.watches.forget(&path).into_iter().map(|id| (id, path.clone())));
                        }
                        if self.is_settled(&path, event.kind) {
                            *touched.entry(path).or_default() |= event.kind.is_access();
                        }
                    }
                }
                // Notifications were lost.
                Message::Event(_) => stale.extend(self.snapshots.keys().map(|id| (*id, PathBuf::new()))),
            }
        }
        let now = Instant::now();
        let ended = self.disk.writing.extract_if(|_, writing| now >= writing.last + LONGEST_PAUSE);
        touched.extend(ended.map(|(path, _)| (path, false)));
        let overdue =
            self.disk.writing.iter_mut().filter_map(|(path, it)| it.due.take_if(|due| *due <= now).map(|_| path));
        touched.extend(overdue.map(|path| (path.clone(), false)));

        for (id, folder) in stale {
            // A glob hears of one of its own folders from the folder above.
            if !self.disk.watches.of(&folder)[1].contains(&id) {
                let changed = self.look(id, None);
                self.tell(id, &changed, audience);
            }
        }
        for (path, is_written) in touched {
            let [by_name, by_folder] = self.disk.watches.of(&path);
            for (id, part) in
                by_name.into_iter().map(|id| (id, None)).chain(by_folder.into_iter().map(|id| (id, Some(&*path))))
            {
                let mut changed = self.look(id, part);
                let snapshot = self.snapshots.get(&id).map(|(_, it)| it).filter(|it| is_written && it.minds_contents());
                changed.extend(snapshot.and_then(|it| it.given(&path).filter(|given| it.entries.contains_key(given))));
                self.tell(id, &changed, audience);
            }
        }
    }

    /// Keeps track of the files that are being written. False if this is one of them.
    fn is_settled(&mut self, path: &Path, kind: EventKind) -> bool {
        let [by_name, by_folder] = self.disk.watches.of(path);
        let is_about = |id: &TopicId| self.snapshots.get(id).is_some_and(|(_, snapshot)| snapshot.is_about(path));
        let is_followed = !by_name.is_empty() || by_folder.iter().any(is_about);
        let is_known = self.disk.writing.contains_key(path);
        let is_writing = match kind {
            EventKind::Modify(ModifyKind::Data(_)) if !is_followed => return false,
            EventKind::Access(AccessKind::Close(_)) | EventKind::Remove(_) => false,
            _ if !is_followed => false,
            EventKind::Modify(ModifyKind::Data(_)) => is_known || is_open(path) != Some(false),
            EventKind::Modify(ModifyKind::Metadata(_)) => is_known,
            EventKind::Create(_) => is_open(path) != Some(false),
            _ => is_open(path) == Some(true),
        };
        if is_writing {
            self.disk.note_write(path)
        } else {
            _ = self.disk.writing.remove(path)
        }
        !is_writing
    }

    /// Looks at one entry of a topic again, or at all of it. Gives the paths that differ.
    fn look(&mut self, id: TopicId, part: Option<&Path>) -> Vec<PathBuf> {
        let Some((_, snapshot)) = self.snapshots.get_mut(&id) else { return Vec::new() };
        let had_error = snapshot.error.is_some();
        self.disk.topic = id;
        let (mut changed, dropped) = match part {
            Some(part) => snapshot.update(part, &mut self.disk),
            None => snapshot.refresh(&mut self.disk),
        };
        dropped.iter().for_each(|place| self.disk.watches.remove(place, id));
        // Its readers are woken, and learn that they have to poll.
        let failure = self.disk.failure.take().map(|failure| (id, failure.to_string()));
        changed.extend((had_error != snapshot.error.is_some() || failure.is_some()).then(PathBuf::new));
        self.failures.extend(failure);
        changed
    }

    fn tell(&mut self, id: TopicId, changed: &[PathBuf], audience: &dyn Audience) {
        let Some(((topic, snapshot), first)) = self.snapshots.get(&id).zip(changed.first()) else { return };
        let mut author_of = |path: &PathBuf| {
            let (author, left) = self.own_writes.get(path).cloned()?;
            let is_as_left = snapshot.entries.get(path).map(|(entry, _)| *entry) == left;
            if is_as_left { Some(author) } else { self.own_writes.remove(path).and(None) }
        };
        let authors: Vec<Option<Reader>> = changed.iter().map(&mut author_of).collect();
        let author = authors[0].as_ref().filter(|_| authors.iter().all(|other| *other == authors[0]));
        audience.tell(topic, &format!("{} changed", first.display()), author);
    }

    fn forget(&mut self, topic: &Topic) {
        if let Some((id, (_, snapshot))) = self.ids.remove(topic).and_then(|id| self.snapshots.remove_entry(&id)) {
            snapshot.places.iter().for_each(|place| self.disk.watches.remove(place, id));
            self.failures.remove(&id);
        }
    }
}
