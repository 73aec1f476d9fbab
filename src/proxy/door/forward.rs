//! One request, from its client to a Pod and back. Both bodies stream.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::Bytes;
use http::header::CONNECTION;
use http::{HeaderValue, Method, Request, Response, StatusCode, Version};
use hyper::body::{Body, Frame, Incoming, SizeHint};
use tokio::time::{Instant, timeout_at};

use super::access_log::Entry;
use super::server::{Client, UnderWay};
use super::table::Destination;
use super::upstream::{Link, RequestBody, Upstream};
use super::{Scheme, headers, pages, websocket};
use crate::proxy::drain::Connection;
use crate::proxy::tcp::WAIT_FOR_BACKEND;

pub enum Content {
    /// `None` once it has been sent.
    Own(Option<Bytes>),
    Passed(Incoming, Exchange),
}

/// What a request holds of its Pod.
pub struct Exchange {
    upstream: Arc<Upstream>,
    /// `None` only as it is dropped.
    link: Option<Box<Link>>,
    /// Holds the Pod's stop back.
    _counted: Arc<Connection>,
}

impl Drop for Exchange {
    fn drop(&mut self) {
        self.link.take().into_iter().for_each(|link| self.upstream.keep(link));
    }
}

pub struct ReplyBody {
    content: Content,
    under_way: UnderWay,
    /// It is written as it is dropped.
    entry: Option<Box<Entry>>,
}

pub async fn answer(under_way: UnderWay, request: Request<Incoming>) -> Response<ReplyBody> {
    let (client, is_http1) = (&under_way.0, request.version() != Version::HTTP_2);
    let mut entry = client.door.access_log.as_ref().map(|log| log.begin(client, &request));
    let mut reply = route(client, request).await;
    entry.iter_mut().for_each(|entry| entry.status = reply.status().as_u16());
    if is_http1 && *client.door.is_stopping.borrow() && reply.status() != StatusCode::SWITCHING_PROTOCOLS {
        reply.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
    }
    reply.map(|content| ReplyBody { content, under_way, entry })
}

async fn route(client: &Arc<Client>, request: Request<Incoming>) -> Response<Content> {
    let (mut head, body) = request.into_parts();
    let authority =
        headers::authority(&head).filter(|_| head.method != Method::CONNECT && !headers::climbs(head.uri.path()));
    let Some(authority) = authority else { return pages::bad_request() };
    if let Some(answer) = pages::acme_challenge(&client.door.store, head.uri.path()) {
        return answer;
    }
    let (host, is_websocket) = (headers::host_in(&authority), headers::asks_for_websocket(&head));
    headers::prepare_request(&mut head, authority.clone(), client, is_websocket);
    let mut request = Request::from_parts(head, RequestBody((!body.is_end_stream()).then(|| (body, client.clone()))));

    // EndpointSlices trail their Pods by a moment, so a request that finds none waits for the next table.
    let mut deadline = None;
    loop {
        let table = client.door.table.borrow().clone().unwrap_or_default();
        let Some(destination) = table.destination(&host, request.uri().path()) else { return pages::no_route() };
        if destination.redirects && client.scheme == Scheme::Http && table.certificate(&host).is_some() {
            return pages::to_https(&host, table.secure_port, request.uri());
        }
        request = match send(client, destination, request, is_websocket).await {
            Ok(reply) => return reply,
            Err(unsent) => unsent,
        };
        let mut tables = client.door.table.subscribe();
        let newer = tables.wait_for(|next| next.as_ref().is_some_and(|next| !Arc::ptr_eq(next, &table)));
        if timeout_at(*deadline.get_or_insert_with(|| Instant::now() + WAIT_FOR_BACKEND), newer).await.is_err() {
            return pages::no_ready_pod(&destination.service);
        }
    }
}

/// Gives the request back if no Pod has got it.
async fn send(
    client: &Arc<Client>,
    destination: &Destination,
    mut request: Request<RequestBody>,
    is_websocket: bool,
) -> Result<Response<Content>, Request<RequestBody>> {
    for upstream in destination.in_turn() {
        let Some(counted) = upstream.backend.begin() else { continue };
        counted.await_reply();
        loop {
            let idle = if is_websocket { None } else { upstream.idle_link() };
            // The server may have closed an idle connection just now. Only a request that is safe to repeat is sent again.
            let (is_new, is_repeatable) =
                (idle.is_none(), request.method().is_idempotent() && request.body().0.is_none());
            let copy = (!is_new && is_repeatable)
                .then(|| (request.method().clone(), request.uri().clone(), request.headers().clone()));
            let mut link = match idle {
                Some(link) => link,
                None => match Box::pin(upstream.new_link()).await {
                    Ok(link) => link,
                    Err(_) => break,
                },
            };
            if is_websocket {
                let reply = Box::pin(websocket::open(client, *link, request, counted)).await;
                return Ok(reply.unwrap_or_else(|| pages::no_answer(&destination.service)));
            }
            let mut sent = pin!(link.sender.try_send_request(request));
            let outcome = poll_fn(|context| {
                link.drive(context);
                sent.as_mut().poll(context)
            });
            match (outcome.await.map_err(|mut error| error.take_message()), copy) {
                (Ok(reply), _) => return Ok(pass_on(reply, upstream, link, counted)),
                (Err(Some(unsent)), _) => request = unsent,
                (Err(None), Some(copy)) => {
                    request = Request::new(RequestBody(None));
                    (*request.method_mut(), *request.uri_mut(), *request.headers_mut()) = copy;
                }
                (Err(None), None) => return Ok(pages::no_answer(&destination.service)),
            }
            if is_new {
                break;
            }
        }
    }
    Err(request)
}

fn pass_on(
    mut reply: Response<Incoming>,
    upstream: &Arc<Upstream>,
    link: Box<Link>,
    counted: Arc<Connection>,
) -> Response<Content> {
    headers::prepare_reply(reply.headers_mut());
    *reply.version_mut() = Version::HTTP_11;
    reply
        .map(|body| Content::Passed(body, Exchange { upstream: upstream.clone(), link: Some(link), _counted: counted }))
}

impl Body for ReplyBody {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        let frame = match &mut self.content {
            Content::Own(bytes) => bytes.take().map(Frame::data).map(Ok),
            Content::Passed(body, exchange) => {
                exchange.link.iter_mut().for_each(|link| link.drive(context));
                std::task::ready!(Pin::new(body).poll_frame(context))
            }
        };
        self.under_way.0.note_movement();
        if let (Some(entry), Some(Ok(frame))) = (&mut self.entry, &frame) {
            entry.bytes += frame.data_ref().map_or(0, Bytes::len);
        }
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        match &self.content {
            Content::Own(bytes) => bytes.is_none(),
            Content::Passed(body, _) => body.is_end_stream(),
        }
    }

    fn size_hint(&self) -> SizeHint {
        match &self.content {
            Content::Own(bytes) => SizeHint::with_exact(bytes.as_ref().map_or(0, Bytes::len) as u64),
            Content::Passed(body, _) => body.size_hint(),
        }
    }
}
