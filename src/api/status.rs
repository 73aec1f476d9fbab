//! Outcomes as Kubernetes' Status objects. These are structs so that their fields keep Kubernetes' order, for some
//! clients compare the text.

use http::header::RETRY_AFTER;
use http::{HeaderValue, StatusCode};
use serde::Serialize;

use super::reply::{self, Reply};
use crate::handlers::HandlerError;
use crate::kinds::{Kind, Registry};
use crate::object::{FieldError, Map, Object, Problem};
use crate::store::{Reason, Refusal};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    kind: &'static str,
    api_version: &'static str,
    metadata: Map,
    status: &'static str,
    #[serde(skip_serializing_if = "String::is_empty")]
    message: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    reason: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    details: Option<Details>,
    #[serde(skip_serializing_if = "Option::is_none")]
    code: Option<u16>,
}

#[derive(Serialize, Default)]
#[serde(rename_all = "camelCase")]
struct Details {
    #[serde(skip_serializing_if = "String::is_empty")]
    name: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    group: String,
    /// The plural, except where an object is invalid.
    #[serde(skip_serializing_if = "String::is_empty")]
    kind: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    uid: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    causes: Vec<Cause>,
    #[serde(skip_serializing_if = "Option::is_none")]
    retry_after_seconds: Option<u8>,
}

#[derive(Serialize)]
struct Cause {
    reason: &'static str,
    message: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    field: String,
}

impl Status {
    pub fn success() -> Self {
        let (message, reason, metadata) = Default::default();
        Self {
            kind: "Status",
            api_version: "v1",
            metadata,
            status: "Success",
            message,
            reason,
            details: None,
            code: None,
        }
    }

    pub fn created() -> Self {
        Self { code: Some(201), ..Self::success() }
    }

    pub fn removed(kind: &Kind, object: &Object) -> Self {
        let (name, group, uid) = (object.name().into(), kind.group().into(), object.uid().into());
        let details = Details { name, group, kind: kind.plural.to_string(), uid, ..Details::default() };
        Self { details: Some(details), ..Self::success() }
    }

    /// Of a command that has failed.
    pub fn exited(code: i32) -> Self {
        let causes = vec![Cause { reason: "ExitCode", message: code.to_string(), field: String::new() }];
        Self {
            status: "Failure",
            message: format!("the command ended with exit code {code}"),
            reason: "NonZeroExitCode".into(),
            details: Some(Details { causes, ..Details::default() }),
            ..Self::success()
        }
    }

    pub fn refused(refusal: &Refusal) -> Self {
        let cause = |cause: &FieldError| Cause {
            reason: cause.problem.cause(),
            message: if cause.problem == Problem::Conflict { cause.detail.clone() } else { cause.message() },
            field: cause.field.to_string(),
        };
        // Go's clients recognise two cases by a cause, and not by the reason.
        let only_cause = |reason| vec![Cause { reason, message: refusal.message.clone(), field: String::new() }];
        let causes = match refusal.reason {
            Reason::Timeout => only_cause("ResourceVersionTooLarge"),
            Reason::TooManyRequests => only_cause("DisruptionBudget"),
            _ => refusal.causes.iter().map(cause).collect(),
        };
        let has_details = refusal.object.is_some()
            || !causes.is_empty()
            || matches!(refusal.reason, Reason::NotFound | Reason::MethodNotAllowed);
        let retry_after_seconds = (refusal.reason == Reason::Timeout).then_some(1);
        let mut details = Details { causes, retry_after_seconds, ..Details::default() };
        if let Some(key) = &refusal.object {
            (details.name, details.group) = (key.name.to_string(), key.kind.group().into());
            details.kind = key.kind.name().into();
        }
        Self {
            status: "Failure",
            message: refusal.message.clone(),
            reason: refusal.reason.name(),
            details: has_details.then_some(details),
            code: Some(refusal.reason.code()),
            ..Self::success()
        }
    }
}

pub fn failure(refusal: &Refusal, kinds: &Registry) -> Reply {
    let mut status = Status::refused(refusal);
    let kind = refusal.object.as_ref().and_then(|key| kinds.by_id(key.kind));
    if let Some((details, kind)) = status.details.as_mut().zip(kind).filter(|_| refusal.reason != Reason::Invalid) {
        details.kind = kind.plural.to_string();
    }
    let code = StatusCode::from_u16(refusal.reason.code()).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    let mut reply = reply::with_code(code, reply::json(&status));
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
