//! Guards against costly changes by counting work, which is the same on every machine, where time is not.

use std::rc::Rc;

use jiff::{SignedDuration, Timestamp};

use super::injector::FaultInjector;
use super::{SCHEDULER, SIMULATOR, Sandbox};
use crate::folder::apply_text;
use crate::object::{Clock, KindId};
use crate::script::{Sources, define_kinds, load};
use crate::store::{DeleteOptions, Environment, Query, Store};

const SIZE: usize = 60;
const MEASURES: [&str; 3] = ["passes", "writes", "objects visited"];

fn workload(kind: &str, name: &str, image: &str, spec: &str) -> String {
    let template =
        format!("{{metadata: {{labels: {{app: {name}}}}}, spec: {{containers: [{{name: a, image: '{image}'}}]}}}}");
    format!(
        "---\n{{apiVersion: apps/v1, kind: {kind}, metadata: {{name: {name}}}, spec: {{selector: {{matchLabels: {{app: {name}}}}}, template: {template}, {spec}}}}}\n"
    )
}

fn nodes(count: usize, pods: usize) -> String {
    let room = format!("{{cpu: '64', memory: 64Gi, pods: '{pods}'}}");
    let node = |at| {
        format!(
            "---\n{{apiVersion: v1, kind: Node, metadata: {{name: n{at}}}, status: {{capacity: {room}, allocatable: {room}}}}}\n"
        )
    };
    (0..count).map(node).collect()
}

struct WorkCounter(Sandbox);

impl WorkCounter {
    fn new() -> Self {
        let store =
            Store::in_memory(Environment { clock: Clock::starting_at(Timestamp::constant(1 << 30, 0)), seed: Some(1) });
        let scripts: Vec<_> = load(&Sources::default(), |_| true).into_iter().map(|(_, it)| it.unwrap()).collect();
        assert!(define_kinds(&store, &scripts).is_empty());
        crate::rules::Rules::enforce(&store, &scripts, |_| {});
        let injector = Rc::new(FaultInjector::new(&store, |_, _| unreachable!("none of these has effects")));
        let mut counter = Self(Sandbox::start(injector, &scripts, &[SCHEDULER, SIMULATOR], true));
        counter.apply("", 0);
        counter
    }

    fn totals(&self) -> [u64; 3] {
        let passes = self.0.reconciler.stats().iter().map(|load| load.passes).sum();
        [passes, self.0.store.version(), self.0.store.objects_visited()]
    }

    fn work(&mut self, seconds: i64, change: impl FnOnce(&Store)) -> [u64; 3] {
        let before = self.totals();
        change(&self.0.store);
        self.0.run_until(self.0.store.now() + SignedDuration::from_secs(seconds), &|| Ok(())).unwrap();
        let after = self.totals();
        std::array::from_fn(|at| after[at] - before[at])
    }

    fn apply(&mut self, yaml: &str, seconds: i64) -> [u64; 3] {
        self.work(seconds, |store| drop(apply_text(store, "work.yaml", yaml).unwrap()))
    }

    fn count(&self, kind: KindId) -> usize {
        self.0.store.count(&Query::all(kind))
    }
}

/// `shape` sets up a load of the given size, and returns the work of its last step.
#[track_caller]
fn grows_in_proportion(shape: impl Fn(&mut WorkCounter, usize) -> [u64; 3]) {
    let [small, large] = [SIZE, 10 * SIZE].map(|size| shape(&mut WorkCounter::new(), size));
    for (at, measure) in MEASURES.iter().enumerate() {
        assert!(
            small[at] > 0 && large[at] <= 12 * small[at],
            "{measure}: {} for ten times the load of {}",
            large[at],
            small[at]
        );
    }
}

