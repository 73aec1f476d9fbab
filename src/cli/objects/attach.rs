//! `setpoint attach`.

use std::io::IsTerminal;

use clap::Args;

use super::exec::likeliest;
use super::pods::Pods;
use super::streams::Session;
use crate::cli::client::Client;
use crate::cli::output::clean;
use crate::cli::{Failure, Outcome};

const EXAMPLES: &str = "\
Examples:
  setpoint attach api             Reach the debugger of an App that has `tty: true`
  echo c | setpoint attach api    Type one line, and see the answer

Ctrl-] leaves the program running. With a terminal, every other key goes to it, Ctrl-C included.";

/// Type into a running program, such as at a debugger's prompt
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Attach {
    /// A Pod's name, or an App's or a workload's name or `KIND/NAME` for one of its running Pods
    #[arg(value_name = "POD")]
    word: String,
    /// The container [default: the first]
    #[arg(short, long, value_name = "NAME")]
    container: Option<String>,
    /// The Pod's namespace
    #[arg(short, long, default_value = "default")]
    namespace: String,
}

impl Attach {
    pub fn run(self, client: &Client) -> Outcome {
        let pods = Pods::named(client, &self.namespace, &self.word)?.list(client, Some(&self.namespace))?;
        let pod = likeliest(&pods, self.container.as_deref())
            .ok_or_else(|| Failure::new(format!("{} has no Pods", self.word)))?;
        let container = self.container.as_deref().unwrap_or(pod["spec"]["containers"][0]["name"].str());
        let spec = pod["spec"]["containers"].item_with("name", container);
        let tty = spec["tty"].is_true();
        if std::io::stdin().is_terminal() && spec["stdin"].is_true() {
            eprintln!("attached to {}; {} leaves it running", clean(pod.name()), if tty { "Ctrl-]" } else { "Ctrl-C" });
        }
        Session { pod, container, stdin: true, tty, command: None }.run(client)
    }
}
