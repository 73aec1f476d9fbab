//! `setpoint scale`.

use clap::Args;

use super::selection::{Scope, warn_if_controlled};
use crate::cli::client::Client;
use crate::cli::output::Output;
use crate::cli::{Failure, Outcome};

const EXAMPLES: &str = "\
Examples:
  setpoint scale deployment/web --replicas 5
  setpoint scale statefulsets -l tier=db --replicas 0

The new count holds until the object's file changes `replicas`.";

/// Set how many replicas a workload has
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Scale {
    /// `KIND NAME…` or `KIND/NAME…`; or `KIND` with --selector
    #[arg(required = true, value_name = "WHAT")]
    words: Vec<String>,
    /// The new count
    #[arg(long, value_name = "N")]
    replicas: u32,
    #[command(flatten)]
    scope: Scope,
    #[command(flatten)]
    output: Output,
}

impl Scale {
    pub fn run(self, client: &Client) -> Outcome {
        for (resource, object) in self.scope.chosen(client, &self.words)? {
            let changes = value!({ "spec": { "replicas": i64::from(self.replicas) } });
            let scale = match client.patch(&format!("{}/scale", resource.path_of(&object)), &changes) {
                Err(error) if error.is_not_found() => Err(Failure::new(format!("{} can't be scaled", resource.plural))),
                scale => Ok(scale?),
            }?;
            warn_if_controlled(&object);
            self.output.report(&scale, &resource.label(object.name()), &format!("scaled to {}", self.replicas));
        }
        Ok(())
    }
}
