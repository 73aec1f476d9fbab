//! Webhooks for scripts: `requests` in `CONTROLS`, and how a request that proves its secret becomes an object.

use std::sync::atomic::{AtomicU64, Ordering};

use base64::prelude::{BASE64_STANDARD, Engine as _};
use http::StatusCode;
use ring::digest::{SHA256, digest};
use ring::hmac;

use super::options::{Type, check_types};
use crate::kinds::names;
use crate::object::{KindId, Map, Object, ObjectKey, Path, Str, Value, hex};
use crate::store::{Event, Query, Reason, Store};

pub const KIND: &str = "WebhookRequest";
pub const API_VERSION: &str = "setpoint.local/v1";
pub const LARGEST_BODY: usize = 1 << 20;
/// For one object.
const MOST_WAITING: usize = 100;
const WRITER: &str = "requests";
/// The table and the name of the note that has the listener's address.
pub const ADDRESS_NOTE: (&str, &str) = ("daemon", "requests");
const FORM: &str = "`requests` is a map such as #{ path: \"/deploy\", secret: \"deploy-hook\" }";

/// Tells apart the requests that have no id and come at one moment.
static NEXT: AtomicU64 = AtomicU64::new(0);

pub struct RequestControls {
    /// An object's namespace and name come after it.
    pub path: Str,
    secret: SecretName,
    /// In the Secret.
    key: Str,
    /// Any one will do. Header names are in lower case.
    proofs: Vec<Proof>,
    /// The header that is the same each time that one request is sent.
    id: Option<String>,
}

enum SecretName {
    Fixed(Str),
    InField(Path),
}

enum Proof {
    Token(String),
    Signature(String),
}

impl Proof {
    fn header(&self) -> &str {
        let (Self::Token(header) | Self::Signature(header)) = self;
        header
    }
}

pub struct Request<'a> {
    /// With names in lower case.
    pub headers: Map,
    pub query: &'a str,
    pub body: &'a [u8],
}

/// What the sender is told.
pub type Answer = (StatusCode, String);

pub fn waiting_for(object: &Object) -> Query {
    Query::all(KindId::new("setpoint.local", KIND)).owned_by(object.uid())
}

/// Takes as long wherever they differ, as far as a sender can tell.
fn is_same(a: &[u8], b: &[u8]) -> bool {
    digest(&SHA256, a).as_ref() == digest(&SHA256, b).as_ref()
}

/// An object that is in no namespace has its Secret and its requests in `default`.
fn home_of(object: &Object) -> &str {
    if object.namespace().is_empty() { "default" } else { object.namespace() }
}

impl RequestControls {
    pub fn parse(given: &Value) -> Result<Option<Self>, String> {
        if given.is_null() {
            return Ok(None);
        }
        let known = ["path", "secret", "secret_from", "key", "token", "signature", "id"].map(|key| (key, Type::Text));
        check_types(given.as_map().ok_or(FORM)?, &known, "`requests`")?;
        let path = given["path"].text();
        if path.strip_prefix('/').is_none_or(|word| names::dns_label(word).is_err()) {
            return Err("`requests.path` is a slash and one word in lower case, such as \"/deploy\"".into());
        }
        let secret = match (given["secret"].as_text(), given["secret_from"].as_str()) {
            (Some(name), None) if names::dns_subdomain(name).is_ok() => SecretName::Fixed(name.clone()),
            (None, Some(field)) => {
                SecretName::InField(field.parse().map_err(|error| format!("in `secret_from`: {error}"))?)
            }
            _ => {
                return Err(
                    "`requests` needs either `secret`, a Secret's name, or `secret_from`, the field that has one"
                        .into(),
                );
            }
        };
        let header = |key: &str| {
            let name = given[key].as_str().map(|name| name.parse::<http::HeaderName>().map(|name| name.to_string()));
            name.transpose().map_err(|_| format!("`requests.{key}` is the name of a header"))
        };
        let (token, signature) = (header("token")?, header("signature")?);
        let token = token.or(signature.is_none().then(|| "authorization".into()));
        let proofs = signature.map(Proof::Signature).into_iter().chain(token.map(Proof::Token)).collect();
        Ok(Some(Self { path, secret, key: given["key"].as_str().unwrap_or("token").into(), proofs, id: header("id")? }))
    }

    pub fn url_of(&self, store: &Store, key: &ObjectKey) -> String {
        let address = store.note(ADDRESS_NOTE.0, ADDRESS_NOTE.1);
        let namespace = if matches!(key.namespace.as_str(), "" | "default") {
            String::new()
        } else {
            format!("/{}", key.namespace)
        };
        format!("http://{}{}{namespace}/{}", address.as_ref().map_or("localhost", Value::str), self.path, key.name)
    }

