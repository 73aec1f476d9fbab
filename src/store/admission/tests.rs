use crate::object::{KindId, Map, Object, ObjectKey, Value};
use crate::store::{DeleteOptions, Environment, Op, Query, Reason, Refusal, Store, Subresource, Write};

struct Cluster(Store);

impl Cluster {
    fn new() -> Self {
        Self(Store::in_memory(Environment { seed: Some(1), ..Environment::default() }))
    }

    fn create(&self, kind: &str, name: &str, mut body: Map) -> Result<Object, Refusal> {
        let kind = self.0.kinds().named(kind).unwrap();
        body.set_at(&["metadata", "name"], name);
        let namespace = body["metadata"]["namespace"].as_str().unwrap_or("default").to_owned();
        Ok(self.0.write(Write::new(kind, namespace, "", Op::Create(body), "test"))?.object)
    }

    fn pod(&self, name: &str, resources: Value) -> Result<Object, Refusal> {
        let spec = value!({ "containers": [{ "name": "app", "image": "app", "resources": resources }] });
        self.create("Pod", name, map! { "metadata": { "labels": { "app": "web" } }, "spec": spec })
    }

    fn service(&self, name: &str, mut spec: Map) -> Result<Object, Refusal> {
        spec.set_default("ports", value!([{ "port": 80 }]));
        self.create("Service", name, map! { "spec": spec })
    }

    fn set_status(&self, kind: KindId, name: &str, status: &Value) {
        let key = ObjectKey::new(kind, "default", name);
        self.0.update(&key, Subresource::Status, "test", |object| object.set("status", status)).unwrap();
    }

    fn delete(&self, kind: KindId, namespace: &str, name: &str) -> Result<(), Refusal> {
        self.0.delete(&ObjectKey::new(kind, namespace, name), DeleteOptions::default(), "test").map(drop)
    }
}

fn reason<T>(outcome: Result<T, Refusal>) -> Option<Reason> {
    outcome.err().map(|refusal| refusal.reason)
}

fn cpu(amount: &str) -> Value {
    value!({ "requests": { "cpu": amount } })
}

#[test]
fn only_a_live_namespace_takes_new_objects() {
    let cluster = Cluster::new();
    let create = |name| cluster.create("ConfigMap", name, map! { "metadata": { "namespace": "team" } });
    assert_eq!(reason(create("a")), Some(Reason::NotFound));
    cluster.create("Namespace", "team", map! {}).unwrap();
    create("a").unwrap();
    cluster.delete(KindId::NAMESPACE, "", "team").unwrap();
    assert_eq!(create("b").unwrap_err().causes[0].problem.cause(), "NamespaceTerminating");
    assert_eq!(reason(cluster.delete(KindId::NAMESPACE, "", "default")), Some(Reason::Forbidden));
}

#[test]
fn a_pod_gets_its_account_priority_and_tolerations() {
    let cluster = Cluster::new();
    cluster.create("ServiceAccount", "default", map! { "imagePullSecrets": [{ "name": "key" }] }).unwrap();
    cluster.create("PriorityClass", "usual", map! { "value": 7, "globalDefault": true }).unwrap();
    let second = cluster.create("PriorityClass", "other", map! { "value": 8, "globalDefault": true });
    assert_eq!(reason(second), Some(Reason::Forbidden));
    let spec = &cluster.pod("a", value!({})).unwrap()["spec"];
    assert_eq!((spec["serviceAccountName"].str(), spec["imagePullSecrets"][0]["name"].str()), ("default", "key"));
    assert_eq!((spec["priorityClassName"].str(), spec["priority"].int()), ("usual", 7));
    assert_eq!(spec["tolerations"].items().len(), 2);
    for field in ["serviceAccountName", "priorityClassName"] {
        let body = map! { "spec": { (field): "missing", "containers": [{ "name": "a", "image": "a" }] } };
        assert_eq!(reason(cluster.create("Pod", "b", body)), Some(Reason::Forbidden), "{field}");
    }
}

#[test]
fn no_two_services_share_an_address_or_a_node_port_even_after_a_restart() {
    let cluster = Cluster::new();
    let first = cluster.service("a", map! { "type": "NodePort" }).unwrap();
    let (address, port) = (&first["spec"]["clusterIP"], &first["spec"]["ports"][0]["nodePort"]);
    assert!(cluster.0.network().services.contains(&address.str().parse::<std::net::Ipv4Addr>().unwrap()));
    let cluster = Cluster(Store::from_snapshot(cluster.0.snapshot(), Environment::default()));
    let same_port = map! { "type": "NodePort", "ports": [{ "port": 1, "nodePort": port }] };
    for spec in [map! { "clusterIP": address }, map! { "clusterIP": "10.96.0.9" }, same_port.clone()] {
        assert_eq!(reason(cluster.service("b", spec)), Some(Reason::Invalid));
    }
    cluster.delete(KindId::SERVICE, "default", "a").unwrap();
    cluster.service("b", same_port).unwrap();
}

#[test]
fn every_node_port_can_be_given_out_and_then_no_more() {
    let cluster = Cluster::new();
    let create = |index: i64| cluster.service(&format!("s{index}"), map! { "type": "NodePort" });
    assert_eq!((0..).take_while(|index| create(*index).is_ok()).count(), 2768);
}

