//! Changes to a volume's files that stay inside the volume, whatever its names and links say.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Component, Path, PathBuf};

/// The link through which every file of a generated volume is reached.
const CURRENT: &str = "..data";

/// Each file's path, with its mode and contents.
pub type Files = BTreeMap<String, (u32, Vec<u8>)>;

fn escapes(path: &str) -> io::Error {
    io::Error::other(format!("the path {path:?} leads out of its volume"))
}

fn parts(path: &str) -> io::Result<Vec<&std::ffi::OsStr>> {
    let parts = Path::new(path).components().filter(|part| *part != Component::CurDir);
    parts.map(|part| if let Component::Normal(name) = part { Ok(name) } else { Err(escapes(path)) }).collect()
}

/// Makes a folder with exactly this mode, and says whether it is new.
pub fn make_folder(path: &Path, mode: u32) -> io::Result<bool> {
    if path.is_dir() {
        return Ok(false);
    }
    fs::create_dir_all(path)?;
    fs::set_permissions(path, Permissions::from_mode(mode)).map(|()| true)
}

/// Replaces all files of a volume in one step: a reader sees the old ones or the new ones, never a mix.
pub fn publish(volume: &Path, files: &Files, group: Option<u32>) -> io::Result<()> {
    let generation = format!("..{}", crate::node::shim::output::now());
    let mut keep = vec![PathBuf::from(CURRENT), PathBuf::from(&generation)];
    make_folder(volume, 0o755)?;
    make_folder(&volume.join(&generation), 0o755)?;
    for (name, (mode, contents)) in files {
        let parts = parts(name)?;
        let (Some((file, folders)), false) = (parts.split_last(), name.starts_with("..")) else {
            return Err(escapes(name));
        };
        let mut path = volume.join(&generation);
        for folder in folders {
            path.push(folder);
            make_folder(&path, 0o755)?;
        }
        path.push(file);
        fs::write(&path, contents)?;
        let is_shared = group.is_some() && std::os::unix::fs::chown(&path, None, group).is_ok();
        fs::set_permissions(&path, Permissions::from_mode(mode & 0o777 | if is_shared { 0o440 } else { 0 }))?;
        keep.push(parts[0].into());
    }
    let _ = fs::remove_file(volume.join("..next"));
    symlink(&generation, volume.join("..next"))?;
    fs::rename(volume.join("..next"), volume.join(CURRENT))?;
    for name in &keep[2..] {
        let _ = symlink(Path::new(CURRENT).join(name), volume.join(name));
    }
    for entry in fs::read_dir(volume)?.flatten().filter(|entry| !keep.contains(&entry.file_name().into())) {
        let _ = if entry.file_type()?.is_dir() { remove_all(&entry.path()) } else { fs::remove_file(entry.path()) };
    }
    Ok(())
}

/// Whether `publish` would change nothing.
pub fn is_published(volume: &Path, files: &Files) -> bool {
    let current = volume.join(CURRENT).join("");
    let present = walkdir::WalkDir::new(&current).into_iter().flatten().filter(|entry| entry.file_type().is_file());
    current.is_dir()
        && present.count() == files.len()
        && files.iter().all(|(name, (_, contents))| fs::read(current.join(name)).is_ok_and(|held| held == *contents))
}

/// The place that `sub_path` names in a volume. It is made, as a folder, if it isn't there.
pub fn descend(volume: &Path, sub_path: &str) -> io::Result<PathBuf> {
    let root = fs::canonicalize(volume)?;
    let mut path = root.clone();
    for part in parts(sub_path)? {
        path.push(part);
        if path.symlink_metadata().is_err() {
            make_folder(&path, fs::metadata(&root)?.permissions().mode())?;
        }
        if !fs::canonicalize(&path).is_ok_and(|real| real.starts_with(&root)) {
            return Err(escapes(sub_path));
        }
    }
    Ok(path)
}

/// Removes a folder without following links, also where a Pod made parts of it read-only.
pub fn remove_all(folder: &Path) -> io::Result<()> {
    fn unlock(folder: &Path) {
        let _ = fs::set_permissions(folder, Permissions::from_mode(0o700));
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        entries
            .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
            .for_each(|entry| unlock(&entry.path()));
    }
    match fs::remove_dir_all(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            unlock(folder);
            fs::remove_dir_all(folder)
        }
        outcome => outcome,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn files(names: &[&str]) -> Files {
        names.iter().map(|name| (name.to_string(), (0o644, name.as_bytes().to_vec()))).collect()
    }

    #[test]
    fn publishing_replaces_all_files_and_leaves_no_old_ones() {
        let volume = tempfile::tempdir().unwrap();
        let (before, after) = (files(&["a", "deep/b"]), files(&["deep/c"]));
        publish(volume.path(), &before, None).unwrap();
        assert!(is_published(volume.path(), &before) && !is_published(volume.path(), &after));
        publish(volume.path(), &after, None).unwrap();
        assert_eq!(fs::read(volume.path().join("deep/c")).unwrap(), b"deep/c");
        assert_eq!(fs::read_dir(volume.path()).unwrap().count(), 3);
    }

    #[test]
    fn no_name_or_link_leads_out_of_a_volume() {
        let outside = tempfile::tempdir().unwrap();
        let volume = outside.path().join("volume");
        for name in ["../x", "a/../../x", "/x", "..data", "", "."] {
            assert!(publish(&volume, &files(&[name]), None).is_err(), "{name}");
        }
        symlink(outside.path(), volume.join("link")).unwrap();
        symlink(outside.path().join("missing"), volume.join("dangling")).unwrap();
        for sub_path in ["..", "/etc", "link", "link/new", "dangling"] {
            assert!(descend(&volume, sub_path).is_err(), "{sub_path}");
        }
        assert!(descend(&volume, "./a/b").unwrap().is_dir());
        assert_eq!(fs::read_dir(outside.path()).unwrap().count(), 1);
    }
}
