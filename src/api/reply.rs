//! Replies: whole or streamed, and the headers that go with them.

use std::convert::Infallible;

use bytes::Bytes;
use futures_util::{Stream, StreamExt};
use http::header::{CONTENT_TYPE, WARNING};
use http::{HeaderValue, Response, StatusCode};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::Frame;
use serde::Serialize;

use crate::object::json;

pub type Reply = Response<UnsyncBoxBody<Bytes, Infallible>>;

pub const JSON: &str = "application/json";
pub const TEXT: &str = "text/plain; charset=utf-8";

// Clients refuse a reply with too many or too long headers, and a write that succeeded must not look as if it failed.
const WARNING_COUNT_LIMIT: usize = 50;
const WARNING_LENGTH_LIMIT: usize = 500;

pub fn whole(content_type: &'static str, bytes: impl Into<Bytes>) -> Reply {
    typed(content_type, Response::new(Full::new(bytes.into()).boxed_unsync()))
}

pub fn json(value: &impl Serialize) -> Reply {
    let mut bytes = Vec::with_capacity(1024);
    json::write(&mut bytes, value);
    bytes.push(b'\n');
    whole(JSON, bytes)
}

pub fn streamed(content_type: &'static str, chunks: impl Stream<Item = Bytes> + Send + 'static) -> Reply {
    typed(content_type, Response::new(StreamBody::new(chunks.map(|chunk| Ok(Frame::data(chunk)))).boxed_unsync()))
}

pub fn with_code(code: StatusCode, mut reply: Reply) -> Reply {
    *reply.status_mut() = code;
    reply
}

pub fn with_warnings(mut reply: Reply, warnings: impl IntoIterator<Item = impl AsRef<str>>) -> Reply {
    for warning in warnings.into_iter().take(WARNING_COUNT_LIMIT) {
        let mut header = String::from("299 - \"");
        for character in warning.as_ref().chars().take(WARNING_LENGTH_LIMIT) {
            match character {
                '"' | '\\' => header.extend(['\\', character]),
                _ if character.is_control() => header.push(' '),
                _ => header.push(character),
            }
        }
        header.push('"');
        reply.headers_mut().extend(HeaderValue::from_bytes(header.as_bytes()).map(|value| (WARNING, value)));
    }
    reply
}

fn typed(content_type: &'static str, mut reply: Reply) -> Reply {
    reply.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    reply
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_warning_stays_one_quoted_header_whatever_it_holds() {
        let reply = with_warnings(whole(TEXT, ""), ["unknown field \"a\r\nb\\\""]);
        assert_eq!(reply.headers()[WARNING], r#"299 - "unknown field \"a  b\\\"""#);
    }
}
