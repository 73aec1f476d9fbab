//! The commands that look at and act on objects, as kubectl's of the same names do.

mod get;
mod selection;

use clap::Subcommand;

use super::client::Client;
use super::{Folders, Outcome};

#[derive(Subcommand)]
pub enum Command {
    Get(get::Get),
}

impl Command {
    pub fn run(self, folders: &Folders) -> Outcome {
        let client = Client::connect(&folders.state)?;
        match self {
            Self::Get(command) => command.run(&client),
        }
    }
}
