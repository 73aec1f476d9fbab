//! Finds the stored objects that break a rule.

use serde::{Deserialize, Serialize};

use super::Rules;
use super::review::{Review, is_built_in};
use super::templates::TEMPLATES;
use crate::object::{KindId, Object};
use crate::script::Operation;
use crate::store::{Fault, Query, Refusal, Ruling, Store};

/// What a rule's `request.writer` is in an audit.
const WRITER: &str = "audit";

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Violation {
    pub kind: String,
    pub namespace: String,
    pub name: String,
    /// Whether a new object with this fault would be refused, and not only warned of.
    pub is_enforced: bool,
    #[serde(flatten)]
    pub fault: Fault,
}

impl Violation {
    /// How many objects these are about. They are in the order that `audit` gives.
    pub fn count_objects(all: &[Self]) -> usize {
        all.chunk_by(|a, b| (&a.kind, &a.namespace, &a.name) == (&b.kind, &b.namespace, &b.name)).count()
    }
}

impl Rules {
    /// Judges each object as if it were being created now.
    pub fn audit(&self, store: &Store) -> Result<Vec<Violation>, Refusal> {
        let (scripts, mut violations) = (self.current(), Vec::new());
        let is_covered =
            |kind: KindId| scripts.iter().any(|rule| rule.script.validate.is_some() && rule.controls().covers(kind));
        let holds_covered =
            |kind: KindId| TEMPLATES.iter().any(|it| it.holder == kind.as_str() && is_covered(it.makes));
        let policies = self.policies.as_ref().filter(|policies| policies.are_bound(store));
        let kinds = store.kinds().stored().into_iter().filter(|kind| !kind.is_computed);
        for kind in kinds.filter(|kind| is_covered(kind.id) || holds_covered(kind.id) || policies.is_some()) {
            let is_users = |it: &Object| it.annotation("setpoint.local/file").is_some() || !is_built_in(kind.id, it);
            for object in
                store.fetch_all(&Query::all(kind.id))?.into_iter().filter(|it| is_users(it) && !it.is_terminating())
            {
                let (operation, mut ruling) = (Operation::Create, Ruling::default());
                let review = Review { store, kind: kind.id, operation, old: None, writer: WRITER, is_template: false };
                self.judge(&review, &object, &mut ruling);
                policies.iter().for_each(|policies| policies.audit(store, &kind, &object, &mut ruling));
                let faults = [(true, ruling.denials), (false, ruling.warnings)].into_iter();
                let faults =
                    faults.flat_map(|(is_enforced, faults)| faults.into_iter().map(move |fault| (is_enforced, fault)));
                violations.extend(faults.map(|(is_enforced, fault)| Violation {
                    kind: kind.name.to_string(),
                    namespace: object.namespace().into(),
                    name: object.name().into(),
                    is_enforced,
                    fault,
                }));
            }
        }
        violations.sort_by(|a, b| (&a.namespace, &a.kind, &a.name).cmp(&(&b.namespace, &b.kind, &b.name)));
        Ok(violations)
    }
}
