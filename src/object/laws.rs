//! Laws of patches, merges, selectors and quantities on random input, and fuzzing of their parsers.

use fastrand::Rng;

use super::ownership::{Fields, Manager, Ownership};
use super::patch::{Patch, difference, merge};
use super::seeds::{for_seeds, jumble, pick};
use super::shape::by_name::ByName;
use super::{Filter, Map, Path, Quantity, Selector, Value, json};

/// Few keys, so that two trees overlap. `leaves` may hold null, and `keys` directives.
fn any_map(random: &mut Rng, keys: &[&str], leaves: &[Value], depth: usize) -> Map {
    (0..random.usize(..5)).map(|_| (pick(random, keys), any_value(random, keys, leaves, depth))).collect()
}

fn any_value(random: &mut Rng, keys: &[&str], leaves: &[Value], depth: usize) -> Value {
    match random.u8(..if depth == 0 { 1 } else { 3 }) {
        0 => pick(random, leaves),
        1 => any_map(random, keys, leaves, depth - 1).into(),
        _ => (0..random.usize(..4)).map(|_| any_value(random, keys, leaves, depth - 1)).collect(),
    }
}

fn plain(random: &mut Rng) -> Map {
    any_map(random, &["a", "b", "c"], &[value!(1), value!("x"), value!(false)], 3)
}

/// As a schema would have it: each key has one type, and list items have distinct names.
fn typed(random: &mut Rng, depth: usize) -> Map {
    let mut map = Map::new();
    for key in ["x", "y"] {
        map.set_or_remove(key, random.bool().then(|| random.i64(0..3)));
    }
    if depth > 0 && random.bool() {
        let mut inner = typed(random, depth - 1);
        inner.set("z", 0);
        map.set("map", inner);
    }
    if depth > 0 && random.bool() {
        let mut names = ["p", "q", "r"];
        random.shuffle(&mut names);
        let items =
            names[..random.usize(1..=3)].iter().map(|name| merge(&typed(random, depth - 1), &map! { "name": *name }));
        map.set("list", items.collect::<Value>());
    }
    map
}

fn has_all(whole: &Value, part: &Value) -> bool {
    match part {
        Value::Map(fields) => fields.iter().all(|(key, value)| has_all(&whole[key.as_str()], value)),
        Value::List(items) => items.iter().all(|item| has_all(whole.item_with("name", item["name"].str()), item)),
        _ => whole == part,
    }
}

#[test]
fn a_merge_patch_agrees_with_another_implementation_and_is_idempotent() {
    for_seeds(1000, |random| {
        let (target, changes) = (plain(random), any_map(random, &["a", "b", "c"], &[value!(2), value!(null)], 3));
        let (merged, mut expected) = (merge(&target, &changes), serde_json::to_value(&target).unwrap());
        json_patch::merge(&mut expected, &serde_json::to_value(&changes).unwrap());
        assert_eq!(serde_json::to_value(&merged).unwrap(), expected);
        assert_eq!(merge(&merged, &changes), merged);
    });
}

#[test]
fn a_difference_leads_from_one_tree_to_the_other_in_both_patch_formats() {
    for_seeds(1000, |random| {
        let (before, after) = (plain(random), plain(random));
        assert_eq!(merge(&before, &difference(&before, &after)), after);
        let [from, to] = [&before, &after].map(|map| serde_json::to_value(map).unwrap());
        let operations = json::parse(json::to_string(&json_patch::diff(&from, &to)).as_bytes()).unwrap();
        assert_eq!(Patch::Json(operations).apply(&before, None).unwrap(), after);
    });
}

#[test]
fn a_strategic_patch_holds_afterwards_and_is_idempotent() {
    for_seeds(1000, |random| {
        let (target, changes, shape) = (typed(random, 2), typed(random, 2), ByName::new());
        let patch = Patch::Strategic(changes.clone());
        let patched = patch.apply(&target, Some(&shape)).unwrap();
        assert!(has_all(&patched.clone().into(), &changes.into()));
        assert!(target["list"].items().iter().all(|it| !patched["list"].item_with("name", it["name"].str()).is_null()));
        assert_eq!(patch.apply(&patched, Some(&shape)).unwrap(), patched);
    });
}

#[test]
fn a_lone_manager_gets_exactly_what_it_applied_last_and_spares_anothers_fields() {
    for_seeds(1000, |random| {
        let ([first, second], shape) = ([(); 2].map(|()| typed(random, 2)), ByName::new());
        let fields = |map: &Map| Fields::of(map, Some(&shape));
        let [us, them] =
            ["us", "them"].map(|name| Manager { name: name.into(), applies: true, subresource: "".into() });
        let mut ownership = Ownership::default();
        ownership.assign(&us, fields(&first), &Fields::default(), &"v1".into(), "now".into());
        assert_eq!(ownership.merge(&first, &second, &us, Some(&shape)), second, "after {first:?}");

        let shared = ownership.merge(&first, &second, &them, Some(&shape));
        assert!(has_all(&shared.clone().into(), &second.into()));
        assert!(fields(&first).without(&fields(&shared)).is_empty());
    });
}

