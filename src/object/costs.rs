//! Parsers, patches and merges at ten times the usual size take about ten times the work.

use super::ownership::{Fields, Manager, Ownership};
use super::patch::{Patch, difference};
use super::shape::by_name::ByName;
use super::work::assert_linear;
use super::{Map, Value, yaml};

/// Keys that sort between those of another `suffix`.
fn keys(size: usize, suffix: &str, value: Value) -> Map {
    (0..size).map(|n| (format!("k{n:05}{suffix}"), value.clone())).collect()
}

fn items(size: usize, suffix: &str, fields: Map) -> Value {
    let item = |n| fields.iter().cloned().chain([("name".into(), format!("{n}{suffix}").into())]).collect::<Map>();
    (0..size).map(item).collect()
}

#[test]
fn hazard_reading_yaml_costs_what_its_size_does() {
    let shapes = [
        ("main.go: |\n", "  func f#(cfg *cfg) error { return load(x, &cfg) }\n"),
        ("a: &a 1\n", "k#: *a # &a\n"),
        ("", "k#: &a# [yes, 1.10]\nm#: *a#\n"),
        ("a: &a {x: 1}\n", "k#: {<<: *a}\n"),
        ("", "---\na: &a '&a *a &a'\nb: *a\n"),
        ("", "{\"k\": [#, true]}\n"),
    ];
    for (start, line) in shapes {
        assert_linear(line, |size| {
            let lines: String =
                (0..size).map(|n| line.replace(" # ", " % ").replace('#', &n.to_string()).replace('%', "#")).collect();
            yaml::read_all(&format!("{start}{lines}")).unwrap();
        });
    }
    assert_linear("writing", |size| assert!(yaml::render(&keys(size, "", "word".into()).into()).len() > size));
}

#[test]
fn hazard_a_patch_costs_what_its_size_does() {
    let apply = |patch: Patch, target: &Map| patch.apply(target, Some(&ByName::new())).unwrap();
    for form in [Patch::Merge, Patch::Strategic] {
        assert_linear("keys are added and removed", |size| {
            let (before, after) = (keys(size, "b", 1.into()), keys(size, "a", 2.into()));
            assert_eq!(apply(form(difference(&before, &after)), &before), after);
        });
    }
    assert_linear("items are merged, added and deleted", |size| {
        let target = map! { "env": items(size, "", Map::new()) };
        for (suffix, fields, left) in
            [("", map! { "v": 1 }, 1), ("+", Map::new(), 2), ("", map! { "$patch": "delete" }, 0)]
        {
            let changes = map! { "env": items(size, suffix, fields), "$setElementOrder/env": &target["env"] };
            assert_eq!(apply(Patch::Strategic(changes), &target)["env"].items().len(), size * left);
        }
    });
    assert_linear("directives", |size| {
        let target = keys(size, "", 1.into());
        let names: Value = target.keys().collect();
        assert_eq!(apply(Patch::Strategic(map! { "$retainKeys": &names }), &target), target);
        let deletion = Patch::Strategic(map! { "$deleteFromPrimitiveList/names": &names });
        assert_eq!(apply(deletion, &map! { "names": names }), map! { "names": [] });
    });
    assert_linear("a large value is moved to and fro", |size| {
        let moves = [("/a", "/b"), ("/b", "/a")].into_iter().cycle().take(size);
        let moves = moves.map(|(from, to)| value!({ "op": "move", "from": from, "path": to }));
        let target = map! { "a": keys(size, "", 1.into()) };
        assert_eq!(apply(Patch::Json(moves.collect()), &target), target);
    });
}

#[test]
fn hazard_an_apply_costs_what_its_size_does() {
    let (shape, manager) = (ByName::new(), Manager { name: "one".into(), applies: true, subresource: "".into() });
    assert_linear("every key and item is replaced", |size| {
        let config = |suffix| map! { "data": keys(size, suffix, 1.into()), "env": items(size, suffix, Map::new()) };
        let (mut live, mut ownership) = (Map::new(), Ownership::default());
        for config in [config("b"), config("a")] {
            let merged = ownership.merge(&live, &config, &manager, Some(&shape));
            let (changed, removed) = Fields::changed(&live, &merged, Some(&shape));
            ownership.assign(
                &manager,
                Fields::of(&config, Some(&shape)),
                &changed.union(&removed),
                &"v1".into(),
                "now".into(),
            );
            live = merged;
            assert_eq!(live, config);
        }
    });
}
