//! A backup with volumes: a tar file that holds an ordinary backup, and the folders of the state folder's `volumes/`.

use std::fs::{self, DirBuilder, File};
use std::io::{self, BufReader, BufWriter, Read};
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use tar::{Archive, Builder, Header};
use walkdir::{DirEntry, WalkDir};

use crate::cli::Failure;
use crate::cli::output::warn;

const OBJECTS: &str = "objects.db";
const VOLUMES: &str = "volumes";
/// The last entry. tar can't tell a file that was cut short between two entries from a whole one.
const END: &str = "end";

/// A private folder for work in progress, which goes when this is dropped.
pub struct Workspace(PathBuf);

impl Workspace {
    pub fn inside(folder: &Path) -> Result<Self, Failure> {
        let path = folder.join(format!(".setpoint-backup-{}", std::process::id()));
        DirBuilder::new().recursive(true).mode(0o700).create(&path).map_err(|error| at(&path, &error))?;
        Ok(Self(path))
    }

    pub fn objects(&self) -> PathBuf {
        self.0.join(OBJECTS)
    }

    /// Writes `objects` and the state folder's volumes to `target`, and says how many volumes there are.
    pub fn pack(&self, state: &Path, target: &Path) -> Result<usize, Failure> {
        let draft = self.0.join("draft");
        let file = File::options().write(true).create_new(true).mode(0o600).open(&draft)?;
        let (mut archive, mut volumes) = (Builder::new(BufWriter::new(&file)), 0);
        archive.follow_symlinks(false);
        archive.append_path_with_name(self.objects(), OBJECTS).map_err(|error| at(target, &error))?;
        for entry in WalkDir::new(state.join(VOLUMES)).min_depth(1).sort_by_file_name() {
            let (path, added) = match entry {
                Ok(entry) => {
                    volumes += usize::from(entry.depth() == 1);
                    (entry.path().to_owned(), add(&mut archive, &entry, entry.path().strip_prefix(state)?))
                }
                Err(error) => (error.path().unwrap_or(state).to_owned(), Err(error.into())),
            };
            // A program that is running may have removed it since it was listed.
            if let Some(error) = added.err().filter(|error| error.kind() != io::ErrorKind::NotFound) {
                let remedy = if error.kind() == io::ErrorKind::PermissionDenied { "; run this as root" } else { "" };
                return Err(Failure::new(format!("cannot back up {}: {error}{remedy}", path.display())));
            }
        }
        let mut finish = || {
            let mut header = Header::new_gnu();
            header.set_metadata(&file.metadata()?);
            header.set_size(0);
            archive.append_data(&mut header, END, io::empty())?;
            archive.finish()?;
            io::Write::flush(archive.get_mut())?;
            file.sync_all().and_then(|()| fs::rename(&draft, target))
        };
        finish().map(|()| volumes).map_err(|error| at(target, &error))
    }

    pub fn unpack(&self, file: &Path) -> Result<(), Failure> {
        let mut archive = Archive::new(BufReader::new(File::open(file)?));
        archive.set_preserve_permissions(true);
        archive.set_preserve_ownerships(rustix::process::geteuid().is_root());
        let why = |error: io::Error| {
            std::error::Error::source(&error).map_or(error.to_string(), |cause| format!("{error}: {cause}"))
        };
        archive
            .unpack(&self.0)
            .map_err(|error| Failure::new(format!("cannot unpack {}: {}", file.display(), why(error))))?;
        let is_whole = self.0.join(END).exists() && !self.0.join(VOLUMES).is_symlink();
        is_whole
            .then_some(())
            .ok_or_else(|| Failure::new(format!("{} is cut short, or is no backup of Setpoint's", file.display())))
    }

    /// Moves the unpacked volumes into the state folder, and those that they replace into `kept`. Says how many.
    pub fn install_volumes(&self, state: &Path, kept: &Path) -> Result<usize, Failure> {
        let names: Vec<_> =
            fs::read_dir(self.0.join(VOLUMES)).into_iter().flatten().flatten().map(|it| it.file_name()).collect();
        let move_volume = |from: &Path, to: &Path, name| {
            let [source, target] = [from, to].map(|folder| folder.join(VOLUMES).join(name));
            DirBuilder::new().recursive(true).mode(0o700).create(to.join(VOLUMES))?;
            fs::rename(&source, target).map_err(|error| at(&source, &error))
        };
        for name in &names {
            if state.join(VOLUMES).join(name).exists() {
                move_volume(state, kept, name)?;
            }
            move_volume(&self.0, state, name)?;
        }
        rustix::fs::syncfs(File::open(state)?).map_err(io::Error::from)?;
        Ok(names.len())
    }
}

impl Drop for Workspace {
    fn drop(&mut self) {
        _ = fs::remove_dir_all(&self.0);
    }
}

pub fn is_archive(file: &Path) -> bool {
    let mut mark = [0; 5];
    file.is_file() && File::open(file).and_then(|file| file.read_exact_at(&mut mark, 257)).is_ok() && &mark == b"ustar"
}

fn at(path: &Path, error: &io::Error) -> Failure {
    Failure::new(format!("{}: {error}", path.display()))
}

fn add(archive: &mut Builder<impl io::Write>, entry: &DirEntry, name: &Path) -> io::Result<()> {
    if entry.file_type().is_dir() || entry.file_type().is_symlink() {
        return archive.append_path_with_name(entry.path(), name);
    }
    // A socket or a pipe holds no data.
    if !entry.file_type().is_file() {
        return Ok(());
    }
    let file = File::options().read(true).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK).open(entry.path())?;
    let (before, mut header) = (file.metadata()?, Header::new_gnu());
    header.set_metadata(&before);
    // The entry must have the length that its header says, whatever happens to the file meanwhile.
    archive.append_data(&mut header, name, (&file).chain(io::repeat(0)).take(before.len()))?;
    let after = file.metadata()?;
    if (after.len(), after.mtime(), after.mtime_nsec()) != (before.len(), before.mtime(), before.mtime_nsec()) {
        warn(format_args!("{} changed while it was read", entry.path().display()));
    }
    Ok(())
}
