//! A request's parameters, headers and body.

use std::ops::Deref;
use std::str::FromStr;
use std::time::Duration;

use http::request::Parts;
use http_body_util::{BodyExt, Limited};
use hyper::body::{Body, Incoming};
use hyper::upgrade::OnUpgrade;
use tokio::time::timeout;

use super::{bad_request, protobuf};
use crate::object::{Map, Value, json, yaml};
use crate::store::{Reason, Refusal};

const BODY_LIMIT: usize = 3 << 20;
/// Most clients read no reply until they have sent everything, so this much of a body that is too large is skipped.
const SKIP_LIMIT: usize = 256 << 20;
const BODY_TIME_LIMIT: Duration = Duration::from_secs(60);

pub struct Request {
    head: Parts,
    parameters: Vec<(String, String)>,
    /// Until it is read.
    incoming: Option<Incoming>,
    /// Empty until `receive` has read it.
    body: Vec<u8>,
    /// For a request that may write, who sent it, as a Kubernetes `UserInfo`.
    pub user: Value,
}

impl Deref for Request {
    type Target = Parts;

    fn deref(&self) -> &Parts {
        &self.head
    }
}

/// A request can be refused before its body has come. If that were left unread, the connection would be closed under
/// the client's next request.
impl Drop for Request {
    fn drop(&mut self) {
        if let Some(incoming) = self.incoming.take().filter(|incoming| !incoming.is_end_stream()) {
            let mut rest = Limited::new(incoming, SKIP_LIMIT);
            tokio::spawn(timeout(BODY_TIME_LIMIT, async move { while let Some(Ok(_)) = rest.frame().await {} }));
        }
    }
}

impl Request {
    pub fn new(request: http::Request<Incoming>) -> Self {
        let (head, incoming) = request.into_parts();
        let parameters = form_urlencoded::parse(head.uri.query().unwrap_or("").as_bytes()).into_owned().collect();
        Self { head, parameters, incoming: Some(incoming), body: Vec::new(), user: Value::Null }
    }

    pub fn path(&self) -> &str {
        self.uri.path()
    }

    /// Empty if it is missing.
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or("")
    }

    /// The items of a header that is a list, which may also be sent as several headers.
    pub fn header_items(&self, name: &str) -> impl Iterator<Item = &str> {
        let values = self.headers.get_all(name).into_iter().filter_map(|value| value.to_str().ok());
        values.flat_map(|value| value.split(',')).map(str::trim)
    }

    pub fn media_type(&self) -> &str {
        self.header("content-type").split(';').next().unwrap_or("").trim()
    }

    pub fn parameters(&self) -> impl Iterator<Item = (&str, &str)> {
        self.parameters.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    pub fn all<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        self.parameters().filter(move |(given, _)| *given == name).map(|(_, value)| value)
    }

    /// Empty if it is missing.
    pub fn parameter<'a>(&'a self, name: &'a str) -> &'a str {
        self.all(name).next().unwrap_or("")
    }

    pub fn flag(&self, name: &str) -> bool {
        self.all(name).next().is_some_and(|value| value != "0" && !value.eq_ignore_ascii_case("false"))
    }

    pub fn parsed<T: FromStr>(&self, name: &str) -> Result<Option<T>, Refusal> {
        let text = Some(self.parameter(name)).filter(|text| !text.is_empty());
        text.map(|text| text.parse().map_err(|_| bad_request(format!("{text:?} is not a valid {name}")))).transpose()
    }

    pub fn wrong_method(&self) -> Refusal {
        Refusal::new(Reason::MethodNotAllowed, format!("{} is not allowed on {}", self.method, self.path()))
    }

    /// The connection, once the reply has switched its protocol.
    pub fn take_upgrade(&mut self) -> Option<OnUpgrade> {
        self.head.extensions.remove()
    }

    /// Waits for the whole body.
    pub async fn receive(&mut self) -> Result<(), Refusal> {
        let Some(mut incoming) = self.incoming.take() else { return Ok(()) };
        let mut seen = 0;
        let read = async {
            while seen <= SKIP_LIMIT
                && let Some(frame) = incoming.frame().await
            {
                let data = frame?.into_data().unwrap_or_default();
                seen += data.len();
                if seen <= BODY_LIMIT {
                    self.body.extend_from_slice(&data);
                }
            }
            Ok::<(), hyper::Error>(())
        };
        match timeout(BODY_TIME_LIMIT, read).await {
            _ if seen > BODY_LIMIT => {
                let message = format!("the request's body is larger than the limit of {} MiB", BODY_LIMIT >> 20);
                Err(Refusal::new(Reason::RequestEntityTooLarge, message))
            }
            Ok(Ok(())) => Ok(()),
            Ok(Err(error)) => Err(bad_request(format!("the request's body can't be read: {error}"))),
            Err(_) => Err(bad_request("the request's body took too long to arrive")),
        }
    }

    pub fn bytes(&self) -> &[u8] {
        &self.body
    }

    /// The body as an object, in whichever encoding it came.
    pub fn object(&self) -> Result<Map, Refusal> {
        self.optional_object()?.ok_or_else(|| bad_request("the request needs an object as its body"))
    }

    pub fn optional_object(&self) -> Result<Option<Map>, Refusal> {
        let bytes = self.bytes();
        let value = match self.media_type() {
            _ if bytes.is_empty() => return Ok(None),
            "" | "application/json" => parse_json(bytes)?,
            "application/yaml" => parse_yaml(bytes)?,
            protobuf::MEDIA_TYPE => protobuf::decode(bytes).map_err(|error| bad_request(error.to_string()))?.into(),
            _ => return Err(self.unsupported(&["application/json", "application/yaml", protobuf::MEDIA_TYPE])),
        };
        into_map(value).map(Some)
    }

    pub fn unsupported(&self, known: &[&str]) -> Refusal {
        let message = format!("the Content-Type {:?} is not one of {}", self.media_type(), known.join(", "));
        Refusal::new(Reason::UnsupportedMediaType, message)
    }
}

pub fn parse_json(bytes: &[u8]) -> Result<Value, Refusal> {
    json::parse(bytes).map_err(|error| bad_request(format!("the body is not valid JSON: {error}")))
}

pub fn parse_yaml(bytes: &[u8]) -> Result<Value, Refusal> {
    // Go's clients send JSON under this name, which is much quicker to read as what it is.
    if let Ok(value) = json::parse(bytes) {
        return Ok(value);
    }
    let text = str::from_utf8(bytes).map_err(|_| bad_request("the body is not UTF-8"))?;
    yaml::read_one(text).map_err(|error| bad_request(format!("the body is not valid YAML: {error}")))
}

pub fn into_map(value: Value) -> Result<Map, Refusal> {
    match value {
        Value::Map(map) => Ok(map),
        other => Err(bad_request(format!("the body must be a map, but its type is {}", other.type_name()))),
    }
}
