//! `each` gives what a loop over `list` would, and runs its function only where that is needed.

use super::*;
use crate::object::{Object, Value, json};
use crate::store::Query;

const ITEMS: &str = r#"each("ConfigMap", #{ labels: #{ of: "item" } }, "#;

/// The controller of the ConfigMap `owner`, with three items.
fn controller(body: &str) -> Fixture {
    let fixture = Fixture::new(&[("a", &body.replace("ITEMS", ITEMS))]);
    fixture.add_many("item", 3);
    fixture.add("a", "owner");
    fixture.settle();
    fixture
}

/// As `controller`, for one that writes the function's results into its object.
fn showing(function: &str) -> Fixture {
    controller(&format!("patch(it, #{{ data: #{{ shown: to_json(ITEMS {function}).to_array()) }} }});"))
}

impl Fixture {
    /// Runs the passes that are due now, and gives their number.
    fn settle(&self) -> usize {
        let run = |job| drop(self.reconciler.finish(self.reconciler.run(job, None), Cost::ZERO));
        std::iter::from_fn(|| self.reconciler.next(None).ok()).take(100).map(run).count()
    }

    fn shown(&self) -> Value {
        json::parse(self.store.get(&key("owner")).unwrap()["data"]["shown"].str().as_bytes()).unwrap()
    }

    fn failure(&self) -> String {
        self.reconciler.errors().into_values().collect()
    }

    fn remove(&self, name: &str) {
        drop(self.store.delete(&key(name), DeleteOptions::default(), "user"));
    }
}

