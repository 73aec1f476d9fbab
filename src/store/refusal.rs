//! Why the store said no, in the terms of a Kubernetes Status.

use std::sync::Arc;

use super::ruling::Ruling;
use crate::object::patch::PatchError;
use crate::object::size::TooLarge;
use crate::object::{FieldError, ObjectKey};

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Reason {
    BadRequest,
    Unauthorized,
    Forbidden,
    NotFound,
    MethodNotAllowed,
    NotAcceptable,
    AlreadyExists,
    Conflict,
    Expired,
    RequestEntityTooLarge,
    UnsupportedMediaType,
    Invalid,
    TooManyRequests,
    InternalError,
    ServiceUnavailable,
    Timeout,
}

impl Reason {
    pub fn code(self) -> u16 {
        match self {
            Self::BadRequest => 400,
            Self::Unauthorized => 401,
            Self::Forbidden => 403,
            Self::NotFound => 404,
            Self::MethodNotAllowed => 405,
            Self::NotAcceptable => 406,
            Self::AlreadyExists | Self::Conflict => 409,
            Self::Expired => 410,
            Self::RequestEntityTooLarge => 413,
            Self::UnsupportedMediaType => 415,
            Self::Invalid => 422,
            Self::TooManyRequests => 429,
            Self::InternalError => 500,
            Self::ServiceUnavailable => 503,
            Self::Timeout => 504,
        }
    }

    /// As a Status spells it.
    pub fn name(self) -> String {
        format!("{self:?}")
    }
}

#[derive(Clone, PartialEq, Eq, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Refusal {
    pub reason: Reason,
    pub message: String,
    /// The object at fault, which for a missing Namespace is the Namespace.
    pub object: Option<ObjectKey>,
    pub causes: Vec<FieldError>,
    /// Set if it was a rule that refused.
    pub ruling: Option<Arc<Ruling>>,
}

impl Refusal {
    pub fn new(reason: Reason, message: impl Into<String>) -> Self {
        Self { reason, message: message.into(), object: None, causes: Vec::new(), ruling: None }
    }

    pub fn about(mut self, key: &ObjectKey) -> Self {
        self.object = Some(key.clone());
        self
    }

    pub fn because(mut self, causes: Vec<FieldError>) -> Self {
        self.causes = causes;
        self
    }

    /// `resource` is the plural with its group, such as `deployments.apps`.
    pub fn not_found(resource: &str, key: &ObjectKey) -> Self {
        Self::new(Reason::NotFound, format!("{resource} {:?} not found", key.name)).about(key)
    }

    pub fn forbidden(resource: &str, key: &ObjectKey, why: impl std::fmt::Display) -> Self {
        Self::new(Reason::Forbidden, format!("{resource} {:?} is forbidden: {why}", key.name)).about(key)
    }

    /// For a ruling that has denials.
    pub fn by_rules(resource: &str, key: &ObjectKey, ruling: Ruling) -> Self {
        let refusal = Self::forbidden(resource, key, summary(&ruling.denials));
        Self { ruling: Some(Arc::new(ruling)), ..refusal }
    }

    pub fn conflict(resource: &str, key: &ObjectKey, why: impl std::fmt::Display) -> Self {
        Self::new(Reason::Conflict, format!("can't write {resource} {:?}: {why}", key.name)).about(key)
    }

    pub fn invalid(key: &ObjectKey, causes: Vec<FieldError>) -> Self {
        let message = format!("{} {:?} is invalid: {}", key.kind.as_str(), key.name, summary(&causes));
        Self::new(Reason::Invalid, message).about(key).because(causes)
    }
}

pub(super) fn summary(causes: &[impl ToString]) -> String {
    const MOST_NAMED: usize = 20;
    let mut named: Vec<String> = causes.iter().take(MOST_NAMED).map(ToString::to_string).collect();
    if causes.len() > MOST_NAMED {
        named.push(format!("and {} more", causes.len() - MOST_NAMED));
    }
    named.join("; ")
}

impl From<PatchError> for Refusal {
    fn from(error: PatchError) -> Self {
        let reason = if matches!(error, PatchError::Failed(_)) { Reason::Invalid } else { Reason::BadRequest };
        Self::new(reason, error.to_string())
    }
}

impl From<TooLarge> for Refusal {
    fn from(error: TooLarge) -> Self {
        Self::new(Reason::RequestEntityTooLarge, error.to_string())
    }
}
