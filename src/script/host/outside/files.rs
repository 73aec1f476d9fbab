//! The files that scripts read and write.

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine as _};

use super::{read_bounded, stopping};
use crate::object::{Str, Value};
use crate::script::effect::Permit;
use crate::script::host::leftovers;
use crate::sensors::{self, Entry};
use crate::store::disk::drafts;

/// Paths are as the script gives them.
pub struct Files<'a> {
    pub permit: &'a Permit,
    pub watched: Option<&'a sensors::Files>,
}

/// The whole path, unless a link leads it out of its declared folder.
pub fn confined(path: &Path, Permit { project, effects, .. }: &Permit) -> io::Result<PathBuf> {
    let folder = project.join(effects.folder_of(path).ok_or(io::ErrorKind::PermissionDenied)?);
    let path = project.join(path);
    let inside = path.ancestors().take_while(|above| above.starts_with(&folder) && *above != folder);
    match inside.into_iter().find(|above| above.symlink_metadata().is_ok()) {
        Some(existing) if !existing.canonicalize()?.starts_with(folder.canonicalize()?) => {
            Err(io::Error::other("a link leads out of the declared folder"))
        }
        _ => Ok(path),
    }
}

/// A file's bytes as `Effect::ReadFile` gives them.
pub fn as_read(bytes: &[u8], as_bytes: bool) -> io::Result<Value> {
    match str::from_utf8(bytes) {
        _ if as_bytes => Ok(Str::unique(&BASE64_STANDARD.encode(bytes)).into()),
        Ok(text) => Ok(Str::unique(text).into()),
        Err(error) => {
            let line = bytes[..error.valid_up_to()].split(|byte| *byte == b'\n').count();
            Err(io::Error::other(format!("line {line} is not UTF-8 text; save it as UTF-8, or use `read_bytes`")))
        }
    }
}

fn or_missing<T>(result: io::Result<T>, missing: T) -> io::Result<T> {
    if result.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::NotFound) { Ok(missing) } else { result }
}

fn bytes_of(path: &Path) -> io::Result<Vec<u8>> {
    // Opening a pipe would wait for ever.
    if path.metadata()?.is_file() {
        read_bounded(File::open(path)?)
    } else {
        Err(io::Error::other("it is not a plain file"))
    }
}

impl Files<'_> {
    fn when_written<T>(&self, whole: &Path, look: impl Fn() -> T) -> T {
        self.watched.map_or_else(&look, |watched| watched.when_written(whole, &look))
    }

    fn expect(&self, path: &Path, entry: Option<Entry>) {
        self.watched.iter().for_each(|watched| watched.expect(&self.permit.reader, path, entry));
    }

    pub fn read(&self, path: &Path, as_bytes: bool) -> io::Result<Value> {
        let whole = confined(path, self.permit)?;
        or_missing(self.when_written(&whole, || bytes_of(&whole)).and_then(|it| as_read(&it, as_bytes)), Value::Null)
    }

    pub fn info(&self, path: &Path) -> io::Result<Value> {
        let whole = confined(path, self.permit)?;
        Ok(self.when_written(&whole, || Entry::at(&whole)).map(|entry| entry.described(path)).unwrap_or_default())
    }

    pub fn names_in(&self, folder: &Path) -> io::Result<Value> {
        let name = |entry: io::Result<fs::DirEntry>| Ok(entry?.file_name().to_string_lossy().into_owned());
        let listed = fs::read_dir(confined(folder, self.permit)?).and_then(|entries| entries.map(name).collect());
        let mut names: Vec<String> = or_missing(listed, Vec::new())?;
        names.retain(|name| !drafts::is_name_of_draft(name));
        names.sort();
        Ok(names.into())
    }

    pub fn remove(&self, path: &Path) -> io::Result<()> {
        let whole = confined(path, self.permit)?;
        self.expect(path, None);
        or_missing(fs::remove_file(whole), ())
    }

    pub fn write(&self, path: &Path, content: &[u8], mode: Option<u32>) -> io::Result<()> {
        let whole = confined(path, self.permit)?;
        let held = whole.metadata().ok();
        let held_mode = held.as_ref().map(|held| held.mode() & 0o7777);
        if mode.is_none_or(|mode| Some(mode) == held_mode) && bytes_of(&whole).is_ok_and(|held| held == content) {
            return Ok(());
        }
        let folder = whole.parent().ok_or(io::ErrorKind::InvalidInput)?;
        for missing in path.ancestors().skip(1).filter(|above| !self.permit.project.join(above).exists()) {
            self.expect(missing, Some(Entry::FOLDER));
        }
        fs::create_dir_all(folder)?;
        let (_admitted, draft) = (leftovers::admit().ok_or_else(stopping)?, drafts::beside(&whole));
        let replace = || {
            // Nobody else may read the draft of a file that is to be private.
            let mode = mode.or(held_mode);
            let mut file =
                File::options().write(true).create_new(true).mode(mode.map_or(0o666, |_| 0o600)).open(&draft)?;
            file.write_all(content)?;
            // Only root can give a file away.
            held.iter().for_each(|held| _ = fchown(&file, Some(held.uid()), Some(held.gid())));
            mode.into_iter().try_for_each(|mode| file.set_permissions(Permissions::from_mode(mode)))?;
            file.sync_all()?;
            self.expect(path, Some(Entry::of(&file.metadata()?)));
            drop(file);
            fs::rename(&draft, &whole)
        };
        replace().inspect_err(|_| drop(fs::remove_file(&draft)))?;
        // Not every file system can sync a folder.
        _ = File::open(folder).and_then(|folder| folder.sync_all());
        Ok(())
    }
}
