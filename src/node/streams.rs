//! Logs, `exec`, input and port forwarding for the API.

use std::fs::File;
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use futures_util::stream::BoxStream;
use tokio::net::TcpStream;
use tokio::net::unix::pipe;
use tokio::sync::mpsc;

use super::logs;
use super::pod::{Container, Pod, Pods};
use super::shim::console;
use crate::handlers::{ExecRequest, ExecSession, HandlerError, Keyboard, LogRequest, PodHandler, TerminalSize};
use crate::object::Object;

pub struct Streams(pub Arc<Pods>);

impl Streams {
    fn pod(&self, object: &Object) -> Result<Arc<Pod>, HandlerError> {
        let elsewhere = || HandlerError::Refused(format!("pod {:?} is not running on this machine", object.name()));
        self.0.get(object.uid()).ok_or_else(elsewhere)
    }

    fn container(&self, object: &Object, name: &str) -> Result<(Arc<Pod>, Arc<Container>), HandlerError> {
        let pod = self.pod(object)?;
        let container = pod.containers().into_iter().find(|container| container.name == name);
        Ok((pod, container.ok_or_else(|| not_started(object, name, "ContainerCreating"))?))
    }
}

fn not_started(pod: &Object, container: &str, reason: &str) -> HandlerError {
    HandlerError::Refused(format!("container {container:?} in pod {:?} is waiting to start: {reason}", pod.name()))
}

impl PodHandler for Streams {
    fn logs(
        &self,
        object: Object,
        request: LogRequest,
    ) -> BoxFuture<'_, Result<BoxStream<'static, io::Result<Bytes>>, HandlerError>> {
        Box::pin(async move {
            let name = request.container.as_str();
            let (pod, container) = self.container(&object, name)?;
            let state = container.state.lock().clone();
            // While a container waits to restart, its latest run is also its previous one.
            let back = if request.previous && state.waiting.is_none() { 2 } else { 1 };
            let attempt = state.attempts.checked_sub(back).ok_or_else(|| match &state.waiting {
                Some(waiting) if !request.previous => not_started(&object, name, waiting.reason),
                _ if !request.previous => not_started(&object, name, "ContainerCreating"),
                _ => HandlerError::Refused(format!(
                    "previous terminated container {name:?} in pod {:?} not found",
                    object.name()
                )),
            })?;
            Ok(logs::stream(pod.run_folder(name, attempt), request).await?)
        })
    }

    fn exec(&self, object: Object, request: ExecRequest) -> BoxFuture<'_, Result<ExecSession, HandlerError>> {
        Box::pin(async move {
            let (pod, container) = self.container(&object, &request.container)?;
            container.exec(&pod, request).await.map_err(|error| HandlerError::Refused(error.to_string()))
        })
    }

    fn keyboard(&self, object: &Object, name: &str) -> Result<Keyboard, HandlerError> {
        let refused = |why: &str| HandlerError::Refused(format!("container {name:?} in pod {:?} {why}", object.name()));
        let run = self.container(object, name)?.1.run().ok_or_else(|| refused("is not running"))?;
        let stdin = pipe::OpenOptions::new().open_sender(run.folder.join(console::INPUT));
        let stdin = stdin.map_err(|_| refused("takes no input; give it `stdin: true`, or its App `tty: true`"))?;
        let terminal = File::options().read(true).custom_flags(libc::O_NOCTTY).open(run.folder.join(console::TERMINAL));
        let follow_sizes = |terminal: File| {
            let (resize, mut sizes) = mpsc::channel::<TerminalSize>(4);
            tokio::spawn(async move {
                while let Some(size) = sizes.recv().await {
                    console::set_size(&terminal, size.columns, size.rows);
                }
            });
            resize
        };
        Ok(Keyboard { stdin: Box::pin(stdin), resize: terminal.ok().map(follow_sizes) })
    }

    fn connect(&self, object: Object, port: u16) -> BoxFuture<'_, Result<TcpStream, HandlerError>> {
        Box::pin(async move {
            let refused =
                |error| HandlerError::Refused(format!("cannot reach port {port} of pod {:?}: {error}", object.name()));
            self.pod(&object)?.connect_from_inside(port).await.map_err(refused)
        })
    }
}
