//! `setpoint eval`.

use clap::{Args, ValueEnum};

use super::pass::{lines_of, workbench};
use crate::cli::output::{clean, clean_lines, print_json, print_line, print_yaml, warn};
use crate::cli::{Failure, Folders, Outcome};
use crate::object::Value;

const EXAMPLES: &str = r#"Examples:
  setpoint eval 'list("Pod").pluck("status.phase").tally()'
  setpoint eval 'import "lib/pods" as pods; list("Pod").where(pods::READY).len()'
  setpoint eval 'delete(lookup("Job", "old"))'      Shows the write, and doesn't make it"#;

/// Print the value of a Rhai expression, against the objects as they are now
///
/// It runs on a copy of the state. Writes and effects are shown, and not done; files are read.
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Eval {
    /// One or more statements, which may start with imports
    #[arg(allow_hyphen_values = true)]
    expression: String,
    /// The namespace that calls mean unless they name one
    #[arg(short, long, default_value = "default")]
    namespace: String,
    /// Print only the value, in this format, and all else on stderr
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Json,
    Yaml,
}

impl Eval {
    pub fn run(self, folders: &Folders) -> Outcome {
        let (value, mut account) = workbench(folders)?.evaluate(&self.expression, &self.namespace);
        account.steps.retain(|step| step.action != "read");
        for line in lines_of(&account) {
            if self.output.is_some() { eprintln!("{line}") } else { print_line(line) }
        }
        account.warnings.iter().for_each(|warning| warn(clean(&warning.to_string())));
        let Some(value) = value else { return Err(Failure::Located(account.error.unwrap_or_default().into())) };
        match (self.output, &value) {
            (Some(Format::Json), _) => print_json(&value),
            (None, Value::Null) => print_line("()"),
            (None, Value::Str(text)) => print_line(clean_lines(text)),
            _ => print_yaml(&value),
        }
        Ok(())
    }
}
