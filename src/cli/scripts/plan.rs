//! `setpoint plan`.

use std::fmt::Display;

use clap::Args;

use crate::cli::client::Client;
use crate::cli::output::{Output, Painter, Style, clean, print_json, print_line};
use crate::cli::{Failure, Folders, Outcome};
use crate::object::{Diagnostic, Value};
use crate::sandbox::plan::{self, Step};
use crate::store::disk::{self, DiskError, Snapshot};

/// How many steps with the same action, kind and controller are printed. The rest are only counted.
const MOST_ALIKE: usize = 10;

const EXAMPLES: &str = "\
Examples:
  setpoint plan                         What the next `setpoint run` would do
  setpoint plan --manifests ../draft    What another copy of the folder would do to the running daemon";

/// Show what the folders would change, controllers' reactions included, and change nothing
///
/// The plan takes each new Pod to become ready at once. It moves no clock, and carries out no effect of a script.
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Plan {
    #[command(flatten)]
    output: Output,
}

/// `None` if no daemon has run yet.
pub fn present_state(folders: &Folders) -> Result<Option<Snapshot>, Failure> {
    match disk::read_state(&folders.state) {
        Err(DiskError::NoState(_)) => Ok(None),
        Err(DiskError::InUse(_)) => {
            // The copy holds Secrets, and the state folder is private.
            let copy = std::path::absolute(folders.state.join(format!("plan-{}.db", fastrand::u64(..))))?;
            let query = [("file", &*copy.to_string_lossy())];
            Client::connect(&folders.state)?.post("/setpoint/v1/backup", &query, &Value::Null)?;
            let state = disk::read_backup(&copy);
            std::fs::remove_file(&copy)?;
            Ok(Some(state?))
        }
        state => Ok(Some(state?)),
    }
}

impl Plan {
    pub fn run(self, folders: &Folders) -> Outcome {
        let plan = plan::plan(present_state(folders)?, &folders.manifests, &folders.sources()?);
        if self.output.is_json() {
            print_json(&plan);
        } else {
            plan.errors.iter().for_each(|error| print_line(format_args!("{}\n", error.render())));
            print_steps(&plan.steps);
            section("Changed through the API, and kept until the file changes that field", &plan.drift);
            section("Warnings", &Diagnostic::grouped(&plan.warnings));
            section("Would wait", &plan.waiting);
            section("Would be held until `setpoint confirm`", &plan.held);
            section("Not known", &plan.unknown);
        }
        if plan.errors.is_empty() { Ok(()) } else { Err(Failure::Exit(1)) }
    }
}

fn print_steps(steps: &[Step]) {
    let painter = Painter::stdout();
    let mut alike = std::collections::BTreeMap::new();
    for step in steps {
        let kind = step.object.split('/').next().unwrap_or_default();
        let seen = alike.entry((step.action, kind, &step.by)).and_modify(|seen| *seen += 1).or_insert(1);
        if *seen > MOST_ALIKE && !step.by.contains('.') {
            continue;
        }
        let (sign, style) = match step.action {
            "create" => ("+", Style::Green),
            "delete" => ("-", Style::Red),
            _ => ("~", Style::Yellow),
        };
        let by = painter.paint(Style::Dim, format_args!("({})", clean(&step.by)));
        print_line(format_args!(
            "{} {}  {by}",
            painter.paint(style, format_args!("{sign} {}", step.action)),
            clean(&step.object)
        ));
        step.fields.iter().chain(&step.amendments).for_each(|field| print_line(format_args!("    {}", clean(field))));
    }
    for ((action, kind, by), count) in
        alike.iter().filter(|((.., by), count)| **count > MOST_ALIKE && !by.contains('.'))
    {
        print_line(format_args!("… {action} {} more of kind {}  ({})", count - MOST_ALIKE, clean(kind), clean(by)));
    }
    let totals = ["create", "change", "replace", "delete"].into_iter().filter_map(|action| {
        let count = steps.iter().filter(|step| step.action == action).count();
        (count > 0).then(|| format!("{count} to {action}"))
    });
    print_line(if steps.is_empty() {
        "no changes".into()
    } else {
        format!("\n{}", totals.collect::<Vec<_>>().join(", "))
    });
}

fn section(heading: &str, lines: &[impl Display]) {
    if !lines.is_empty() {
        print_line(format_args!("\n{}", Painter::stdout().paint(Style::Bold, format_args!("{heading}:"))));
        lines.iter().for_each(|line| print_line(format_args!("  {}", clean(&line.to_string()))));
    }
}
