//! The store against a map that anyone can see is right: random writes, queries, watches and restarts.

use std::collections::BTreeMap;

use fastrand::Rng;
use futures_util::FutureExt;

use super::{DeleteOptions, Environment, Op, Query, Reason, Store, Watch, Write};
use crate::object::patch::Patch;
use crate::object::seeds::{for_seeds, pick};
use crate::object::{KindId, Map, Object};

#[derive(Clone, PartialEq, Debug)]
struct Entry {
    colour: String,
    is_held: bool,
    is_terminating: bool,
}

type Model = BTreeMap<String, Entry>;

fn entry(object: &Object) -> (String, Entry) {
    let (colour, is_held) = (object.labels()["colour"].str().into(), !object.finalizers().is_empty());
    (object.name().into(), Entry { colour, is_held, is_terminating: object.is_terminating() })
}

fn query(selector: &str) -> Query {
    Query::all(KindId::CONFIG_MAP).in_namespace("default").labelled(selector.parse().unwrap())
}

fn listed(store: &Store, selector: &str) -> Model {
    store.list(&query(selector)).iter().map(entry).collect()
}

fn with_colour(model: &Model, colour: &str) -> Model {
    model
        .iter()
        .filter(|(_, entry)| entry.colour == colour)
        .map(|(name, entry)| (name.clone(), entry.clone()))
        .collect()
}

/// Makes a random write to both, and checks the store's answer.
fn step(random: &mut Rng, store: &Store, model: &mut Model) {
    let (name, colour) = (pick(random, &["a", "b", "c", "d"]), pick(random, &["red", "green", "blue"]));
    let (old, is_held) = (model.get(name).cloned(), random.u8(..3) == 0);
    let mut metadata = map! { "name": name, "labels": { "colour": colour } };
    let body = |metadata: Map| map! { "metadata": metadata };
    let changed = |change: &dyn Fn(Entry) -> Entry| old.clone().map(change).ok_or(Reason::NotFound);
    let (op, expected) = match random.u8(..6) {
        0 | 1 => {
            metadata.set_or_remove("finalizers", is_held.then(|| value!(["example.com/hold"])));
            let new = Entry { colour: colour.into(), is_held, is_terminating: false };
            (Op::Create(body(metadata)), if old.is_some() { Err(Reason::AlreadyExists) } else { Ok(new) })
        }
        2 => (Op::Patch(Patch::Merge(body(metadata))), changed(&|old| Entry { colour: colour.into(), ..old })),
        3 => {
            let release = body(map! { "finalizers": null });
            (Op::Patch(Patch::Merge(release)), changed(&|old| Entry { is_held: false, ..old }))
        }
        4 => {
            metadata.set("resourceVersion", "1");
            (Op::Replace(body(metadata)), changed(&|old| old).and(Err(Reason::Conflict)))
        }
        _ => (Op::Delete(DeleteOptions::default()), changed(&|old| Entry { is_terminating: true, ..old })),
    };
    let (version, dry_run) = (store.version(), random.u8(..8) == 0);
    let write = Write::new(store.kind(KindId::CONFIG_MAP).unwrap(), "default", name, op.clone(), "test");
    let answer = store.write(Write { dry_run, ..write });
    assert_eq!(answer.err().map(|refusal| refusal.reason), expected.clone().err(), "{op:?} on {old:?}");
    match expected {
        Ok(new) if !dry_run && new.is_terminating && !new.is_held => drop(model.remove(name)),
        Ok(new) if !dry_run => drop(model.insert(name.into(), new)),
        _ => {}
    }
    assert_eq!(store.version() - version, u64::from(model.get(name) != old.as_ref()), "{op:?} on {old:?}");
    assert_eq!(&listed(store, "colour"), model);
    assert_eq!(listed(store, &format!("colour={colour}")), with_colour(model, colour));
}

fn replay(watch: &mut Watch, mirror: &mut Model) {
    while let Some(events) = watch.next().now_or_never() {
        for (event, object) in events.unwrap() {
            let (name, entry) = entry(&object);
            let before = if event == "DELETED" { mirror.remove(&name) } else { mirror.insert(name, entry) };
            assert_eq!(before.is_none(), event == "ADDED");
        }
    }
}

#[test]
fn writes_lists_and_watches_agree_with_the_model() {
    for_seeds(40, |random| {
        let (store, mut model) = (Store::in_memory(Environment::default()), Model::new());
        (0..20).for_each(|_| step(random, &store, &mut model));
        let (version, then) = (store.version(), model.clone());
        let early = store.watch(query("colour=red"), version).unwrap();
        (0..80).for_each(|_| step(random, &store, &mut model));
        for mut watch in [early, store.watch(query("colour=red"), version).unwrap()] {
            let mut mirror = with_colour(&then, "red");
            replay(&mut watch, &mut mirror);
            assert_eq!(mirror, with_colour(&model, "red"));
        }
        let past = store.page(&query("colour"), Some(version), None, None).unwrap();
        assert_eq!(past.objects.iter().map(entry).collect::<Model>(), then);
    });
}

#[test]
fn a_store_that_is_opened_again_agrees_with_the_model() {
    for_seeds(3, |random| {
        let (folder, mut model, mut version) = (tempfile::tempdir().unwrap(), Model::new(), 0);
        for _ in 0..5 {
            let store = Store::open(folder.path(), Environment::default(), |_| None).unwrap();
            assert_eq!(listed(&store, "colour"), model);
            assert!(store.version() >= version);
            (0..40).for_each(|_| step(random, &store, &mut model));
            version = store.version();
            store.close();
        }
    });
}
