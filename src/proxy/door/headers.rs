//! What is changed in a request or a reply as it passes.

use std::borrow::Cow;

use http::header::{CONNECTION, COOKIE, HOST, HeaderName, TE, UPGRADE};
use http::request::Parts;
use http::{HeaderMap, HeaderValue, Uri, Version};

use super::server::Client;

static FORWARDED_FOR: HeaderName = HeaderName::from_static("x-forwarded-for");
static FORWARDED_HOST: HeaderName = HeaderName::from_static("x-forwarded-host");
static FORWARDED_PROTO: HeaderName = HeaderName::from_static("x-forwarded-proto");
static REAL_IP: HeaderName = HeaderName::from_static("x-real-ip");

/// The host that a request is for, with its port if it has one. `None` if it names several, or one that is malformed.
pub fn authority(head: &Parts) -> Option<HeaderValue> {
    let mut given = head.headers.get_all(HOST).iter();
    let authority = match (head.uri.authority(), given.next(), given.next()) {
        (_, _, Some(_)) => return None,
        (Some(authority), ..) => HeaderValue::from_str(authority.as_str()).ok()?,
        (None, Some(host), _) => host.clone(),
        (None, None, _) => return (head.version == Version::HTTP_10).then(|| HeaderValue::from_static("")),
    };
    authority
        .as_bytes()
        .iter()
        .all(|byte| byte.is_ascii_alphanumeric() || b"-._:[]".contains(byte))
        .then_some(authority)
}

/// In lower case, without its port or a dot at its end.
pub fn host_in(authority: &HeaderValue) -> Cow<'_, str> {
    let text = authority.to_str().unwrap_or_default();
    let host = text
        .rsplit_once(':')
        .filter(|(_, port)| !port.contains(']'))
        .map_or(text, |(host, _)| host)
        .trim_end_matches('.');
    if host.bytes().any(|byte| byte.is_ascii_uppercase()) { host.to_ascii_lowercase().into() } else { host.into() }
}

/// Whether a server could take the path for one that is outside the rule which it matches.
pub fn climbs(path: &str) -> bool {
    if !path.contains("..") && !path.contains('%') {
        return false;
    }
    let decoded: Cow<[u8]> = percent_encoding::percent_decode_str(path).into();
    decoded.split(|byte| b"/\\;".contains(byte)).any(|step| step == b"..")
}

pub fn asks_for_websocket(head: &Parts) -> bool {
    head.version == Version::HTTP_11
        && head.headers.get(UPGRADE).is_some_and(|it| it.as_bytes().eq_ignore_ascii_case(b"websocket"))
}

/// Those that are about one connection. hyper sees to `Transfer-Encoding`.
fn is_hop_by_hop(name: &str) -> bool {
    matches!(
        name,
        "connection" | "keep-alive" | "proxy-connection" | "proxy-authorization" | "te" | "upgrade" | "http2-settings"
    )
}

/// Those by which a proxy tells of its client. Many servers read `_` as `-`, and some take `Proxy` for their own.
fn is_forwarding(name: &str) -> bool {
    matches!(name, "forwarded" | "proxy")
        || name.starts_with('x') && {
            let name = name.replace('_', "-");
            name.starts_with("x-forwarded-") || name == "x-real-ip"
        }
}

fn remove_where(headers: &mut HeaderMap, goes: impl Fn(&str) -> bool) {
    let listed = headers.get_all(CONNECTION).iter().flat_map(|names| names.to_str().unwrap_or_default().split(','));
    let listed =
        listed.map(str::trim).filter(|name| !["keep-alive", "close"].iter().any(|it| name.eq_ignore_ascii_case(it)));
    let mut names: Vec<HeaderName> = listed.filter_map(|name| name.parse().ok()).collect();
    names.extend(headers.keys().filter(|name| goes(name.as_str())).cloned());
    names.into_iter().for_each(|name| _ = headers.remove(name));
}

pub fn prepare_request(head: &mut Parts, authority: HeaderValue, client: &Client, is_websocket: bool) {
    let takes_trailers = head.headers.get(TE).is_some_and(|it| it == "trailers");
    let headers = &mut head.headers;
    remove_where(headers, |name| is_hop_by_hop(name) || is_forwarding(name));
    if head.version == Version::HTTP_2 {
        // HTTP/2 may send each cookie by itself, and HTTP/1 may not.
        let cookies: Vec<&[u8]> = headers.get_all(COOKIE).iter().map(HeaderValue::as_bytes).collect();
        if let Some(Ok(joined)) = (cookies.len() > 1).then(|| HeaderValue::from_bytes(&cookies.join(&b"; "[..]))) {
            headers.insert(COOKIE, joined);
        }
    }
    if head.uri.authority().is_some() {
        head.uri = head.uri.path_and_query().cloned().map(Uri::from).unwrap_or_default();
    }
    head.version = Version::HTTP_11;
    headers.insert(HOST, authority.clone());
    headers.insert(&FORWARDED_HOST, authority);
    headers.insert(&FORWARDED_PROTO, HeaderValue::from_static(client.scheme.name()));
    headers.insert(&FORWARDED_FOR, client.address_text.clone());
    headers.insert(&REAL_IP, client.address_text.clone());
    if takes_trailers {
        headers.insert(TE, HeaderValue::from_static("trailers"));
    }
    if is_websocket {
        ask_for_websocket(headers);
    }
}

pub fn ask_for_websocket(headers: &mut HeaderMap) {
    headers.insert(CONNECTION, HeaderValue::from_static("upgrade"));
    headers.insert(UPGRADE, HeaderValue::from_static("websocket"));
}

pub fn prepare_reply(headers: &mut HeaderMap) {
    remove_where(headers, is_hop_by_hop);
}
