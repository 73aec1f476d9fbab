//! The functions of scripts that touch nothing outside their arguments.

/// Each part with its heading in the function reference.
pub fn modules() -> Vec<(&'static str, rhai::Module)> {
    Vec::new()
}
