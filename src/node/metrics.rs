//! CPU and memory use, measured when someone asks and never in between.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::meter::{Meter, SHORTEST_WINDOW};
use super::pod::{Container, Pod, Pods};
use crate::linux::procfs;
use crate::object::{KindId, Map, Object, ObjectKey, Quantity, Str, Value, time};
use crate::store::{Provider, Query, Store};

pub fn provide(store: &Store, node_name: &Str, pods: &Arc<Pods>) {
    store.provide(KindId::POD_METRICS, Arc::new(PodMetrics(Arc::downgrade(pods))));
    store.provide(KindId::NODE_METRICS, Arc::new(NodeMetrics(node_name.clone(), Mutex::default())));
}

/// Measures once more after a moment if the first time only set a baseline.
fn with_baseline(mut measure: impl FnMut() -> Vec<Option<Object>>) -> Vec<Object> {
    measure().into_iter().collect::<Option<_>>().unwrap_or_else(|| {
        std::thread::sleep(SHORTEST_WINDOW);
        measure().into_iter().flatten().collect()
    })
}

fn usage(cores: f64, bytes: u64) -> Value {
    let memory = Quantity::from_bytes((bytes - bytes % 1024) as i64);
    value!({ "cpu": Quantity::from_millis((cores * 1000.0).round() as i64), "memory": memory })
}

fn report(store: &Store, kind: KindId, of: &Object, window: Duration) -> Object {
    let now = time::format(store.now());
    let mut metadata = of.metadata().as_map().cloned().unwrap_or_else(Map::new);
    metadata.retain(|field, _| matches!(field, "name" | "namespace" | "labels"));
    metadata.set("creationTimestamp", &now);
    Object(map! {
        "apiVersion": "metrics.k8s.io/v1beta1", "kind": kind.name(), "metadata": metadata,
        "timestamp": now, "window": format!("{:.3}s", window.as_secs_f64()),
    })
}

struct PodMetrics(Weak<Pods>);

impl Provider for PodMetrics {
    fn list(&self, store: &Store, query: &Query) -> Vec<Object> {
        let mut pods = self.0.upgrade().map(|pods| pods.all()).unwrap_or_default();
        pods.retain(|pod| pod.is_running() && query.matches(&pod.object()));
        pods.sort_by(|a, b| a.key.cmp(&b.key));
        with_baseline(|| pods.iter().map(|pod| measure_pod(store, pod)).collect())
    }
}

fn measure_pod(store: &Store, pod: &Pod) -> Option<Object> {
    let running = pod.containers().into_iter().filter(|container| container.run().is_some());
    let measured: Vec<_> = running.map(|container| measure_container(&container)).collect();
    let measured: Vec<_> = measured.into_iter().collect::<Option<_>>()?;
    let mut report =
        report(store, KindId::POD_METRICS, &pod.object(), measured.iter().map(|(_, window)| *window).min()?);
    report.set("containers", measured.into_iter().map(|(container, _)| container).collect::<Value>());
    Some(report)
}

fn measure_container(container: &Container) -> Option<(Value, Duration)> {
    let run = container.run()?;
    let processes = container.runtime().processes(&run);
    let living: Duration =
        processes.iter().map(|pid| procfs::cpu_time(*pid)).map(|(own, collected)| own + collected).sum();
    let orphaned = run.shim().map(|shim| procfs::cpu_time(shim).1).unwrap_or_default();
    let (cores, window) = container.state.lock().meter.read(Instant::now(), living + orphaned)?;
    let memory = processes.into_iter().map(procfs::memory).sum();
    Some((value!({ "name": &container.name, "usage": usage(cores, memory) }), window))
}

/// With the Node's name.
struct NodeMetrics(Str, Mutex<Meter>);

impl Provider for NodeMetrics {
    fn list(&self, store: &Store, _: &Query) -> Vec<Object> {
        let object = store.get(&ObjectKey::global(KindId::NODE, &self.0));
        let measure = |object| {
            let (cores, window) = self.1.lock().read(Instant::now(), procfs::machine_cpu_time())?;
            let mut report = report(store, KindId::NODE_METRICS, object, window);
            report.set("usage", usage(cores, procfs::machine_memory().1));
            Some(report)
        };
        with_baseline(|| object.iter().map(measure).collect())
    }
}
