//! `setpoint confirm`: carries out the deletions that are held.

use clap::Args;

use crate::cli::client::Client;
use crate::cli::output::{Output, clean, print_json, print_line};
use crate::cli::{Folders, Outcome};
use crate::object::Value;

const EXAMPLES: &str = "\
Examples:
  setpoint status    See what is held, and why
  setpoint confirm   Delete it";

/// Carry out the deletions that `status` shows as held
///
/// Deletions are held when the manifests folder is missing, suddenly empty or another than before.
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Confirm {
    #[command(flatten)]
    output: Output,
}

impl Confirm {
    pub fn run(self, folders: &Folders) -> Outcome {
        let reply = Client::connect(&folders.state)?.post("/setpoint/v1/confirm", &[], &Value::Null)?;
        if self.output.is_json() {
            print_json(&reply);
        } else if reply["deleted"].is_empty() {
            eprintln!("no deletion was waiting to be confirmed");
        } else {
            let line = |it: &Value| format!("deleted {}, which was in {}", it["object"].str(), it["file"].str());
            reply["deleted"].items().iter().for_each(|deleted| print_line(clean(&line(deleted))));
        }
        Ok(())
    }
}
