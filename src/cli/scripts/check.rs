//! `setpoint check`.

use clap::Args;

use super::plan;
use crate::cli::output::{Output, clean, counted, print_json, print_line, warn};
use crate::cli::{Failure, Folders, Outcome};
use crate::folder::{self, Remark, Unsaved};
use crate::object::{Diagnostic, Findings};
use crate::sandbox::check::{BuiltIns, Checked, Project, check};
use crate::store::{Environment, Store};

/// Further errors get one line each.
const MOST_DRAWN: usize = 10;

/// Find the errors in manifests, scripts and tests, with no daemon
///
/// Manifests go through the same defaults, validation and rules as in the daemon, and so does what controllers would make
/// of them. Scripts are held against the schemas of the kinds that they read and write. No script has an effect.
#[derive(Args)]
#[command(after_help = "Example:\n  setpoint check && git push")]
pub struct Check {
    /// Check the built-in scripts and their tests too
    #[arg(long)]
    built_in: bool,
    #[command(flatten)]
    output: Output,
}

impl Check {
    pub fn run(self, folders: &Folders) -> Outcome {
        let (sources, manifests) = (&folders.sources()?, &folders.manifests);
        let built_ins = if self.built_in { BuiltIns::Checked } else { BuiltIns::AsNeeded };
        let project = Project { sources, manifests, unsaved: &Unsaved::new(), built_ins };
        let Checked { mut findings, waiting, files, store, .. } = check(project, |text| eprintln!("{}", clean(text)));
        // The process is about to end, which frees the objects far quicker.
        std::mem::forget(store);
        let scripts = if self.built_in { sources.paths().len() } else { sources.own_paths().count() };
        if !manifests.exists() && scripts == 0 {
            findings.warnings.iter().skip(1).for_each(warn);
            let missing = format!("there is no folder {} and no script", manifests.display());
            return Err(Failure::new(format!("{missing}; name the folders with --manifests and --controllers")));
        }
        findings.errors.extend(never_applied(folders, waiting));
        if self.output.is_json() {
            print_json(&findings);
        } else {
            print_findings(&findings);
            let found =
                if findings.errors.is_empty() { "no errors".into() } else { counted(findings.errors.len(), "error") };
            let (files, scripts) = (counted(files, "manifest"), counted(scripts, "script"));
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
