//! Commands about the project as a whole: whether it is well, and keeping it so.

mod archive;
mod backup;
mod confirm;
mod status;
mod volumes;

use clap::Subcommand;

use super::{Folders, Outcome};

#[derive(Subcommand)]
pub enum Command {
    Status(status::Status),
    Confirm(confirm::Confirm),
    Volumes(volumes::Volumes),
    Backup(backup::Backup),
    Restore(backup::Restore),
}

impl Command {
    pub fn run(self, folders: &Folders) -> Outcome {
        match self {
            Self::Status(command) => command.run(folders),
            Self::Confirm(command) => command.run(folders),
            Self::Volumes(command) => command.run(folders),
            Self::Backup(command) => command.run(folders),
            Self::Restore(command) => command.run(folders),
        }
    }
}
