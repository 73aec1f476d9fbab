//! Connections to one Pod, which are kept for the next request.
//!
//! A connection has no task of its own. The request that is using it polls it, which saves two hand-overs between
//! threads for each request.

use std::io;
use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use bytes::Bytes;
use hyper::body::{Body, Frame, Incoming, SizeHint};
use hyper::client::conn::http1::{self, SendRequest};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::net::TcpStream;

use super::server::Client;
use crate::proxy::route::Backend;

const CONNECT_LIMIT: Duration = Duration::from_secs(10);
/// Servers close an idle connection after as little as two seconds, and a request that crosses that would be lost.
const KEPT_FOR: Duration = Duration::from_secs(1);
const MOST_IDLE: usize = 512;

pub struct Upstream {
    pub backend: Backend,
    /// The latest last, each with the time since when it is idle.
    idle: Mutex<Vec<(Instant, Box<Link>)>>,
}

pub type Driver = http1::Connection<TokioIo<TcpStream>, RequestBody>;

pub struct Link {
    pub sender: SendRequest<RequestBody>,
    /// `None` once the connection has ended.
    pub driver: Option<Driver>,
}

impl Link {
    pub fn drive(&mut self, context: &mut Context<'_>) {
        if self.driver.as_mut().is_some_and(|driver| Pin::new(driver).poll(context).is_ready()) {
            self.driver = None;
        }
    }

    /// Whether its last exchange is over, and the server has not been seen to close it.
    fn is_free(&mut self) -> bool {
        self.drive(&mut Context::from_waker(Waker::noop()));
        self.driver.is_some() && self.sender.is_ready()
    }
}

impl Upstream {
    pub fn new(backend: Backend) -> Arc<Self> {
        Arc::new(Self { backend, idle: Mutex::default() })
    }

    pub fn idle_link(&self) -> Option<Box<Link>> {
        loop {
            let (since, mut link) = self.idle.lock().pop()?;
            if since.elapsed() < KEPT_FOR && link.is_free() {
                return Some(link);
            }
        }
    }

    pub async fn new_link(&self) -> io::Result<Box<Link>> {
        let stream = tokio::time::timeout(CONNECT_LIMIT, self.backend.connect_tcp()).await??;
        let (sender, driver) = http1::handshake(TokioIo::new(stream)).await.map_err(io::Error::other)?;
        Ok(Box::new(Link { sender, driver: Some(driver) }))
    }

    pub fn keep(self: &Arc<Self>, mut link: Box<Link>) {
        if !link.is_free() || !self.backend.is_open() {
            return;
        }
        let mut idle = self.idle.lock();
        // The list has no room exactly while nothing sweeps it.
        if idle.capacity() == 0 {
            tokio::spawn(sweep(Arc::downgrade(self)));
        }
        if idle.len() < MOST_IDLE {
            idle.push((Instant::now(), link));
        }
    }
}

async fn sweep(upstream: Weak<Upstream>) {
    loop {
        tokio::time::sleep(KEPT_FOR).await;
        let Some(upstream) = upstream.upgrade() else { return };
        let mut idle = upstream.idle.lock();
        idle.retain(|(since, _)| since.elapsed() < KEPT_FOR);
        if idle.is_empty() {
            return *idle = Vec::new();
        }
    }
}

/// A client's request body, if it has one.
pub struct RequestBody(pub Option<(Incoming, Arc<Client>)>);

impl Body for RequestBody {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        let Some((body, client)) = &mut self.0 else { return Poll::Ready(None) };
        Pin::new(body).poll_frame(context).map(|frame| frame.inspect(|_| client.note_movement()))
    }

    fn is_end_stream(&self) -> bool {
        self.0.as_ref().is_none_or(|(body, _)| body.is_end_stream())
    }

    fn size_hint(&self) -> SizeHint {
        self.0.as_ref().map_or(SizeHint::with_exact(0), |(body, _)| body.size_hint())
    }
}
