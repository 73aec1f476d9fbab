//! Accepts connections and speaks TLS and HTTP/1.1 on them. It knows nothing of what the requests mean.

use std::convert::Infallible;
use std::io;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::sync::Arc;
use std::time::Duration;

use http::Request;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use rustls::ServerConfig;
use tokio::net::TcpStream;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

use super::reply::Reply;

const HANDSHAKE_LIMIT: Duration = Duration::from_secs(10);
/// For the next request to begin, so that anyone who can connect can't hold descriptors for ever. It is longer than the
/// 90 seconds for which Go's clients keep an idle connection.
const IDLE_LIMIT: Duration = Duration::from_secs(120);
const HEADER_LIMIT: usize = 128 << 10;

/// Binds `asked`, or else a loopback port: the one of the last run if that is free.
pub fn bind(asked: Option<SocketAddr>, last_port: Option<u16>) -> io::Result<TcpListener> {
    let loopback = |port| TcpListener::bind((Ipv4Addr::LOCALHOST, port));
    let listener = match (asked, last_port) {
        (Some(address), _) => TcpListener::bind(address)?,
        (None, Some(port)) => loopback(port).or_else(|_| loopback(0))?,
        (None, None) => loopback(0)?,
    };
    listener.set_nonblocking(true)?;
    Ok(listener)
}

/// Serves until it is dropped, which ends every connection.
pub async fn serve<F: Future<Output = Reply> + Send + 'static>(
    listener: tokio::net::TcpListener,
    tls: Arc<ServerConfig>,
    answer: impl Fn(Request<Incoming>) -> F + Clone + Send + 'static,
) {
    let acceptor = TlsAcceptor::from(tls);
    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
            accepted = listener.accept() => match accepted {
                Ok((stream, _)) => drop(connections.spawn(converse(stream, acceptor.clone(), answer.clone()))),
                Err(error) => {
                    // Usually out of descriptors: trying again at once would only spin.
                    tracing::warn!("cannot accept a connection: {error}");
                    sleep(Duration::from_secs(1)).await;
                }
            },
            Some(_) = connections.join_next() => {}
        }
    }
}

async fn converse<F: Future<Output = Reply> + Send + 'static>(
    stream: TcpStream,
    acceptor: TlsAcceptor,
    answer: impl Fn(Request<Incoming>) -> F + Send + 'static,
) {
    let _ = stream.set_nodelay(true);
    let Ok(Ok(stream)) = timeout(HANDSHAKE_LIMIT, acceptor.accept(stream)).await else { return };
    let service = service_fn(move |request| {
        let reply = answer(request);
        async move { Ok::<_, Infallible>(reply.await) }
    });
    let connection = http1::Builder::new()
        .max_buf_size(HEADER_LIMIT)
        .timer(TokioTimer::new())
        .header_read_timeout(IDLE_LIMIT)
        .serve_connection(TokioIo::new(stream), service);
    // A client that goes away is no fault of the daemon's.
    let _ = connection.with_upgrades().await;
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_taken_port_is_given_up_unless_it_was_asked_for() {
        let held = bind(None, None).unwrap();
        let taken = held.local_addr().unwrap();
        assert_ne!(bind(None, Some(taken.port())).unwrap().local_addr().unwrap(), taken);
        assert!(bind(Some(taken), None).is_err());
    }
}
