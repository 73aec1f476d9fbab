//! The queue by itself: real scripts and a real store, on a virtual clock, with passes that cost what the test says.

mod each;

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

use super::{Cost, Reconciler};
use crate::object::{Clock, KindId, ObjectKey};
use crate::script::{Sources, define_kinds, load};
use crate::store::{DeleteOptions, Environment, Store, Subresource};

const START: Timestamp = Timestamp::constant(1 << 30, 0);

fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

/// Each controller has the ConfigMaps that are labelled with its name. One worker runs all passes.
struct Fixture {
    store: Store,
    reconciler: Reconciler,
}

impl Fixture {
    /// Takes each controller's name and the body of its `reconcile`.
    fn new(controllers: &[(&str, &str)]) -> Self {
        let store = Store::in_memory(Environment { clock: Clock::starting_at(START), seed: Some(1) });
        let fixture = Self { reconciler: Reconciler::new(&store), store };
        for (name, body) in controllers {
            fixture.start(name, &format!(r#"apiVersion: "v1", kind: "ConfigMap", labels: #{{ of: "{name}" }}"#), body);
        }
        fixture
    }

    fn start(&self, name: &str, controls: &str, body: &str) {
        let text = format!("const CONTROLS = #{{ {controls} }}; fn reconcile(it) {{ {body} }}");
        let sources = Sources::default().with_only([(format!("{name}.rhai"), text)]);
        let script = load(&sources, |it| it == name).pop().unwrap().1.unwrap();
        assert!(define_kinds(&self.store, std::slice::from_ref(&script)).is_empty());
        self.reconciler.start(&script).unwrap();
    }

    fn add(&self, controller: &str, name: &str) {
        let metadata = map! { "name": name, "namespace": "default", "labels": { "of": controller } };
        self.store.create(KindId::CONFIG_MAP, map! { "metadata": metadata }, "user").unwrap();
    }

    fn add_many(&self, controller: &str, count: usize) {
        (0..count).for_each(|number| self.add(controller, &format!("{controller}-{number}")));
    }

    fn set(&self, name: &str, field: &str, value: &str) {
        self.store.update(&key(name), Subresource::None, "user", |it| it.set_at(&["data", field], value)).unwrap();
    }

    /// A change from outside.
    fn touch(&self, name: &str) {
        self.set(name, "touched", &self.store.version().to_string());
    }

    fn elapsed(&self) -> Duration {
        self.store.now().duration_since(START).unsigned_abs()
    }

    /// Runs the next pass, at once or else when its timer comes. Gives its controller and when it began, or `None` if
    /// nothing is ever due.
    fn pass(&self, cost_of: impl Fn(&str) -> Cost) -> Option<(String, Duration)> {
        let job = loop {
            match self.reconciler.next(None) {
                Ok(job) => break job,
                Err(due) => self.store.clock().set(due?),
            }
        };
        let (name, began) = (job.script.name.to_string(), self.elapsed());
        let (completed, cost) = (self.reconciler.run(job, None), cost_of(&name));
        self.store.clock().set(self.store.now() + cost.elapsed);
        self.reconciler.finish(completed, cost);
        Some((name, began))
    }

    fn free_pass(&self) -> Option<Duration> {
        self.pass(|_| Cost::ZERO).map(|(_, began)| began)
    }

    /// The waits between the next passes, in milliseconds.
    fn waits(&self, count: usize) -> Vec<u128> {
        let began: Vec<_> = (0..=count).map(|_| self.free_pass().unwrap()).collect();
        began.windows(2).map(|pair| (pair[1] - pair[0]).as_millis()).collect()
    }

    /// How long the worker is idle before each pass, in microseconds, when the object changes after every one.
    fn pauses_under_a_flood(&self, name: &str, cost: Cost, count: usize) -> Vec<u128> {
        let pause = |_| {
            let before = self.elapsed();
            let (_, began) = self.pass(|_| cost).unwrap();
            self.touch(name);
            (began - before).as_micros()
        };
        (0..count).map(pause).collect()
    }
}

fn key(name: &str) -> ObjectKey {
    ObjectKey::new(KindId::CONFIG_MAP, "default", name)
}

fn cpu(time: Duration) -> Cost {
    Cost { cpu: time, elapsed: time }
}

#[test]
fn controllers_get_equal_time_however_much_their_passes_cost() {
    let fixture = Fixture::new(&[("costly", ""), ("cheap", "")]);
    fixture.add_many("costly", 200);
    fixture.add_many("cheap", 200);
    let cost_of = |name: &str| cpu(millis(if name == "costly" { 10 } else { 1 }));
    let costly = (0..110).filter(|_| fixture.pass(cost_of).unwrap().0 == "costly").count();
    assert_eq!(costly, 10);
}

#[test]
fn a_controller_that_was_idle_goes_next_and_has_saved_up_no_time() {
    let fixture = Fixture::new(&[("busy", ""), ("idle", "")]);
    fixture.add_many("busy", 200);
    let next = || fixture.pass(|_| cpu(millis(1))).unwrap().0;
    (0..100).for_each(|_| assert_eq!(next(), "busy"));
    fixture.add_many("idle", 100);
    assert_eq!(next(), "idle");
    assert_eq!((0..40).filter(|_| next() == "busy").count(), 20);
}

#[test]
fn changes_that_come_before_a_pass_share_it_and_one_during_it_gets_another() {
    let fixture = Fixture::new(&[("a", "")]);
    fixture.add("a", "one");
    (0..50).for_each(|_| fixture.touch("one"));
    let job = fixture.reconciler.next(None).ok().unwrap();
    fixture.touch("one");
    assert!(fixture.reconciler.next(None).is_err(), "two passes for one object would overlap");
    fixture.reconciler.finish(fixture.reconciler.run(job, None), Cost::ZERO);
    assert_eq!([fixture.free_pass(), fixture.free_pass()], [Some(Duration::ZERO), None]);
}

#[test]
fn a_new_object_waits_for_the_pass_of_the_deleted_one_with_its_name() {
    let fixture = Fixture::new(&[("a", "")]);
    fixture.add("a", "one");
    let job = fixture.reconciler.next(None).ok().unwrap();
    fixture.store.delete(&key("one"), DeleteOptions::default(), "user").unwrap();
    fixture.add("a", "one");
    assert!(fixture.reconciler.next(None).is_err());
    fixture.reconciler.finish(fixture.reconciler.run(job, None), Cost::ZERO);
    assert_eq!([fixture.free_pass(), fixture.free_pass()], [Some(Duration::ZERO), None]);
}

#[test]
fn an_object_at_rest_gets_a_few_passes_at_once_and_then_a_third_of_the_time() {
    let fixture = Fixture::new(&[("a", "")]);
    fixture.add("a", "one");
    assert_eq!(fixture.pauses_under_a_flood("one", cpu(millis(1)), 8), [0, 0, 0, 0, 1000, 2000, 2000, 2000]);
    fixture.store.clock().set(fixture.store.now() + SignedDuration::from_secs(1));
    assert_eq!(fixture.pauses_under_a_flood("one", cpu(millis(1)), 4), [0; 4]);
}

#[test]
fn a_busy_machine_stretches_the_wait_after_a_costly_pass_up_to_fourfold() {
    let period = |elapsed| {
        let fixture = Fixture::new(&[("a", "")]);
        fixture.add("a", "one");
        let cost = Cost { cpu: millis(10), elapsed: millis(elapsed) };
        fixture.pauses_under_a_flood("one", cost, 2)[1] / 1000
    };
    // Three times the stretched cost, less the credit of 8 ms.
    assert_eq!([10, 20, 40, 400].map(period), [22, 52, 112, 112]);
}

#[test]
fn time_spent_on_writes_is_not_held_against_a_pass() {
    let last_pause = |body| {
        let fixture = Fixture::new(&[("a", body)]);
        fixture.add("a", "one");
        fixture.pauses_under_a_flood("one", cpu(millis(15)), 3)[2]
    };
    let creates = r#"for n in 0..100 { create(#{ kind: "Secret", metadata: #{ generateName: "s" } }) }"#;
    assert_eq!([last_pause(""), last_pause(creates)], [37_000, 0]);
}

#[test]
fn a_failing_pass_backs_off_from_a_tenth_of_a_second_to_a_minute() {
    let fixture = Fixture::new(&[("a", r#"throw "no""#)]);
    fixture.add("a", "one");
    assert_eq!(fixture.waits(12), [100, 200, 400, 800, 1600, 3200, 6400, 12_800, 25_600, 51_200, 60_000, 60_000]);
}

#[test]
fn a_change_from_outside_cuts_the_back_off_short_and_a_success_resets_it() {
    let fixture = Fixture::new(&[("a", r#"if it.data?.ok != "yes" { throw "no" }"#)]);
    fixture.add("a", "one");
    fixture.waits(8);
    let now = fixture.elapsed();
    fixture.set("one", "ok", "yes");
    assert_eq!([fixture.free_pass(), fixture.free_pass()], [Some(now), None]);
    fixture.set("one", "ok", "no");
    assert_eq!(fixture.waits(2), [100, 200]);
}

#[test]
fn a_failing_pass_is_not_woken_by_its_own_writes() {
    let fixture = Fixture::new(&[("a", r#"patch(it, #{ data: #{ n: (it.data?.n ?? "") + "x" } }); throw "no""#)]);
    fixture.add("a", "one");
    assert_eq!(fixture.waits(3), [100, 200, 400]);
}

#[test]
fn a_pass_that_hits_a_limit_waits_five_minutes_and_leaves_the_workers() {
    let fixture = Fixture::new(&[("a", "blob(1 << 40)")]);
    fixture.add("a", "one");
    assert_eq!(fixture.waits(1), [300_000]);
    fixture.add_many("a", 2);
    let job = fixture.reconciler.next(None).ok().unwrap();
    assert!(job.is_slow && fixture.reconciler.next(None).is_err());
}

#[test]
fn a_script_that_wakes_itself_for_ever_is_slowed_down_until_a_change_from_outside() {
    let fixture = Fixture::new(&[("a", r#"patch(it, #{ data: #{ n: (it.data?.n ?? "") + "x" } })"#)]);
    fixture.add("a", "one");
    let waits = fixture.waits(107);
    assert_eq!((&waits[..100], &waits[100..]), (&[0; 100][..], &[1000, 2000, 4000, 8000, 16_000, 30_000, 30_000][..]));
    assert!(fixture.reconciler.take_loop_warning().unwrap().contains("data.n of ConfigMap"));
    let now = fixture.elapsed();
    fixture.touch("one");
    assert_eq!(fixture.free_pass(), Some(now));
}

#[test]
fn timers_fire_at_their_time_and_at_once_when_the_clock_is_set_back() {
    let fixture = Fixture::new(&[("a", "wake_after(3600)")]);
    fixture.add("a", "one");
    assert_eq!(fixture.waits(2), [3_600_000; 2]);
    fixture.store.clock().set(START);
    assert_eq!(fixture.free_pass(), Some(Duration::ZERO));
}

#[test]
fn declaring_lasts_from_the_write_of_a_custom_object_until_its_pass_is_over() {
    let fixture = Fixture::new(&[("a", "")]);
    fixture.start("site", r#"apiVersion: "example.com/v1", kind: "Site""#, "");
    let declaring = fixture.reconciler.declaring();
    fixture.add("a", "one");
    assert!(declaring.is_idle());
    let site = map! { "metadata": { "name": "one", "namespace": "default" } };
    fixture.store.create(KindId::new("example.com", "Site"), site, "user").unwrap();
    assert!(!declaring.is_idle());
    while fixture.pass(|_| Cost::ZERO).unwrap().0 != "site" {
        assert!(!declaring.is_idle());
    }
    assert_eq!(fixture.free_pass(), None);
    assert!(declaring.is_idle());
}

#[test]
fn ensure_follows_a_change_in_a_fraction() {
    let fixture = Fixture::new(&[]);
    fixture.start("dial", r#"apiVersion: "example.com/v1", kind: "Dial""#, "");
    let child = r#"#{ apiVersion: "example.com/v1", kind: "Dial", metadata: #{ name: "d" }, spec: #{ share: share } }"#;
    let body = format!(r#"let share = parse_float(it.data?.share ?? "0.3"); ensure({child});"#);
    fixture.start("a", r#"apiVersion: "v1", kind: "ConfigMap""#, &body);
    fixture.add("a", "owner");
    while fixture.free_pass().is_some() {}
    fixture.set("owner", "share", "0.5");
    while fixture.free_pass().is_some() {}
    let dial = fixture.store.find(KindId::new("example.com", "Dial"), "default", "d").unwrap();
    assert_eq!(dial["spec"]["share"].as_float(), Some(0.5));
}
