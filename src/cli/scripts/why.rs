//! `setpoint why`.

use clap::Args;

use super::{ObjectArgs, ask};
use crate::cli::client::Client;
use crate::cli::output::{Output, Painter, Style, clean, print_json, print_line};
use crate::cli::{Folders, Outcome};
use crate::daemon::why::Explanation;
use crate::reconcile::TaskReport;

/// How many passes of each controller are shown. `-o json` has all that are kept.
const MOST_PASSES: usize = 4;

const EXAMPLES: &str = "\
Examples:
  setpoint why deployment/web       What holds it up, down to the Pod and its error
  setpoint why pod/web-5d4f-x7k2p   Which script line made it";

/// Tell what holds an object up, what woke its controllers, and what they read and wrote
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Why {
    #[command(flatten)]
    object: ObjectArgs,
    #[command(flatten)]
    output: Output,
}

impl Why {
    pub fn run(self, folders: &Folders) -> Outcome {
        let query = self.object.query()?;
        let explanation: Explanation = ask(&Client::connect(&folders.state)?, "/setpoint/v1/why", &query)?;
        if self.output.is_json() {
            print_json(&explanation)
        } else {
            print(&explanation)
        }
        Ok(())
    }
}

fn line(depth: usize, style: Option<Style>, text: &str) {
    let text = style.map_or_else(|| clean(text).into_owned(), |style| Painter::stdout().paint(style, clean(text)));
    print_line(format_args!("{}{text}", "  ".repeat(depth)));
}

fn heading(text: &str) {
    print_line("");
    line(0, Some(Style::Bold), text);
}

fn print(explanation: &Explanation) {
    line(0, Some(Style::Bold), &explanation.object);
    explanation.file.iter().for_each(|file| line(1, None, &format!("from {file}")));
    if !explanation.made_by.is_empty() {
        line(1, None, &format!("made by {}", explanation.made_by.join(" or ")));
    }
    explanation
        .amendments
        .iter()
        .chain(&explanation.drift)
        .for_each(|difference| line(1, Some(Style::Cyan), difference));
    if !explanation.owners.is_empty() {
        line(1, None, &format!("owned by {}", explanation.owners.join(", which is owned by ")));
    }
    if explanation.obstacles.is_empty() {
        line(1, Some(Style::Green), "nothing holds it up");
    } else {
        heading("What holds it up");
    }
    for (depth, obstacle) in explanation.obstacles.iter().enumerate() {
        line(depth + 1, None, &obstacle.object);
        let is_cause = depth + 1 == explanation.obstacles.len();
        let reasons = obstacle.reasons.iter().flat_map(|reason| reason.lines());
        reasons.for_each(|reason| line(depth + 2, Some(if is_cause { Style::Red } else { Style::Yellow }), reason));
    }
    // Its output is not quoted here, since it may hold a secret.
    if let Some(pod) = explanation.obstacles.last().and_then(|cause| cause.object.strip_prefix("Pod/")) {
        let hint = format!("to read its output: setpoint logs {}", pod.replace(" in ", " -n "));
        line(explanation.obstacles.len() + 1, Some(Style::Dim), &hint);
    }
    for task_report in &explanation.written_by {
        heading(&format!("Written by {}, for its owner", task_report.controller));
        print_passes(task_report);
    }
    // A controller that only looked at the object, and found nothing to do, gets no section.
    let has_acted = |it: &&TaskReport| {
        it.problem.is_some() || it.timer.is_some() || it.passes.iter().any(|pass| !pass.writes.is_empty())
    };
    let (active, idle): (Vec<_>, Vec<_>) =
        explanation.controllers.iter().partition(|it| has_acted(it) || !it.reads.is_empty());
    for task_report in active {
        heading(&format!("Controller {}", task_report.controller));
        print_passes(task_report);
        task_report.reads.iter().for_each(|read| line(1, None, &format!("reads {read}")));
        task_report.timer.iter().for_each(|time| line(1, None, &format!("wakes at {time}")));
    }
    if !idle.is_empty() {
        let names: Vec<_> = idle.iter().map(|task_report| task_report.controller.as_str()).collect();
        print_line("");
        line(0, Some(Style::Dim), &format!("Found nothing to do: {}", names.join(", ")));
    }
    if let Some(started) = &explanation.trail_begins {
        print_line("");
        line(
            0,
            Some(Style::Dim),
            &format!("What was done before the daemon started, at {started}, is not remembered."),
        );
    }
}

fn print_passes(task_report: &TaskReport) {
    for pass in &task_report.passes[task_report.passes.len().saturating_sub(MOST_PASSES)..] {
        line(1, None, &format!("{}  woken by: {}", pass.at, pass.woken_by));
        for write in &pass.writes {
            let fields = if write.fields.is_empty() { String::new() } else { format!(": {}", write.fields.join(", ")) };
            line(2, None, &format!("{} {}{fields}", write.verb, write.object));
            if let (Some(file), Some(number)) = (&write.file, write.line) {
                line(3, Some(Style::Dim), &format!("{file}:{number}  {}", write.source.as_deref().unwrap_or_default()));
            }
        }
        match &pass.error {
            _ if pass.more_writes > 0 => line(2, None, &format!("and {} more writes", pass.more_writes)),
            None if pass.writes.is_empty() => line(2, Some(Style::Dim), "wrote nothing"),
            _ => {}
        }
        pass.error.iter().for_each(|error| line(2, Some(Style::Red), &format!("failed: {error}")));
    }
}
