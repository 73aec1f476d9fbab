//! All that can be found wrong with a folder's scripts without running them.

use std::sync::Arc;

use super::analysis;
use super::calls::for_each_call;
use super::compile::{Compiler, Unit};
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
    let is_other = |path: &&str| in_tests.is_some() && running.iter().all(|file| file.path != sources.target_of(path));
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
    // A built-in's own lines can only be at fault for what lies over them.
    let is_users = |found: &Diagnostic| with_built_ins || !found.file.starts_with("built-in/");
    [&mut findings.errors, &mut findings.warnings].into_iter().for_each(|list| list.retain(is_users));
    errors.extend(running.iter().chain(&others).flat_map(|file| idle_overrides(sources, file)));
    errors.extend(contested_paths(&scripts));
    findings.errors.append(&mut errors);
    findings.in_order()
}

fn denials_without_rules(script: &Script) -> Vec<Diagnostic> {
    let (ast, mut found) = (script.unit.ast(), Vec::new());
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

/// What an `EXTENDS` declares that replaces nothing, and that nothing uses.
fn idle_overrides(sources: &Sources, file: &Unit) -> Vec<Diagnostic> {
    const CALLED_BY_THE_HOST: [&str; 6] = ["reconcile", "finalize", "validate", "mutate", "migrate", "CONTROLS"];
    let uses = |text: &str, name: &str| {
        let code =
            text.lines().map(|line| line.split_once("//").filter(|it| !it.0.contains('"')).map_or(line, |it| it.0));
        let words = code.flat_map(|line| line.split(|it: char| !it.is_alphanumeric() && !"_:".contains(it)));
        words
            .filter(|word| {
                word.trim_end_matches(':') == name
                    || word.ends_with(&format!("::{name}")) && !word.starts_with("base::")
            })
            .count()
    };
    let is_imported = |name: &str| {
        let texts = sources
            .own_paths()
            .filter(|path| sources.target_of(path) != file.path)
            .filter_map(|it| sources.text(it)?.ok());
        file.path.contains('/') && texts.into_iter().any(|text| text.contains(&format!("::{name}")))
    };
    let mut found = Vec::new();
    for layer in file.layers.iter().filter(|layer| layer.extends) {
        let is_used = |name: &str| {
            let from_here = file.layers.iter().filter(|it| it.start >= layer.start).map(|it| uses(&it.text, name));
            from_here.sum::<usize>() > 1 || is_imported(name) || CALLED_BY_THE_HOST.contains(&name)
        };
        for (name, at, near) in layer.additions.iter().filter(|(name, ..)| !is_used(name)) {
            let hint = match near {
                Some(near) if near == name => "the built-in's takes another number of parameters".into(),
                Some(near) => format!("did you mean `{near}`?"),
                None => "the built-in may have dropped it; docs/extending.md lists what can be replaced".into(),
            };
            let message = format!("`{name}` replaces nothing in {}, and nothing uses it", file.layers[0].label);
            found.push(layer.at(*at, message).hint(hint));
        }
    }
    found
}

/// Two scripts can't take the requests to one path.
fn contested_paths(scripts: &[&Script]) -> Vec<Diagnostic> {
    let takers =
        Vec::from_iter(scripts.iter().filter_map(|script| Some((&script.controls.requests.as_ref()?.path, script))));
    let contested = takers.iter().filter_map(|(path, script)| {
        let (_, first) =
            takers.iter().find(|(other, _)| other == path).filter(|(_, first)| first.name != script.name)?;
        Some(script.at_controls(format!("the requests to {path} go to {}", first.name)).hint("choose another path"))
    });
    contested.collect()
}
