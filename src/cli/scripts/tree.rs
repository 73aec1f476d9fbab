//! `setpoint tree`.

use clap::Args;

use super::{ObjectArgs, ask};
use crate::cli::client::Client;
use crate::cli::output::{Output, Painter, Style, clean, print_json, print_line};
use crate::cli::{Folders, Outcome};
use crate::daemon::why::Branch;

/// How many children of one owner are drawn. Unhealthy ones are chosen first.
const MOST_CHILDREN: usize = 20;

/// Draw what owns what, with each object's health
#[derive(Args)]
#[command(after_help = "Examples:\n  setpoint tree\n  setpoint tree deployment/web")]
pub struct Tree {
    #[command(flatten)]
    object: ObjectArgs,
    /// Look in every namespace
    #[arg(short = 'A', long, conflicts_with = "words")]
    all_namespaces: bool,
    #[command(flatten)]
    output: Output,
}

impl Tree {
    pub fn run(self, folders: &Folders) -> Outcome {
        let query = match () {
            () if self.all_namespaces => Vec::new(),
            () if self.object.words.is_empty() => vec![("namespace", self.object.namespace.as_str())],
            () => self.object.query()?.into(),
        };
        let roots: Vec<Branch> = ask(&Client::connect(&folders.state)?, "/setpoint/v1/tree", &query)?;
        if self.output.is_json() {
            print_json(&roots);
        } else if roots.is_empty() {
            eprintln!("nothing to draw; objects from the manifests folder and workloads would be here");
        } else {
            roots.iter().for_each(|root| draw(root, "", ""));
        }
        Ok(())
    }
}

/// `lead` goes before its own line, and `margin` before those of its children.
fn draw(branch: &Branch, lead: &str, margin: &str) {
    let painter = Painter::stdout();
    let (mark, style) = match branch.health.as_str() {
        "good" => ("✓", Style::Green),
        "progressing" => ("…", Style::Yellow),
        _ => ("✗", Style::Red),
    };
    let reason = if branch.reason.is_empty() {
        String::new()
    } else {
        format!("  {}", painter.paint(style, clean(&branch.reason)))
    };
    print_line(format_args!("{lead}{} {}{reason}", painter.paint(style, mark), clean(&branch.object)));
    let mut children: Vec<&Branch> = branch.children.iter().collect();
    let hidden = children.len().saturating_sub(MOST_CHILDREN);
    if hidden > 0 {
        children.sort_by_key(|child| child.health == "good");
        children.truncate(MOST_CHILDREN);
    }
    for (at, child) in children.iter().enumerate() {
        let (fork, stem) =
            if at + 1 == children.len() && hidden == 0 { ("└─ ", "   ") } else { ("├─ ", "│  ") };
        draw(child, &format!("{margin}{fork}"), &format!("{margin}{stem}"));
    }
    if hidden > 0 {
        print_line(format_args!("{margin}└─ and {hidden} more"));
    }
}
