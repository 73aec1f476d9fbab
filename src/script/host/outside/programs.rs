//! The programs that scripts run and follow.

use std::io;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{self, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};

use super::{LARGEST_REPLY, bounded, set_output, stopping, text_of};
use crate::object::{Str, Value};
use crate::script::effect::Command;
use crate::script::host::leftovers;
use crate::sensors::Launch;

const INHERITED: [&str; 7] = ["PATH", "HOME", "USER", "TZ", "TMPDIR", "LANG", "LC_ALL"];

/// In a process group of its own.
fn prepare(Command { program, args, env }: &Command, project: &Path) -> process::Command {
    let mut command =
        process::Command::new(if program.contains('/') { project.join(&**program) } else { (&**program).into() });
    command.args(args.iter().map(Str::as_str)).current_dir(project).process_group(0).env_clear();
    command.envs(INHERITED.iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
    command.envs(env.iter().map(|(name, value)| (name.as_str(), text_of(value))));
    command.envs([leftovers::mark(project)]);
    command
}

pub fn launcher(command: Command, project: PathBuf) -> Launch {
    Box::new(move || {
        let ((output, into), _admitted) = (io::pipe()?, leftovers::admit().ok_or_else(stopping)?);
        let child = prepare(&command, &project).stdin(Stdio::null()).stdout(into.try_clone()?).stderr(into).spawn()?;
        Ok((child, output))
    })
}

pub fn run(command: &Command, project: &Path, stdin: &str, timeout: Duration) -> io::Result<Value> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(run_to_end(prepare(command, project).into(), stdin, timeout))
}

async fn run_to_end(mut command: tokio::process::Command, stdin: &str, timeout: Duration) -> io::Result<Value> {
    async fn collect(pipe: Option<impl AsyncRead + Unpin>) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        if let Some(pipe) = pipe {
            pipe.take(LARGEST_REPLY + 1).read_to_end(&mut bytes).await?;
        }
        bounded(bytes)
    }

    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = leftovers::admit().ok_or_else(stopping).and_then(|_admitted| command.spawn())?;
    let (input, stdout, stderr) = (child.stdin.take(), child.stdout.take(), child.stderr.take());
    let group = child.id().and_then(|id| Pid::from_raw(id as i32));
    let feed = async move {
        // A program need not read its input.
        if let Some(mut input) = input {
            drop(input.write_all(stdin.as_bytes()).await);
        }
        Ok(())
    };
    let all = async { tokio::try_join!(feed, collect(stdout), collect(stderr), child.wait()) };
    let late = || io::Error::new(io::ErrorKind::TimedOut, format!("it took longer than its timeout of {timeout:?}"));
    match tokio::time::timeout(timeout, all).await.unwrap_or_else(|_| Err(late())) {
        Ok(((), stdout, stderr, status)) => {
            let mut result = map! { "code": status.code().unwrap_or(-1) };
            set_output(&mut result, "stdout", "stdout_base64", &stdout);
            set_output(&mut result, "stderr", "stderr_base64", &stderr);
            Ok(result.into())
        }
        Err(error) => {
            _ = group.map(|group| kill_process_group(group, Signal::KILL));
            child.wait().await.and(Err(error))
        }
    }
}
