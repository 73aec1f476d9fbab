//! `setpoint controllers`, and its `list`.

use clap::{Args, Subcommand};

use super::{ask, eject, functions, new};
use crate::cli::output::{Output, Style, Table, print_json, print_line};
use crate::cli::{Failure, Folders, Outcome};
use crate::daemon::controllers::{Report, describe};
use crate::script::ScriptSet;
use crate::store::{Environment, Store};

const EXAMPLES: &str = "\
Examples:
  setpoint controllers new Website      A script, a manifest and a test for a kind of your own
  setpoint controllers eject deployment Copy a built-in out, to read or change it
  setpoint controllers list             Which script is failing, or costly";

/// List, start, eject, compare and upgrade controller scripts
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Controllers {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Show each script with its origin, kind and errors, and its load if the daemon is running
    List(Output),
    New(new::New),
    Eject(eject::Eject),
    Diff(eject::Diff),
    Upgrade(eject::Upgrade),
    Functions(functions::Functions),
}

impl Controllers {
    pub fn run(self, folders: &Folders) -> Outcome {
        match self.command {
            Command::List(output) => list(folders, &output),
            Command::New(command) => command.run(folders),
            Command::Eject(command) => command.run(folders),
            Command::Diff(command) => command.run(folders),
            Command::Upgrade(command) => command.run(folders),
            Command::Functions(command) => command.run(),
        }
    }
}

fn from_files(folders: &Folders) -> Result<Report, Failure> {
    let sources = folders.sources()?;
    let script_set = ScriptSet::default().updated(&Store::in_memory(Environment::default()), &sources, |_| true);
    Ok(Report {
        controllers: describe(&sources, &script_set, &[]),
        errors: script_set.errors(),
        busy: 0,
        failing: Vec::new(),
    })
}

fn list(folders: &Folders, output: &Output) -> Outcome {
    let daemon = super::running_daemon(folders)?;
    let report = match &daemon {
        Some(client) => ask(client, "/setpoint/v1/controllers", &[])?,
        None => from_files(folders)?,
    };
    if output.is_json() {
        print_json(&report);
        return Ok(());
    }
    let columns = if daemon.is_some() { usize::MAX } else { 4 };
    let headings = ["NAME", "ORIGIN", "KIND", "STATE", "OBJECTS", "QUEUED", "PASSES", "WRITES", "ERRORS", "CPU"];
    let mut table = Table::new(headings.into_iter().take(columns));
    for it in &report.controllers {
        let load = &it.load;
        let (state, style) = match report.failing.iter().filter(|failing| failing.controller == load.name).count() {
            _ if it.error.is_some() => ("broken".into(), Some(Style::Red)),
            0 => ("ok".into(), None),
            count => (format!("{count} failing"), Some(Style::Yellow)),
        };
        let counts = [load.objects as u64, load.queued as u64, load.passes, load.writes, load.errors];
        let figures = counts.map(|count| count.to_string()).into_iter().chain([format!("{:.3}s", load.cpu_seconds)]);
        let names = [&load.name, &it.origin, &it.kind].map(|text| (text.clone(), None));
        table.styled_row(names.into_iter().chain([(state, style)]).chain(figures.map(|it| (it, None))).take(columns));
    }
    table.print();
    report.errors.iter().for_each(|error| print_line(format_args!("\n{}", error.render())));
    let mut failing = report.failing;
    failing.dedup_by(|a, b| a.controller == b.controller);
    for it in failing {
        print_line(format_args!("\n{}", crate::cli::output::clean(&it.to_string())));
    }
    Ok(())
}