#[test]
fn fuzzed_patches_give_a_tree_or_an_error() {
    let keys = ["a", "name", "$patch", "$retainKeys", "$setElementOrder/a", "$deleteFromPrimitiveList/a", ""];
    let leaves = ["delete", "replace", "merge", "a"].map(Value::from).into_iter().chain([value!(null), value!(1)]);
    let (leaves, mut applied) = (leaves.collect::<Vec<_>>(), 0);
    for_seeds(5000, |random| {
        let (target, changes) = (any_map(random, &keys[..2], &leaves[3..], 3), any_map(random, &keys, &leaves, 3));
        let mut pointer = || jumble(random, &["/a", "/name", "/0", "/-", "/99999999999999999999", "~", "/~1", "/"], 3);
        let (path, from) = (pointer(), pointer());
        let op = pick(random, &["add", "remove", "replace", "move", "copy", "test", "other"]);
        let operations = value!([{ "op": op, "path": path, "from": from, "value": changes.clone() }]);
        for patch in [Patch::Strategic(changes), Patch::Json(operations)] {
            if let Ok(patched) = patch.apply(&target, Some(&ByName::new())) {
                assert_eq!(json::parse(json::to_string(&patched).as_bytes()).unwrap(), Value::from(patched));
                applied += 1;
            }
        }
    });
    assert!(applied > 1000);
}

#[test]
fn a_selector_means_what_its_text_says() {
    for_seeds(2000, |random| {
        let labels: Map = (0..2).map(|_| (pick(random, &["a", "b", "c"]), pick(random, &["1", "2", "3"]))).collect();
        let (mut terms, mut expected) = (Vec::new(), true);
        for _ in 0..random.usize(..3) {
            let (key, x, y) = (pick(random, &["a", "b"]), pick(random, &["1", "2"]), pick(random, &["2", "3"]));
            let label = labels[key].as_str();
            let choices = [
                (format!("{key}={x}"), label == Some(x)),
                (format!("{key} != {x}"), label != Some(x)),
                (format!("{key} in ({x}, {y})"), label == Some(x) || label == Some(y)),
                (format!("{key} notin ({x},{y})"), label != Some(x) && label != Some(y)),
                (format!("{key}>{x}"), label.is_some_and(|label| label > x)),
                (format!("!{key}"), label.is_none()),
                (key.to_owned(), label.is_some()),
            ];
            let (term, holds) = pick(random, &choices);
            terms.push(term);
            expected &= holds;
        }
        let selector: Selector = terms.join(",").parse().unwrap();
        assert_eq!(selector.matches(&labels.clone().into()), expected, "{terms:?} on {labels:?}");
    });
}

#[test]
fn fuzzed_selectors_and_paths_are_refused_or_print_as_they_read() {
    let pieces =
        ["a", "b.c/d", "1", "é", " ", ",", "=", "!", "(", ")", " in ", " notin ", "<", "\\", ".", "[", "]", "\"", "*"];
    for_seeds(20_000, |random| {
        let text = jumble(random, &pieces, 7);
        if let Ok(selector) = text.parse::<Selector>() {
            assert_eq!(selector.to_string().parse(), Ok(selector), "{text:?}");
        }
        if let Ok(path) = text.parse::<Path>() {
            assert!(path.to_string().parse::<Path>().is_ok_and(|again| again == path), "{text:?}");
        }
        if let Ok(filter) = Filter::from_field_selector(&text, |field| field.parse().ok()) {
            assert_eq!(filter.0.is_empty(), text.chars().all(|c| " ,".contains(c)), "{text:?}");
        }
    });
}

#[test]
fn quantities_add_and_compare_as_their_amounts_do() {
    let units = [("m", 1), ("", 1000), ("k", 1_000_000), ("e3", 1_000_000), ("Ki", 1_024_000), ("Mi", 1_048_576_000)];
    for_seeds(3000, |random| {
        let [(a, a_millis), (b, b_millis)] = [(); 2].map(|()| {
            let (number, (suffix, millis)) = (random.i64(-2048..2048), pick(random, &units));
            (format!("{number}{suffix}").parse::<Quantity>().unwrap(), number * millis)
        });
        assert_eq!((a + b).millis(), a_millis + b_millis);
        assert_eq!(a + b - b, a);
        assert_eq!(a.cmp(&b), a_millis.cmp(&b_millis));
        assert_eq!((a + b).to_string().parse(), Ok(a + b));
    });
}

#[test]
fn fuzzed_quantities_are_refused_or_print_as_they_read() {
    let pieces =
        ["0", "1", "999999999999999999", "1024", ".", "-", "+", "e", "E", "i", "K", "m", "n", " ", "٣", "2147483647"];
    for_seeds(30_000, |random| {
        let text = jumble(random, &pieces, 6);
        if let Ok(quantity) = text.parse::<Quantity>() {
            assert_eq!(quantity.to_string().parse(), Ok(quantity), "{text:?}");
            assert_eq!((quantity + quantity).is_negative(), quantity.is_negative(), "{text:?}");
        }
    });
}
