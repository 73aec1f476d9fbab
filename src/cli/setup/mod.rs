//! The commands around the daemon: starting a project, running it as a service, stopping it, and looking at it.

mod completions;
mod down;
mod init;
mod schema;
mod service;
mod ui;

use clap::Subcommand;

use super::{Folders, Outcome};

#[derive(Subcommand)]
pub enum Command {
    Ui(ui::Ui),
    Init(init::Init),
    Down(down::Down),
    Service(service::Service),
    Schema(schema::Schema),
    Completions(completions::Completions),
}

impl Command {
    pub fn run(self, folders: &Folders) -> Outcome {
        match self {
            Self::Ui(command) => command.run(folders),
            Self::Init(command) => command.run(folders),
            Self::Down(command) => command.run(folders),
            Self::Service(command) => command.run(folders),
            Self::Schema(command) => command.run(folders),
            Self::Completions(command) => command.run(folders),
        }
    }
}
