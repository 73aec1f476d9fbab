//! Carries this terminal's streams to a command in a Pod, for `exec` and `attach`.

use std::io::{self, IsTerminal, Read, Write};
use std::sync::Arc;
use std::time::Duration;

use futures_util::{SinkExt, StreamExt, stream};
use rustix::termios::{self, OptionalActions, Termios};
use rustls::pki_types::{CertificateDer, ServerName};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{mpsc, oneshot};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::{self, ClientRequestBuilder, Message};

use crate::api::channel;
use crate::cli::client::{Client, ClientError, Resource, url};
use crate::cli::output::print_bytes;
use crate::cli::{Failure, Outcome};
use crate::object::{Object, Value, json};

/// Ctrl-].
const DETACH_KEY: u8 = 0x1d;
/// How long `attach` waits for the answer to piped input.
const FOR_ANSWER: Duration = Duration::from_secs(1);

pub struct Session<'a> {
    pub pod: &'a Object,
    pub container: &'a str,
    pub stdin: bool,
    pub tty: bool,
    /// `None` attaches to the container's own.
    pub command: Option<&'a [String]>,
}

impl Session<'_> {
    /// Ends as the command does.
    pub fn run(&self, client: &Client) -> Outcome {
        let mut parameters = vec![("container", self.container), ("stdout", "true"), ("stderr", "true")];
        parameters
            .extend(self.stdin.then_some(("stdin", "true")).into_iter().chain(self.tty.then_some(("tty", "true"))));
        parameters.extend(self.command.into_iter().flatten().map(|word| ("command", word.as_str())));
        // A prompt that is waiting was printed before now.
        parameters.extend(self.command.is_none().then_some(("tailLines", "10")));
        let action = if self.command.is_some() { "exec" } else { "attach" };
        let target = url(&format!("{}/{action}", Resource::pods().path_of(self.pod)), &parameters);

        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let status = runtime.block_on(async { self.relay(connect(client, &target).await?).await })?;
        match status["details"]["causes"].item_with("reason", "ExitCode")["message"].str().parse::<i32>() {
            _ if status["status"] == "Success" => Ok(()),
            Ok(code) => Err(Failure::Exit(u8::try_from(code).unwrap_or(1))),
            Err(_) => Err(Failure::new(status["message"].str())),
        }
    }

    /// Carries the streams until the Status that ends them.
    async fn relay(&self, socket: WebSocketStream<impl AsyncRead + AsyncWrite + Unpin>) -> Result<Value, Failure> {
        let _raw = (self.tty && self.stdin && io::stdin().is_terminal()).then(RawMode::enter).transpose()?;
        let (mut sink, mut source) = socket.split();
        let (outbox, mut outgoing) = mpsc::channel(8);
        if self.tty {
            let (outbox, mut resized) = (outbox.clone(), signal(SignalKind::window_change())?);
            if let Some(size) = terminal_size() {
                sink.send(size).await?;
            }
            tokio::spawn(async move {
                while let Some(size) = resized.recv().await.and_then(|()| terminal_size()) {
                    let _ = outbox.send(size).await;
                }
            });
        }
        let ((detach, detached), can_detach) = (oneshot::channel(), self.command.is_none());
        if self.stdin {
            std::thread::spawn(move || (forward_stdin(&outbox, can_detach) && can_detach).then(|| detach.send(())));
        }
        let sending = async {
            let _ = sink.send_all(&mut stream::poll_fn(|context| outgoing.poll_recv(context)).map(Ok)).await;
            std::future::pending().await
        };
        let receiving = async {
            while let Some(message) = source.next().await {
                match channel::open(&message.map_err(ClientError::lost)?) {
                    Some((channel::STDOUT, bytes)) => print_bytes(bytes),
                    Some((channel::STDERR, bytes)) => io::stderr().write_all(bytes)?,
                    Some((channel::OUTCOME, bytes)) => return Ok(json::parse(bytes)?),
                    _ => {}
                }
            }
            Err(ClientError::lost("it ended before the command did").into())
        };
        let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        let mut hangup = signal(SignalKind::hangup())?;
        tokio::select! {
            status = receiving => status,
            status = sending => status,
            Ok(()) = detached => Ok(value!({ "status": "Success" })),
            // Return rather than die of the signal, so that the terminal's settings are restored, and a spare Pod deleted.
            _ = interrupt.recv() => Err(Failure::Exit(128 + libc::SIGINT as u8)),
            _ = hangup.recv() => Err(Failure::Exit(128 + libc::SIGHUP as u8)),
            _ = terminate.recv() => Err(Failure::Exit(128 + libc::SIGTERM as u8)),
        }
    }
}

