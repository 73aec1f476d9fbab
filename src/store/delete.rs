//! Deletion: an object is marked as terminating, and goes once its grace period and its finalizers have.

use jiff::SignedDuration;

use super::admission::Request;
use super::{DeleteOptions, Outcome, Propagation, Refusal, Store, Write, Written};
use crate::object::{Object, Value, size, time};

const ORPHAN: &str = "orphan";
const FOREGROUND: &str = "foregroundDeletion";

impl Store {
    pub(super) fn try_delete(&self, write: &Write, options: &DeleteOptions) -> Result<Option<Written>, Refusal> {
        let old = self.get(&write.key).ok_or_else(|| write.not_found())?;
        write.expect(&old, options.uid.as_deref(), options.version.as_deref())?;
        self.0.admission.check_delete(write, &old)?;

        let mut new = old.clone();
        set_propagation(&mut new, options.propagation, write.kind.orphans_by_default() && !old.is_terminating());
        self.start_grace(write, &mut new, options.grace_seconds);
        if !old.is_terminating() {
            if old.generation() > 0 {
                new.metadata_mut().set("generation", old.generation() + 1);
            }
            write.kind.start_deleting(&mut new);
        }
        if new == old {
            return Ok(Some(Written {
                object: write.kind.present(old),
                outcome: Outcome::Unchanged,
                warnings: vec![],
            }));
        }
        let bytes = size::measure(&old).unwrap_or(size::LARGEST);
        Ok(self.finish(write, Some(&old), new, bytes, Vec::new()))
    }

    pub(super) fn try_evict(&self, write: &Write, options: &DeleteOptions) -> Result<Option<Written>, Refusal> {
        let pod = self.get(&write.key).ok_or_else(|| write.not_found())?;
        write.expect(&pod, options.uid.as_deref(), options.version.as_deref())?;
        let mut request = Request { store: self, write, old: Some(&pod), locks: Vec::new() };
        self.0.admission.evict(&mut request, &pod)?;
        // The budget has been charged, so from here on only the delete is tried again.
        let options = DeleteOptions { uid: Some(pod.uid().into()), version: None, ..options.clone() };
        loop {
            if let Some(written) = self.try_delete(write, &options)? {
                return Ok(Some(written));
            }
        }
    }

    /// A later delete can shorten the grace period, but not lengthen it.
    fn start_grace(&self, write: &Write, object: &mut Object, requested: Option<i64>) {
        const LONGEST: i64 = 100 * 365 * 86_400;
        let grace = write.kind.grace_period(object, requested).clamp(0, LONGEST);
        let started = match time::parse(&object.metadata()["deletionTimestamp"]) {
            None => self.now(),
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
