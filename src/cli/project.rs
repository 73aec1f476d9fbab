//! Finds the project that the working directory is in, as git finds its repository.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::Folders;
use super::output::warn;
use crate::folder::shell_directory;

impl Folders {
    /// These default names, in the nearest folder at or above the working directory that has one of them.
    pub(super) fn in_nearest_project(self) -> Self {
        let Some(project) = self.nearest_project().filter(|project| *project != Path::new("")) else { return self };
        let [manifests, controllers, state] =
            [self.manifests, self.controllers, self.state].map(|name| project.join(name));
        Self { manifests, controllers, state, found_in: Some(project) }
    }

    fn nearest_project(&self) -> Option<PathBuf> {
        let here = std::env::current_dir().ok()?;
        let above = (0..here.ancestors().count()).map(|levels| std::iter::repeat_n("..", levels).collect::<PathBuf>());
        // A link may have led out of the project, as one to a shared folder of manifests does.
        let shell = shell_directory().filter(|shell| shell.canonicalize().is_ok_and(|real| real == here));
        let mut candidates = above.chain(shell.iter().flat_map(|shell| shell.ancestors().map(PathBuf::from)));
        let (project, mark) = candidates.find_map(|folder| self.mark_in(&folder).map(|mark| (folder, mark)))?;

        // Anyone can make /tmp/manifests, and `run` would start what is in it.
        let trusted = [0, rustix::process::geteuid().as_raw(), here.metadata().ok()?.uid()];
        if project != Path::new("") && !trusted.contains(&mark.symlink_metadata().ok()?.uid()) {
            warn(format_args!(
                "{} is another user's, so it is not taken for the project; go there to use it",
                mark.display()
            ));
            return None;
        }
        Some(project)
    }

    /// What shows that a folder is a project. Many programs have a `controllers` folder, so that needs a script in it.
    fn mark_in(&self, folder: &Path) -> Option<PathBuf> {
        let has_script = |controllers: &PathBuf| {
            let mut entries = controllers.read_dir().into_iter().flatten().flatten();
            entries.any(|entry| entry.path().extension().is_some_and(|extension| extension == "rhai"))
        };
        let is_folder_or_link = |path: &PathBuf| path.is_dir() || path.is_symlink();
        let plain = [&self.state, &self.manifests].into_iter().map(|name| folder.join(name)).find(is_folder_or_link);
        plain.or_else(|| Some(folder.join(&self.controllers)).filter(has_script))
    }
}
