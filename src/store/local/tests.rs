use std::sync::Arc;

use crate::object::{KindId, Object, ObjectKey, Value};
use crate::store::client::{AdmissionHook, AdmissionRequest};
use crate::store::{DeleteOptions, Environment, Fault, Op, Outcome, Reason, Refusal, Ruling, Store, Write, Written};

/// Adds to each Pod the container that its `sidecar` annotation names. Refuses, or warns, as its `rule` label says.
struct Rules;

impl AdmissionHook for Rules {
    fn turn(&self, _: &Write) -> Option<parking_lot::ReentrantMutexGuard<'_, ()>> {
        None
    }

    fn mutate(&self, _: AdmissionRequest, new: &mut Object, _: &mut Ruling) -> Result<(), Refusal> {
        let Some(name) = new.annotation("sidecar").map(str::to_owned) else { return Ok(()) };
        if new["spec"]["containers"].item_with("name", &name).is_null() {
            new.child("spec").entry("containers").list_mut().push(value!({ "name": name, "image": "host" }));
            new.metadata_mut().set("uid", "forged");
        }
        Ok(())
    }

    fn validate(&self, request: AdmissionRequest, new: Option<&Object>, ruling: &mut Ruling) -> Result<(), Refusal> {
        let refuse = || Err(Refusal::new(Reason::Forbidden, format!("no, {}", request.write.writer)));
        match new.or(request.old).map_or("", |object| object.labels()["rule"].str()) {
            "deny" => refuse(),
            "keep" if new.is_none() && request.store.get(&request.write.key).is_some() => refuse(),
            "warn" => {
                let count = new.unwrap()["spec"]["containers"].items().len();
                ruling.warnings.push(Fault::new(&"count".into(), "", format!("{count} containers")));
                Ok(())
            }
            _ => Ok(()),
        }
    }
}

fn store() -> Store {
    let store = Store::in_memory(Environment::default());
    store.set_admission_hook(Arc::new(Rules));
    store
}

fn key() -> ObjectKey {
    ObjectKey::new(KindId::POD, "default", "a")
}

fn send(store: &Store, op: Op) -> Result<Written, Refusal> {
    store.write(Write::new(store.kind(KindId::POD).unwrap(), "default", "a", op, "ada"))
}

fn apply(store: &Store, rule: &str, sidecar: &str) -> Result<Written, Refusal> {
    let config = map! {
        "metadata": { "name": "a", "labels": { "rule": rule }, "annotations": { "sidecar": sidecar } },
        "spec": { "containers": [{ "name": "main", "image": "host" }] },
    };
    send(store, Op::Apply { config, force: false })
}

#[test]
fn what_the_hook_adds_gets_defaults_and_a_repeat_changes_nothing() {
    let store = store();
    let written = apply(&store, "warn", "proxy").unwrap();
    let added: &Value = written.object["spec"]["containers"].item_with("name", "proxy");
    assert_eq!(added["terminationMessagePolicy"], "File");
    assert_ne!(written.object.uid(), "forged");
    assert_eq!(Vec::from_iter(written.all_warnings()), ["rule count: 2 containers"]);
    assert_eq!(apply(&store, "warn", "proxy").unwrap().outcome, Outcome::Unchanged);
}

#[test]
fn what_the_hook_adds_is_validated() {
    let store = store();
    assert_eq!(apply(&store, "none", "Not A Name").unwrap_err().reason, Reason::Invalid);
    assert_eq!(store.get(&key()), None);
}

#[test]
fn the_hook_can_refuse_a_create_an_update_a_delete_and_an_eviction() {
    let store = store();
    assert_eq!(apply(&store, "deny", "proxy").unwrap_err().message, "no, ada");
    assert_eq!(store.get(&key()), None);

    let stored = apply(&store, "keep", "proxy").unwrap().object;
    assert_eq!(apply(&store, "deny", "proxy").unwrap_err().message, "no, ada");
    for op in [Op::Delete, Op::Evict] {
        assert_eq!(send(&store, op(DeleteOptions::default())).unwrap_err().message, "no, ada");
    }
    assert_eq!(store.get(&key()), Some(stored));
}
