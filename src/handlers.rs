//! The small interfaces through which the API reaches what is not in the store: Pods' output and processes, and other
//! parts' reports. Depends on `object` alone, so that neither side knows the other.

use std::io;
use std::pin::Pin;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use futures_util::stream::BoxStream;
use jiff::Timestamp;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::sync::mpsc;

use crate::object::{Map, Object, Value};

#[derive(Debug, thiserror::Error)]
pub enum HandlerError {
    /// The request can't be met as it stands, such as for a container that has not started.
    #[error("{0}")]
    Refused(String),
    #[error("{0}")]
    NotFound(String),
    #[error(transparent)]
    Io(#[from] io::Error),
}

#[derive(Clone, Default, Debug)]
pub struct LogRequest {
    pub container: String,
    pub follow: bool,
    pub previous: bool,
    pub timestamps: bool,
    pub since: Option<Timestamp>,
    pub tail_lines: Option<usize>,
    /// Someone is typing, and waits for each echo.
    pub is_interactive: bool,
}

#[derive(Clone, Default, Debug)]
pub struct ExecRequest {
    pub container: String,
    pub command: Vec<String>,
    pub stdin: bool,
    pub tty: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct TerminalSize {
    pub columns: u16,
    pub rows: u16,
}

/// A command running beside a container. Dropping `exit` before it is done ends the command.
pub struct ExecSession {
    /// Dropping it closes the command's input.
    pub stdin: Option<Pin<Box<dyn AsyncWrite + Send>>>,
    pub stdout: Pin<Box<dyn AsyncRead + Send>>,
    /// None with a terminal, which merges it into `stdout`.
    pub stderr: Option<Pin<Box<dyn AsyncRead + Send>>>,
    pub resize: Option<mpsc::Sender<TerminalSize>>,
    pub exit: BoxFuture<'static, io::Result<i32>>,
}

/// The way in to a container's own command.
pub struct Keyboard {
    pub stdin: Pin<Box<dyn AsyncWrite + Send>>,
    /// `None` without a terminal.
    pub resize: Option<mpsc::Sender<TerminalSize>>,
}

/// What a Node offers for its Pods. The caller has checked that the Pod has the container.
pub trait PodHandler: Send + Sync {
    fn logs(
        &self,
        pod: Object,
        request: LogRequest,
    ) -> BoxFuture<'_, Result<BoxStream<'static, io::Result<Bytes>>, HandlerError>>;

    fn exec(&self, pod: Object, request: ExecRequest) -> BoxFuture<'_, Result<ExecSession, HandlerError>>;

    fn keyboard(&self, pod: &Object, container: &str) -> Result<Keyboard, HandlerError>;

    fn connect(&self, pod: Object, port: u16) -> BoxFuture<'_, Result<TcpStream, HandlerError>>;
}

pub enum Reply {
    Json(Value),
    Text(String),
    /// A program's output, which need not be text.
    Output(Vec<u8>),
}

/// A route that another part of the daemon serves, behind the token.
pub struct Endpoint {
    /// Such as `/setpoint/v1/status`.
    pub path: &'static str,
    /// Whether it changes something, and so is a POST.
    pub writes: bool,
    /// Gets the query's parameters as strings. It may block.
    pub answer: Box<Answer>,
}

pub type Answer = dyn Fn(&Map) -> Result<Reply, HandlerError> + Send + Sync;
