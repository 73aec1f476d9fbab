use super::*;
use crate::object::{Clock, Map, ObjectKey, Value};
use crate::store::{DeleteOptions, Environment, Query};

struct World {
    store: Store,
    scheduler: Scheduler,
}

impl World {
    fn new() -> Self {
        let store = Store::in_memory(Environment { clock: Clock::starting_at(Timestamp::UNIX_EPOCH), seed: Some(1) });
        Self { scheduler: Scheduler::new(&store), store }
    }

    /// A Node of two cores.
    fn node(&self, name: &str, zone: &str, spec: Value) {
        let metadata = value!({ "name": name, "labels": { "zone": zone, "host": name } });
        let node = map! { "metadata": metadata, "status": { "capacity": { "cpu": "2", "pods": "100" } } };
        let key = self.store.create(KindId::NODE, node, "test").unwrap().key(KindId::NODE);
        self.store.update(&key, Subresource::None, "test", |node| node.set("spec", &spec)).unwrap();
    }

    fn add(&self, kind: KindId, name: &str, mut body: Map) {
        body.set("metadata", value!({ "name": name, "namespace": "default", "labels": { "app": &name[..1] } }));
        self.store.create(kind, body, "test").unwrap();
    }

    /// Its label `app` is its name's first letter.
    fn pod(&mut self, name: &str, cpu: &str, mut spec: Map) -> String {
        let container = value!({ "name": "c", "image": "i", "resources": { "requests": { "cpu": cpu } } });
        spec.set_default("containers", vec![container]);
        self.add(KindId::POD, name, map! { "spec": spec });
        self.place_of(name)
    }

    /// Its Node, or else why it has none.
    fn place_of(&mut self, name: &str) -> String {
        while self.scheduler.step().is_some_and(|due| due <= self.store.now()) || !self.scheduler.feed.is_empty() {}
        let pod = self.get(name);
        pod["spec"]["nodeName"].as_str().unwrap_or(pod.condition("PodScheduled")["message"].str()).to_owned()
    }

    fn get(&self, name: &str) -> Object {
        self.store.find(KindId::POD, "default", name).unwrap()
    }

    fn remove(&self, name: &str) {
        let at_once = DeleteOptions { grace_seconds: Some(0), ..DeleteOptions::default() };
        self.store.delete(&ObjectKey::new(KindId::POD, "default", name), at_once, "test").unwrap();
    }
}

fn two_zones() -> World {
    let world = World::new();
    for (name, zone) in [("e1", "east"), ("e2", "east"), ("w1", "west")] {
        world.node(name, zone, value!({}));
    }
    world
}

fn on(node: &str) -> Map {
    map! { "nodeSelector": { "host": node } }
}

fn relative_to(app: &str, rule: &str) -> Map {
    let term = value!({ "labelSelector": { "matchLabels": { "app": app } }, "topologyKey": "zone" });
    map! { "affinity": { (rule): { "requiredDuringSchedulingIgnoredDuringExecution": [term] } } }
}

#[test]
fn a_pod_that_fits_nowhere_says_why_and_is_placed_once_it_can_be() {
    let mut world = World::new();
    world.node("a", "east", value!({ "unschedulable": true }));
    world.node("b", "east", value!({ "taints": [{ "key": "gpu", "effect": "NoSchedule" }] }));
    world.node("c", "east", value!({}));
    assert_eq!(world.pod("first", "2", map! {}), "c");
    let why = "0/3 nodes are available: 1 cordoned, 1 with the untolerated taint gpu, 1 Insufficient cpu.";
    assert_eq!(world.pod("second", "1", map! {}), why);
    world.remove("first");
    assert_eq!(world.place_of("second"), "c");
}

#[test]
fn only_a_pod_that_goes_on_fitting_nowhere_is_warned_of() {
    let mut world = World::new();
    world.pod("early", "1", map! {});
    world.pod("large", "9", map! {});
    world.node("a", "east", value!({}));
    assert_eq!(world.place_of("early"), "a");
    world.scheduler.warn_of_lasting_misfits(world.store.now() + PATIENCE);
    let events = world.store.list(&Query::all(KindId::EVENT));
    assert_eq!(events.iter().map(|event| event["involvedObject"]["name"].str()).collect::<Vec<_>>(), ["large"]);
}

#[test]
fn a_host_port_is_given_out_once_on_each_node() {
    let mut world = World::new();
    world.node("a", "east", value!({}));
    let using = |protocol: &str| {
        let port = value!({ "containerPort": 80, "hostPort": 80, "protocol": protocol });
        map! { "containers": [{ "name": "c", "image": "i", "ports": [port] }] }
    };
    assert_eq!(world.pod("tcp", "0", using("TCP")), "a");
    assert_eq!(world.pod("udp", "0", using("UDP")), "a");
    assert!(world.pod("again", "0", using("TCP")).contains("host port 80"));
}

