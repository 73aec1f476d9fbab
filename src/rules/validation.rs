//! Runs each `validate`, on an object and on what its template would make, and forgives an update its old faults.

use super::review::Review;
use super::templates::Template;
use super::{Rule, Rules};
use crate::object::Object;
use crate::script::{Operation, RuleFunction, limits};
use crate::store::{Fault, Ruling};

impl Rules {
    /// For a delete, `object` is the one that is to go.
    pub(super) fn judge(&self, review: &Review, object: &Object, ruling: &mut Ruling) {
        let mut found = self.faults(review, object);
        if review.operation == Operation::Update
            && !(found.denials.is_empty() && found.warnings.is_empty())
            && let Some(old) = review.old
        {
            // It is judged as it was made, so that a rule about changes, or about who writes, finds nothing old in it.
            let writer = old.metadata()["managedFields"][0]["manager"].str();
            let before = self.faults(&Review { operation: Operation::Create, old: None, writer, ..*review }, old);
            forgive(&mut found.denials, before.denials);
            forgive(&mut found.warnings, before.warnings);
        }
        ruling.denials.append(&mut found.denials);
        ruling.warnings.append(&mut found.warnings);
        ruling.reads.append(&mut found.reads);
    }

    fn faults(&self, review: &Review, object: &Object) -> Ruling {
        let (all, mut found) = (self.current(), Ruling::default());
        let applies =
            |rule: &&Rule| rule.script.validate.is_some() && review.concerns(rule) && review.selects(rule, object);
        let mut rules = all.iter().filter(applies).peekable();
        if rules.peek().is_some() {
            let validate = |rule| drop(self.call(rule, RuleFunction::Validate, review, object, &mut found));
            limits::with_large_stack(|| rules.for_each(validate));
        }
        if matches!(review.operation, Operation::Create | Operation::Update) && !review.is_template {
            Template::all_in(review.kind, object)
                .for_each(|template| self.try_template(template, review, object, &mut found));
        }
        found
    }

    /// Takes what the template would make through the rules for its kind, and puts each fault down to the template.
    fn try_template(&self, template: &Template, owner: &Review, object: &Object, ruling: &mut Ruling) {
        let review =
            Review { kind: template.makes, operation: Operation::Create, old: None, is_template: true, ..*owner };
        let is_on =
            |rule: &Rule| review.concerns(rule) && super::review::is_on_in(rule, owner.store, object.namespace(), None);
        if !self.current().iter().any(is_on) {
            return;
        }
        let Some(mut made) = template.make(owner.store, object) else { return };
        let mut found = Ruling::default();
        self.amend(&review, &mut made, &mut found);
        if !found.amendments.is_empty() {
            template.fill_defaults(owner.store, &mut made);
        }
        self.judge(&review, &made, &mut found);
        for (faults, all) in [(found.denials, &mut ruling.denials), (found.warnings, &mut ruling.warnings)] {
            for fault in faults {
                let path = if fault.path.is_empty() {
                    template.path.into()
                } else {
                    format!("{}.{}", template.path, fault.path)
                };
                // A rule for both Jobs and Pods meets a CronJob's containers twice.
                let fault = Fault { path, ..fault };
                all.extend((!all.contains(&fault)).then_some(fault));
            }
        }
        ruling.reads.append(&mut found.reads);
    }
}

/// Takes out one fault for each that the object had before. A fault stays the same as it moves within a list.
fn forgive(faults: &mut Vec<Fault>, mut old: Vec<Fault>) {
    let is_same = |a: &Fault, b: &Fault| {
        (&a.rule, &a.message) == (&b.rule, &b.message) && without_places(&a.path) == without_places(&b.path)
    };
    faults.retain(|fault| {
        let found = old.iter().position(|old| is_same(old, fault)).filter(|_| !fault.is_rules_own);
        found.map(|at| old.swap_remove(at)).is_none()
    });
}

/// The steps of a path, but for its positions in lists.
fn without_places(path: &str) -> Vec<&str> {
    let is_position = |step: &str| step.strip_suffix(']').is_some_and(|inside| inside.parse::<usize>().is_ok());
    path.split(['.', '[']).filter(|step| !is_position(step)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_old_fault_is_forgiven_at_another_position_but_not_under_another_key() {
        let fault = |path| Fault::new(&"rule".into(), path, "bad");
        let mut faults = vec![fault("items[1].image"), fault("data.a2"), Fault::of_failure(&"rule".into(), "bad")];
        forgive(
            &mut faults,
            vec![fault("items[10].image"), fault("data.a1"), Fault::of_failure(&"rule".into(), "bad")],
        );
        assert_eq!(Vec::from_iter(faults.iter().map(|fault| fault.path.as_str())), ["data.a2", ""]);
    }
}
