//! Commands about the project as a whole: whether it is well, and keeping it so.

mod backup;
mod status;

use clap::Subcommand;

use super::client::Client;
use super::output::{clean, print_line};
use super::{Folders, Outcome};
use crate::object::Value;

#[derive(Subcommand)]
pub enum Command {
    Status(status::Status),
    /// Carry out the deletions that `status` shows as held
    ///
    /// Deletions are held when the manifests folder is missing, suddenly empty or another than before.
    Confirm,
    Backup(backup::Backup),
    Restore(backup::Restore),
}

impl Command {
    pub fn run(self, folders: &Folders) -> Outcome {
        match self {
            Self::Status(command) => command.run(folders),
            Self::Confirm => confirm(folders),
            Self::Backup(command) => command.run(folders),
            Self::Restore(command) => command.run(folders),
        }
    }
}

fn confirm(folders: &Folders) -> Outcome {
    let deleted = Client::connect(&folders.state)?.post("/setpoint/v1/confirm", &[], &Value::Null)?;
    deleted.items().iter().for_each(|line| print_line(clean(line.str())));
    if deleted.items().is_empty() {
        eprintln!("no deletion was waiting to be confirmed");
    }
    Ok(())
}
