//! `setpoint pass`.

use std::sync::Arc;

use clap::Args;
use serde::Serialize;

use super::{ObjectArgs, plan};
use crate::cli::output::{Output, Painter, Style, clean, print_json, print_line};
use crate::cli::{Failure, Folders, Outcome};
use crate::object::{ObjectKey, nearest};
use crate::sandbox::dry_run::{Account, Workbench};
use crate::script::Script;

const EXAMPLES: &str = "\
Examples:
  setpoint pass website/blog                     What each of its controllers would do now
  setpoint pass service/web --controller endpoints";

/// Run one pass over one object, show its reads, writes and prints, and change nothing
///
/// It runs the script as it is on disk, on a copy of the state. Effects are shown and not done; files are read.
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Pass {
    #[command(flatten)]
    object: ObjectArgs,
    /// Only this controller's pass
    #[arg(long, value_name = "NAME")]
    controller: Option<String>,
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
struct Ran<'a> {
    controller: &'a str,
    #[serde(flatten)]
    account: Account,
}

pub fn workbench(folders: &Folders) -> Result<Workbench, Failure> {
    Ok(Workbench::new(plan::present_state(folders)?, &folders.manifests, &folders.sources()?))
}

impl Pass {
    pub fn run(self, folders: &Folders) -> Outcome {
        let ([(_, kind), (_, name), (_, namespace)], bench) = (self.object.query()?, workbench(folders)?);
        // The last good version would run in its place, which is not what is being tried.
        if let Some(error) = bench.scripts.errors().into_iter().next() {
            return Err(Failure::Located(error.into()));
        }
        let key = bench.store.key_typed(kind, namespace, name).map_err(Failure::new)?;
        let missing =
            || Failure::new(format!("there is no {key}; `setpoint plan` shows what new manifests would lead to"));
        let (object, mut scripts) = (bench.store.get(&key).ok_or_else(missing)?, bench.scripts.scripts());
        scripts.retain(|it| {
            it.has_reconcile && it.controls.kind.is_none_or(|kind| kind == key.kind) && it.is_for(&object)
        });
        scripts.sort_by_key(|script| script.is_built_in());
        let chosen = self.choose(&scripts, &key)?;
        let ran: Vec<Ran> =
            chosen.iter().map(|it| Ran { controller: &it.name, account: bench.pass(it, &key, &object) }).collect();
        if self.output.is_json() {
            print_json(&ran)
        } else {
            ran.iter().for_each(|ran| print(ran, &key))
        }
        if ran.iter().any(|ran| ran.account.error.is_some()) { Err(Failure::Exit(1)) } else { Ok(()) }
    }

    fn choose<'a>(&self, scripts: &'a [Arc<Script>], key: &ObjectKey) -> Result<Vec<&'a Arc<Script>>, Failure> {
        let is_chosen =
            |script: &&Arc<Script>| self.controller.as_ref().is_none_or(|name| script.name == name.as_str());
        let (chosen, names) =
            (Vec::from_iter(scripts.iter().filter(is_chosen)), || scripts.iter().map(|it| it.name.as_str()));
        Err(Failure::new(match &self.controller {
            _ if !chosen.is_empty() => return Ok(chosen),
            Some(name) if let Some(meant) = nearest(name, names()) => {
                format!("{key} has no controller {name:?}; did you mean {meant}?")
            }
            Some(name) if !scripts.is_empty() => {
                format!("{key} has no controller {name:?}; it has {}", names().collect::<Vec<_>>().join(", "))
            }
            _ => format!("no controller is for {key}; see `kind`, `labels` and `fields` in the script's CONTROLS"),
        }))
    }
}

fn print(Ran { controller, account }: &Ran, key: &ObjectKey) {
    print_line(Painter::stdout().paint(Style::Bold, clean(&format!("{controller} on {key}"))));
    let timer = account.timer.iter().map(|at| format!("{:8}runs again at {at}", "timer"));
    let warnings = account.warnings.iter().map(|warning| format!("warning: {warning}"));
    let error = account.error.iter().flat_map(|error| error.render().lines().map(String::from).collect::<Vec<_>>());
    let lines: Vec<String> = lines_of(account).into_iter().chain(timer).chain(warnings).chain(error).collect();
    if lines.is_empty() {
        print_line("  it reads nothing and writes nothing");
    }
    lines.iter().for_each(|line| print_line(format_args!("  {line}")));
}

pub fn lines_of(account: &Account) -> Vec<String> {
    let mut lines = Vec::new();
    for step in &account.steps {
        let place = step.line.as_ref().map(|line| format!("  ({line})")).unwrap_or_default();
        lines.push(format!("{:8}{}{place}", step.action, step.what));
        lines.extend(step.details.iter().map(|detail| format!("{:10}{detail}", "")));
    }
    lines.extend((account.more_steps > 0).then(|| format!("and {} more steps", account.more_steps)));
    lines.iter().map(|line| clean(line).into_owned()).collect()
}
