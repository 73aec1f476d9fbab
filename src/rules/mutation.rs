//! Runs each `mutate` in turn, and keeps what it does quiet: no loop, and no write that can never succeed.

use super::review::Review;
use super::{Rule, Rules};
use crate::kinds::Part;
use crate::object::{KindId, Map, Object, Problem, Value, patch};
use crate::script::{Operation, RuleFunction, changed_fields, limits};
use crate::store::{Amendment, Fault, Ruling};

impl Rules {
    pub(super) fn amend(&self, review: &Review, object: &mut Object, ruling: &mut Ruling) {
        let all = self.current();
        let mut rules = all.iter().filter(|rule| rule.script.mutate.is_some() && review.concerns(rule)).peekable();
        while rules.next_if(|rule| !review.selects(rule, object)).is_some() {}
        if rules.peek().is_some() {
            limits::with_large_stack(|| rules.for_each(|rule| self.amend_by(rule, review, object, ruling)));
        }
    }

    fn amend_by(&self, rule: &Rule, review: &Review, object: &mut Object, ruling: &mut Ruling) {
        if !review.selects(rule, object) {
            return;
        }
        let Some(amended) = self.mutated(rule, review, object, ruling) else { return };
        if !self.is_idempotent(rule, review, &amended, ruling) && has_had_its_turn(review, object, &amended) {
            return;
        }
        if changes_what_is_fixed(review, object, &amended) {
            return;
        }
        let (name, fields) = (&rule.script.name, changed_fields(object, &amended));
        if rule.controls().is_enforced {
            ruling.amendments.push(Amendment { rule: name.clone(), fields });
            *object = amended;
        } else {
            ruling.warnings.push(Fault::new(name, "", format!("it would amend {}", fields.join(", "))));
        }
    }

    /// What the rule makes of the object, if that differs from it and fits the kind's schema.
    fn mutated(&self, rule: &Rule, review: &Review, object: &Object, ruling: &mut Ruling) -> Option<Object> {
        let mut amended = self.call(rule, RuleFunction::Mutate, review, object, ruling)?;
        let identity = |it: &Object| {
            [&it["apiVersion"], &it["kind"], &it.metadata()["name"], &it.metadata()["namespace"]].map(Value::clone)
        };
        let misfit = match review.store.kinds().by_id(review.kind) {
            _ if identity(&amended) != identity(object) => {
                Some("`mutate` must return the whole object, with its kind, name and namespace as they were".to_owned())
            }
            Some(kind) => {
                let (Ok(errors) | Err(errors)) = kind.conform(&mut amended.0, Some(object));
                errors.first().map(|error| format!("what `mutate` returns is no {}: {error}", kind.name))
            }
            None => None,
        };
        let Some(misfit) = misfit else { return Some(amended).filter(|amended| amended != object) };
        let mistake = rule.script.unit.at_function("mutate", misfit);
        let faults = if rule.controls().is_enforced { &mut ruling.denials } else { &mut ruling.warnings };
        faults.push(Fault::of_failure(&rule.script.name, &mistake));
        self.note_mistake(rule, mistake);
        None
    }

    /// Shows the rule its own result, and reports it if that is changed again.
    fn is_idempotent(&self, rule: &Rule, review: &Review, amended: &Object, ruling: &mut Ruling) -> bool {
        // A workload's Pods were tried as its template, and a rule that sees only creates never meets its result.
        let was_tried =
            review.kind == KindId::POD && !review.is_template && review.old.is_none() && amended.controller().is_some();
        if was_tried || rule.controls().operations == [Operation::Create] {
            return true;
        }
        let Some(again) = self.mutated(rule, review, amended, &mut Ruling::default()) else { return true };
        let fields = changed_fields(amended, &again).join(", ");
        let message = format!("`mutate` is not idempotent: given its own result, it changes {fields} again");
        let mistake =
            rule.script.unit.at_function("mutate", message).hint("leave alone what is already as it should be");
        ruling.warnings.push(Fault::new(&rule.script.name, "", mistake.to_string()));
        self.note_mistake(rule, mistake);
        false
    }
}

/// Whether this is an update that leaves alone all that the rule would change, which is then the rule's own earlier work.
fn has_had_its_turn(review: &Review, object: &Object, amended: &Object) -> bool {
    fn agree(changes: &Map, a: &Value, b: &Value) -> bool {
        changes.iter().all(|(key, change)| match change.as_map() {
            Some(below) => agree(below, &a[key.as_str()], &b[key.as_str()]),
            None => a[key.as_str()] == b[key.as_str()],
        })
    }
    review
        .old
        .is_some_and(|old| agree(&patch::difference(object, amended), &object.clone().into(), &old.clone().into()))
}

/// Whether the amendment would make an update impossible, as a new container does for a Pod that is older than the rule.
fn changes_what_is_fixed(review: &Review, object: &Object, amended: &Object) -> bool {
    let Some((old, kind)) = review.old.zip(review.store.kinds().by_id(review.kind)) else { return false };
    let is_refused = |candidate: &Object| {
        let mut candidate = candidate.clone();
        kind.prepare(&mut candidate, Some(old), Part::Main, review.store.now());
        let errors = kind.validate(&candidate, Some(old), Part::Main);
        errors.iter().any(|error| matches!(error.problem, Problem::Immutable | Problem::Forbidden))
    };
    is_refused(amended) && !is_refused(object)
}
