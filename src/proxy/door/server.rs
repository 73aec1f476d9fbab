//! Clients' connections: TLS, HTTP/1.1 and HTTP/2, and when a connection is closed.

use std::convert::Infallible;
use std::net::IpAddr;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use http::{HeaderValue, Version};
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto::Builder;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};
use tokio_rustls::TlsAcceptor;

use super::{Door, Scheme, certificates, forward};
use crate::proxy::slots::{Share, Slot};

const HANDSHAKE_LIMIT: Duration = Duration::from_secs(10);
/// For the next request's head to arrive in full. It is longer than the 90 s for which Go's clients keep a connection.
const IDLE_LIMIT: Duration = Duration::from_secs(120);
/// For a request under way, with no byte of either body moving.
const STALL_LIMIT: Duration = Duration::from_secs(600);
/// Both limits are looked at this often, so that no request has to read the clock or set a timer.
const LOOK_EVERY: Duration = Duration::from_secs(10);
/// When the daemon stops, a connection that stays idle for this long is closed. A busier one is told with its next reply.
const IDLE_AT_A_STOP: Duration = Duration::from_secs(1);
const LARGEST_HEAD: usize = 64 << 10;
const MOST_STREAMS: u32 = 250;

/// One connection, as its requests see it. Its slot is free once it and they have all ended.
pub struct Client {
    pub door: Arc<Door>,
    pub scheme: Scheme,
    pub address: IpAddr,
    /// `address`, spelt once.
    pub address_text: HeaderValue,
    under_way: AtomicUsize,
    /// Whether a request has begun or ended, or a body has moved, since the last look.
    has_moved: AtomicBool,
    is_http2: AtomicBool,
    _held: (Slot, watch::Receiver<()>),
}

/// A request counts as under way until this is dropped.
pub struct UnderWay(pub Arc<Client>);

impl Client {
    pub fn note_movement(&self) {
        self.has_moved.store(true, Relaxed);
    }

    fn begin(self: &Arc<Self>) -> UnderWay {
        self.under_way.fetch_add(1, Relaxed);
        self.note_movement();
        UnderWay(self.clone())
    }

    /// Returns once it has been idle for `limit`, or has stalled.
    async fn gone_quiet(&self, limit: Duration, step: Duration) {
        let mut since = Instant::now();
        loop {
            sleep(step).await;
            if self.has_moved.swap(false, Relaxed) {
                since = Instant::now();
            } else if since.elapsed() >= if self.under_way.load(Relaxed) == 0 { limit } else { STALL_LIMIT } {
                return;
            }
        }
    }
}

impl Drop for UnderWay {
    fn drop(&mut self) {
        self.0.under_way.fetch_sub(1, Relaxed);
        self.0.note_movement();
    }
}

pub async fn accept(door: Arc<Door>, listener: TcpListener, scheme: Scheme, share: Arc<Share>) {
    _ = door.table.subscribe().wait_for(Option::is_some).await;
    let tls =
        (scheme == Scheme::Https).then(|| certificates::server_config(door.table.subscribe()).map(TlsAcceptor::from));
    let Ok(tls) = tls.transpose().inspect_err(|error| tracing::error!("the front door has no TLS: {error}")) else {
        return;
    };
    loop {
        // While this waits, further clients wait in the kernel's queue, where they take no descriptor.
        let slot = share.take().await;
        let Ok((stream, from)) = listener.accept().await else {
            // Out of descriptors, most likely.
            sleep(Duration::from_millis(50)).await;
            continue;
        };
        let address = from.ip().to_canonical();
        let client = Client {
            door: door.clone(),
            scheme,
            address,
            address_text: HeaderValue::try_from(address.to_string()).unwrap_or(HeaderValue::from_static("")),
            under_way: 0.into(),
            has_moved: false.into(),
            is_http2: false.into(),
            _held: (slot, door.connections[usize::from(*door.is_stopping.borrow())].subscribe()),
        };
        tokio::spawn(greet(Arc::new(client), stream, tls.clone()));
    }
}

async fn greet(client: Arc<Client>, stream: TcpStream, tls: Option<TlsAcceptor>) {
    _ = stream.set_nodelay(true);
    let Some(tls) = tls else { return converse(client, stream).await };
    if let Ok(Ok(stream)) = timeout(HANDSHAKE_LIMIT, Box::pin(tls.accept(stream))).await {
        Box::pin(converse(client, stream)).await;
    }
}

async fn converse(client: Arc<Client>, stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static) {
    let own = client.clone();
    let service = service_fn(move |request: http::Request<_>| {
        own.is_http2.store(request.version() == Version::HTTP_2, Relaxed);
        let under_way = own.begin();
        async move { Ok::<_, Infallible>(forward::answer(under_way, request).await) }
    });
    let mut builder = Builder::new(TokioExecutor::new());
    builder.http1().max_buf_size(LARGEST_HEAD);
    builder.http2().max_header_list_size(LARGEST_HEAD as u32).max_concurrent_streams(MOST_STREAMS);
    let mut connection = pin!(builder.serve_connection_with_upgrades(TokioIo::new(stream), service));

    let own = client.clone();
    // It gives whether the daemon is stopping. As a task of its own, it isn't polled at each of the connection's wake-ups.
    let mut watchman = JoinSet::new();
    watchman.spawn(async move {
        let mut is_stopping = own.door.is_stopping.subscribe();
        tokio::select! {
            () = own.gone_quiet(IDLE_LIMIT, LOOK_EVERY) => return false,
            _ = is_stopping.wait_for(|is_stopping| *is_stopping) => {}
        }
        // HTTP/2 can say at any time that it takes no more requests. HTTP/1 can't, and one may be on its way.
        if !own.is_http2.load(Relaxed) {
            own.gone_quiet(IDLE_AT_A_STOP, IDLE_AT_A_STOP / 10).await;
        }
        true
    });
    tokio::select! {
        biased;
        _ = connection.as_mut() => return,
        is_stopping = watchman.join_next() => match is_stopping {
            Some(Ok(true)) => connection.as_mut().graceful_shutdown(),
            _ => return,
        },
    }
    tokio::select! { _ = connection => {} () = client.gone_quiet(IDLE_AT_A_STOP, IDLE_AT_A_STOP / 10) => {} }
}
