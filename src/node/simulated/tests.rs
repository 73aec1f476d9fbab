use super::*;
use crate::object::{Clock, Value};
use crate::store::{DeleteOptions, Environment, Subresource};

struct World {
    store: Store,
    simulator: Simulator,
}

impl World {
    fn new() -> Self {
        let store = Store::in_memory(Environment { clock: Clock::starting_at(Timestamp::UNIX_EPOCH), seed: Some(1) });
        let mut world = Self { simulator: Simulator::new(&store), store };
        world.advance(0);
        world
    }

    fn advance(&mut self, seconds: i64) {
        self.store.clock().set(self.store.now() + SignedDuration::from_secs(seconds));
        self.simulator.step();
        while !self.simulator.feed.is_empty() {
            self.simulator.step();
        }
    }

    fn start(&mut self, name: &str, annotations: Value) -> ObjectKey {
        let pod = map! {
            "metadata": { "name": name, "namespace": "default", "annotations": annotations },
            "spec": { "nodeName": "simulated", "containers": [{ "name": "c", "image": "i" }] },
        };
        let key = self.store.create(KindId::POD, pod, "test").unwrap().key(KindId::POD);
        self.advance(0);
        key
    }

    fn annotate_node(&mut self, value: Option<&str>) {
        let change = |node: &mut Object| node.set_at(&["metadata", "annotations", SIMULATE], value);
        self.store.update(&nodes::stand_in(), Subresource::None, "test", change).unwrap();
        self.advance(0);
    }

    fn node_names(&self) -> Vec<String> {
        self.store.list(&Query::all(KindId::NODE)).iter().map(|node| node.name().to_owned()).collect()
    }
}

#[test]
fn the_stand_in_exists_only_while_no_node_is_declared() {
    let mut world = World::new();
    assert_eq!(world.node_names(), ["simulated"]);
    let node = world.store.create(KindId::NODE, map! { "metadata": { "name": "a" } }, "test").unwrap();
    world.advance(0);
    assert_eq!(world.node_names(), ["a"]);
    assert!(world.store.get(&node.key(KindId::NODE)).unwrap().condition_is_true("Ready"));
    world.store.delete(&node.key(KindId::NODE), DeleteOptions::default(), "test").unwrap();
    world.advance(0);
    assert_eq!(world.node_names(), ["simulated"]);
}

#[test]
fn a_pod_fails_when_and_how_its_annotations_say() {
    let mut world = World::new();
    let plan = value!({ (SIMULATE): "failed", "setpoint.local/simulate-after": "90s", "setpoint.local/simulate-exit-code": "7" });
    let key = world.start("a", plan);
    world.advance(89);
    assert!(world.store.get(&key).unwrap().condition_is_true("Ready"));
    world.advance(1);
    let status = &world.store.get(&key).unwrap()["status"];
    assert_eq!(status["phase"], "Failed");
    assert_eq!(status["containerStatuses"][0]["state"]["terminated"]["exitCode"].int(), 7);
}

#[test]
fn a_failed_node_stops_no_pod_until_it_is_back() {
    let mut world = World::new();
    let key = world.start("a", value!({}));
    world.annotate_node(Some("failed"));
    world.store.delete(&key, DeleteOptions::default(), "test").unwrap();
    world.advance(600);
    assert!(world.store.get(&key).is_some());
    world.annotate_node(None);
    assert!(world.store.get(&key).is_none());
}

#[test]
fn addresses_stay_unique_across_a_restart() {
    let mut world = World::new();
    let first = world.start("a", value!({}));
    world.simulator = Simulator::new(&world.store);
    let second = world.start("b", value!({}));
    let [first, second] = [first, second].map(|key| world.store.get(&key).unwrap()["status"]["podIP"].clone());
    assert_eq!([first, second], ["100.64.0.1", "100.64.0.2"]);
}

#[test]
fn metrics_report_the_annotated_use() {
    let mut world = World::new();
    world.start("a", value!({ "setpoint.local/simulate-cpu": "250m" }));
    world.start("b", value!({ "setpoint.local/simulate-cpu": "1" }));
    assert_eq!(world.store.find(KindId::POD_METRICS, "default", "a").unwrap()["containers"][0]["usage"]["cpu"], "250m");
    assert_eq!(world.store.find(KindId::NODE_METRICS, "", "simulated").unwrap()["usage"]["cpu"], "1250m");
}

#[test]
fn a_pod_crash_loops_with_a_growing_back_off_until_it_is_mended() {
    let mut world = World::new();
    let annotations = value!({ SIMULATE: "crash-loop", "setpoint.local/simulate-after": "7s", "setpoint.local/simulate-exit-code": "3" });
    let key = world.start("a", annotations);
    let container = |world: &World| world.store.get(&key).unwrap()["status"]["containerStatuses"][0].clone();
    let mut restarts = Vec::new();
    for seconds in [6, 1, 9, 1, 19, 1, 40, 80, 160, 299, 1, 300] {
        world.advance(seconds);
        restarts.push(container(&world)["restartCount"].int());
    }
    assert_eq!(restarts, [0, 1, 1, 2, 2, 3, 4, 5, 6, 6, 7, 8]);
    let pod = world.store.get(&key).unwrap();
    assert!(pod["status"]["phase"] == "Running" && !pod.condition_is_true("Ready"));
    assert_eq!(container(&world)["state"]["waiting"]["reason"], "CrashLoopBackOff");
    assert_eq!(container(&world)["lastState"]["terminated"]["exitCode"].int(), 3);

    world.store.update(&key, Subresource::None, "test", |pod| drop(pod.metadata_mut().remove("annotations"))).unwrap();
    world.advance(0);
    assert!(container(&world)["ready"].is_true() && container(&world)["restartCount"].int() == 8);
}

#[test]
fn a_deleted_pod_is_seen_to_stop_before_it_goes() {
    let mut world = World::new();
    let key = world.start("a", value!({}));
    let feed = world.store.feed_where(|change| change.key.kind == KindId::POD);
    feed.drain();
    world.store.delete(&key, DeleteOptions::default(), "test").unwrap();
    world.advance(0);
    let readiness = |change: &Change| change.new.as_ref().map(|pod| pod.condition_is_true("Ready"));
    assert_eq!(
        feed.drain().iter().map(|change| readiness(change)).collect::<Vec<_>>(),
        [Some(true), Some(false), None]
    );
}

#[test]
fn a_node_tells_of_the_system_that_its_labels_name() {
    let mut world = World::new();
    let node = map! { "metadata": { "name": "a", "labels": { "kubernetes.io/arch": "arm64" } } };
    let key = world.store.create(KindId::NODE, node, "test").unwrap().key(KindId::NODE);
    world.advance(0);
    let info = &world.store.get(&key).unwrap()["status"]["nodeInfo"];
    assert_eq!([info["architecture"].str(), info["operatingSystem"].str()], ["arm64", "linux"]);
}
