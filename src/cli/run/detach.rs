//! `setpoint run -d`: the same command once more, in a session of its own.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use crate::cli::client::Client;
use crate::cli::output::{clean, clean_lines, print_line};
use crate::cli::{Failure, Outcome};
use crate::store::disk;

/// In the state folder.
pub const LOG: &str = "daemon.log";
/// Set for the second process. It is not passed on, since the daemon's programs get few of its variables.
const VARIABLE: &str = "SETPOINT_DETACHED";

/// Whether this is the second process, which then leaves its terminal.
pub fn is_detached() -> io::Result<bool> {
    std::env::var_os(VARIABLE).map_or(Ok(false), |_| Ok(rustix::process::setsid().map(|_| true)?))
}

/// Returns once the daemon serves. If it ends before that, what it has said is shown.
pub fn start(state: &Path) -> Outcome {
    let (lock, path) = (disk::lock(state)?, state.join(LOG));
    let log = File::options().create(true).append(true).mode(0o600).open(&path)?;
    log.set_len(0)?;
    drop(lock);
    let mut command = Command::new(std::env::current_exe()?);
    command.args(std::env::args_os().skip(1)).env(VARIABLE, "1").stdin(Stdio::null());
    let mut daemon = command.stdout(log.try_clone()?).stderr(log).spawn()?;
    while !Client::connect(state).is_ok_and(|client| client.get("/version", &[]).is_ok()) {
        if let Some(status) = daemon.try_wait()? {
            eprint!("{}", clean_lines(&fs::read_to_string(&path).unwrap_or_default()));
            return Err(Failure::Exit(status.code().and_then(|code| code.try_into().ok()).unwrap_or(1).max(1)));
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    print_line(format_args!("running in the background, with its log in {}", clean(&path.to_string_lossy())));
    eprintln!(
        "`setpoint status --wait` waits for it, `setpoint logs -f` shows the programs' output, and `setpoint down` stops it."
    );
    Ok(())
}