async fn connect(
    client: &Client,
    target: &str,
) -> Result<WebSocketStream<impl AsyncRead + AsyncWrite + Unpin + use<>>, Failure> {
    let mut roots = rustls::RootCertStore::empty();
    client.authority.iter().try_for_each(|authority| roots.add(CertificateDer::from(authority.der())))?;
    let config = rustls::ClientConfig::builder_with_provider(crate::tls::provider())
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots)
        .with_no_client_auth();
    let stream = TcpStream::connect(&client.address).await?;
    stream.set_nodelay(true)?;
    let stream =
        tokio_rustls::TlsConnector::from(Arc::new(config)).connect(ServerName::try_from("localhost")?, stream).await?;
    let request = ClientRequestBuilder::new(format!("wss://{}{target}", client.address).parse()?)
        .with_header("authorization", format!("Bearer {}", client.token))
        .with_sub_protocol(channel::V5);
    match tokio_tungstenite::client_async(request, stream).await {
        Ok((socket, _)) => Ok(socket),
        Err(tungstenite::Error::Http(refusal)) => {
            let status = json::parse(refusal.body().as_deref().unwrap_or_default()).unwrap_or_default();
            Err(Failure::new(status["message"].as_str().unwrap_or(refusal.status().as_str())))
        }
        Err(error) => Err(ClientError::lost(error).into()),
    }
}

/// Returns whether the user is done: by the key for that, or by the end of some input.
fn forward_stdin(outbox: &mpsc::Sender<Message>, can_detach: bool) -> bool {
    let (mut buffer, mut has_sent, has_key) = ([0; 16 << 10], false, can_detach && io::stdin().is_terminal());
    while let Ok(length @ 1..) = io::stdin().read(&mut buffer) {
        if has_key && buffer[..length].contains(&DETACH_KEY) {
            return true;
        }
        has_sent = outbox.blocking_send(channel::message(channel::STDIN, &buffer[..length])).is_ok();
        if !has_sent {
            break;
        }
    }
    let _ = outbox.blocking_send(channel::message(channel::CLOSE, &[channel::STDIN]));
    std::thread::sleep(FOR_ANSWER);
    has_sent
}

fn terminal_size() -> Option<Message> {
    let size = termios::tcgetwinsize(io::stdout()).or_else(|_| termios::tcgetwinsize(io::stdin())).ok()?;
    let size = value!({ "Width": i64::from(size.ws_col), "Height": i64::from(size.ws_row) });
    Some(channel::message(channel::RESIZE, json::to_string(&size).as_bytes()))
}

/// While it lasts, keys go to the command as they are pressed, Ctrl-C included.
struct RawMode(Termios);

impl RawMode {
    fn enter() -> io::Result<Self> {
        let before = termios::tcgetattr(io::stdin())?;
        let mut raw = before.clone();
        raw.make_raw();
        termios::tcsetattr(io::stdin(), OptionalActions::Now, &raw)?;
        Ok(Self(before))
    }
}

impl Drop for RawMode {
    fn drop(&mut self) {
        let _ = termios::tcsetattr(io::stdin(), OptionalActions::Drain, &self.0);
    }
}
