//! What is wrong with one field of an object.

use std::fmt;

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Problem {
    Required,
    Invalid,
    /// An invalid change: the field can't be changed once it is set.
    Immutable,
    Forbidden,
    Duplicate,
    NotSupported,
    NotFound,
    TooLong,
    TooMany,
    WrongType,
    Unknown,
    /// Another field manager owns it.
    Conflict,
    NamespaceTerminating,
    DisruptionBudget,
}

impl Problem {
    /// The `reason` of a cause in a Status.
    pub fn cause(self) -> &'static str {
        self.words().0
    }

    fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::Required => ("FieldValueRequired", "Required value"),
            Self::Invalid | Self::Immutable => ("FieldValueInvalid", "Invalid value"),
            Self::Forbidden => ("FieldValueForbidden", "Forbidden"),
            Self::Duplicate => ("FieldValueDuplicate", "Duplicate value"),
            Self::NotSupported => ("FieldValueNotSupported", "Unsupported value"),
            Self::NotFound => ("FieldValueNotFound", "Not found"),
            Self::TooLong => ("FieldValueTooLong", "Too long"),
            Self::TooMany => ("FieldValueTooMany", "Too many"),
            Self::WrongType => ("FieldValueTypeInvalid", "Wrong type"),
            Self::Unknown => ("FieldValueInvalid", "Unknown field"),
            Self::Conflict => ("FieldManagerConflict", "Conflict"),
            Self::NamespaceTerminating => ("NamespaceTerminating", "Forbidden"),
            Self::DisruptionBudget => ("DisruptionBudget", "Not now"),
        }
    }
}

#[derive(Clone, PartialEq, Eq, Debug)]
pub struct FieldError {
    /// Such as `spec.containers[0].name` or `metadata.labels[app]`.
    pub field: String,
    pub problem: Problem,
    /// What is wrong and what would be right. Never a Secret's value.
    pub detail: String,
}

impl FieldError {
    pub fn new(field: impl fmt::Display, problem: Problem, detail: impl Into<String>) -> Self {
        Self { field: field.to_string(), problem, detail: detail.into() }
    }

    /// The error without its field.
    pub fn message(&self) -> String {
        let (_, label) = self.problem.words();
        if self.detail.is_empty() { label.into() } else { format!("{label}: {}", self.detail) }
    }
}

impl fmt::Display for FieldError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}: {}", self.field, self.message())
    }
}
