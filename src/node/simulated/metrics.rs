//! The metrics API's figures, which annotations decide: a Pod's own, or a load that its topmost owner's ready Pods share.

use foldhash::HashMap;

use super::pods_on;
use crate::object::{KindId, Map, Object, Quantity, Str, Uid, Value, time};
use crate::store::{Provider, Query, Store};

const ANNOTATIONS: [&str; 2] = ["setpoint.local/simulate-cpu", "setpoint.local/simulate-memory"];
/// Owner references can form a ring.
const LONGEST_CHAIN: usize = 8;

/// Thousandths of a core, and bytes.
type Usage = [i64; 2];

pub struct OfPods;
pub struct OfNodes;

impl Provider for OfPods {
    fn list(&self, store: &Store, query: &Query) -> Vec<Object> {
        let mut loads = Loads::new(store);
        let pods = Query { namespace: query.namespace.clone(), name: query.name.clone(), ..Query::all(KindId::POD) };
        let pods = store.list(&pods.labelled(query.labels.clone()));
        let describe = |pod: &Object| {
            // The first container does all the work.
            let mut usage = loads.of(pod);
            let container = |it: &Value| value!({ "name": &it["name"], "usage": spell(std::mem::take(&mut usage)) });
            let containers: Value = pod["spec"]["containers"].items().iter().map(container).collect();
            sample("PodMetrics", pod, map! { "containers": containers }, store)
        };
        pods.iter().filter(|pod| pod["status"]["phase"] == "Running").map(describe).collect()
    }
}

impl Provider for OfNodes {
    fn list(&self, store: &Store, query: &Query) -> Vec<Object> {
        let mut loads = Loads::new(store);
        let nodes = store.list(&Query { name: query.name.clone(), ..Query::all(KindId::NODE) });
        let describe = |node: &Object| {
            let pods = pods_on(node.name(), store);
            let running = pods.iter().filter(|pod| pod["status"]["phase"] == "Running").map(|pod| loads.of(pod));
            let sum = running.fold([0; 2], |sum: Usage, usage| [0, 1].map(|at| sum[at].saturating_add(usage[at])));
            sample("NodeMetrics", node, map! { "usage": spell(sum) }, store)
        };
        nodes.iter().filter(|node| node.condition_is_true("Ready")).map(describe).collect()
    }
}

fn spell([cpu, memory]: Usage) -> Value {
    value!({ "cpu": Quantity::from_millis(cpu), "memory": Quantity::from_bytes(memory) })
}

fn sample(kind: &str, of: &Object, mut body: Map, store: &Store) -> Object {
    let now = time::format(store.now());
    let mut metadata = map! { "creationTimestamp": &now };
    ["name", "namespace", "labels"].into_iter().for_each(|field| metadata.set_or_remove(field, &of.metadata()[field]));
    body.set("apiVersion", "metrics.k8s.io/v1beta1");
    body.set("kind", kind);
    body.set("metadata", metadata);
    body.set("timestamp", now);
    body.set("window", "15s");
    Object(body)
}

fn declared(object: &Object) -> [Option<i64>; 2] {
    let [cpu, memory] = ANNOTATIONS.map(|name| object.annotation(name)?.parse::<Quantity>().ok());
    [cpu.map(Quantity::millis), memory.map(Quantity::units)]
}

fn takes_load(pod: &Object) -> bool {
    pod.condition_is_true("Ready") && !pod.is_terminating()
}

/// Remembers, for one request, what is the same for many Pods.
struct Loads<'a> {
    store: &'a Store,
    /// The topmost owner above each direct owner.
    tops: HashMap<Uid, Option<Object>>,
    /// In each namespace, how many Pods share each topmost owner's load.
    sharers: HashMap<Str, HashMap<Uid, i64>>,
}

impl<'a> Loads<'a> {
    fn new(store: &'a Store) -> Self {
        Self { store, tops: HashMap::default(), sharers: HashMap::default() }
    }

    fn of(&mut self, pod: &Object) -> Usage {
        let top = self.top(pod).filter(|top| takes_load(pod) && declared(top) != [None; 2]);
        let share = top.map_or([0; 2], |top| {
            let sharers = self.sharers(pod.namespace(), top.uid()).max(1);
            declared(&top).map(|load| load.unwrap_or(0) / sharers)
        });
        let own = declared(pod);
        [0, 1].map(|at| own[at].unwrap_or(share[at]))
    }

    fn top(&mut self, pod: &Object) -> Option<Object> {
        let store = self.store;
        let owner_of = |object: &Object| {
            let owner = object.controller()?;
            let group = owner["apiVersion"].str().split_once('/').map_or("", |(group, _)| group);
            store.find(KindId::new(group, owner["kind"].str()), pod.namespace(), owner["name"].str())
        };
        let climb = || std::iter::successors(owner_of(pod), owner_of).take(LONGEST_CHAIN).last();
        self.tops.entry(pod.controller()?["uid"].text()).or_insert_with(climb).clone()
    }

    fn sharers(&mut self, namespace: &str, top: &str) -> i64 {
        if !self.sharers.contains_key(namespace) {
            let mut counts: HashMap<Uid, i64> = HashMap::default();
            for pod in self.store.list(&Query::all(KindId::POD).in_namespace(namespace)) {
                if let Some(top) = self.top(&pod).filter(|_| takes_load(&pod)) {
                    *counts.entry(top.metadata()["uid"].text()).or_default() += 1;
                }
            }
            self.sharers.insert(namespace.into(), counts);
        }
        self.sharers[namespace].get(top).copied().unwrap_or(0)
    }
}
