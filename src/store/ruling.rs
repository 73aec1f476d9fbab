//! What rules had to say about a write. The store only carries this: the rules themselves are a higher layer's.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::query::Query;
use crate::object::{KindId, ObjectKey, Str};

/// One thing that a rule holds against an object.
#[derive(Clone, PartialEq, Eq, Debug, Serialize, Deserialize)]
pub struct Fault {
    /// A script's name, or a ValidatingAdmissionPolicy's. Empty if it is the kind's own validation that objects.
    pub rule: Str,
    /// The binding through which a policy applied.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub binding: Option<Str>,
    /// The field at fault. Empty for the whole object.
    pub path: String,
    pub message: String,
    /// Whether the rule itself has failed. No update is forgiven such a fault.
    #[serde(skip)]
    pub is_rules_own: bool,
}

impl Fault {
    pub fn new(rule: &Str, path: impl Into<String>, message: impl Into<String>) -> Self {
        Self { rule: rule.clone(), binding: None, path: path.into(), message: message.into(), is_rules_own: false }
    }

    pub fn of_failure(rule: &Str, error: impl fmt::Display) -> Self {
        Self { is_rules_own: true, ..Self::new(rule, "", format!("it failed at {error}")) }
    }

    /// Who objects, such as `rule require-team`.
    pub fn author(&self) -> String {
        match &self.binding {
            Some(binding) => format!("ValidatingAdmissionPolicy '{}' with binding '{binding}'", self.rule),
            None if self.rule.is_empty() => "validation".into(),
            None => format!("rule {}", self.rule),
        }
    }

    /// The path and the message.
    pub fn detail(&self) -> String {
        if self.path.is_empty() { self.message.clone() } else { format!("{}: {}", self.path, self.message) }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}: {}", self.author(), self.detail())
    }
}

/// What one rule changed in an object on its way in. It names fields and never holds their values.
#[derive(Clone, PartialEq, Eq, Debug)]
pub struct Amendment {
    pub rule: Str,
    /// The first few.
    pub fields: Box<[Str]>,
}

impl fmt::Display for Amendment {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "rule {} amended {}", self.rule, self.fields.join(", "))
    }
}

#[derive(Clone, Default, PartialEq, Eq, Debug)]
pub struct Ruling {
    /// If there are any, the write is refused.
    pub denials: Vec<Fault>,
    pub warnings: Vec<Fault>,
    pub amendments: Vec<Amendment>,
    /// What the rules looked at. A refused write is worth another try when one of these changes.
    pub reads: Vec<Query>,
}

/// A write by which a controller's last pass failed, and that no retry will get through.
#[derive(Clone, PartialEq, Eq, Debug)]
pub struct RefusedWrite {
    /// The object that the pass was for.
    pub subject: ObjectKey,
    /// Of the object that it tried to write.
    pub kind: KindId,
    pub faults: Vec<Fault>,
}
