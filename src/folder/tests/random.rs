use std::collections::BTreeMap;

use fastrand::Rng;

use super::*;
use crate::folder::{FILE_ANNOTATION, apply_folder};
use crate::object::seeds::{for_seeds, pick};
use crate::store::Query;

const FILES: [&str; 4] = ["a.yaml", "b.yml", "sub/c.yaml", "sub/d.yaml"];
const NAMES: [&str; 5] = ["p", "q", "r", "s", "t"];

fn document(random: &mut Rng, name: &str) -> String {
    let extra = pick(random, &["", "  x: 1\n", "  y: 2\n", "  x: 3\n  y: 3\n"]);
    config_map(name, pick(random, &["1", "2"])) + extra
}

fn edit(random: &mut Rng, fixture: &mut Fixture) {
    let (file, other, name) = (pick(random, &FILES), pick(random, &FILES), pick(random, &NAMES));
    let mut documents = String::new();
    for _ in 0..random.usize(..3) {
        let name = pick(random, &NAMES);
        documents += document(random, name).as_str();
    }
    match random.u8(..12) {
        0..4 => fixture.write(file, documents),
        4 => fixture.write(file, &documents[..random.usize(..=documents.len())]),
        5 => fixture.write(file, documents + config_map(name, "[1]").as_str()),
        6 => drop(fs::remove_file(fixture.path(file))),
        7 => drop(fs::rename(fixture.path(file), fixture.path(other))),
        8 => drop(fs::remove_dir_all(fixture.path(pick(random, &["sub", "sub", ""])))),
        9 => fixture.restart(),
        10 if fixture.value(name).is_some() => fixture.delete(KindId::CONFIG_MAP, name),
        _ => fixture.now += GRACE,
    }
}

fn objects(store: &Store) -> BTreeMap<String, (Value, Option<String>)> {
    let facts =
        |it: &Object| (it.name().into(), (it["data"].clone(), it.annotation(FILE_ANNOTATION).map(String::from)));
    store.list(&Query::all(KindId::CONFIG_MAP)).iter().map(facts).collect()
}

#[test]
fn random_edits_end_where_a_fresh_start_on_the_same_folder_ends() {
    for_seeds(120, |random| {
        let mut fixture = Fixture::with(&[]);
        for _ in 0..30 {
            edit(random, &mut fixture);
            if random.bool() {
                fixture.sync();
            }
        }
        // A broken file keeps what it had, which a fresh start can't know; so the user mends the folder.
        fs::create_dir_all(fixture.path("")).unwrap();
        loop {
            let report = fixture.settle();
            let incomplete =
                report.errors.iter().map(|it| &it.file).chain(report.waiting.iter().map(|it| &it.file)).next();
            let Some(file) = incomplete else { break };
            fs::remove_file(file).unwrap();
        }
        fixture.folder.confirm();
        let fresh = Store::in_memory(Environment::default());
        assert_eq!(fixture.settle(), apply_folder(&fresh, &fixture.folder.root).1);
        assert_eq!(objects(&fixture.store), objects(&fresh));
    });
}
