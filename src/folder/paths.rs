//! Paths as the user reached them. The system gives the working directory with its links resolved.

use std::path::{Component, Path, PathBuf};

/// The shell's name for the working directory, or for one that it was in. `None` unless it is a plain absolute path.
pub fn shell_directory() -> Option<PathBuf> {
    let directory = PathBuf::from(std::env::var_os("PWD")?);
    (directory.is_absolute() && directory.components().all(|part| part != Component::ParentDir)).then_some(directory)
}

/// An absolute path to print. For a relative one, it goes through the links that the shell came by.
pub fn logical_path(path: &Path) -> PathBuf {
    let (Ok(mut base), true) = (std::env::current_dir(), path.is_relative()) else { return path.into() };
    let mut parts = path.components().filter(|part| *part != Component::CurDir).peekable();
    while parts.next_if_eq(&Component::ParentDir).is_some() {
        base.pop();
    }
    let through_links = |shell: PathBuf| {
        shell.ancestors().find_map(|step| Some(step.join(base.strip_prefix(step.canonicalize().ok()?).ok()?)))
    };
    shell_directory().and_then(through_links).as_ref().unwrap_or(&base).components().chain(parts).collect()
}
