//! `setpoint run`.

use std::net::SocketAddr;
use std::num::NonZeroUsize;

use clap::Args;

use super::{Folders, Outcome};
use crate::daemon::{self, Runtime, Settings};

const EXAMPLES: &str = "\
Examples:
  setpoint run                      Run ./manifests on this machine until Ctrl-C
  setpoint run --runtime simulated  Pods become Ready on paper, and no process starts
  setpoint run --keep-pods          Pods outlive the daemon, and the next one adopts them";

/// Run the daemon in the foreground
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Run {
    /// The API's address [default: a free loopback port, kept for next time]
    #[arg(long, value_name = "ADDR")]
    listen: Option<SocketAddr>,
    /// What runs the Pods
    #[arg(long, value_enum, default_value_t)]
    runtime: Runtime,
    /// Controllers to leave off; `scheduler` can be among them
    #[arg(long, value_name = "NAME,…", value_delimiter = ',')]
    disable: Vec<String>,
    /// Leave the Pods running when the daemon stops
    #[arg(long)]
    keep_pods: bool,
    /// How many threads run controllers [default: one per core]
    #[arg(long, value_name = "N")]
    workers: Option<NonZeroUsize>,
    /// Also log each write, with its writer
    #[arg(short, long)]
    verbose: bool,
}

impl Run {
    pub fn run(self, folders: &Folders) -> Outcome {
        let workers = self.workers.or(std::thread::available_parallelism().ok()).map_or(1, NonZeroUsize::get);
        let settings = Settings {
            manifests: std::path::absolute(&folders.manifests)?,
            controllers: std::path::absolute(&folders.controllers)?,
            state: std::path::absolute(&folders.state)?,
            listen: self.listen,
            runtime: self.runtime,
            disabled: self.disable,
            keep_pods: self.keep_pods,
            workers,
        };
        daemon::log::start(self.verbose);
        let runtime = tokio::runtime::Builder::new_multi_thread().thread_name("io").enable_all().build()?;
        let outcome = runtime.block_on(daemon::run(settings));
        runtime.shutdown_background();
        Ok(outcome?)
    }
}