    /// The namespace and the name that a path is for.
    pub fn target<'a>(&self, path: &'a str) -> Option<(&'a str, &'a str)> {
        let rest = path.strip_prefix(self.path.as_str())?.strip_prefix('/')?.trim_end_matches('/');
        Some(rest.split_once('/').unwrap_or(("default", rest)))
    }

    /// The name of the Secret that its requests must prove. Empty if it names none.
    pub fn secret_of<'a>(&'a self, object: &'a Object) -> &'a str {
        match &self.secret {
            SecretName::Fixed(name) => name.as_str(),
            SecretName::InField(field) => field.first(object).str(),
        }
    }

    /// Each refusal is also an Event on the object, since its sender's logs may be out of reach.
    pub fn authenticate(&self, store: &Store, object: &Object, request: &Request) -> Result<(), Answer> {
        let refuse = |code, message: String| {
            store.record(Event {
                about: object,
                is_warning: true,
                reason: "RequestRefused",
                message: &message,
                source: WRITER,
            });
            Err((code, message))
        };
        let name = self.secret_of(object);
        let stored = store.find(KindId::SECRET, home_of(object), name);
        let secret =
            stored.and_then(|it| BASE64_STANDARD.decode(it["data"][self.key.as_str()].str()).ok()).unwrap_or_default();
        // A file's last line break is no part of the secret that was pasted at the sender.
        let secret = secret.trim_ascii();
        if secret.is_empty() {
            let message =
                format!("no request is taken until the Secret {name:?} has a value under {:?}", self.key.as_str());
            return refuse(StatusCode::SERVICE_UNAVAILABLE, message);
        }
        let proof =
            self.proofs.iter().find(|proof| request.headers.contains(proof.header())).unwrap_or(&self.proofs[0]);
        let (header, given) = (proof.header(), request.headers[proof.header()].str().trim());
        let (is_right, what) = match proof {
            Proof::Token(_) => {
                let after_scheme = given.split_once(' ').filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
                (is_same(after_scheme.map_or(given, |(_, token)| token.trim()).as_bytes(), secret), "token")
            }
            Proof::Signature(_) => {
                let signed = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, secret), request.body);
                let given = given.trim_start_matches("sha256=");
                let is_hex = is_same(given.to_lowercase().as_bytes(), hex(signed.as_ref()).as_bytes());
                (is_hex || is_same(given.as_bytes(), BASE64_STANDARD.encode(signed).as_bytes()), "signature")
            }
        };
        match is_right {
            true => Ok(()),
            false if given.is_empty() => {
                refuse(StatusCode::UNAUTHORIZED, format!("a request has no {what} in its header {header}"))
            }
            false => refuse(StatusCode::UNAUTHORIZED, format!("a request has the wrong {what} in its header {header}")),
        }
    }

    /// Stores a request that has proved its secret, and gives its name. That is not yet durable.
    pub fn keep(&self, store: &Store, object: &Object, request: &Request) -> Result<String, Answer> {
        let waiting = waiting_for(object);
        if store.kinds().by_id(waiting.kind).is_none() {
            return Err((StatusCode::SERVICE_UNAVAILABLE, "the controller `webhookrequest` is off".into()));
        }
        let id = self.id.as_ref().map(|header| request.headers[header.as_str()].str()).filter(|id| !id.is_empty());
        let id = id.map_or_else(|| format!("{} {}", store.now(), NEXT.fetch_add(1, Ordering::Relaxed)), String::from);
        let hash = digest(&SHA256, format!("{} {id}", object.uid()).as_bytes());
        // It is short enough to name a Job.
        let start = object.name()[..object.name().floor_char_boundary(40)].trim_end_matches(['-', '.']);
        let name = format!("{start}-{}", hex(&hash.as_ref()[..8]));
        if store.count(&waiting) >= MOST_WAITING && store.find(waiting.kind, home_of(object), &name).is_none() {
            return Err((
                StatusCode::TOO_MANY_REQUESTS,
                format!("{MOST_WAITING} requests are waiting for their script"),
            ));
        }

        let mut headers = request.headers.clone();
        ["authorization", "proxy-authorization", "cookie"]
            .into_iter()
            .chain(self.proofs.iter().map(Proof::header))
            .for_each(|header| drop(headers.remove(header)));
        let query: Map = form_urlencoded::parse(request.query.as_bytes())
            .map(|(key, value)| (key.into_owned(), value.into_owned()))
            .collect();
        let mut spec = map! { "headers": headers, "query": query };
        match str::from_utf8(request.body) {
            Ok(text) => spec.set("body", Str::unique(text)),
            Err(_) => spec.set("base64", Str::unique(&BASE64_STANDARD.encode(request.body))),
        }
        let owner = map! {
            "apiVersion": &object["apiVersion"], "controller": true, "kind": &object["kind"], "name": object.name(), "uid": object.uid(),
        };
        let metadata = map! { "name": &name, "namespace": home_of(object), "ownerReferences": vec![owner] };
        match store.create(
            waiting.kind,
            map! { "apiVersion": API_VERSION, "kind": KIND, "metadata": metadata, "spec": spec },
            WRITER,
        ) {
            Err(refusal) if refusal.reason != Reason::AlreadyExists => {
                Err((StatusCode::from_u16(refusal.reason.code()).unwrap_or(StatusCode::BAD_REQUEST), refusal.message))
            }
            _ => Ok(name),
        }
    }
}
