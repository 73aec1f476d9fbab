//! Runs a command beside a container, for a probe, a hook or a user.

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::pin::Pin;
use std::task::{Context, Poll};

use rustix::fs::MemfdFlags;
use rustix::pipe::{PipeFlags, pipe_with};
use tokio::io::{AsyncRead, AsyncReadExt, Interest, ReadBuf};
use tokio::net::unix::pipe::{Receiver, Sender};
use tokio::sync::mpsc;

use super::keeper::{self, Keeper, StartError};
use super::shim::{Launch, console, message};
use crate::handlers::{ExecSession, TerminalSize};

/// The most output of a probe or hook that is kept for its message.
const MOST_OUTPUT: u64 = 10 * 1024;

/// `container` is a process descriptor: the command and its descendants end when that process does.
pub async fn start(
    keeper: &Keeper,
    container: OwnedFd,
    launch: &Launch,
    stdin: bool,
) -> Result<ExecSession, StartError> {
    let _permit = keeper.permit().await;
    let (mut session, stdio) = if launch.terminal { with_terminal()? } else { with_pipes()? };
    if !stdin {
        session.stdin = None;
    }
    let (channel, their_end) = keeper::channel()?;
    let file = File::from(rustix::fs::memfd_create("launch", MemfdFlags::CLOEXEC).map_err(io::Error::from)?);
    let rest = stdio.into_iter().chain([their_end, container]).collect();
    keeper.launch(message::EXEC, keeper::write_launch(file, launch)?, rest).await?;
    let resizer = std::mem::replace(&mut session.exit, Box::pin(std::future::pending()));
    session.exit = Box::pin(async move {
        let mut code = [0; 4];
        let read = channel.async_io(Interest::READABLE, |channel| Ok(rustix::io::read(channel, &mut code)?));
        let length = tokio::select! { length = read => length?, outcome = resizer => return outcome };
        if length == code.len() { Ok(i32::from_be_bytes(code)) } else { Err(io::Error::other("the command was lost")) }
    });
    Ok(session)
}

/// The exit code, and the start of what the command wrote.
pub async fn finish(session: ExecSession) -> io::Result<(i32, String)> {
    let ExecSession { stdout, stderr, mut exit, .. } = session;
    let (mut output, mut errors) = (Vec::new(), Vec::new());
    let code = {
        let mut reading =
            std::pin::pin!(async { tokio::join!(collect(Some(stdout), &mut output), collect(stderr, &mut errors)) });
        tokio::select! {
            _ = &mut reading => exit.await?,
            code = &mut exit => {
                // What the command left in the background may keep its output open for ever.
                let _ = tokio::time::timeout(std::time::Duration::from_millis(50), reading).await;
                code?
            }
        }
    };
    output.extend(errors);
    Ok((code, String::from_utf8_lossy(&output).trim().to_owned()))
}

async fn collect(stream: Option<Pin<Box<dyn AsyncRead + Send>>>, kept: &mut Vec<u8>) {
    if let Some(mut stream) = stream {
        let _ = (&mut stream).take(MOST_OUTPUT).read_to_end(kept).await;
        let _ = tokio::io::copy(&mut stream, &mut tokio::io::sink()).await;
    }
}

fn with_pipes() -> io::Result<(ExecSession, [OwnedFd; 3])> {
    let pipe = || pipe_with(PipeFlags::CLOEXEC);
    let ((their_input, input), (output, their_output), (errors, their_errors)) = (pipe()?, pipe()?, pipe()?);
    let session = ExecSession {
        stdin: Some(Box::pin(Sender::from_owned_fd(input)?)),
        stdout: Box::pin(Receiver::from_owned_fd(output)?),
        stderr: Some(Box::pin(Receiver::from_owned_fd(errors)?)),
        resize: None,
        exit: Box::pin(std::future::pending()),
    };
    Ok((session, [their_input, their_output, their_errors]))
}

/// The session's `exit` follows changes of size, and never ends.
fn with_terminal() -> io::Result<(ExecSession, [OwnedFd; 3])> {
    let (ours, theirs) = console::open_terminal()?;
    let (resize, mut sizes) = mpsc::channel::<TerminalSize>(4);
    let session = ExecSession {
        stdin: Some(Box::pin(Sender::from_owned_fd_unchecked(ours.try_clone()?)?)),
        stdout: Box::pin(TerminalOutput(Receiver::from_owned_fd_unchecked(ours.try_clone()?)?)),
        stderr: None,
        resize: Some(resize),
        exit: Box::pin(async move {
            while let Some(size) = sizes.recv().await {
                console::set_size(&ours, size.columns, size.rows);
            }
            std::future::pending().await
        }),
    };
    Ok((session, [theirs.try_clone()?, theirs.try_clone()?, theirs]))
}

/// A terminal reports its end as an error.
struct TerminalOutput(Receiver);

impl AsyncRead for TerminalOutput {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_read(context, buffer).map(|outcome| match outcome {
            Err(error) if error.raw_os_error() == Some(libc::EIO) => Ok(()),
            outcome => outcome,
        })
    }
}
