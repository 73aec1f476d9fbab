//! `setpoint audit`.

use clap::Args;
use serde::Serialize;

use super::{ask, plan};
use crate::cli::output::{Output, Style, Table, counted, print_json};
use crate::cli::{Failure, Folders, Outcome};
use crate::rules::{Rules, Violation};
use crate::script::ScriptSet;
use crate::store::{Environment, Store};

const EXAMPLES: &str = "\
Exits with 0 if no object breaks a rule, and with 1 if any does.

Examples:
  setpoint audit             What is older than a rule, or was only warned of
  setpoint audit -o json";

/// List the stored objects that break a rule
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Audit {
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
struct Report<'a> {
    violations: &'a [Violation],
}

impl Audit {
    pub fn run(self, folders: &Folders) -> Outcome {
        let violations: Vec<Violation> = match super::running_daemon(folders)? {
            Some(client) => ask(&client, "/setpoint/v1/audit", &[])?,
            None => from_state(folders)?,
        };
        if self.output.is_json() {
            print_json(&Report { violations: &violations });
        } else {
            print(&violations);
        }
        if violations.is_empty() { Ok(()) } else { Err(Failure::Exit(1)) }
    }
}

fn from_state(folders: &Folders) -> Result<Vec<Violation>, Failure> {
    let nothing = "nothing is stored, since no daemon has run here yet; `setpoint check` tries the rules on the folder";
    let store =
        Store::from_snapshot(plan::present_state(folders)?.ok_or(Failure::new(nothing))?, Environment::default());
    let script_set = ScriptSet::default().updated(&store, &folders.sources()?, |_| true);
    if let Some(error) = script_set.errors().into_iter().next() {
        return Err(Failure::Located(error.into()));
    }
    Ok(Rules::enforce(&store, &script_set.scripts(), |_| {}).audit(&store)?)
}

fn print(violations: &[Violation]) {
    if violations.is_empty() {
        return eprintln!("no object breaks a rule");
    }
    let mut table = Table::new(["NAMESPACE", "OBJECT", "RULE", "MODE", "FAULT"]);
    for it in violations {
        let mode =
            if it.is_enforced { ("enforce".into(), Some(Style::Red)) } else { ("warn".into(), Some(Style::Yellow)) };
        let [namespace, object, rule, fault] =
            [it.namespace.clone(), format!("{}/{}", it.kind, it.name), it.fault.rule.to_string(), it.fault.detail()]
                .map(|text| (text, None));
        table.styled_row([namespace, object, rule, mode, fault]);
    }
    table.print();
    eprintln!("{} in {}", counted(violations.len(), "fault"), counted(Violation::count_objects(violations), "object"));
}
