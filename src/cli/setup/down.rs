//! `setpoint down`.

use std::fs::File;
use std::path::Path;
use std::time::{Duration, Instant};

use clap::Args;

use crate::cli::client::Client;
use crate::cli::output::{Output, Progress, print_json, print_line};
use crate::cli::{Failure, Folders, Outcome};
use crate::node;
use crate::store::disk::{self, DiskError};

const EXAMPLES: &str = "\
Examples:
  setpoint down
  setpoint down --state /srv/shop/.setpoint

Objects and volumes stay, and the next `setpoint run` starts the Pods again.";

const PAUSE: Duration = Duration::from_millis(20);
/// A daemon that is starting holds its lock before it answers.
const PATIENCE: Duration = Duration::from_secs(60);

/// Stop the daemon and every Pod, also those that outlived a daemon
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Down {
    #[command(flatten)]
    output: Output,
}

impl Down {
    pub fn run(self, folders: &Folders) -> Outcome {
        let (mut was_running, mut left_behind) = (false, 0);
        if folders.state.join("kubeconfig").exists() {
            let mut progress = Progress::start();
            // Held to the end, so that no new daemon adopts the Pods meanwhile.
            let _lock;
            (_lock, was_running) = stop_daemon(&folders.state, &mut progress)?;
            node::close_kept_sockets(&folders.state);
            left_behind = node::stop_pods(&folders.state)?;
        }
        match (was_running, left_behind) {
            _ if self.output.is_json() => print_json(&value!({ "stopped": was_running || left_behind > 0 })),
            (true, _) => print_line("stopped the daemon and its Pods"),
            (false, 0) => print_line("nothing was running"),
            (false, _) => print_line("stopped the Pods that had outlived the daemon"),
        }
        Ok(())
    }
}

/// The state folder's lock, and whether a daemon had to give it up.
fn stop_daemon(state: &Path, progress: &mut Progress) -> Result<(File, bool), Failure> {
    let (started, mut was_running, mut has_heard) = (Instant::now(), false, false);
    loop {
        match disk::lock(state) {
            Err(DiskError::InUse(_)) => was_running = true,
            locked => return Ok((locked?, was_running)),
        }
        progress.show("waiting for the daemon and its Pods to stop");
        if !has_heard {
            match Client::connect(state).and_then(|client| client.post("/setpoint/v1/stop", &[], &value!({}))) {
                Ok(_) => has_heard = true,
                Err(error) if started.elapsed() > PATIENCE => {
                    return Err(Failure::new(format!("the state folder is in use, but no daemon answers ({error})")));
                }
                Err(_) => {}
            }
        }
        std::thread::sleep(PAUSE);
    }
}
