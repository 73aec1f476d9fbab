//! Patterns for files, such as `src/**/*.py`.

use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobSet};

use crate::object::Str;

/// No search goes into these, unless its pattern names them.
const SKIPPED: [&str; 2] = ["node_modules", "__pycache__"];
const LONGEST_PATTERN: usize = 1000;
const MOST_IGNORED: usize = 100;

#[derive(Clone, PartialEq, Eq, Hash, Debug)]
pub struct Glob {
    pub pattern: PathBuf,
    /// Patterns for what to leave out. One with no `/` is for a name at any depth.
    pub ignored: Vec<Str>,
}

pub struct Matcher {
    /// The folder that all matches are under.
    pub base: PathBuf,
    wanted: GlobSet,
    ignored: GlobSet,
    /// The steps of the pattern after `base`.
    steps: Vec<String>,
}

impl Glob {
    /// The steps before the first that is a pattern, or before the last.
    pub fn base(&self) -> PathBuf {
        let above = self.pattern.parent().unwrap_or(Path::new(""));
        above.iter().take_while(|step| !step.to_string_lossy().contains(['*', '?', '[', '{', '\\'])).collect()
    }

    pub fn matcher(&self) -> Result<Matcher, String> {
        let set = |patterns: Vec<String>| {
            let mut all = GlobSet::builder();
            for pattern in patterns {
                if pattern.len() > LONGEST_PATTERN {
                    return Err(format!("a pattern may have at most {LONGEST_PATTERN} characters"));
                }
                all.add(GlobBuilder::new(&pattern).literal_separator(true).build().map_err(|error| error.to_string())?);
            }
            all.build().map_err(|error| error.to_string())
        };
        if self.ignored.len() > MOST_IGNORED {
            return Err(format!("`ignore` takes at most {MOST_IGNORED} patterns"));
        }
        let anywhere = |it: &Str| match it.trim_start_matches("./").trim_end_matches('/') {
            path if path.contains('/') => path.to_owned(),
            name => format!("**/{name}"),
        };
        let base = self.base();
        Ok(Matcher {
            wanted: set(vec![self.pattern.to_string_lossy().into()])?,
            ignored: set(self.ignored.iter().map(anywhere).collect())?,
            steps: self.pattern.iter().skip(base.iter().count()).map(|step| step.to_string_lossy().into()).collect(),
            base,
        })
    }
}

impl Matcher {
    /// As a shell does, it passes over names that start with a dot unless the pattern has one.
    pub fn skips(&self, path: &Path) -> bool {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let is_asked_for =
            || self.steps.iter().any(|step| if name.starts_with('.') { step.starts_with('.') } else { *step == name });
        (name.starts_with('.') || SKIPPED.contains(&&*name)) && !is_asked_for() || self.ignored.is_match(path)
    }

    /// Of a path whose folders are not skipped.
    pub fn matches(&self, path: &Path) -> bool {
        self.wanted.is_match(path) && !self.skips(path)
    }

    pub fn finds(&self, path: &Path) -> bool {
        self.matches(path) && path.ancestors().take_while(|above| *above != self.base).all(|above| !self.skips(above))
    }

    /// Whether a match may be under this folder.
    pub fn enters(&self, folder: &Path) -> bool {
        let depth = folder.iter().count() - self.base.iter().count();
        (depth < self.steps.len() || self.steps.iter().any(|step| step.contains("**"))) && !self.skips(folder)
    }
}
