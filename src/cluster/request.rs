//! What is sent to the API server, and where a kind's objects are found there.

use std::fmt::Write;
use std::sync::Arc;

use bytes::Bytes;
use http::Method;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::kinds::Kind;
use crate::object::{KindId, Map, json};
use crate::store::{Refusal, Store};

pub const JSON: &str = "application/json";
pub const MERGE_PATCH: &str = "application/merge-patch+json";

/// Scripts choose names, and a name must stay one segment of the path.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-');

#[derive(Clone)]
pub struct Request {
    pub method: Method,
    /// The path with its query.
    pub target: String,
    pub accept: &'static str,
    pub content_type: &'static str,
    pub body: Bytes,
}

impl Request {
    pub fn get(target: String) -> Self {
        Self { method: Method::GET, target, accept: JSON, content_type: JSON, body: Bytes::new() }
    }

    pub fn with_body(method: Method, target: String, content_type: &'static str, body: &impl serde::Serialize) -> Self {
        Self { method, content_type, body: json::to_string(body).into(), ..Self::get(target) }
    }

    /// The server reads an apply as YAML, which refuses some characters that JSON leaves bare, and takes others for the
    /// end of a line.
    pub fn apply(target: String, body: &Map) -> Self {
        let mut text = String::new();
        for character in json::to_string(body).chars() {
            match character {
                '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}' => {
                    _ = write!(text, "\\u{:04x}", u32::from(character))
                }
                _ => text.push(character),
            }
        }
        Self {
            method: Method::PATCH,
            content_type: "application/apply-patch+yaml",
            body: text.into(),
            ..Self::get(target)
        }
    }

    pub fn query(mut self, name: &str, value: &str) -> Self {
        let separator = if self.target.contains('?') { '&' } else { '?' };
        _ = write!(self.target, "{separator}{name}={}", utf8_percent_encode(value, ESCAPED));
        self
    }
}

/// An empty namespace or name is left out.
pub fn path(kind: &Kind, namespace: &str, name: &str) -> String {
    path_of(&kind.api_version, &kind.plural, if kind.namespaced { namespace } else { "" }, name)
}

pub fn path_of(api_version: &str, plural: &str, namespace: &str, name: &str) -> String {
    let mut path = format!("/{}/{api_version}", if api_version.contains('/') { "apis" } else { "api" });
    if !namespace.is_empty() {
        _ = write!(path, "/namespaces/{}", utf8_percent_encode(namespace, ESCAPED));
    }
    _ = write!(path, "/{plural}");
    if !name.is_empty() {
        _ = write!(path, "/{}", utf8_percent_encode(name, ESCAPED));
    }
    path
}

/// The stored version, unless a definition stores one that it doesn't serve.
pub fn served_version(store: &Store, id: KindId) -> Result<Arc<Kind>, Refusal> {
    let stored = store.kind(id)?;
    if store.kinds().find(&stored.api_version, &stored.name).is_some() {
        return Ok(stored);
    }
    Ok(store.kinds().served().into_iter().find(|kind| kind.id == id).unwrap_or(stored))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_name_stays_one_segment() {
        assert_eq!(super::path_of("v1", "pods", "a/b", "../x?y"), "/api/v1/namespaces/a%2Fb/pods/%2E%2E%2Fx%3Fy");
    }
}
