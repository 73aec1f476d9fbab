//! The command line: one file per command. Commands other than `run` are clients of the API, or need no daemon.

mod bundle;
mod client;
mod help;
mod import;
mod objects;
mod output;
mod project;
mod run;
mod scripts;
mod setup;
mod state;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::parser::ValueSource;
use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::object::{Diagnostic, printable};
use crate::script::Sources;

const EXAMPLES: &str = "\
Examples:
  setpoint init && setpoint run     Make a small project and run it
  setpoint status --wait            Wait until the folder is applied and healthy
  setpoint import && setpoint run   The same from a Procfile, compose.yaml or process-compose.yaml
  setpoint why web                  Find out what holds an object up
  setpoint controllers new Website  Start a controller of your own";

/// Kubernetes' control loop as one small daemon: put YAML in a folder, and the machine is made to match.
#[derive(Parser)]
#[command(name = "setpoint", version, after_help = EXAMPLES, max_term_width = 110)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    folders: Folders,
}

#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Folders")]
pub struct Folders {
    /// The folder of YAML files to apply
    #[arg(long, global = true, value_name = "DIR", env = "SETPOINT_MANIFESTS", default_value = "manifests")]
    pub manifests: PathBuf,
    /// The folder of controller scripts
    #[arg(long, global = true, value_name = "DIR", env = "SETPOINT_CONTROLLERS", default_value = "controllers")]
    pub controllers: PathBuf,
    /// Where the daemon keeps its objects, logs and kubeconfig
    #[arg(long, global = true, value_name = "DIR", env = "SETPOINT_STATE", default_value = ".setpoint")]
    pub state: PathBuf,
    /// The project, if it was found above the working directory. The three paths lead into it.
    #[arg(skip)]
    found_in: Option<PathBuf>,
}

impl Folders {
    fn sources(&self) -> Result<Sources, Failure> {
        let sources = Sources::read(&self.controllers).map_err(|error| Failure::Located(error.into()))?;
        Ok(sources.for_manifests(&self.manifests))
    }
}

#[derive(Subcommand)]
enum Command {
    Run(Box<run::Run>),
    #[command(flatten)]
    State(state::Command),
    #[command(flatten)]
    Objects(objects::Command),
    #[command(flatten)]
    Scripts(scripts::Command),
    #[command(flatten)]
    Setup(setup::Command),
    Bundle(bundle::Bundle),
    Import(import::Import),
}

/// How a command ends if not well. Any error converts into one, so commands can use `?`.
#[derive(Debug)]
pub enum Failure {
    /// Printed after `error: `; exits with 1.
    Message(String),
    /// Printed after `error: `; exits with 2.
    Usage(String),
    /// Drawn with its place; exits with 1.
    Located(Box<Diagnostic>),
    /// The command has said all there is to say, and exits with this.
    Exit(u8),
}

pub type Outcome = Result<(), Failure>;

impl Failure {
    pub fn new(message: impl Into<String>) -> Self {
        Self::Message(message.into())
    }

    /// In one line, for where it is not the end of a command.
    pub fn message(&self) -> String {
        match self {
            Self::Message(message) | Self::Usage(message) => message.clone(),
            Self::Located(diagnostic) => diagnostic.to_string(),
            Self::Exit(code) => format!("it ended with code {code}"),
        }
    }

    fn report(self) -> u8 {
        let complain = |message: &str| {
            eprintln!("error: {}", message.lines().map(printable).collect::<Vec<_>>().join("\n"));
        };
        match &self {
            Self::Message(message) | Self::Usage(message) => complain(message),
            Self::Located(diagnostic) => eprintln!("{}", diagnostic.render().trim_end()),
            Self::Exit(code) => return *code,
        }
        if matches!(self, Self::Usage(_)) { 2 } else { 1 }
    }
}

impl<E: std::error::Error + 'static> From<E> for Failure {
    fn from(error: E) -> Self {
        match (&error as &dyn std::error::Error).downcast_ref::<std::io::Error>() {
            // Whoever reads the output, such as `head`, has seen enough.
            Some(error) if error.kind() == std::io::ErrorKind::BrokenPipe => Self::Exit(0),
            _ => Self::Message(error.to_string()),
        }
    }
}

pub fn main() -> ExitCode {
    let given = help::grouped(Cli::command()).get_matches();
    let Cli { command, mut folders } = Cli::from_arg_matches(&given).unwrap_or_else(|error| error.exit());
    let is_default = |name: &&str| given.value_source(name) == Some(ValueSource::DefaultValue);
    let makes_project = matches!(command, Command::Setup(setup::Command::Init(_)));
    if ["manifests", "controllers", "state"].iter().all(is_default) && !makes_project {
        folders = folders.in_nearest_project();
    }
    let outcome = match command {
        Command::Run(command) => command.run(&folders),
        Command::Objects(command) => command.run(&folders),
        Command::Scripts(command) => command.run(&folders),
        Command::Setup(command) => command.run(&folders),
        Command::State(command) => command.run(&folders),
        Command::Import(command) => command.run(&folders),
        Command::Bundle(command) => command.run(&folders),
    };
    ExitCode::from(outcome.map_or_else(Failure::report, |()| 0))
}
