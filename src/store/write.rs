//! What a write is, and what comes of one.

use std::sync::Arc;

use super::refusal::Refusal;
use super::ruling::{Fault, Ruling};
use crate::kinds::{Kind, Part};
use crate::object::patch::Patch;
use crate::object::{Map, Object, ObjectKey, Str, Uid, Value};

/// The field manager of all that the manifests folder sets.
pub const FOLDER_WRITER: &str = "setpoint-folder";

#[derive(Clone)]
pub struct Write {
    /// The version in which bodies come and the result goes.
    pub kind: Arc<Kind>,
    /// A create may leave the name empty, for the body's `name` or `generateName`.
    pub key: ObjectKey,
    pub subresource: Subresource,
    pub op: Op,
    /// The field manager.
    pub writer: Str,
    /// Clients' writes always record who owns which field. Setpoint's own do so only where there is a record already
    /// or they apply, and never for status, which spares each Pod a record larger than itself.
    pub from_client: bool,
    /// The client, as a Kubernetes `UserInfo`. Null for Setpoint's own writes.
    pub user: Value,
    pub purpose: Purpose,
    pub dry_run: bool,
    pub unknown_fields: UnknownFields,
    /// How many scripts' writes in a row led to this one, itself included. It grows without end in a loop.
    pub depth: u32,
}

/// Why an object is written. Only a local store tells these apart.
#[derive(Clone, Copy, Default, PartialEq, Eq, Debug)]
pub enum Purpose {
    /// The writer wants it so.
    #[default]
    Intent,
    /// To bring it to its kind's present shape and version. Its fields keep their owners, under their new names too.
    Migration,
    /// To give it its kind's present defaults, which nobody owns.
    Defaults,
}

#[derive(Clone, Debug)]
pub enum Op {
    Create(Map),
    /// Holds only for the body's resourceVersion and uid, where it has them.
    Replace(Map),
    /// A resourceVersion or uid in the patch is a precondition too.
    Patch(Patch),
    /// Server-side apply: creates or updates.
    Apply {
        config: Map,
        force: bool,
    },
    Delete(DeleteOptions),
    /// Gives a Pod its Node, and adds the annotations.
    Bind {
        node: Str,
        uid: Option<Uid>,
        annotations: Option<Map>,
    },
    /// Deletes a Pod if its disruption budget allows.
    Evict(DeleteOptions),
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Debug)]
pub enum Subresource {
    #[default]
    None,
    Status,
    /// Bodies and the result are autoscaling/v1 Scales.
    Scale,
    Finalize,
    EphemeralContainers,
    Resize,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Debug)]
pub enum UnknownFields {
    #[default]
    Refuse,
    Warn,
    Ignore,
}

#[derive(Clone, Default, Debug)]
pub struct DeleteOptions {
    pub grace_seconds: Option<i64>,
    pub propagation: Option<Propagation>,
    pub uid: Option<Uid>,
    pub version: Option<Str>,
}

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Propagation {
    Background,
    Foreground,
    Orphan,
}

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Outcome {
    Created,
    /// Also a delete that only marked the object as terminating.
    Updated,
    Unchanged,
    Removed,
}

#[derive(Clone, Debug)]
pub struct Written {
    /// As stored, or as it last was.
    pub object: Object,
    pub outcome: Outcome,
    pub warnings: Vec<String>,
    pub ruling: Ruling,
}

impl Written {
    pub fn new(object: Object, outcome: Outcome, warnings: Vec<String>) -> Self {
        Self { object, outcome, warnings, ruling: Ruling::default() }
    }

    /// Those of the kind, and those of the rules.
    pub fn all_warnings(&self) -> impl Iterator<Item = String> {
        self.warnings.iter().cloned().chain(self.ruling.warnings.iter().map(Fault::to_string))
    }
}

impl Subresource {
    /// Its name in a URL.
    pub fn name(self) -> &'static str {
        match self {
            Self::None => "",
            Self::Status => "status",
            Self::Scale => "scale",
            Self::Finalize => "finalize",
            Self::EphemeralContainers => "ephemeralcontainers",
            Self::Resize => "resize",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        [Self::None, Self::Status, Self::Scale, Self::Finalize, Self::EphemeralContainers, Self::Resize]
            .into_iter()
            .find(|subresource| subresource.name() == name)
    }

    pub(super) fn part(self) -> Part {
        match self {
            Self::None | Self::Scale => Part::Main,
            Self::Status => Part::Status,
            Self::Finalize => Part::Finalize,
            Self::EphemeralContainers => Part::EphemeralContainers,
            Self::Resize => Part::Resize,
        }
    }
}

impl Propagation {
    pub fn named(name: &str) -> Option<Self> {
        [Self::Background, Self::Foreground, Self::Orphan].into_iter().find(|policy| format!("{policy:?}") == name)
    }
}

impl Write {
    pub fn new(
        kind: Arc<Kind>,
        namespace: impl Into<Str>,
        name: impl Into<Str>,
        op: Op,
        writer: impl Into<Str>,
    ) -> Self {
        let namespace = if kind.namespaced { namespace.into() } else { Str::default() };
        Self {
            key: ObjectKey::new(kind.id, namespace, name),
            kind,
            subresource: Subresource::None,
            op,
            writer: writer.into(),
            from_client: false,
            user: Value::Null,
            purpose: Purpose::Intent,
            dry_run: false,
            unknown_fields: UnknownFields::Refuse,
            depth: 0,
        }
    }

    pub fn to(self, subresource: Subresource) -> Self {
        Self { subresource, ..self }
    }

    /// The plural with its group, as messages name it.
    pub fn resource(&self) -> String {
        match self.kind.api_version.split_once('/') {
            Some((group, _)) => format!("{}.{group}", self.kind.plural),
            None => self.kind.plural.to_string(),
        }
    }

    pub(super) fn not_found(&self) -> Refusal {
        Refusal::not_found(&self.resource(), &self.key)
    }

    /// Checks the uid and resourceVersion that the writer expects, where it names them.
    pub(super) fn expect(&self, held: &Object, uid: Option<&str>, version: Option<&str>) -> Result<(), Refusal> {
        let differs = |expected: Option<&str>, field: &str| {
            expected.is_some_and(|it| !it.is_empty() && held.metadata()[field] != it)
        };
        let why = if differs(uid, "uid") {
            "it has been deleted and made again, so its uid differs"
        } else if differs(version, "resourceVersion") {
            "the object has been modified; read it again and repeat the change"
        } else {
            return Ok(());
        };
        Err(Refusal::conflict(&self.resource(), &self.key, why))
    }
}