#[test]
fn affinity_waits_for_company_and_anti_affinity_binds_both_sides() {
    let mut world = two_zones();
    assert!(world.pod("follower", "0", relative_to("l", "podAffinity")).contains("affinity to other Pods"));
    world.pod("leader", "0", on("w1"));
    assert_eq!(world.place_of("follower"), "w1");
    assert_eq!(world.pod("hermit", "0", relative_to("l", "podAntiAffinity")), "e1");
    assert!(world.pod("leader2", "0", on("e2")).contains("another Pod's anti-affinity"));
}

#[test]
fn a_spread_keeps_zones_within_its_skew() {
    let mut world = two_zones();
    let spread = map! { "topologySpreadConstraints": [{
        "maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule",
        "labelSelector": { "matchLabels": { "app": "p" } },
    }] };
    let places: Vec<_> = (0..8).map(|number| world.pod(&format!("p{number}"), "0", spread.clone())).collect();
    assert_eq!(places.iter().filter(|node| *node == "w1").count(), 4);
}

#[test]
fn a_preference_beats_free_room() {
    let mut world = two_zones();
    world.pod("filler", "1", on("w1"));
    let west = value!({ "matchExpressions": [{ "key": "zone", "operator": "In", "values": ["west"] }] });
    let preferred =
        value!({ "preferredDuringSchedulingIgnoredDuringExecution": [{ "weight": 1, "preference": west }] });
    assert_eq!(world.pod("picky", "1", map! { "affinity": { "nodeAffinity": preferred } }), "w1");
}

#[test]
fn a_gated_pod_waits_until_its_gates_are_gone() {
    let mut world = two_zones();
    assert!(world.pod("gated", "0", map! { "schedulingGates": [{ "name": "wait" }] }).contains("gates"));
    let open = |pod: &mut Object| pod.set_at(&["spec", "schedulingGates"], Value::Null);
    world.store.update(&world.get("gated").key(KindId::POD), Subresource::None, "test", open).unwrap();
    assert_eq!(world.place_of("gated"), "e1");
}

#[test]
fn preemption_removes_no_more_than_it_must_and_holds_the_room() {
    let mut world = World::new();
    world.node("a", "east", value!({}));
    for (name, value) in [("middle", 5), ("high", 10)] {
        world
            .store
            .create(KindId::PRIORITY_CLASS, map! { "metadata": { "name": name }, "value": value }, "test")
            .unwrap();
    }
    world.pod("low", "1", map! {});
    world.pod("middle", "1", map! { "priorityClassName": "middle", "priority": 5 });
    world.pod("high", "1", map! { "priorityClassName": "high", "priority": 10 });
    assert_eq!(world.get("high")["status"]["nominatedNodeName"], "a");
    assert!(world.get("low").condition_is_true("DisruptionTarget") && world.get("low").is_terminating());
    assert!(!world.get("middle").is_terminating());
    world.remove("low");
    assert!(world.pod("late", "1", map! {}).contains("Insufficient cpu"));
    assert_eq!(world.place_of("high"), "a");
}

#[test]
fn a_claim_that_waits_for_its_pod_gets_a_node_first() {
    let mut world = two_zones();
    let class = map! {
        "metadata": { "name": "late" }, "provisioner": "example.com/disk", "volumeBindingMode": "WaitForFirstConsumer",
        "allowedTopologies": [{ "matchLabelExpressions": [{ "key": "zone", "values": ["west"] }] }],
    };
    world.store.create(KindId::STORAGE_CLASS, class, "test").unwrap();
    let volumes = map! { "volumes": [{ "name": "v", "persistentVolumeClaim": { "claimName": "data" } }] };
    assert_eq!(world.pod("user", "0", volumes), r#"persistentvolumeclaim "data" not found"#);
    let size = value!({ "requests": { "storage": "1Gi" } });
    let claim = map! { "spec": { "storageClassName": "late", "accessModes": ["ReadWriteOnce"], "resources": size } };
    world.add(KindId::PERSISTENT_VOLUME_CLAIM, "data", claim);
    world.place_of("user");
    let claim = world.store.list(&Query::all(KindId::PERSISTENT_VOLUME_CLAIM)).remove(0);
    assert_eq!(claim.annotation("volume.kubernetes.io/selected-node"), Some("w1"));
    assert!(world.get("user")["spec"]["nodeName"].is_null());
}
