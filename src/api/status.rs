//! Outcomes as Kubernetes' Status objects.

use http::header::RETRY_AFTER;
use http::{HeaderValue, StatusCode};

use super::reply::{self, Reply};
use crate::handlers::HandlerError;
use crate::object::{FieldError, Map, Problem};
use crate::store::{Reason, Refusal};

pub fn success() -> Map {
    map! { "apiVersion": "v1", "kind": "Status", "metadata": {}, "status": "Success" }
}

pub fn describe(refusal: &Refusal) -> Map {
    let mut status = success();
    status.set("status", "Failure");
    status.set("code", i64::from(refusal.reason.code()));
    status.set("reason", refusal.reason.name());
    status.set("message", refusal.message.as_str());
    if let Some(key) = &refusal.object {
        let details = status.child("details");
        details.set("name", &key.name);
        details.set("kind", key.kind.name());
        details.set_or_remove("group", Some(key.kind.group()).filter(|group| !group.is_empty()));
    }
    for cause in &refusal.causes {
        let message = if cause.problem == Problem::Conflict { cause.detail.clone() } else { cause.message() };
        let cause = value!({ "reason": cause.problem.cause(), "message": message, "field": cause.field.as_str() });
        status.child("details").entry("causes").list_mut().push(cause);
    }
    // Go's clients recognise these two cases by a cause, and not by the reason.
    let known_cause = match refusal.reason {
        Reason::Timeout => Some("ResourceVersionTooLarge"),
        Reason::TooManyRequests => Some("DisruptionBudget"),
        _ => None,
    };
    if let Some(reason) = known_cause {
        status.child("details").set("causes", value!([{ "reason": reason, "message": refusal.message.as_str() }]));
    }
    status
}

pub fn failure(refusal: &Refusal) -> Reply {
    let code = StatusCode::from_u16(refusal.reason.code()).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    let mut reply = reply::with_code(code, reply::json(&describe(refusal)));
    if refusal.reason == Reason::Timeout {
        reply.headers_mut().insert(RETRY_AFTER, HeaderValue::from_static("1"));
    }
    reply
}

/// A refusal of one of the request's options.
pub fn invalid_option(name: &str, detail: &str) -> Refusal {
    let cause = FieldError::new(name, Problem::Invalid, detail);
    Refusal::new(Reason::Invalid, format!("the request's options are invalid: {cause}")).because(vec![cause])
}

pub fn of_access(error: HandlerError) -> Refusal {
    let reason = match error {
        HandlerError::Refused(_) => Reason::BadRequest,
        HandlerError::NotFound(_) => Reason::NotFound,
        HandlerError::Io(_) => Reason::InternalError,
    };
    Refusal::new(reason, error.to_string())
}
