//! Serves the API, and tells a service manager once it does.

use std::ffi::OsStr;
use std::io;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};

use rustix::process::{Signal, getpid, kill_process};

use super::{Daemon, StartError, Stop};
use crate::api::Server;
use crate::handlers::{Endpoint, Reply};

/// Comes before the other parts, which tell Pods the API's address.
pub fn bind(daemon: &Daemon) -> Result<Server, StartError> {
    Server::bind(&daemon.settings.state, daemon.settings.listen, &daemon.store).map_err(StartError::new)
}

pub fn start(daemon: &mut Daemon, server: Server) -> Result<Stop, StartError> {
    let mut endpoints = std::mem::take(&mut daemon.endpoints);
    endpoints.push(stop_endpoint());
    let address = server.address();
    let task = server.serve(daemon.pods.clone(), endpoints).map_err(StartError::new)?;
    let kubeconfig = daemon.settings.state.join("kubeconfig");
    tracing::info!("serving https://{address}; for kubectl, set KUBECONFIG={}", kubeconfig.display());
    if let Some(Err(error)) = std::env::var_os("NOTIFY_SOCKET").map(|socket| notify_ready(&socket)) {
        tracing::warn!("cannot tell the service manager that the daemon is ready: {error}");
    }
    Ok(Box::pin(async move {
        task.abort();
        drop(task.await);
    }))
}

fn stop_endpoint() -> Endpoint {
    // A second signal would cut the Pods' grace periods short.
    let asked = std::sync::Once::new();
    let answer = move |_: &_| {
        asked.call_once(|| _ = kill_process(getpid(), Signal::TERM));
        Ok(Reply::Json(value!({})))
    };
    Endpoint { path: "/setpoint/v1/stop", writes: true, answer: Box::new(answer) }
}

fn notify_ready(socket: &OsStr) -> io::Result<()> {
    let address = match socket.as_encoded_bytes() {
        [b'@', name @ ..] => SocketAddr::from_abstract_name(name)?,
        _ => SocketAddr::from_pathname(socket)?,
    };
    UnixDatagram::unbound()?.send_to_addr(b"READY=1\n", &address).map(drop)
}
