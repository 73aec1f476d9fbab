//! What comes with Setpoint: its functions, and the built-in scripts as files that an editor can open.

use std::fs::Permissions;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use crate::sandbox::testing;
use crate::script::reference::{self, Function};

pub const DEFINITIONS: &str = "functions.d.rhai";

pub struct Library {
    pub own: Vec<Function>,
    pub of_tests: Vec<Function>,
    pub of_rhai: Vec<Function>,
}

impl Library {
    pub fn new() -> Self {
        let own = reference::documented().into_iter().flat_map(|(_, module)| reference::functions_of(module));
        let mut of_rhai = reference::standard_functions();
        of_rhai.retain(|function| !function.name.contains('$') && !["eval", "sleep"].contains(&function.name.as_str()));
        Self { own: own.collect(), of_tests: reference::functions_of(testing::functions()), of_rhai }
    }

    pub fn definitions(&self) -> String {
        reference::definitions(self.own.iter().chain(&self.of_tests))
    }
}

/// Puts a built-in file into the user's cache, where it can't be taken for one of the project's.
pub fn as_file(name: &str, text: &str) -> Option<PathBuf> {
    let given = std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|it| it.is_absolute());
    let cache = given.or_else(|| Some(std::env::home_dir()?.join(".cache")))?;
    let file = cache.join(format!("setpoint/{}/built-in", env!("CARGO_PKG_VERSION"))).join(name);
    if std::fs::read(&file).is_ok_and(|held| held == text.as_bytes()) {
        return Some(file);
    }
    std::fs::create_dir_all(file.parent()?).ok()?;
    let draft = file.with_extension(std::process::id().to_string());
    let mut written = std::fs::File::create(&draft).ok()?;
    written.write_all(text.as_bytes()).and_then(|()| written.set_permissions(Permissions::from_mode(0o444))).ok()?;
    std::fs::rename(draft, &file).ok().map(|()| file)
}
