//! Finds the calls that would fail when they are reached: unknown functions, and wrong numbers of arguments.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use rhai::{FnAccess, FnCallExpr};

use super::calls::for_each_call;
use super::compile::Unit;
use super::engine::ENGINE;
use crate::object::{Diagnostic, nearest};

/// For each name, the numbers of arguments that it takes.
pub type Signatures = BTreeMap<String, BTreeSet<usize>>;

/// Part of the language, and so not among the engine's functions.
const KEYWORDS: [&str; 7] = ["type_of", "call", "curry", "Fn", "is_def_fn", "is_def_var", "is_shared"];

static NATIVE: LazyLock<Signatures> = LazyLock::new(|| {
    collect(ENGINE.collect_fn_metadata(
        None,
        |function| Some((function.metadata.name.to_string(), function.metadata.num_params)),
        true,
    ))
});

pub fn collect(functions: impl IntoIterator<Item = (String, usize)>) -> Signatures {
    let mut signatures = Signatures::new();
    for (name, arguments) in functions {
        signatures.entry(name).or_default().insert(arguments);
    }
    signatures
}

fn defined_in(unit: &Unit, with_private: bool) -> Signatures {
    let visible = unit.ast().iter_functions().filter(|function| with_private || function.access == FnAccess::Public);
    collect(visible.map(|function| (function.name.to_owned(), function.params.len())))
}

/// `extra` are the functions that only this kind of file has.
pub fn lint(unit: &Unit, extra: &Signatures) -> Vec<Diagnostic> {
    let own = defined_in(unit, true);
    let mut found = Vec::new();
    for_each_call(unit.ast(), |call, at, is_method| {
        if call.op_token.is_some() || !rhai::is_valid_identifier(&call.name) || KEYWORDS.contains(&call.name.as_str()) {
            return;
        }
        let fault = match call.namespace.path.first() {
            Some(module) => match unit.imports.iter().find(|(name, _)| *name == module.name.as_str()) {
                Some((_, imported)) => fault(call, call.args.len(), &[&defined_in(imported, false)]),
                None => Some((
                    format!("no module is imported as `{}`", module.name),
                    format!("add: import \"lib/{0}\" as {0};", module.name),
                )),
            },
            None if is_method => method_fault(unit, call, &own, extra),
            None => fault(call, call.args.len(), &[&own, extra, &NATIVE]),
        };
        found.extend(fault.map(|(message, hint)| unit.at(None, at, message).hint(hint)));
    });
    found.sort_by_key(|diagnostic| diagnostic.place.as_ref().map(|place| (place.line, place.column)));
    found.dedup();
    found
}

fn method_fault(unit: &Unit, call: &FnCallExpr, own: &Signatures, extra: &Signatures) -> Option<(String, String)> {
    let (name, given) = (call.name.as_str(), call.args.len());
    let own_takes = |count| own.get(name).is_some_and(|counts| counts.contains(&count));
    // A map's field can hold a function.
    if own_takes(given) || [": |", " = |", ": Fn("].iter().any(|after| unit.text.contains(&format!("{name}{after}"))) {
        return None;
    }
    let native = fault(call, given + 1, &[extra, &NATIVE])?;
    let as_function =
        (format!("`{name}` is a function of this script, not a method"), format!("write `{name}(value, …)`"));
    Some(if own_takes(given + 1) { as_function } else { native })
}

fn fault(call: &FnCallExpr, given: usize, known: &[&Signatures]) -> Option<(String, String)> {
    let name = call.name.as_str();
    let counts: BTreeSet<usize> =
        known.iter().filter_map(|signatures| signatures.get(name)).flatten().copied().collect();
    if counts.contains(&given) {
        return None;
    }
    if counts.is_empty() {
        let hint = match nearest(name, known.iter().flat_map(|signatures| signatures.keys().map(String::as_str))) {
            Some(meant) => format!("did you mean `{meant}`?"),
            None => "define it with `fn`, or find the right one with `setpoint controllers functions`".into(),
        };
        return Some((format!("there is no function `{name}`"), hint));
    }
    // A method's own value is not among the arguments that the user sees.
    let receiver = given - call.args.len();
    let takes: Vec<String> = counts.iter().filter_map(|count| Some(count.checked_sub(receiver)?.to_string())).collect();
    if takes.is_empty() {
        return Some((format!("`{name}` is not a method"), format!("write `{name}()`")));
    }
    let plural = if call.args.len() == 1 { "" } else { "s" };
    Some((
        format!("`{name}` is called with {} argument{plural}", call.args.len()),
        format!("it takes {}", takes.join(" or ")),
    ))
}

#[cfg(test)]
mod tests {
    use super::super::Sources;
    use super::super::compile::Compiler;
    use super::*;

    fn findings(code: &str) -> Vec<String> {
        let files = [
            ("a.rhai".into(), format!("import \"m\" as m; fn own(x) {{}}\nfn it(x) {{ {code} }}")),
            ("m.rhai".into(), "fn open() {} private fn shut() {}".into()),
        ];
        let unit = Compiler::new(&Sources::default().with_only(files), |_| false).compile("a.rhai").unwrap();
        lint(&unit, &Signatures::new()).iter().map(ToString::to_string).collect()
    }

    #[test]
    fn calls_that_would_work_pass() {
        let code = "own(x); m::open(); lookup(x, x); x.len(); type_of(x); print(x); 1 in x; #{ f: |y| y }.f(1); x.map(|y| own(y))";
        assert_eq!(findings(code), [""; 0]);
    }

    #[test]
    fn calls_that_would_fail_are_found_wherever_they_stand() {
        let cases = [
            ("lokup(x, x)", "a.rhai:2:12: there is no function `lokup`; did you mean `lookup`?"),
            ("x.map(|y| `${lookup(y)}`)", "`lookup` is called with 1 argument; it takes 2 or 3"),
            ("if x { x.a.len(1).b }", "`len` is called with 1 argument; it takes 0"),
            ("x.own()", "`own` is a function of this script, not a method"),
            ("m::shut()", "there is no function `shut`"),
            ("pods::active(x)", "add: import \"lib/pods\" as pods;"),
        ];
        for (code, expected) in cases {
            let found = findings(code);
            assert!(found.len() == 1 && found[0].contains(expected), "{found:?}");
        }
    }

    #[test]
    fn every_built_in_compiles_and_passes() {
        for (_, script) in crate::script::load(&Sources::default(), |_| true) {
            for file in script.unwrap_or_else(|error| panic!("{error}")).unit.files() {
                assert_eq!(lint(file, &Signatures::new()), []);
            }
        }
    }
}