#[test]
fn a_quota_counts_what_was_there_and_frees_what_finishes() {
    let cluster = Cluster::new();
    cluster.pod("before", cpu("600m")).unwrap();
    cluster.create("ResourceQuota", "q", map! { "spec": { "hard": { "cpu": "1", "count/pods": "3" } } }).unwrap();
    assert!(cluster.pod("big", cpu("401m")).unwrap_err().message.contains("exceeded quota"));
    assert!(cluster.pod("vague", value!({})).unwrap_err().message.contains("must specify cpu"));
    cluster.pod("exact", cpu("400m")).unwrap();
    cluster.set_status(KindId::POD, "before", &value!({ "phase": "Succeeded" }));
    cluster.pod("next", cpu("500m")).unwrap();
    assert!(cluster.pod("fourth", cpu("1m")).unwrap_err().message.contains("count/pods"));
    cluster.delete(KindId::POD, "default", "before").unwrap();
    cluster.pod("fourth", cpu("1m")).unwrap();
}

#[test]
fn parallel_creates_fill_a_scoped_quota_exactly_without_walking_the_pods() {
    let cluster = Cluster::new();
    let spec = value!({ "hard": { "pods": "300" }, "scopes": ["BestEffort"] });
    cluster.create("ResourceQuota", "q", map! { "spec": spec }).unwrap();
    cluster.pod("outside", cpu("1")).unwrap();
    std::thread::scope(|threads| {
        for thread in 0..4 {
            let cluster = &cluster;
            threads
                .spawn(move || (0..100).for_each(|index| drop(cluster.pod(&format!("p{thread}-{index}"), value!({})))));
        }
    });
    assert_eq!(cluster.0.count(&Query::all(KindId::POD)), 301);
    assert!(cluster.0.objects_visited() < 400 * 5);
}

#[test]
fn evictions_stop_at_the_budget_even_if_its_status_is_stale() {
    let cluster = Cluster::new();
    for name in ["a", "b", "c"] {
        cluster.pod(name, value!({})).unwrap();
        let ready = value!({ "phase": "Running", "conditions": [{ "type": "Ready", "status": "True" }] });
        cluster.set_status(KindId::POD, name, &ready);
    }
    cluster.create("PodDisruptionBudget", "web", map! { "spec": { "minAvailable": 2, "selector": {} } }).unwrap();
    let evict = |name| {
        let pods = cluster.0.kind(KindId::POD).unwrap();
        cluster.0.write(Write::new(pods, "default", name, Op::Evict(DeleteOptions::default()), "test"))
    };
    assert_eq!(reason(evict("a")), Some(Reason::TooManyRequests));
    let status = value!({ "observedGeneration": 1, "disruptionsAllowed": 1, "desiredHealthy": 2, "currentHealthy": 3 });
    cluster.set_status(KindId::POD_DISRUPTION_BUDGET, "web", &status);
    assert!(evict("a").unwrap().object.condition_is_true("DisruptionTarget"));
    assert_eq!(reason(evict("b")), Some(Reason::TooManyRequests));
    cluster.set_status(KindId::POD_DISRUPTION_BUDGET, "web", &status);
    assert_eq!(reason(evict("b")), Some(Reason::TooManyRequests));
}

#[test]
fn a_claim_gets_the_default_class_and_grows_only_if_that_allows_it() {
    let cluster = Cluster::new();
    let marked = value!({ "annotations": { "storageclass.kubernetes.io/is-default-class": "true" } });
    let class = cluster.create("StorageClass", "disk", map! { "metadata": marked, "provisioner": "a.b/c" }).unwrap();
    let spec = value!({ "accessModes": ["ReadWriteOnce"], "resources": { "requests": { "storage": "1Gi" } } });
    let claim = cluster.create("PersistentVolumeClaim", "data", map! { "spec": spec }).unwrap();
    assert!(claim["spec"]["storageClassName"] == "disk" && claim.has_finalizer("kubernetes.io/pvc-protection"));
    cluster.set_status(KindId::PERSISTENT_VOLUME_CLAIM, "data", &value!({ "phase": "Bound" }));
    let set = |object: &Object, kind, path: &[&str], value: Value| {
        cluster.0.update(&object.key(kind), Subresource::None, "test", |object| object.set_at(path, &value))
    };
    let grow =
        || set(&claim, KindId::PERSISTENT_VOLUME_CLAIM, &["spec", "resources", "requests", "storage"], "2Gi".into());
    assert_eq!(reason(grow()), Some(Reason::Forbidden));
    set(&class, KindId::STORAGE_CLASS, &["allowVolumeExpansion"], true.into()).unwrap();
    grow().unwrap();
}

#[test]
fn a_definition_keeps_its_names_and_takes_no_objects_once_deleted() {
    let cluster = Cluster::new();
    let define = |plural: &str| {
        let version = value!({ "name": "v1", "served": true, "storage": true, "schema": { "openAPIV3Schema": { "type": "object" } } });
        let names = value!({ "kind": "Widget", "plural": plural });
        let spec = value!({ "group": "example.com", "scope": "Namespaced", "names": names, "versions": [version] });
        cluster.create("CustomResourceDefinition", &format!("{plural}.example.com"), map! { "spec": spec })
    };
    define("widgets").unwrap();
    assert_eq!(reason(define("others")), Some(Reason::Invalid));
    cluster.create("Widget", "a", map! {}).unwrap();
    cluster.delete(KindId::CUSTOM_RESOURCE_DEFINITION, "", "widgets.example.com").unwrap();
    assert_eq!(reason(cluster.create("Widget", "b", map! {})), Some(Reason::Forbidden));
}
