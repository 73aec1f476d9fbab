//! The files of one topic as they were last seen, and bringing that up to date.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};

use super::Topic;
use super::entry::{Entry, Sort};
use super::glob::{Glob, Matcher};
use super::watches::{Place, entries_leading_to};
use crate::object::Value;

/// Files and folders that one search may look at.
const MOST_ENTRIES: usize = 200_000;
/// How a draft's name starts. It is about to be renamed.
const DRAFT: &str = ".setpoint-";

/// What a search needs of whoever watches. Paths are real ones.
pub trait Watcher {
    /// Called before the place is looked at, so that no change slips between the two.
    fn watch(&mut self, place: &Place);

    fn is_being_written(&mut self, file: &Path, entry: &Entry) -> bool;
}

enum Scope {
    File,
    Folder,
    Glob(Box<Matcher>),
}

pub struct Snapshot {
    scope: Scope,
    /// The file or the topmost folder, as the script gives it and as the daemon reaches it.
    given: PathBuf,
    whole: PathBuf,
    /// By the paths that the script would give, each with what it gets for a glob's.
    pub entries: BTreeMap<PathBuf, (Entry, Value)>,
    pub places: BTreeSet<Place>,
    /// The real path of `whole`, at the last full look.
    real: PathBuf,
    pub error: Option<String>,
}

/// What a glob finds now, with nothing watched.
pub fn scan(project: &Path, glob: &Glob) -> Result<Value, String> {
    struct Nobody;
    impl Watcher for Nobody {
        fn watch(&mut self, _: &Place) {}

        fn is_being_written(&mut self, _: &Path, _: &Entry) -> bool {
            false
        }
    }
    let mut snapshot = Snapshot::new(project, &Topic::Glob(glob.clone()))?;
    snapshot.refresh(&mut Nobody);
    snapshot.found()
}

impl Snapshot {
    pub fn new(project: &Path, topic: &Topic) -> Result<Self, String> {
        let (scope, given) = match topic {
            Topic::File(path) => (Scope::File, path.clone()),
            Topic::Folder(path) => (Scope::Folder, path.clone()),
            Topic::Glob(glob) => (Scope::Glob(glob.matcher()?.into()), glob.base()),
            Topic::Program(..) => return Err("a program is no file".into()),
        };
        let (entries, places, real) = Default::default();
        Ok(Self { scope, whole: project.join(&given), given, entries, places, real, error: None })
    }

    pub fn found(&self) -> Result<Value, String> {
        self.error.clone().map_or_else(|| Ok(self.entries.values().map(|(_, about)| about.clone()).collect()), Err)
    }

    /// A glob passes over a file until it is written. To the others it is whoever reads that waits.
    pub fn waits_for_writers(&self) -> bool {
        matches!(self.scope, Scope::Glob(_))
    }

    pub fn minds_contents(&self) -> bool {
        !matches!(self.scope, Scope::Folder)
    }

    /// The path that the script would give for an entry of a watched folder.
    pub fn given(&self, real: &Path) -> Option<PathBuf> {
        Some(self.given.join(real.strip_prefix(&self.real).ok()?).components().collect())
    }

    pub fn is_about(&self, real: &Path) -> bool {
        self.given(real).is_some_and(|path| self.wants(&path))
    }

