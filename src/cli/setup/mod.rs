//! The commands around the daemon: starting a project, running it as a service, stopping it, and looking at it.

mod down;
mod init;
mod schema;
mod service;
mod ui;

use clap::{Args, CommandFactory, Subcommand};

use super::output::print_bytes;
use super::{Cli, Folders, Outcome};

const COMPLETION_EXAMPLES: &str = "\
Examples:
  setpoint completions bash > ~/.local/share/bash-completion/completions/setpoint
  setpoint completions zsh > ~/.zfunc/_setpoint
  setpoint completions fish > ~/.config/fish/completions/setpoint.fish";

#[derive(Subcommand)]
pub enum Command {
    Ui(ui::Ui),
    Init(init::Init),
    Down(down::Down),
    Service(service::Service),
    Schema(schema::Schema),
    Completions(Completions),
}

/// Print a script that completes commands and flags in a shell
#[derive(Args)]
#[command(after_help = COMPLETION_EXAMPLES)]
pub struct Completions {
    shell: clap_complete::Shell,
}

impl Command {
    pub fn run(self, folders: &Folders) -> Outcome {
        match self {
            Self::Ui(command) => command.run(folders),
            Self::Init(command) => command.run(folders),
            Self::Down(command) => command.run(folders),
            Self::Service(command) => command.run(folders),
            Self::Schema(command) => command.run(folders),
            Self::Completions(Completions { shell }) => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Cli::command(), "setpoint", &mut script);
                print_bytes(&script);
                Ok(())
            }
        }
    }
}
