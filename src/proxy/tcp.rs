//! Carries TCP connections to a route's backends.
//!
//! Bytes are passed on as they are. The one thing that the relay knows of HTTP/1 is where a request begins: there it
//! can move a kept-alive connection off a Pod that is about to stop, which the client could not do without a failure.

use std::io;
use std::net::IpAddr;
use std::os::fd::AsFd;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::time::Duration;

use tokio::io::AsyncWriteExt;
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::time::{Instant, timeout, timeout_at};

use super::drain::Connection;
use super::kept::KeptSockets;
use super::route::Route;
use super::slots::Share;

/// EndpointSlices trail their Pods by a moment, so a connection waits this long for a backend to appear.
pub const WAIT_FOR_BACKEND: Duration = Duration::from_secs(1);
const CONNECT_LIMIT: Duration = Duration::from_secs(10);
const BUFFER: usize = 32 * 1024;

/// What becomes of connections when the daemon stops and its Pods don't.
#[derive(Clone)]
pub struct Handover {
    pub is_due: watch::Receiver<bool>,
    pub to: Arc<KeptSockets>,
}

impl Handover {
    async fn due(&self) {
        _ = self.is_due.clone().wait_for(|is_due| *is_due).await;
    }
}

pub async fn accept(listener: TcpListener, route: watch::Receiver<Arc<Route>>, share: Arc<Share>, handover: Handover) {
    loop {
        let accepted =
            tokio::select! { biased; () = handover.due() => return, accepted = listener.accept() => accepted };
        match accepted {
            Ok((client, from)) if route.borrow().admits(from.ip()) => {
                // While this waits, further clients wait in the kernel's queue, where they take no descriptor.
                let (slot, route, handover) = (share.take().await, route.clone(), handover.clone());
                tokio::spawn(async move {
                    let _slot = slot;
                    relay(client, from.ip(), route, handover).await
                });
            }
            Ok(_) => {}
            // Out of descriptors, most likely. Connections wait in the kernel's queue meanwhile.
            Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
        }
    }
}

async fn relay(
    mut client: TcpStream,
    from: IpAddr,
    mut route: watch::Receiver<Arc<Route>>,
    handover: Handover,
) -> io::Result<()> {
    client.set_nodelay(true)?;
    let (mut from_client, mut to_client) = client.split();
    let mut request = Vec::new();
    loop {
        let (mut server, connection) = connect(&mut route, from).await?;
        let (mut from_server, mut to_server) = server.split();
        let up = upstream(request, &mut from_client, &mut to_server, &connection, &route, &handover);
        let down =
            async { downstream(&mut from_server, &mut to_client, &connection, &handover).await.map_err(Break::Failed) };
        match tokio::try_join!(up, down) {
            Ok(_) => {
                if *handover.is_due.borrow() {
                    handover.to.hand_over(from_client.as_ref().as_fd(), from_server.as_ref().as_fd());
                }
                return Ok(());
            }
            Err(Break::Failed(error)) => return Err(error),
            Err(Break::Moved(next)) => request = next,
        }
    }
}

enum Break {
    Failed(io::Error),
    /// With the start of the request that is to go elsewhere.
    Moved(Vec<u8>),
}

async fn connect(route: &mut watch::Receiver<Arc<Route>>, from: IpAddr) -> io::Result<(TcpStream, Arc<Connection>)> {
    let deadline = Instant::now() + WAIT_FOR_BACKEND;
    loop {
        let current = route.borrow_and_update().clone();
        for backend in current.in_turn(from) {
            if let Some(connection) = backend.begin()
                && let Ok(Ok(server)) = timeout(CONNECT_LIMIT, backend.connect_tcp()).await
            {
                return Ok((server, connection));
            }
        }
        if !matches!(timeout_at(deadline, route.changed()).await, Ok(Ok(()))) {
            return Err(io::ErrorKind::ConnectionRefused.into());
        }
    }
}

/// An idle connection holds no buffer. The result is empty at the end, and `None` once `handover` has come: at that
/// point every byte that was read has been passed on.
async fn read(from: &mut ReadHalf<'_>, mut handover: Pin<&mut impl Future>) -> io::Result<Option<Vec<u8>>> {
    use tokio::io::AsyncReadExt;
    let read = async {
        from.readable().await?;
        let mut bytes = Vec::with_capacity(BUFFER);
        from.read_buf(&mut bytes).await.map(|_| Some(bytes))
    };
    tokio::select! { biased; _ = &mut handover => Ok(None), read = read => read }
}

async fn upstream(
    mut bytes: Vec<u8>,
    client: &mut ReadHalf<'_>,
    server: &mut WriteHalf<'_>,
    connection: &Connection,
    route: &watch::Receiver<Arc<Route>>,
    handover: &Handover,
) -> Result<(), Break> {
    let (mut is_first, mut due) = (true, pin!(handover.due()));
    loop {
        if bytes.is_empty() {
            let Some(next) = read(client, due.as_mut()).await.map_err(Break::Failed)? else { return Ok(()) };
            bytes = next;
        }
        if bytes.is_empty() {
            return server.shutdown().await.map_err(Break::Failed);
        }
        {
            let mut traffic = connection.traffic.lock();
            traffic.is_http |= std::mem::take(&mut is_first) && begins_request(&bytes);
            let is_between_requests = traffic.is_http && !traffic.awaits_reply;
            if connection.is_draining()
                && is_between_requests
                && begins_request(&bytes)
                && route.borrow().has_open_backend()
            {
                return Err(Break::Moved(bytes));
            }
            (traffic.latest, traffic.awaits_reply) = (Instant::now(), true);
        }
        server.write_all(&std::mem::take(&mut bytes)).await.map_err(Break::Failed)?;
    }
}

async fn downstream(
    server: &mut ReadHalf<'_>,
    client: &mut WriteHalf<'_>,
    connection: &Connection,
    handover: &Handover,
) -> io::Result<()> {
    let mut due = pin!(handover.due());
    loop {
        let Some(bytes) = read(server, due.as_mut()).await? else { return Ok(()) };
        {
            let mut traffic = connection.traffic.lock();
            // "100 Continue" is not the reply yet, and after "101 Switching Protocols" it is no longer HTTP.
            let interim =
                bytes.strip_prefix(b"HTTP/1.1 10").and_then(|rest| rest.first()).filter(|_| traffic.awaits_reply);
            traffic.is_http &= interim != Some(&b'1');
            (traffic.latest, traffic.awaits_reply) = (Instant::now(), interim.is_some() && bytes.len() < 32);
        }
        if bytes.is_empty() {
            return client.shutdown().await;
        }
        client.write_all(&bytes).await?;
    }
}

fn begins_request(bytes: &[u8]) -> bool {
    const METHODS: [&[u8]; 7] = [b"GET /", b"POST /", b"PUT /", b"PATCH /", b"DELETE /", b"HEAD /", b"OPTIONS /"];
    METHODS.iter().any(|method| bytes.starts_with(method))
        && bytes
            .split(|byte| *byte == b'\n')
            .next()
            .is_some_and(|line| line.ends_with(b" HTTP/1.1\r") || line.ends_with(b" HTTP/1.0\r"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_request_line_begins_a_request() {
        assert!(begins_request(b"GET /a?b HTTP/1.1\r\nHost: x\r\n\r\n"));
        for other in ["GET /a HTT", "GET /key\r\n", "CONNECT x:443 HTTP/1.1\r\n", "PRI * HTTP/2.0\r\n", ""] {
            assert!(!begins_request(other.as_bytes()), "{other}");
        }
    }
}
