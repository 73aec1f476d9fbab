//! Which objects `status` speaks for.

use super::{Judge, Verdict};
use crate::object::{FILE_ANNOTATION, KindId, Object, ObjectKey};
use crate::store::Query;

/// Each object that `status` speaks for, healthy or not.
pub fn verdicts(judge: &Judge) -> impl Iterator<Item = (ObjectKey, Object, Verdict)> {
    let store = judge.store();
    let kinds = store.kinds_in_use().into_iter().filter(|kind| *kind != KindId::EVENT);
    let objects = kinds.flat_map(|kind| store.list(&Query::all(kind)).into_iter().map(move |object| (kind, object)));
    objects.filter(|(kind, object)| is_reported(judge, *kind, object)).map(|(kind, object)| {
        let key = object.key(kind);
        let verdict = judge.of(&key, &object);
        (key, object, verdict)
    })
}

/// A controller may copy its object's annotations to what it makes.
pub fn file_of(object: &Object) -> Option<&str> {
    object.annotation(FILE_ANNOTATION).filter(|_| object.controller().is_none())
}

/// Objects from files, those that are being deleted or that a controller fails on, and the workloads that no built-in owner
/// speaks for.
fn is_reported(judge: &Judge, kind: KindId, object: &Object) -> bool {
    let errors = judge.script_errors();
    match kind {
        _ if object.is_terminating() || !errors.is_empty() && errors.contains_key(&object.key(kind)) => true,
        KindId::DEPLOYMENT | KindId::STATEFUL_SET | KindId::DAEMON_SET | KindId::CRON_JOB => true,
        KindId::REPLICA_SET | KindId::JOB | KindId::POD => object.controller().is_none(),
        // A file can declare a Node, but only an agent can make it ready.
        KindId::NODE => false,
        _ if file_of(object).is_some() => true,
        _ => object.controller().is_none() && judge.store().kinds().by_id(kind).is_some_and(|kind| kind.is_custom),
    }
}
