//! What the door answers by itself. All of it is plain text, so nothing that a client sends can become markup.

use http::header::{CACHE_CONTROL, CONTENT_TYPE, LOCATION, X_CONTENT_TYPE_OPTIONS};
use http::{HeaderValue, Response, StatusCode, Uri};

use super::forward::Content;
use crate::object::{KindId, Selector};
use crate::store::{Query, Store};

/// On a ConfigMap whose keys are the tokens of an authority's challenges, and whose values are the answers.
const CHALLENGES_LABEL: &str = "setpoint.local/acme-challenges";

fn page(status: StatusCode, text: String) -> Response<Content> {
    let mut reply = Response::new(Content::Own(Some(text.into())));
    *reply.status_mut() = status;
    for (name, value) in
        [(CONTENT_TYPE, "text/plain; charset=utf-8"), (X_CONTENT_TYPE_OPTIONS, "nosniff"), (CACHE_CONTROL, "no-store")]
    {
        reply.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    reply
}

pub fn bad_request() -> Response<Content> {
    page(StatusCode::BAD_REQUEST, "A request needs one valid Host, and a path without `..`.\n".into())
}

pub fn no_route() -> Response<Content> {
    page(
        StatusCode::NOT_FOUND,
        "No Ingress has a rule for this host and path. `setpoint get ingresses` lists them.\n".into(),
    )
}

pub fn no_ready_pod(service: &str) -> Response<Content> {
    page(
        StatusCode::SERVICE_UNAVAILABLE,
        format!("The Service {service} has no ready Pod. `setpoint why {service}` says why.\n"),
    )
}

pub fn no_answer(service: &str) -> Response<Content> {
    page(
        StatusCode::BAD_GATEWAY,
        format!("A Pod of the Service {service} gave no answer in HTTP. See `setpoint logs {service}`.\n"),
    )
}

pub fn to_https(host: &str, port: u16, uri: &Uri) -> Response<Content> {
    let port = if port == 443 { String::new() } else { format!(":{port}") };
    let mut reply = page(StatusCode::PERMANENT_REDIRECT, String::new());
    reply.headers_mut().extend(HeaderValue::try_from(format!("https://{host}{port}{uri}")).map(|url| (LOCATION, url)));
    reply
}

/// A token that is not known here goes on to the Pods, which may get certificates of their own.
pub fn acme_challenge(store: &Store, path: &str) -> Option<Response<Content>> {
    let token = path.strip_prefix("/.well-known/acme-challenge/")?;
    let labelled =
        Query::all(KindId::CONFIG_MAP).labelled(Selector::from_labels(&value!({ (CHALLENGES_LABEL): "true" })));
    store.list(&labelled).iter().find_map(|it| Some(page(StatusCode::OK, it["data"][token].as_str()?.into())))
}
