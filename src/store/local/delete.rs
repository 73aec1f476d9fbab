//! Deletion: an object is marked as terminating, and goes once its grace period and its finalizers have.

use jiff::SignedDuration;

use super::Attempt;
use crate::object::{Object, Value, size, time};
use crate::store::admission::Request;
use crate::store::refusal::Refusal;
use crate::store::ruling::Ruling;
use crate::store::write::{DeleteOptions, Outcome, Propagation, Written};

const ORPHAN: &str = "orphan";
const FOREGROUND: &str = "foregroundDeletion";

impl Attempt<'_> {
    pub(super) fn delete(&self, options: &DeleteOptions) -> Result<Option<Written>, Refusal> {
        let old = self.target(options)?;
        self.admission.check_delete(self.write, &old)?;
        let mut ruling = Ruling::default();
        self.validate_by_hook(Some(&old), None, &mut ruling)?;
        Ok(self.terminate(old, options, ruling))
    }

    pub(super) fn evict(&self, options: &DeleteOptions) -> Result<Option<Written>, Refusal> {
        let Self { store, write, admission } = *self;
        let pod = self.target(options)?;
        let mut ruling = Ruling::default();
        self.validate_by_hook(Some(&pod), None, &mut ruling)?;
        let mut request = Request { store, write, old: Some(&pod), locks: Vec::new() };
        admission.evict(&mut request, &pod)?;
        // The budget has been charged, so from here on only the delete is tried again.
        let options = DeleteOptions { uid: Some(pod.uid().into()), version: None, ..options.clone() };
        loop {
            if let Some(written) = self.terminate(self.target(&options)?, &options, ruling.clone()) {
                return Ok(Some(written));
            }
        }
    }

    /// The object to delete, if it meets the preconditions.
    fn target(&self, options: &DeleteOptions) -> Result<Object, Refusal> {
        let held = self.store.get(&self.write.key).ok_or_else(|| self.write.not_found())?;
        self.write.expect(&held, options.uid.as_deref(), options.version.as_deref())?;
        Ok(held)
    }

    fn terminate(&self, old: Object, options: &DeleteOptions, ruling: Ruling) -> Option<Written> {
        let write = self.write;
        let mut new = old.clone();
        set_propagation(&mut new, options.propagation, write.kind.orphans_by_default() && !old.is_terminating());
        self.start_grace(&mut new, options.grace_seconds);
        if !old.is_terminating() {
            if old.generation() > 0 {
                new.metadata_mut().set("generation", old.generation() + 1);
            }
            write.kind.start_deleting(&mut new);
        }
        if new == old {
            return Some(Written::new(write.kind.present(old), Outcome::Unchanged, Vec::new()));
        }
        let bytes = size::measure(&old).unwrap_or(size::LARGEST);
        self.finish(Some(&old), new, bytes, ruling)
    }

    /// A later delete can shorten the grace period, but not lengthen it.
    fn start_grace(&self, object: &mut Object, requested: Option<i64>) {
        const LONGEST: i64 = 100 * 365 * 86_400;
        let grace = self.write.kind.grace_period(object, requested).clamp(0, LONGEST);
        let started = match time::parse(&object.metadata()["deletionTimestamp"]) {
            None => self.store.now(),
            Some(deadline) => match object.metadata()["deletionGracePeriodSeconds"].int() {
                granted if grace < granted => deadline - SignedDuration::from_secs(granted),
                _ => return,
            },
        };
        let metadata = object.metadata_mut();
        metadata.set("deletionTimestamp", time::format(started + SignedDuration::from_secs(grace)));
        metadata.set("deletionGracePeriodSeconds", grace);
    }
}

/// The garbage collector reads the policy from these two finalizers.
fn set_propagation(object: &mut Object, requested: Option<Propagation>, orphans_by_default: bool) {
    let wanted = match requested {
        Some(Propagation::Background) => None,
        Some(Propagation::Foreground) => Some(FOREGROUND),
        Some(Propagation::Orphan) => Some(ORPHAN),
        None if orphans_by_default && !object.has_finalizer(FOREGROUND) => Some(ORPHAN),
        None => return,
    };
    let is_kept = |name: &&Value| !matches!(name.str(), ORPHAN | FOREGROUND) || name.as_str() == wanted;
    let mut finalizers: Vec<Value> = object.finalizers().iter().filter(is_kept).cloned().collect();
    finalizers.extend(wanted.filter(|name| !object.has_finalizer(name)).map(Value::from));
    if finalizers != object.finalizers() {
        object.metadata_mut().set_or_remove("finalizers", Some(finalizers).filter(|names| !names.is_empty()));
    }
}
