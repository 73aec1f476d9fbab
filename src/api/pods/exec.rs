//! `exec` and `attach`: a command's streams, carried by a WebSocket.

use std::io;
use std::pin::Pin;

use futures_util::stream::{self, BoxStream};
use futures_util::{SinkExt, Stream, StreamExt};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::mpsc;
use tokio_tungstenite::tungstenite::{self, Message};

use super::upgrade::{self, Socket, Upgrade};
use super::{channel, container};
use crate::api::reply::Reply;
use crate::api::request::Request;
use crate::api::status::{Status, of_access};
use crate::api::{Api, Target, bad_request};
use crate::handlers::{ExecRequest, ExecSession, LogRequest, TerminalSize};
use crate::object::json;
use crate::store::{Reason, Refusal};

const READ_SIZE: usize = 32 << 10;

type Input = Pin<Box<dyn AsyncWrite + Send>>;

impl Api {
    pub(in crate::api) async fn exec(&self, target: &Target, mut request: Request) -> Result<Reply, Refusal> {
        let (pod, access) = self.reach(target)?;
        let wanted = ExecRequest {
            container: container(&pod, &request)?,
            command: request.all("command").map(String::from).collect(),
            stdin: request.flag("stdin"),
            tty: request.flag("tty"),
        };
        if wanted.command.is_empty() {
            return Err(bad_request("exec needs a command"));
        }
        let upgrade = Upgrade::websocket(&mut request, &[channel::V5, channel::V4])?;
        let shown = [(channel::STDOUT, "stdout"), (channel::STDERR, "stderr")];
        let shown: Vec<u8> =
            shown.into_iter().filter(|(_, name)| request.flag(name)).map(|(number, _)| number).collect();
        // kubectl takes a refused upgrade for an old server and tries again, so a failure is told inside the stream.
        let session = access.exec(pod, wanted).await.map_err(of_access);
        Ok(upgrade.then(async move |connection| {
            let socket = upgrade::socket(connection).await;
            match session {
                Ok(ExecSession { stdin, stdout, stderr, resize, exit }) => {
                    let errors = stream::iter(stderr).flat_map(|stderr| messages(channel::STDERR, stderr));
                    let is_shown = move |message: &Message| {
                        std::future::ready(channel::open(message).is_some_and(|(number, _)| shown.contains(&number)))
                    };
                    let output = stream::select(messages(channel::STDOUT, stdout), errors).filter(is_shown);
                    // The exit is awaited from the start, in case it is what drives the command.
                    let (exit, ended) = futures_util::FutureExt::remote_handle(exit);
                    let output = output.chain(stream::once(async { outcome(ended.await) }));
                    let driven = async {
                        exit.await;
                        std::future::pending().await
                    };
                    tokio::select! {
                        () = converse(socket, output.boxed(), stdin, resize) => {}
                        () = driven => {}
                    }
                }
                Err(refusal) => converse(socket, stream::iter([failure(&refusal)]).boxed(), None, None).await,
            }
        }))
    }

    /// Follows the container's output from now on, or with Setpoint's own `tailLines` from a little earlier.
    pub(in crate::api) async fn attach(&self, target: &Target, mut request: Request) -> Result<Reply, Refusal> {
        let (pod, access) = self.reach(target)?;
        let (container, is_interactive) = (container(&pod, &request)?, request.flag("stdin"));
        let upgrade = Upgrade::websocket(&mut request, &[channel::V5, channel::V4])?;
        let keyboard = is_interactive.then(|| access.keyboard(&pod, &container)).transpose();
        let tail_lines = request.parsed("tailLines")?.or(Some(0));
        let log = access
            .logs(pod, LogRequest { container, follow: true, tail_lines, is_interactive, ..LogRequest::default() });
        let (output, keyboard) = match log.await.and_then(|log| Ok((log, keyboard?))) {
            Ok((log, keyboard)) => {
                let output = log.map(|piece| channel::message(channel::STDOUT, &piece.unwrap_or_default()));
                (output.chain(stream::iter([outcome(Ok(0))])).boxed(), keyboard)
            }
            Err(error) => (stream::iter([failure(&of_access(error))]).boxed(), None),
        };
        let (stdin, resize) = keyboard.map(|it| (it.stdin, it.resize)).unzip();
        Ok(upgrade.then(async |connection| {
            converse(upgrade::socket(connection).await, output, stdin, resize.flatten()).await
        }))
    }
}

/// Ends when the output does, or when the client goes.
async fn converse(
    socket: Socket,
    output: BoxStream<'static, Message>,
    stdin: Option<Input>,
    resize: Option<mpsc::Sender<TerminalSize>>,
) {
    let (mut sink, mut source) = socket.split();
    let mut output = output.map(Ok);
    tokio::select! {
        _ = sink.send_all(&mut output) => {}
        () = take_input(&mut source, stdin, resize) => {}
    }
    if let Ok(socket) = sink.reunite(source) {
        upgrade::close(socket).await;
    }
}

async fn take_input(
    source: &mut (impl Stream<Item = tungstenite::Result<Message>> + Unpin),
    mut stdin: Option<Input>,
    resize: Option<mpsc::Sender<TerminalSize>>,
) {
    while let Some(Ok(message)) = source.next().await {
        match (channel::open(&message), &mut stdin, &resize) {
            (Some((channel::STDIN, bytes)), Some(input), _) => {
                let written = input.write_all(bytes).await.and(input.flush().await);
                stdin = stdin.filter(|_| written.is_ok());
            }
            (Some((channel::CLOSE, [channel::STDIN])), ..) => stdin = None,
            (Some((channel::RESIZE, bytes)), _, Some(resize)) => {
                let size = json::parse(bytes).unwrap_or_default();
                let [columns, rows] = ["Width", "Height"].map(|side| size[side].int().try_into().unwrap_or(0));
                let _ = resize.send(TerminalSize { columns, rows }).await;
            }
            _ => {}
        }
    }
}

fn messages(number: u8, source: Pin<Box<dyn AsyncRead + Send>>) -> impl Stream<Item = Message> {
    stream::unfold(source, move |mut source| async move {
        let mut bytes = Vec::with_capacity(READ_SIZE);
        bytes.push(number);
        // A terminal reports its end as an error.
        (source.read_buf(&mut bytes).await.ok()? > 0).then(|| (Message::binary(bytes), source))
    })
}

fn failure(refusal: &Refusal) -> Message {
    channel::message(channel::OUTCOME, json::to_string(&Status::refused(refusal)).as_bytes())
}

fn outcome(exit: io::Result<i32>) -> Message {
    let status = match exit {
        Ok(0) => Status::success(),
        Ok(code) => Status::exited(code),
        Err(error) => return failure(&Refusal::new(Reason::InternalError, error.to_string())),
    };
    channel::message(channel::OUTCOME, json::to_string(&status).as_bytes())
}