#[test]
fn it_equals_a_plain_loop_whatever_changes() {
    let fixture = controller(
        r#"let suffix = it.data?.suffix ?? "";
        let look = |item| if item.data?.n != "0" {
            let other = lookup("ConfigMap", `item-${item.data?.n ?? 1}`, #{ wake: false });
            #{ name: item.metadata.name + suffix, n: other?.data?.n, alike: count("ConfigMap", #{ fields: #{ "data.n": item.data?.n } }) }
        };
        let kept = ITEMS look);
        let plain = list("ConfigMap", #{ labels: #{ of: "item" } }).map(look).filter(|result| result != ());
        let view = |all| to_json([all.len(), all.take(99), all.count(#{ n: "1" }), all.where(#{ n: ["2", "3"] }).where(#{ alike: 2 }).take(2)]);
        patch(it, #{ data: #{ kept: view.call(kept), plain: view.call(plain) } });"#,
    );
    let (mut random, mut seen) = (fastrand::Rng::with_seed(7), std::collections::HashSet::new());
    for _ in 0..300 {
        for _ in 0..random.usize(1..4) {
            let (name, n) = (format!("item-{}", random.u8(..8)), random.u8(..5).to_string());
            match (random.u8(..12), fixture.store.get(&key(&name))) {
                (0, _) => fixture.set("owner", "suffix", &n),
                (_, None) => fixture.add("item", &name),
                (1 | 2, _) => fixture.remove(&name),
                (3, _) => {
                    let relabel = |it: &mut Object| {
                        it.set_at(&["metadata", "labels", "of"], if n.as_str() < "2" { "other" } else { "item" })
                    };
                    fixture.store.update(&key(&name), Subresource::None, "user", relabel).unwrap();
                }
                _ => fixture.set(&name, "n", &n),
            }
        }
        fixture.touch("owner");
        fixture.settle();
        let data = fixture.store.get(&key("owner")).unwrap()["data"].clone();
        assert_eq!((&data["kept"], fixture.failure()), (&data["plain"], String::new()));
        seen.insert(data["kept"].text());
    }
    assert!(seen.len() > 100);
}

/// Which of the three results differ after `change`.
fn run_again(fixture: &Fixture, change: impl FnOnce()) -> [bool; 3] {
    let before = fixture.shown();
    change();
    fixture.settle();
    [0, 1, 2].map(|at| before[at] != fixture.shown()[at])
}

#[test]
fn only_the_objects_whose_reads_have_changed_are_looked_at_again() {
    let fixture = showing(r#"|item| { lookup("ConfigMap", `note-${item.metadata.name}`); random_secret(20) }"#);
    assert_eq!(run_again(&fixture, || fixture.touch("owner")), [false; 3]);
    assert_eq!(run_again(&fixture, || fixture.touch("item-1")), [false, true, false]);
    assert_eq!(run_again(&fixture, || fixture.add("other", "note-item-2")), [false, false, true]);
    fixture.remove("item-2");
    fixture.settle();
    fixture.touch("note-item-2");
    assert_eq!((fixture.settle(), fixture.shown().items().len()), (0, 2));
}

#[test]
fn a_change_that_is_not_to_wake_is_seen_by_the_next_pass() {
    let fixture = showing(r#"|item| lookup("ConfigMap", "note", #{ wake: "existence" })?.data?.n ?? "none""#);
    fixture.add("other", "note");
    fixture.settle();
    fixture.set("note", "n", "1");
    assert_eq!(fixture.settle(), 0);
    assert_eq!(run_again(&fixture, || fixture.touch("owner")), [true; 3]);
}

#[test]
fn a_timer_outlasts_passes_in_which_its_function_does_not_run() {
    let fixture = showing(r#"|item| has_come(time(item.metadata.creationTimestamp) + 60)"#);
    fixture.touch("owner");
    fixture.settle();
    assert_eq!((fixture.free_pass(), fixture.shown()), (Some(millis(60_000)), value!([true, true, true])));
    fixture.store.clock().set(START);
    assert_eq!(run_again(&fixture, || fixture.touch("owner")), [true; 3]);
}

#[test]
fn a_function_that_reads_the_clock_runs_in_every_pass() {
    let fixture = showing("|item| now()");
    fixture.store.clock().set(START + millis(5000));
    assert_eq!(run_again(&fixture, || fixture.touch("owner")), [true; 3]);
}

#[test]
fn prune_spares_what_an_earlier_pass_has_ensured_for_an_object_that_is_still_there() {
    let child = r#"#{ apiVersion: "v1", kind: "ServiceAccount", metadata: #{ name: item.metadata.name } }"#;
    let fixture = controller(&format!("ITEMS |item| {{ ensure({child}); }}); prune();"));
    let children = || fixture.store.list(&Query::all(KindId::SERVICE_ACCOUNT));
    let before = children();
    fixture.remove("item-0");
    fixture.settle();
    assert_eq!((before.len(), &children()[..]), (3, &before[1..]));
}

#[test]
fn a_pass_sees_its_own_writes_and_its_earlier_results_stay_as_they_were() {
    let fixture = controller(
        r#"let look = |item| item.data?.n;
        let before = ITEMS look);
        patch(lookup("ConfigMap", "item-1"), #{ data: #{ n: "1" } });
        let shown = to_json([before.to_array(), ITEMS look).to_array()]);
        patch(it, #{ data: #{ shown: it.data?.shown ?? shown } });"#,
    );
    assert_eq!(fixture.shown(), value!([[], ["1"]]));
}

#[test]
fn the_objects_after_one_that_throws_get_their_turn_once_it_is_mended() {
    let fixture = showing(r#"|item| if item.data?.n == "bad" { throw "it is bad" } else { item.data?.n ?? "" }"#);
    fixture.set("item-0", "n", "bad");
    fixture.set("item-2", "n", "2");
    fixture.settle();
    assert!(fixture.failure().contains("it is bad"));
    fixture.set("item-0", "n", "0");
    fixture.settle();
    assert_eq!(fixture.shown(), value!(["0", "", "2"]));
}

#[test]
fn a_pass_that_no_longer_calls_it_drops_its_reads() {
    let fixture = controller(r#"if it.data?.off == () { ITEMS |item| lookup("ConfigMap", "note")); }"#);
    fixture.add("other", "note");
    assert_eq!(fixture.settle(), 1);
    fixture.set("owner", "off", "yes");
    fixture.settle();
    fixture.touch("note");
    assert_eq!(fixture.settle(), 0);
}

#[test]
fn misuse_is_named() {
    let failure = |body| controller(body).failure();
    assert!(failure("let sum = 0; ITEMS |item| { sum += 1; });").contains("has changed a variable from outside"));
    assert!(failure(r#"ITEMS |item| item).pluck("data");"#).contains("there is no function pluck (results, string)"));
}
