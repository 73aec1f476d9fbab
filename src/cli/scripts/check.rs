//! `setpoint check`.

use std::sync::Arc;

use clap::Args;
use jiff::Timestamp;
use serde::Serialize;

use super::plan;
use crate::cli::output::{Output, clean, counted, print_json, print_line, warn};
use crate::cli::{Failure, Folders, Outcome};
use crate::folder::{self, Remark};
use crate::object::{Clock, Diagnostic};
use crate::rules::Rules;
use crate::sandbox::plan::refused_writes;
use crate::sandbox::testing;
use crate::script::compile::Compiler;
use crate::script::{Origin, Script, Sources, define_kinds, lint, load_all, reference};
use crate::store::{Environment, Store};

/// Further errors get one line each.
const MOST_DRAWN: usize = 10;

/// Find the errors in manifests, scripts and tests, with no daemon
///
/// Manifests go through the same defaults, validation and rules as in the daemon, and so does what controllers would make
/// of them. No script has an effect.
#[derive(Args)]
#[command(after_help = "Example:\n  setpoint check && git push")]
pub struct Check {
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
struct Findings {
    errors: Vec<Diagnostic>,
    warnings: Vec<Diagnostic>,
}

impl Check {
    pub fn run(self, folders: &Folders) -> Outcome {
        let environment = Environment { clock: Clock::starting_at(Timestamp::now()), seed: None };
        let (sources, store) = (folders.sources()?, Store::in_memory(environment));
        if !folders.manifests.exists() && sources.own_paths().next().is_none() {
            let (_, report) = folder::apply_folder(&store, &folders.manifests);
            report.warnings.iter().skip(1).for_each(warn);
            let missing = format!("there is no folder {} and no script", folders.manifests.display());
            return Err(Failure::new(format!("{missing}; name the folders with --manifests and --controllers")));
        }
        let (scripts, mut errors) = check_scripts(&sources, &store);
        let rules = Rules::enforce(&store, &scripts, |text| eprintln!("{}", clean(text)));
        let (_, report) = folder::apply_folder(&store, &folders.manifests);
        let (misnamed, unknown_kinds) = rules.unknown_kinds(&store);
        errors.extend(misnamed.into_iter().chain(report.errors));
        errors.extend(never_applied(folders, report.waiting));
        errors.extend(folder::blame(&store, &folders.manifests, &refused_writes(&store, &scripts, &rules)));
        let findings = Findings { errors, warnings: [report.warnings, unknown_kinds, rules.mistakes()].concat() };
        if self.output.is_json() {
            print_json(&findings);
        } else {
            print_findings(&findings);
            let found =
                if findings.errors.is_empty() { "no errors".into() } else { counted(findings.errors.len(), "error") };
            let (files, scripts) = (counted(report.files, "manifest"), counted(sources.own_paths().count(), "script"));
            print_line(format_args!("{found} in {files} and {scripts}"));
        }
        if findings.errors.is_empty() { Ok(()) } else { Err(Failure::Exit(1)) }
    }
}

fn print_findings(findings: &Findings) {
    let (warnings, errors) = (Diagnostic::grouped(&findings.warnings), Diagnostic::grouped(&findings.errors));
    warnings.iter().for_each(|warning| print_line(format_args!("warning: {warning}")));
    if !warnings.is_empty() {
        print_line("");
    }
    errors.iter().take(MOST_DRAWN).for_each(|error| print_line(format_args!("{}\n", error.render())));
    errors.iter().skip(MOST_DRAWN).for_each(|error| print_line(format_args!("error: {error}")));
}

/// Defines the scripts' kinds in `store` on the way.
fn check_scripts(sources: &Sources, store: &Store) -> (Vec<Arc<Script>>, Vec<Diagnostic>) {
    let (scripts, mut errors) = load_all(sources);
    errors.extend(scripts.iter().filter(|script| !script.is_built_in()).flat_map(|script| script.misplaced_calls()));
    errors.extend(define_kinds(store, &scripts).into_iter().map(|(_, error)| error));

    let test_functions = reference::functions_of(testing::functions());
    let in_tests = test_functions.iter().flat_map(|it| it.forms.iter().map(|form| (it.name.clone(), form.len())));
    let (in_tests, in_controllers) = (lint::collect(in_tests), lint::Signatures::new());
    let running: Vec<_> = scripts.iter().flat_map(|script| script.unit.files()).collect();
    // A built-in can be broken by the user's version of a module that it imports.
    let is_affected = sources.own_paths().any(|path| sources.origin(path) == Origin::Replacement);
    errors.extend(running.iter().filter(|_| is_affected).flat_map(|file| lint::lint(file, &in_controllers)));
    let mut compiler = Compiler::new(sources, |_| false);
    for path in sources.own_paths() {
        let is_controllers = running.iter().any(|file| file.path == path)
            || sources.controllers().contains(&path.trim_end_matches(".rhai"));
        match compiler.compile(path) {
            Ok(unit) => {
                errors.extend(lint::lint(&unit, if is_controllers { &in_controllers } else { &in_tests }));
                errors.extend(testing::is_test_file(path).then(|| testing::tests_in(&unit).err()).flatten());
            }
            Err(error) => errors.push(error),
        }
    }
    (scripts, Diagnostic::in_order(errors))
}

/// An object that waits for what no file makes is an error, unless the state shows that something else has made it.
fn never_applied(folders: &Folders, mut waiting: Vec<Remark>) -> Vec<Diagnostic> {
    if !waiting.is_empty()
        && let Ok(Some(state)) = plan::present_state(folders)
    {
        let (_, report) =
            folder::apply_folder(&Store::from_snapshot(state, Environment::default()), &folders.manifests);
        waiting.retain(|wait| report.waiting.iter().any(|still| still.object == wait.object));
    }
    waiting.into_iter().map(|wait| Diagnostic::new(wait.file, format!("{}: {}", wait.object, wait.reason))).collect()
}
