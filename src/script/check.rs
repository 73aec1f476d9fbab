//! All that can be found wrong with a folder's scripts without running them.

use std::sync::Arc;

use super::analysis;
use super::compile::{Compiler, Unit, for_each_call};
use super::controller::Script;
use super::lint::{Signatures, lint};
use super::sources::{Origin, Sources, is_test_file};
use crate::kinds::Registry;
use crate::object::{Diagnostic, Findings};

/// `scripts` are those that have loaded, and `kinds` has theirs. `in_tests` are the functions that only tests have; without
/// them, only the files that the scripts use are looked at. The built-in files count only `with_built_ins`.
pub fn check(
    sources: &Sources,
    scripts: &[Arc<Script>],
    kinds: &Registry,
    in_tests: Option<&Signatures>,
    with_built_ins: bool,
) -> Findings {
    let is_wanted = |unit: &Unit| with_built_ins || unit.origin != Origin::BuiltIn;
    let scripts: Vec<&Script> =
        scripts.iter().map(|it| &**it).filter(|it| with_built_ins || !it.is_built_in()).collect();
    let running: Vec<&Unit> = scripts.iter().flat_map(|script| script.unit.files()).collect();
    let paths = if with_built_ins { sources.paths() } else { sources.own_paths().collect() };
    let is_other = |path: &&str| in_tests.is_some() && running.iter().all(|file| file.path != *path);
    let (mut compiler, mut others, mut errors) = (Compiler::new(sources, |_| false), Vec::new(), Vec::new());
    for path in paths.into_iter().filter(is_other) {
        compiler.compile(path).map_or_else(|error| errors.push(error), |unit| others.push(unit));
    }
    let others: Vec<&Unit> = others.iter().map(|unit| &**unit).filter(|unit| is_wanted(unit)).collect();

    // A built-in is among the running files if the user's version of a module can break it.
    let none = Signatures::new();
    errors.extend(running.iter().flat_map(|file| lint(file, &none)));
    for file in &others {
        let may_test = is_test_file(&file.path) || file.path.contains('/');
        errors.extend(lint(file, in_tests.filter(|_| may_test).unwrap_or(&none)));
    }
    errors.extend(scripts.iter().flat_map(|script| denials_without_rules(script)));
    let entries: Vec<_> = scripts.iter().map(|script| script.entry()).collect();
    let mut findings = analysis::slips(&entries, &others, kinds, is_wanted);
    findings.errors.append(&mut errors);
    findings.in_order()
}

fn denials_without_rules(script: &Script) -> Vec<Diagnostic> {
    let (ast, mut found) = (&script.unit.ast, Vec::new());
    if script.controls.rules.is_none() && ast.iter_functions().all(|function| function.name != "deny") {
        for_each_call(ast, |call, at, is_method| {
            if call.name == "deny" && !is_method && !call.is_qualified() {
                let message = "`deny` has no effect, since this controller has no rules";
                found.push(script.unit.at(None, at, message).hint("add `rules: \"enforce\"` to CONTROLS"));
            }
        });
    }
    found
}
