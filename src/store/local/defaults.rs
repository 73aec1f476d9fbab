//! Gives stored objects their kind's new defaults when a script or the folder changes its definition, as a fresh start
//! would. A definition that a client changes leaves them as they are, as on Kubernetes.

use crate::kinds::Kind;
use crate::object::ownership::Ownership;
use crate::object::{KindId, Map, Object, ObjectKey, Value};
use crate::store::client::Store;
use crate::store::query::Query;
use crate::store::refusal::Reason;
use crate::store::write::{Op, Purpose, Write};

/// By definition, the `spec` whose defaults its objects may still have. It is kept in case of a crash.
const FORMER: &str = "definitions/former";

/// Called before a write. Returns whether `follow` is to be called after it.
pub fn prepare(store: &Store, write: &Write) -> bool {
    let Op::Apply { config, .. } = &write.op else { return false };
    if write.key.kind != KindId::CUSTOM_RESOURCE_DEFINITION || write.from_client || write.dry_run {
        return false;
    }
    let changing = store.get(&write.key).filter(|held| held["spec"]["versions"] != config["spec"]["versions"]);
    if let Some(held) = changing.filter(|_| store.note(FORMER, &write.key.name).is_none()) {
        store.set_note(FORMER, &write.key.name, Some(held["spec"].clone()));
    }
    true
}

pub fn follow(store: &Store, definition: &ObjectKey) {
    let Some(spec) = store.note(FORMER, &definition.name) else { return };
    let is_changed = store.get(definition).is_some_and(|held| held["spec"] != spec);
    if let Some(former) = Kind::defined_by(&Object(map! { "spec": spec })).filter(|_| is_changed) {
        for object in store.list(&Query::all(former.id)) {
            // An object that a rule holds back keeps what it has.
            while renew(store, &former, &object.key(former.id)) == Some(Reason::Conflict) {}
        }
    }
    store.set_note(FORMER, &definition.name, None);
}

/// Returns why the write was refused, if it was.
fn renew(store: &Store, former: &Kind, key: &ObjectKey) -> Option<Reason> {
    let (kind, object) = store.kinds().by_id(key.kind).zip(store.get(key))?;
    let ownership = Some(Ownership::of(&object)).filter(|ownership| !ownership.0.is_empty())?;
    let given = Object(ownership.owned_part(&object, Some(former.shape())));
    let [before, after] = [former, &kind].map(|kind| Value::from(kind.to_stored(kind.present(given.clone()))));
    let mut renewed = moved(&object.clone().into(), &before, &after).as_map()?.clone();
    renewed.set("apiVersion", &object["apiVersion"]);
    if renewed == object.0 {
        return None;
    }
    renewed.set("apiVersion", &kind.api_version);
    let write = Write::new(kind, &key.namespace, &key.name, Op::Replace(renewed), "defaults");
    store.write(Write { purpose: Purpose::Defaults, ..write }).err().map(|refusal| refusal.reason)
}

/// `value` with what `after` has, wherever it has what `before` does.
fn moved(value: &Value, before: &Value, after: &Value) -> Value {
    match (value, after) {
        _ if before == after => value.clone(),
        _ if value == before => after.clone(),
        (Value::Map(fields), Value::Map(more)) => {
            let each = |key: &str| moved(&value[key], &before[key], &after[key]);
            let all = fields.keys().chain(more.keys().filter(|key| !fields.contains(key))).map(|key| (key, each(key)));
            all.filter(|(key, new)| !new.is_null() || fields.get(key) == Some(new)).collect::<Map>().into()
        }
        _ => value.clone(),
    }
}
