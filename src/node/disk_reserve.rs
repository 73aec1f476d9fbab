//! Room on the disk that is set aside for restarting containers while it is full.

use std::fs::{File, OpenOptions};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use rustix::fs::{FallocateFlags, fallocate, fstatvfs};

const SIZE: u64 = 1024 * 1024;
/// Enough for a run's folder, its launch and its record.
const ONE_RUN: u64 = 32 * 1024;

pub struct DiskReserve(PathBuf);

impl DiskReserve {
    pub fn in_folder(state: &Path) -> Self {
        Self(state.join("restart-reserve"))
    }

    /// Before a container starts: gives up room for a restart if the disk has none, and fills up if it has plenty.
    /// A reserve that can't be had is no reason not to try the start.
    pub fn prepare(&self, is_restart: bool) {
        let file = OpenOptions::new().write(true).create(true).truncate(false).mode(0o600).open(&self.0);
        let _ = file.and_then(|file| adjust(&file, is_restart));
    }
}

fn adjust(file: &File, is_restart: bool) -> io::Result<()> {
    let (disk, held) = (fstatvfs(file)?, file.metadata()?.len());
    let free = disk.f_bavail * disk.f_frsize;
    if free < ONE_RUN && is_restart {
        file.set_len(held.saturating_sub(ONE_RUN))?;
    } else if held < SIZE && free > 2 * SIZE {
        fallocate(file, FallocateFlags::empty(), 0, SIZE)?;
    }
    Ok(())
}
