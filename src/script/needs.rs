//! What a script may do to which kinds, as `analysis` finds it. On a cluster that decides its rights, and which kinds
//! `prune` looks through.

#[cfg(test)]
mod tests;

use std::sync::Arc;

use crate::kinds::{Kind, Registry};
use crate::object::Diagnostic;

#[derive(Clone, PartialEq, Eq, Debug)]
pub enum Act {
    Read,
    Ensure,
    Create,
    /// With the subresource, or "".
    Patch(String),
    Delete,
    Evict,
    Bind,
    /// The rest are about the controller's own object.
    SetStatus,
    /// It names the object as another's owner.
    Own,
    /// It ensures a child that may be in another namespace.
    Reach,
    Prune,
}

#[derive(Clone, PartialEq, Debug)]
pub struct Need {
    pub act: Act,
    /// As the script spells it, and `None` if it is only known as the script runs.
    pub kind: Option<String>,
    /// Those that may be given with the kind.
    pub api_versions: Vec<String>,
    /// The call, without a message.
    pub place: Diagnostic,
}

impl Need {
    pub fn resolve(&self, kinds: &Registry) -> Option<Arc<Kind>> {
        let name = self.kind.as_deref()?;
        let exact = self.api_versions.iter().find_map(|version| kinds.find(version, name));
        // With one apiVersion given, a namesake in another group is not what is meant.
        exact.or_else(|| kinds.named(name).filter(|_| self.api_versions.len() != 1))
    }
}
