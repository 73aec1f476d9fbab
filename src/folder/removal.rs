//! Takes one object that has left the folder out of the store, or leaves it there and lets go of it.

use super::FILE_ANNOTATION;
use super::apply::{ApplyOrder, WRITER, apply_order};
use super::cascade;
use super::inventory::Record;
use super::report::Action;
use crate::object::{KindId, Object, ObjectKey, Value};
use crate::store::{DeleteOptions, Op, Propagation, Reason, Refusal, Store, Subresource, Write, Written};

/// With the value `never`, it keeps its object from being pruned.
pub const PRUNE_ANNOTATION: &str = "setpoint.local/prune";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Removal {
    Delete,
    /// It has `PRUNE_ANNOTATION`, or something in it has. It stays as it is.
    Keep,
    /// It is a Namespace that is built in. It loses the fields that its file set.
    Reset,
}

/// The object that a record stands for, unless it is gone or its name is another's now.
pub fn live_object(store: &Store, key: &ObjectKey, record: &Record) -> Option<Object> {
    let is_from_file = |live: &Object| live.annotation(FILE_ANNOTATION).is_some() && live.controller().is_none();
    store.get(key).filter(|live| record.uid == live.uid() || is_from_file(live))
}

/// Any value counts: one that was mistyped through the API must not cost the object.
fn is_protected(object: &Object) -> bool {
    object.annotation(PRUNE_ANNOTATION).is_some()
}

pub fn delete(store: &Store, key: &ObjectKey, live: &Object, dry_run: bool) -> Result<Written, Refusal> {
    // By default a Job would leave its Pods behind.
    let options = DeleteOptions {
        propagation: Some(Propagation::Background),
        uid: Some(live.uid().into()),
        ..DeleteOptions::default()
    };
    let write = Write::new(store.kind(key.kind)?, &key.namespace, &key.name, Op::Delete(options), WRITER);
    store.write(Write { dry_run, ..write })
}

impl Removal {
    /// As far as the object itself tells, without a look at what is in it.
    pub fn of_itself(store: &Store, key: &ObjectKey, live: &Object) -> Self {
        let is_forbidden = || {
            delete(store, key, live, true)
                .is_err_and(|refusal| refusal.reason == Reason::Forbidden && refusal.ruling.is_none())
        };
        if is_protected(live) {
            Self::Keep
        } else if key.kind == KindId::NAMESPACE && is_forbidden() {
            Self::Reset
        } else {
            Self::Delete
        }
    }

    pub fn of(store: &Store, key: &ObjectKey, live: &Object) -> Self {
        // A controller may have copied the annotation to what it makes.
        let holds_protected = || cascade::contents(store, key).any(|it| is_protected(&it) && it.controller().is_none());
        match Self::of_itself(store, key, live) {
            Self::Delete if apply_order(key.kind) == ApplyOrder::Container && holds_protected() => Self::Keep,
            removal => removal,
        }
    }

    /// `None` if the store won't have it, as when the object has just gone. An error is worth another try.
    pub fn carry_out(self, store: &Store, key: &ObjectKey, live: &Object) -> Result<Option<Action>, Refusal> {
        let outcome = match self {
            Self::Delete => delete(store, key, live, false).map(|_| Action::Deleted),
            Self::Keep => {
                let let_go = |it: &mut Object| it.set_at(&["metadata", "annotations", FILE_ANNOTATION], Value::Null);
                store.update(key, Subresource::None, WRITER, let_go).map(|_| Action::Kept)
            }
            Self::Reset => {
                let op = Op::Apply { config: map! { "metadata": { "name": &key.name } }, force: true };
                store.write(Write::new(store.kind(key.kind)?, "", &key.name, op, WRITER)).map(|_| Action::Kept)
            }
        };
        match outcome {
            Err(refusal) if refusal.reason.code() >= 500 || refusal.ruling.is_some() => Err(refusal),
            outcome => Ok(outcome.ok()),
        }
    }
}
