//! `setpoint exec`.

use std::io::{self, IsTerminal, Read, Write};

use clap::Args;
use futures_util::{SinkExt, StreamExt, stream};
use rustix::termios::{self, OptionalActions, Termios};
use rustls::pki_types::{CertificateDer, ServerName};
use std::sync::Arc;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::{self, ClientRequestBuilder, Message};

use super::pods::Pods;
use crate::api::channel;
use crate::cli::client::{Client, ClientError, Resource, url};
use crate::cli::output::print_bytes;
use crate::cli::{Failure, Outcome};
use crate::object::{Value, json};

const EXAMPLES: &str = "\
Examples:
  setpoint exec db-0 -- redis-cli ping
  setpoint exec -it deployment/web -- sh    A shell with a Pod's environment and folder
  setpoint exec -i db-0 -- redis-cli < commands.txt

The command's output is passed on as it is, and its exit code is this one's.";

/// Run a command beside a Pod's container
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Exec {
    /// A Pod's name, or a workload's name or `KIND/NAME` for one of its running Pods
    #[arg(value_name = "POD")]
    word: String,
    /// The command and its arguments
    #[arg(required = true, last = true)]
    command: Vec<String>,
    /// The container [default: the first]
    #[arg(short, long, value_name = "NAME")]
    container: Option<String>,
    /// Pass standard input on
    #[arg(short = 'i', long)]
    stdin: bool,
    /// Give the command a terminal
    #[arg(short, long)]
    tty: bool,
    /// The Pod's namespace
    #[arg(short, long, default_value = "default")]
    namespace: String,
}

impl Exec {
    pub fn run(self, client: &Client) -> Outcome {
        let namespace = &self.namespace;
        let pods = Pods::named(client, namespace, &self.word)?.list(client, Some(namespace))?;
        let best = pods.iter().min_by_key(|pod| {
            (pod["status"]["phase"] != "Running", pod.is_terminating(), !pod.condition_is_true("Ready"))
        });
        let pod = best.ok_or_else(|| Failure::new(format!("{} has no Pods", self.word)))?;
        let container = self.container.as_deref().unwrap_or(pod["spec"]["containers"][0]["name"].str());
        let mut parameters = vec![("container", container), ("stdout", "true"), ("stderr", "true")];
        parameters
            .extend(self.stdin.then_some(("stdin", "true")).into_iter().chain(self.tty.then_some(("tty", "true"))));
        parameters.extend(self.command.iter().map(|word| ("command", word.as_str())));
        let target = url(&format!("{}/exec", Resource::pods().path_of(pod)), &parameters);

        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let status = runtime.block_on(async { self.relay_streams(connect(client, &target).await?).await })?;
        match status["details"]["causes"].item_with("reason", "ExitCode")["message"].str().parse::<i32>() {
            _ if status["status"] == "Success" => Ok(()),
            Ok(code) => Err(Failure::Exit(u8::try_from(code).unwrap_or(1))),
            Err(_) => Err(Failure::new(status["message"].str())),
        }
    }

    /// Carries the streams until the Status that ends them.
    async fn relay_streams(
        &self,
        socket: WebSocketStream<impl AsyncRead + AsyncWrite + Unpin>,
    ) -> Result<Value, Failure> {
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
        if self.stdin {
            std::thread::spawn(move || forward_stdin(&outbox));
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
        let mut terminate = signal(SignalKind::terminate())?;
        tokio::select! {
            status = receiving => status,
            status = sending => status,
            // Return rather than die of the signal, so that `RawMode` restores the terminal's settings.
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

fn forward_stdin(outbox: &mpsc::Sender<Message>) {
    let mut buffer = [0; 16 << 10];
    while let Ok(length @ 1..) = io::stdin().read(&mut buffer)
        && outbox.blocking_send(channel::message(channel::STDIN, &buffer[..length])).is_ok()
    {}
    let _ = outbox.blocking_send(channel::message(channel::CLOSE, &[channel::STDIN]));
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