    fn wants(&self, path: &Path) -> bool {
        let is_draft = path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(DRAFT.as_bytes()));
        !is_draft && if let Scope::Glob(matcher) = &self.scope { matcher.matches(path) } else { true }
    }

    /// Looks at everything again. Gives the paths that differ, and the places that no longer matter.
    pub fn refresh(&mut self, watcher: &mut impl Watcher) -> (Vec<PathBuf>, Vec<Place>) {
        let (before, places) = (std::mem::take(&mut self.entries), std::mem::take(&mut self.places));
        // Once more after each new watch, since the next step of the path may have come meanwhile.
        loop {
            let leading = entries_leading_to(&self.whole).into_iter().map(|(folder, name)| (folder, Some(name)));
            let new: Vec<Place> = leading.filter(|place| !self.places.contains(place)).collect();
            if new.is_empty() {
                break;
            }
            new.into_iter().for_each(|place| self.watch(place, watcher));
        }
        (self.real, self.error) = (self.whole.canonicalize().unwrap_or_default(), None);
        match self.scope {
            Scope::File => {
                self.entries.extend(Entry::at(&self.whole).map(|entry| (self.given.clone(), (entry, Value::Null))))
            }
            _ => self.search(self.real.clone(), &before, watcher),
        }
        (
            self.differences(&before, self.entries.keys()),
            places.into_iter().filter(|it| !self.places.contains(it)).collect(),
        )
    }

    /// The same for one entry of a watched folder, and all that is under it.
    pub fn update(&mut self, real: &Path, watcher: &mut impl Watcher) -> (Vec<PathBuf>, Vec<Place>) {
        let Some(path) = self.given(real).filter(|_| self.error.is_none()) else { return self.refresh(watcher) };
        let under = |entries: &BTreeMap<PathBuf, _>| {
            Vec::from_iter(
                entries.range(path.clone()..).map(|(it, _)| it).take_while(|it| it.starts_with(&path)).cloned(),
            )
        };
        let before = under(&self.entries).into_iter().filter_map(|it| self.entries.remove_entry(&it)).collect();
        let from = (real.to_owned(), None);
        let mut places = Vec::from_iter(self.places.range(from..).take_while(|it| it.0.starts_with(real)).cloned());
        places.iter().for_each(|place| _ = self.places.remove(place));
        if self.visit(real, &before, watcher) {
            self.search(real.into(), &before, watcher);
        }
        places.retain(|place| !self.places.contains(place));
        (self.differences(&before, under(&self.entries).iter()), places)
    }

    fn differences<'a>(
        &self,
        before: &'a BTreeMap<PathBuf, (Entry, Value)>,
        now: impl Iterator<Item = &'a PathBuf>,
    ) -> Vec<PathBuf> {
        let differs = |path: &&PathBuf| match (before.get(*path), self.entries.get(*path)) {
            (Some(old), Some(new)) => old.0 != new.0 && self.minds_contents(),
            _ => true,
        };
        now.chain(before.keys().filter(|path| !self.entries.contains_key(*path))).filter(differs).cloned().collect()
    }

    fn watch(&mut self, place: Place, watcher: &mut impl Watcher) {
        watcher.watch(&place);
        self.places.insert(place);
    }

    fn search(&mut self, top: PathBuf, before: &BTreeMap<PathBuf, (Entry, Value)>, watcher: &mut impl Watcher) {
        let (mut folders, mut seen) = (Vec::from_iter(top.is_dir().then_some(top)), self.entries.len());
        while let Some(folder) = folders.pop() {
            self.watch((folder.clone(), None), watcher);
            let listed = match folder.read_dir() {
                Ok(listed) => listed,
                Err(error) if folder == self.real && error.kind() != io::ErrorKind::NotFound => {
                    return self.error = Some(format!("{}: {error}", self.given.display()));
                }
                Err(_) => continue,
            };
            for real in listed.flatten().map(|entry| entry.path()) {
                seen += 1;
                if seen > MOST_ENTRIES {
                    let message = format!("there are more than {MOST_ENTRIES} files under {}", self.whole.display());
                    return self.error = Some(message + "; narrow the pattern, or leave folders out with `ignore`");
                }
                folders.extend(self.visit(&real, before, watcher).then_some(real));
            }
        }
    }

    /// Notes one entry, and says whether it is a folder to search. A link to a folder is not followed.
    fn visit(&mut self, real: &Path, before: &BTreeMap<PathBuf, (Entry, Value)>, watcher: &mut impl Watcher) -> bool {
        let Some(path) = self.given(real) else { return false };
        let enters = matches!(&self.scope, Scope::Glob(matcher) if matcher.enters(&path));
        let entry = self.wants(&path).then(|| Entry::at(real)).flatten();
        let may_be_folder = entry.is_none_or(|entry| entry.sort == Sort::Folder);
        let known = match entry {
            Some(entry) if !self.waits_for_writers() => Some((entry, Value::Null)),
            Some(entry) if entry.sort == Sort::File && watcher.is_being_written(real, &entry) => {
                before.get(&path).cloned()
            }
            entry => entry.map(|entry| (entry, entry.described(&path))),
        };
        self.entries.extend(known.map(|known| (path, known)));
        enters && may_be_folder && real.symlink_metadata().is_ok_and(|about| about.is_dir())
    }
}
