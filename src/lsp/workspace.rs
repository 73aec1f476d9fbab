//! The files that the editor has open, and the projects that they are in.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde_json::{Value as Json, json};

use super::diagnostics;
use super::document::{normalised, offset_of, path_of, real, uri_of};
use super::library::Library;
use crate::folder::Unsaved;
use crate::sandbox::check::{self, BuiltIns, Checked};
use crate::script::Sources;

/// As for a script on disk. A manifest may be larger, and is then checked as it was saved.
const LARGEST_TEXT: usize = 1 << 20;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Project {
    manifests: PathBuf,
    controllers: PathBuf,
}

impl Project {
    pub fn new(manifests: &Path, controllers: &Path) -> Self {
        Self { manifests: real(manifests), controllers: real(controllers) }
    }

    /// The file's name in the controllers folder if it is a script, or else in the manifests folder.
    fn name_of(&self, file: &Path) -> Option<String> {
        let folder = if is_script(file) { &self.controllers } else { &self.manifests };
        Some(file.strip_prefix(folder).ok()?.to_str()?.into())
    }
}

fn is_script(file: &Path) -> bool {
    file.extension().is_some_and(|extension| extension == "rhai")
}

struct Open {
    uri: String,
    text: String,
    project: Project,
    name: String,
}

pub struct Workspace {
    usual: Project,
    /// By their real paths. A file that is in no project is not here.
    open: BTreeMap<PathBuf, Open>,
    /// What the last check of each project found.
    checked: BTreeMap<Project, Checked>,
    /// The projects that have changed since their findings were last sent.
    changed: BTreeSet<Project>,
    /// By project, the files that the editor has been sent findings for.
    published: BTreeMap<Project, BTreeSet<String>>,
    library: Library,
}

/// A place in an open file, with all that a question about it needs.
pub struct Cursor<'a> {
    pub text: &'a str,
    pub offset: usize,
    /// From the controllers folder. `None` in a manifest.
    pub script: Option<&'a str>,
    pub sources: Sources,
    pub checked: &'a Checked,
    pub library: &'a Library,
}

impl Workspace {
    pub fn new(usual: Project) -> Self {
        let (open, checked, changed, published) = Default::default();
        Self { usual, open, checked, changed, published, library: Library::new() }
    }

    /// With no text, the file is as it is on disk.
    pub fn set_text(&mut self, uri: &str, text: Option<&str>) {
        let Some(path) = path_of(uri) else { return };
        let file = real(&path);
        self.changed.extend(self.open.remove(&file).map(|open| open.project));
        // A link may lead out of a folder, so the name that the editor uses counts too.
        let by_name = path.ancestors().skip(1).filter(|it| it.ends_with("manifests") || it.ends_with("controllers"));
        let others =
            by_name.filter_map(Path::parent).map(|it| Project::new(&it.join("manifests"), &it.join("controllers")));
        let linked =
            path.parent().zip(path.file_name()).map(|(folder, name)| real(folder).join(name)).unwrap_or_default();
        let found = [self.usual.clone()].into_iter().chain(others).find_map(|it| Some((it.name_of(&linked)?, it)));
        if let Some(((name, project), text)) = found.zip(text.filter(|text| text.len() <= LARGEST_TEXT)) {
            self.changed.insert(project.clone());
            self.open.insert(file, Open { uri: uri.into(), text: normalised(text), project, name });
        }
    }

    pub fn check_again(&mut self) {
        self.changed.extend(self.open.values().map(|open| open.project.clone()));
    }

    pub fn is_checked(&self) -> bool {
        self.changed.is_empty()
    }

    fn unsaved(&self, project: &Project, scripts: bool) -> Unsaved {
        let own =
            self.open.values().filter(|open| open.project == *project && is_script(open.name.as_ref()) == scripts);
        own.map(|open| (open.name.clone(), open.text.clone())).collect()
    }

    fn sources(&self, project: &Project) -> Sources {
        let on_disk = Sources::read(&project.controllers).unwrap_or_else(|_| Sources::empty(&project.controllers));
        on_disk.with_unsaved(self.unsaved(project, true))
    }

    fn run_check(&self, project: &Project) -> Checked {
        let (sources, unsaved) = (&self.sources(project), &self.unsaved(project, false));
        check::check(
            check::Project { sources, manifests: &project.manifests, unsaved, built_ins: BuiltIns::Loaded },
            |_| {},
        )
    }

    /// Checks what has changed. Gives the findings of each file that has some, or had some before.
    pub fn check(&mut self) -> Vec<Json> {
        let mut messages = Vec::new();
        for project in std::mem::take(&mut self.changed) {
            let checked = self.run_check(&project);
            let own = self.open.values().filter(|open| open.project == project).map(|open| open.uri.clone());
            let known = own.chain(self.published.remove(&project).unwrap_or_default());
            let mut by_uri: BTreeMap<String, Vec<Json>> = known.map(|uri| (uri, Vec::new())).collect();
            for (file, found) in diagnostics::by_file(&checked, &self.sources(&project)) {
                let (uri, text) = match self.open.get(&file) {
                    Some(open) => (open.uri.clone(), open.text.clone()),
                    None => {
                        (uri_of(&file), normalised(&String::from_utf8_lossy(&std::fs::read(&file).unwrap_or_default())))
                    }
                };
                by_uri.insert(uri, found.iter().map(|finding| finding.placed_in(&text)).collect());
            }
            let with_some = by_uri.iter().filter(|(_, found)| !found.is_empty()).map(|(uri, _)| uri.clone());
            self.published.insert(project.clone(), with_some.collect());
            messages.extend(by_uri.into_iter().map(|(uri, found)| json!({ "uri": uri, "diagnostics": found })));
            self.checked.insert(project, checked);
        }
        messages
    }

    pub fn cursor(&mut self, uri: &str, position: &Json) -> Option<Cursor<'_>> {
        let open = self.open.get(&real(&path_of(uri)?))?;
        // A manifest's kinds come from the scripts, so those must be as they are now.
        if !self.checked.contains_key(&open.project)
            || self.changed.contains(&open.project) && !is_script(open.name.as_ref())
        {
            let checked = self.run_check(&open.project);
            self.checked.insert(open.project.clone(), checked);
        }
        Some(Cursor {
            text: &open.text,
            offset: offset_of(&open.text, position)?,
            script: Some(open.name.as_str()).filter(|name| is_script(name.as_ref())),
            sources: self.sources(&open.project),
            checked: self.checked.get(&open.project)?,
            library: &self.library,
        })
    }
}
