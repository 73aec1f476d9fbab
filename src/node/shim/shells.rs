//! What /proc shows of the way in which a shell has arranged its commands.

use rustix::process::{Pid, Signal};

use crate::linux::procfs;

pub fn is_shell(process: Pid) -> bool {
    const SHELLS: [&str; 9] = ["sh", "ash", "bash", "busybox", "dash", "ksh", "ksh93", "mksh", "zsh"];
    procfs::with_program(process, |name| SHELLS.contains(&name)) == Some(true)
}

/// Whether a script started the process with `&`. POSIX has the shell give such a command /dev/null to read, and
/// ignore SIGINT and SIGQUIT for it. The program may have undone either.
pub fn is_background_job(process: Pid) -> bool {
    let reads_null = procfs::descriptor_target(process, 0).is_some_and(|input| input == "/dev/null");
    let ignores_keys = |process| procfs::ignores(process, Signal::INT) && procfs::ignores(process, Signal::QUIT);
    (reads_null && procfs::is_descriptor_read_only(process, 0)) || ignores_keys(process)
}

/// The pipe that is the process's standard input, if one is.
pub fn input_pipe(process: Pid) -> Option<String> {
    procfs::descriptor_target(process, 0).filter(|input| input.starts_with("pipe:"))
}

/// Whether the pipe is the process's standard output or standard error. While a shell redirects one of those for a
/// command of its own, it keeps the pipe as descriptor 10 or 11.
pub fn writes_to(process: Pid, pipe: &str) -> bool {
    let is_pipe = |output| procfs::descriptor_target(process, output).is_some_and(|target| target == pipe);
    [1, 2, 10, 11].into_iter().any(|output| is_pipe(output) && !procfs::is_descriptor_read_only(process, output))
}
