//! One run of one container, as the daemon sees it: a folder, and the shim that writes to it.
//!
//! The folder is `<state>/pods/<uid>/<container>.<attempt>`. All that a later daemon needs to adopt the run is in it.

use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use rustix::fs::FallocateFlags;
use rustix::process::{Pid, PidfdFlags, Signal};
use tokio::io::unix::AsyncFd;

use super::keeper::{self, Keeper, StartError};
use super::shim::console::{self, Options};
use super::shim::record::{self, Entry, Record};
use super::shim::{self, Launch, message};
use crate::linux::{shortage, syscalls};

const LAUNCH: &str = "launch.json";
/// Set aside for a record, so that a disk that fills during the run still takes its exit code.
const RECORD_BYTES: u64 = 2048;

pub struct Run {
    pub folder: PathBuf,
    pub started: Timestamp,
    /// `None` if the run was over when it was found.
    shim: Option<(Pid, AsyncFd<OwnedFd>)>,
    /// What this daemon failed to add to the record, for lack of a descriptor or of room.
    interrupted: AtomicBool,
    out_of_memory: AtomicBool,
}

pub fn timestamp(nanoseconds: u64) -> Timestamp {
    Timestamp::from_nanosecond(nanoseconds.into()).unwrap_or_default()
}

fn private_file(path: &Path) -> io::Result<File> {
    OpenOptions::new().read(true).append(true).create_new(true).mode(0o600).open(path)
}

pub fn read_record(folder: &Path) -> Record {
    Record::parse(&fs::read_to_string(folder.join(record::FILE)).inspect_err(shortage::note).unwrap_or_default())
}

/// Whether a shim still holds the run in `folder`.
pub fn is_held(folder: &Path) -> bool {
    let record = File::open(folder.join(record::FILE)).inspect_err(shortage::note);
    record.is_ok_and(|record| matches!(record.try_lock_shared(), Err(TryLockError::WouldBlock)))
}

impl Run {
    /// Makes an empty folder for a run.
    pub fn make_folder(folder: &Path) -> io::Result<()> {
        let _ = fs::remove_dir_all(folder);
        fs::DirBuilder::new().recursive(true).mode(0o700).create(folder)
    }

    /// Also gives the reason if the command could not be started, in which case the run ends at once.
    pub async fn start(keeper: &Keeper, folder: &Path, launch: &Launch) -> io::Result<(Self, Option<String>)> {
        let _permit = keeper.permit().await;
        let options = Options { stop_signal: launch.stop_signal, terminal: launch.terminal, input: launch.input };
        if options != Options::default() {
            private_file(&folder.join(console::OPTIONS))?.write_all(&options.bytes())?;
        }
        let launch = keeper::write_launch(private_file(&folder.join(LAUNCH))?, launch)?;
        let record = private_file(&folder.join(record::FILE))?;
        let _ = rustix::fs::fallocate(&record, FallocateFlags::KEEP_SIZE, 0, RECORD_BYTES);
        // The lock travels with the descriptor, so there is no moment at which a starting run looks dead.
        record.lock()?;
        let error =
            match keeper.launch(message::CONTAINER, launch, vec![File::open(folder)?.into(), record.into()]).await {
                Ok(()) => None,
                Err(StartError::Command(error)) => Some(error),
                Err(StartError::Shim(error)) => return Err(error),
            };
        // The command may be running by now, and would be started again if this failed.
        let run = shortage::outlast(|| Self::find(folder)).await;
        Ok((run.ok_or_else(|| io::Error::other("its shim ended before it began"))?, error))
    }

    /// The run in `folder`, alive or not, or `None` if none began there.
    pub fn find(folder: &Path) -> Option<Self> {
        let deadline = Instant::now() + Duration::from_secs(10);
        let (pid, at) = loop {
            let was_held = is_held(folder);
            match read_record(folder).started {
                Some(started) => break started,
                // The last daemon died with this request on its way to the keeper.
                None if was_held && Instant::now() < deadline => std::thread::sleep(Duration::from_millis(2)),
                None => return None,
            }
        };
        // If the lock is still held after the process was opened, then that process is the shim.
        let process = rustix::process::pidfd_open(pid, PidfdFlags::empty()).map_err(io::Error::from);
        let process = process.inspect_err(shortage::note).ok().filter(|_| is_held(folder));
        let shim = process.and_then(|process| Some((pid, syscalls::watch(process).inspect_err(shortage::note).ok()?)));
        let (interrupted, out_of_memory) = Default::default();
        Some(Self { folder: folder.to_owned(), started: timestamp(at), shim, interrupted, out_of_memory })
    }

    pub fn age(&self) -> Duration {
        Duration::try_from(Timestamp::now().duration_since(self.started)).unwrap_or_default()
    }

    pub fn shim(&self) -> Option<Pid> {
        self.shim.as_ref().map(|(pid, _)| *pid)
    }

    /// A descriptor that becomes readable when the run ends.
    pub fn handle(&self) -> io::Result<OwnedFd> {
        self.shim.as_ref().ok_or(io::ErrorKind::NotFound)?.1.get_ref().try_clone()
    }

    /// Waits until the command and all its descendants have ended.
    pub async fn ended(&self) {
        if let Some((_, process)) = &self.shim {
            let _ = process.readable().await;
        }
    }

    pub fn terminate(&self) {
        self.signal(shim::TERMINATE);
    }

    /// Also asks those processes to stop that `terminate` let finish their work first.
    pub fn terminate_all(&self) {
        self.signal(shim::TERMINATE_ALL);
    }

    pub fn kill(&self) {
        self.signal(shim::KILL);
    }

    fn signal(&self, signal: Signal) {
        if let Some((_, process)) = &self.shim {
            let _ = rustix::process::pidfd_send_signal(process.get_ref(), signal);
        }
    }

    /// What is known of the run so far. It is incomplete if a `shortage` was noted meanwhile.
    pub fn record(&self) -> Record {
        let mut record = read_record(&self.folder);
        record.interrupted |= self.interrupted.load(Ordering::SeqCst);
        record.out_of_memory |= self.out_of_memory.load(Ordering::SeqCst);
        record
    }

    pub fn note(&self, entry: Entry) {
        let file = OpenOptions::new().append(true).open(self.folder.join(record::FILE));
        match (file.and_then(|file| record::append(file, entry)), entry) {
            (Err(_), Entry::Interrupted) => self.interrupted.store(true, Ordering::SeqCst),
            (Err(_), Entry::OutOfMemory) => self.out_of_memory.store(true, Ordering::SeqCst),
            _ => {}
        }
    }

    /// How the command was started.
    pub fn launch(&self) -> io::Result<Launch> {
        Ok(serde_json::from_slice(&fs::read(self.folder.join(LAUNCH)).inspect_err(shortage::note)?)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_process_id_in_a_record_that_no_shim_holds_is_not_trusted() {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join(record::FILE), format!("started {} 1\n", std::process::id())).unwrap();
        assert_eq!(Run::find(folder.path()).unwrap().shim(), None);
    }
}
