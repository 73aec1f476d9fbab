//! Carries UDP to a route's backends. Each client keeps its backend while both are there.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use tokio::net::UdpSocket;
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;

use super::route::{Backend, Route};
use super::slots::{Share, Slot};

const IDLE_LIMIT: Duration = Duration::from_secs(60);
const MOST_CLIENTS: usize = 4096;
/// Time for the sessions that were just given up to end. After it, the new client's datagram is dropped.
const WAIT_FOR_SLOT: Duration = Duration::from_millis(5);
const LARGEST: usize = 64 * 1024;

/// A socket that exchanges datagrams with `to` alone.
pub async fn connect(to: SocketAddr) -> io::Result<UdpSocket> {
    let from: IpAddr = match to.ip() {
        IpAddr::V4(to) if to.is_loopback() => Ipv4Addr::LOCALHOST.into(),
        IpAddr::V6(to) if to.is_loopback() => to.into(),
        IpAddr::V4(_) => Ipv4Addr::UNSPECIFIED.into(),
        IpAddr::V6(_) => Ipv6Addr::UNSPECIFIED.into(),
    };
    let socket = UdpSocket::bind((from, 0)).await?;
    socket.connect(to).await.map(|()| socket)
}

pub async fn serve(front: UdpSocket, route: watch::Receiver<Arc<Route>>, share: Arc<Share>) {
    let front = Arc::new(front);
    let mut clients: HashMap<SocketAddr, (Backend, mpsc::Sender<Vec<u8>>)> = HashMap::default();
    let mut sessions = JoinSet::new();
    let mut buffer = Vec::with_capacity(LARGEST);
    loop {
        buffer.clear();
        let Ok((_, client)) = front.recv_buf_from(&mut buffer).await else { continue };
        let current = route.borrow().clone();
        let is_current = |(backend, queue): &(Backend, mpsc::Sender<_>)| {
            !queue.is_closed() && backend.is_open() && current.backends.contains(backend)
        };
        if !clients.get(&client).is_some_and(is_current) {
            while sessions.try_join_next().is_some() {}
            let slot = share.try_take();
            if slot.is_none() || clients.len() >= MOST_CLIENTS {
                // Most clients ask once from a new port. Those that are still there get a new session.
                clients.retain(|_, session| is_current(session) && fastrand::bool());
            }
            let slot = match slot {
                Some(slot) => slot,
                None => match tokio::time::timeout(WAIT_FOR_SLOT, share.take()).await {
                    Ok(slot) => slot,
                    Err(_) => continue,
                },
            };
            let Some(backend) = current.in_turn(client.ip()).next().filter(|_| current.admits(client.ip())) else {
                continue;
            };
            let (queue, datagrams) = mpsc::channel(256);
            sessions.spawn(session(front.clone(), client, backend.clone(), datagrams, slot));
            clients.insert(client, (backend.clone(), queue));
        }
        let _ = clients[&client].1.try_send(buffer.clone());
    }
}

async fn session(
    front: Arc<UdpSocket>,
    client: SocketAddr,
    backend: Backend,
    mut datagrams: mpsc::Receiver<Vec<u8>>,
    _slot: Slot,
) -> io::Result<()> {
    let back = backend.connect_udp().await?;
    loop {
        tokio::select! {
            datagram = datagrams.recv() => back.send(&datagram.ok_or(io::ErrorKind::BrokenPipe)?).await?,
            _ = back.readable() => {
                let mut reply = Vec::with_capacity(LARGEST);
                match back.try_recv_buf(&mut reply) {
                    Err(error) if error.kind() == io::ErrorKind::WouldBlock => continue,
                    outcome => outcome?,
                };
                front.send_to(&reply, client).await?
            }
            () = tokio::time::sleep(IDLE_LIMIT) => return Ok(()),
        };
    }
}