#[test]
fn a_pod_has_a_fixed_budget_and_a_settled_system_does_nothing() {
    let mut counter = WorkCounter::new();
    counter.apply(&nodes(5, 110), 0);
    let pods = 500;
    let made = counter.apply(
        &(0..5).map(|at| workload("Deployment", &format!("d{at}"), "a:1", "replicas: 100")).collect::<String>(),
        0,
    );
    assert_eq!(counter.count(KindId::POD), pods);
    let idle = counter.work(0, |_| ());
    let deleted = counter.work(0, |store| {
        for deployment in store.list(&Query::all(KindId::DEPLOYMENT)) {
            store.delete(&deployment.key(KindId::DEPLOYMENT), DeleteOptions::default(), "test").unwrap();
        }
    });
    assert_eq!((counter.count(KindId::POD), idle), (0, [0; 3]));
    // A Pod's three writes at the end mark it, show it unready, and remove it.
    for (work, budget) in [(made, [1.4, 3.5, 30.0]), (deleted, [1.3, 3.3, 1.0])] {
        assert!(
            work.iter().zip(budget).all(|(work, each)| *work as f64 <= each * pods as f64),
            "{MEASURES:?} are {made:?} {deleted:?}"
        );
    }
}

#[test]
fn one_large_replica_set_with_a_service_over_it() {
    grows_in_proportion(|counter, size| {
        counter.apply(&nodes(10, 110), 0);
        let service = "---\n{apiVersion: v1, kind: Service, metadata: {name: a}, spec: {selector: {app: a}, ports: [{port: 80}]}}";
        let work = counter.apply(&(workload("ReplicaSet", "a", "a:1", &format!("replicas: {size}")) + service), 0);
        assert_eq!(counter.count(KindId::POD), size);
        work
    });
}

#[test]
fn a_rollout() {
    grows_in_proportion(|counter, size| {
        let version = |image| workload("Deployment", "a", image, &format!("replicas: {size}"));
        counter.apply(&[nodes(10, 110), version("a:1")].concat(), 0);
        let work = counter.apply(&version("a:2"), 0);
        let pods = counter.0.store.list(&Query::all(KindId::POD));
        assert!(pods.len() == size && pods.iter().all(|pod| pod["spec"]["containers"][0]["image"] == "a:2"));
        work
    });
}

#[test]
fn a_long_job() {
    grows_in_proportion(|counter, size| {
        counter.apply(&nodes(10, 110), 0);
        let template = "{spec: {restartPolicy: Never, containers: [{name: a, image: a}]}}";
        let job = format!(
            "{{apiVersion: batch/v1, kind: Job, metadata: {{name: a}}, spec: {{completions: {size}, parallelism: 5, template: {template}}}}}"
        );
        let work = counter.apply(&job, size as i64);
        assert!(counter.0.store.list(&Query::all(KindId::JOB))[0].condition_is_true("Complete"));
        work
    });
}

#[test]
fn a_daemon_set_on_many_nodes() {
    grows_in_proportion(|counter, size| {
        counter.apply(&nodes(size, 110), 0);
        let work = counter.apply(&workload("DaemonSet", "a", "a:1", ""), 0);
        assert_eq!(counter.count(KindId::POD), size);
        work
    });
}

#[test]
fn a_daemon_set_that_rolls_one_node_at_a_time() {
    grows_in_proportion(|counter, size| {
        counter.apply(&[nodes(size / 3, 110), workload("DaemonSet", "a", "a:1", "")].concat(), 0);
        let work = counter.apply(&workload("DaemonSet", "a", "a:2", ""), 0);
        let pods = counter.0.store.list(&Query::all(KindId::POD));
        assert!(pods.len() == size / 3 && pods.iter().all(|pod| pod["spec"]["containers"][0]["image"] == "a:2"));
        work
    });
}

#[test]
fn many_namespaces_with_quotas() {
    grows_in_proportion(|counter, size| {
        let namespace = |at| {
            format!(
                "---\n{{apiVersion: v1, kind: Namespace, metadata: {{name: n{at}}}}}\n---\n{{apiVersion: v1, kind: ResourceQuota, metadata: {{name: q, namespace: n{at}}}, spec: {{hard: {{pods: '9'}}}}}}\n"
            )
        };
        counter.apply(&(0..size).map(namespace).collect::<String>(), 0)
    });
}
