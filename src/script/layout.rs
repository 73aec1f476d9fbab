//! Which of a user's files extend a built-in, and which are the controllers of packages. Their texts say so, and are
//! searched, since one that doesn't compile must keep its place.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;

static DECLARATION: LazyLock<Regex> = LazyLock::new(|| {
    let line = r#"(?m)(?:^|;)[ \t]*(?:const[ \t]+EXTENDS[ \t]*=[ \t]*"([^"\n]*)"|import[ \t]+"([^"\n]*)"|const[ \t]+CONTROLS)"#;
    Regex::new(line).expect("a valid pattern")
});

/// Paths start in the controllers folder.
#[derive(Clone, Default, PartialEq, Eq, Debug)]
pub struct Layout {
    /// For each file with an `EXTENDS`, the file that it names.
    pub extensions: BTreeMap<String, String>,
    /// The main file of each package's controller, by a name such as `backup.nightly` for `backup/nightly.rhai`.
    pub packaged: BTreeMap<String, String>,
}

/// The file that an `import` or an `EXTENDS` names.
pub fn file_named(given: &str) -> String {
    format!("{}.rhai", given.trim_start_matches("./").trim_end_matches(".rhai"))
}

impl Layout {
    pub fn of<'a>(files: impl Iterator<Item = (&'a str, &'a str)>) -> Self {
        let (mut layout, mut imported) = (Self::default(), Vec::new());
        // Most folders have neither, and are spared the pattern.
        let files: Vec<_> = files.collect();
        if !files.iter().any(|(path, text)| text.contains("EXTENDS") || name_in_package(path).is_some()) {
            return layout;
        }
        for (path, text) in files {
            for found in DECLARATION.captures_iter(text) {
                match (found.get(1), found.get(2)) {
                    (Some(target), _) => drop(layout.extensions.insert(path.into(), file_named(target.as_str()))),
                    (_, Some(module)) => imported.push(file_named(module.as_str())),
                    _ => layout.packaged.extend(name_in_package(path).map(|name| (name, path.into()))),
                }
            }
        }
        // A module may have a `CONTROLS` for its importers to use.
        layout.packaged.retain(|_, path| !imported.contains(path) && !layout.extensions.contains_key(path));
        layout
    }

    pub fn package_of<'a>(&self, path: &'a str) -> Option<&'a str> {
        let (folder, _) = path.split_once('/').filter(|(folder, _)| *folder != "lib")?;
        let mut all = self.packaged.values().chain(self.extensions.keys());
        all.any(|main| main.split_once('/').is_some_and(|(own, _)| own == folder)).then_some(folder)
    }
}

fn name_in_package(path: &str) -> Option<String> {
    let (folder, name) = path.strip_suffix(".rhai")?.split_once('/')?;
    (folder != "lib" && !name.contains('/') && !name.ends_with(".test")).then(|| format!("{folder}.{name}"))
}
