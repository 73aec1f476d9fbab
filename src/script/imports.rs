//! Resolves `import` to the modules that the compiler has made ready.

use std::cell::RefCell;
use std::sync::Arc;

use rhai::{Engine, EvalAltResult, Module, ModuleResolver, Position};

use super::value::ScriptResult;

thread_local! {
    /// The modules that the file being evaluated imports, by the paths that it gives.
    static IMPORTS: RefCell<Vec<(String, Arc<Module>)>> = const { RefCell::new(Vec::new()) };
}

/// Rhai's own resolver would read any path, and remember it for ever.
pub struct Imports;

impl ModuleResolver for Imports {
    fn resolve(&self, _: &Engine, _: Option<&str>, path: &str, at: Position) -> ScriptResult<Arc<Module>> {
        let found =
            IMPORTS.with_borrow(|all| all.iter().find(|(known, _)| known == path).map(|(_, module)| module.clone()));
        let remedy = "write each `import` at the top of the file, with its path in quotes";
        found.ok_or_else(|| EvalAltResult::ErrorRuntime(remedy.into(), at).into())
    }
}

/// Lets the file that `evaluate` runs import these modules, and no others.
pub fn offering<T>(modules: Vec<(String, Arc<Module>)>, evaluate: impl FnOnce() -> T) -> T {
    IMPORTS.set(modules);
    let result = evaluate();
    IMPORTS.take();
    result
}
