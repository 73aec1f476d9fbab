//! Turning a request's connection into a WebSocket, or into a bare stream for SPDY.

use std::time::Duration;

use futures_util::{SinkExt, StreamExt};
use http::header::{CONNECTION, SEC_WEBSOCKET_ACCEPT, SEC_WEBSOCKET_PROTOCOL, UPGRADE};
use http::{HeaderValue, StatusCode};
use hyper::upgrade::{OnUpgrade, Upgraded};
use hyper_util::rt::TokioIo;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::handshake::derive_accept_key;
use tokio_tungstenite::tungstenite::protocol::Role;

use crate::api::bad_request;
use crate::api::reply::{self, Reply};
use crate::api::request::Request;
use crate::store::Refusal;

const FAREWELL_LIMIT: Duration = Duration::from_secs(5);

pub type Socket = WebSocketStream<TokioIo<Upgraded>>;

/// An agreed change of protocol, which happens once its reply has been sent.
pub struct Upgrade {
    pub protocol: &'static str,
    reply: Reply,
    connection: OnUpgrade,
}

impl Upgrade {
    /// To a WebSocket, with the first of `spoken` that the client offers. `""` is for a client that offers none.
    pub fn websocket(request: &mut Request, spoken: &[&'static str]) -> Result<Self, Refusal> {
        let offers: Vec<&str> = request.header_items("sec-websocket-protocol").collect();
        let is_offered = |protocol: &&str| offers.contains(protocol) || (offers.is_empty() && protocol.is_empty());
        let protocol = spoken.iter().copied().find(is_offered).filter(|_| asks_for(request, "websocket"));
        let names = spoken.join(" or ");
        let protocol = protocol
            .ok_or_else(|| bad_request(format!("this needs a WebSocket with {}", names.trim_end_matches(" or "))))?;
        let accept = HeaderValue::try_from(derive_accept_key(request.header("sec-websocket-key").as_bytes()));
        let mut upgrade = Self::to(request, "websocket", protocol)?;
        upgrade.reply.headers_mut().extend(accept.map(|key| (SEC_WEBSOCKET_ACCEPT, key)));
        if !protocol.is_empty() {
            upgrade.reply.headers_mut().insert(SEC_WEBSOCKET_PROTOCOL, HeaderValue::from_static(protocol));
        }
        Ok(upgrade)
    }

    pub fn spdy(request: &mut Request, protocol: &'static str) -> Result<Self, Refusal> {
        let mut upgrade = Self::to(request, "SPDY/3.1", protocol)?;
        upgrade.reply.headers_mut().insert("x-stream-protocol-version", HeaderValue::from_static(protocol));
        Ok(upgrade)
    }

    fn to(request: &mut Request, name: &'static str, protocol: &'static str) -> Result<Self, Refusal> {
        let connection = request.take_upgrade().ok_or_else(|| bad_request("this connection can't be upgraded"))?;
        let mut reply = reply::with_code(StatusCode::SWITCHING_PROTOCOLS, Reply::default());
        reply.headers_mut().insert(CONNECTION, HeaderValue::from_static("Upgrade"));
        reply.headers_mut().insert(UPGRADE, HeaderValue::from_static(name));
        Ok(Self { protocol, reply, connection })
    }

    /// The reply to send, after which `converse` gets the connection.
    pub fn then<F>(self, converse: impl FnOnce(TokioIo<Upgraded>) -> F + Send + 'static) -> Reply
    where
        F: Future<Output = ()> + Send,
    {
        tokio::spawn(async {
            if let Ok(connection) = self.connection.await {
                converse(TokioIo::new(connection)).await;
            }
        });
        self.reply
    }
}

pub fn asks_for(request: &Request, name: &str) -> bool {
    request.header("upgrade").eq_ignore_ascii_case(name)
}

pub async fn socket(connection: TokioIo<Upgraded>) -> Socket {
    WebSocketStream::from_raw_socket(connection, Role::Server, None).await
}

/// Closes, and reads until the client has too: to hang up on unread input would discard what is still on its way out.
pub async fn close(mut socket: Socket) {
    use tokio_tungstenite::tungstenite::Message;
    use tokio_tungstenite::tungstenite::protocol::CloseFrame;
    use tokio_tungstenite::tungstenite::protocol::frame::coding::CloseCode;

    let _ = socket.send(Message::Close(Some(CloseFrame { code: CloseCode::Normal, reason: "".into() }))).await;
    let _ = tokio::time::timeout(FAREWELL_LIMIT, async { while let Some(Ok(_)) = socket.next().await {} }).await;
}
