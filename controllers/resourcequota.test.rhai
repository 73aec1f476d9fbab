import "lib/testing" as t;

fn used() {
    advance("1m");
    lookup("ResourceQuota", "team").status.used
}

fn test_usage_follows_the_objects_and_finished_pods_are_free() {
    let hard = #{ pods: "5", "requests.cpu": "1", "requests.storage": "5Gi", "count/deployments.apps": "1" };
    apply(t::object("v1", "ResourceQuota", "team", #{ spec: #{ hard: hard } }));
    settle();
    apply(t::workload("Deployment", #{}, #{ replicas: 2 }));
    apply(t::pod("done", #{ metadata: #{ annotations: t::FAILS } }));
    apply(t::claim("data", #{}));
    assert_eq(used(), #{ pods: "2", "requests.cpu": "200m", "requests.storage": "1Gi", "count/deployments.apps": "1" });
    delete(lookup("Deployment", "web"));
    assert_eq(used(), #{ pods: "0", "requests.cpu": "0", "requests.storage": "1Gi", "count/deployments.apps": "0" });
}

fn test_a_scope_narrows_what_counts() {
    apply(t::pod("lasting", #{}));
    apply(t::pod("limited", #{ spec: #{ activeDeadlineSeconds: 3600 } }));
    apply(t::object("v1", "ResourceQuota", "team", #{ spec: #{ hard: #{ pods: "5" }, scopes: ["Terminating"] } }));
    assert_eq(used(), #{ pods: "1" });
}

// Each case is an object, a quota's resource and scope, and how much the object counts for there.
fn cases() {
    let pod = t::pod("it", #{});
    let gpu = #{ "example.com/gpu": "2" };
    let with_gpu = t::pod("it", #{ spec: #{ containers: [#{ name: "a", image: "a", resources: #{ limits: gpu } }] } });
    let urgent = t::pod("it", #{ spec: #{ priorityClassName: "system-node-critical" } });
    let term = #{ topologyKey: "zone", namespaces: ["other"], labelSelector: #{} };
    let far = t::pod("it", #{ spec: #{ affinity: #{ podAntiAffinity: #{ requiredDuringSchedulingIgnoredDuringExecution: [term] } } } });
    let gold = t::claim("it", #{ storageClassName: "slow", volumeAttributesClassName: "gold" });
    let old_style = gold.merged(#{ metadata: #{ annotations: #{ "volume.beta.kubernetes.io/storage-class": "old" } } });
    let balancer = t::object("v1", "Service", "it", #{ spec: #{ type: "LoadBalancer", ports: [#{ port: 80 }] } });
    let settings = t::object("v1", "Secret", "it", #{});
    [
        [pod, "cpu", (), "100m"],
        [pod, "count/pods", scope("NotTerminating", "Exists", ()), "1"],
        [pod, "pods", scope("BestEffort", "Exists", ()), "0"],
        [pod, "pods", scope("PriorityClass", "DoesNotExist", ()), "1"],
        [pod, "pods", scope("CrossNamespacePodAffinity", "Exists", ()), "0"],
        [pod, "count/pods", scope("VolumeAttributesClass", "DoesNotExist", ()), "0"],
        [far, "pods", scope("CrossNamespacePodAffinity", "Exists", ()), "1"],
        [urgent, "pods", scope("PriorityClass", "In", ["system-node-critical"]), "1"],
        [urgent, "pods", scope("PriorityClass", "NotIn", ["system-node-critical"]), "0"],
        [with_gpu, "requests.example.com/gpu", (), "2"],
        [with_gpu, "example.com/gpu", (), ()],
        [gold, "requests.storage", scope("VolumeAttributesClass", "In", ["gold"]), "1Gi"],
        [gold, "requests.storage", scope("VolumeAttributesClass", "In", ["silver"]), "0"],
        [gold, "persistentvolumeclaims", scope("VolumeAttributesClass", "DoesNotExist", ()), "0"],
        [gold, "count/persistentvolumeclaims", scope("VolumeAttributesClass", "NotIn", ["gold"]), "0"],
        [gold, "count/persistentvolumeclaims", scope("NotTerminating", "Exists", ()), "0"],
        [gold, "slow.storageclass.storage.k8s.io/requests.storage", (), "1Gi"],
        [old_style, "slow.storageclass.storage.k8s.io/persistentvolumeclaims", (), "0"],
        [old_style, "old.storageclass.storage.k8s.io/persistentvolumeclaims", (), "1"],
        [balancer, "services.nodeports", (), "1"],
        [balancer, "services.loadbalancers", (), "1"],
        [settings, "secrets", (), "1"],
        [settings, "count/secrets", scope("NotTerminating", "Exists", ()), "0"],
    ]
}

fn scope(name, operator, values) {
    #{ matchExpressions: [#{ scopeName: name, operator: operator, values: values }.without_unset()] }
}

// Admission shows its own count by refusing a twin of the object, under a quota with room for exactly one.
fn test_admission_and_the_status_count_alike() {
    for (row, number) in cases() {
        let object = row[0];
        let amount = row[3];
        let place = #{ namespace: `case-${number}` };
        apply(t::object("v1", "Namespace", place.namespace, #{}));
        let hard = #{};
        hard[row[1]] = amount ?? "0";
        let spec = #{ hard: hard, scopeSelector: row[2] }.without_unset();
        apply(t::object("v1", "ResourceQuota", "team", #{ metadata: place, spec: spec }));
        settle();
        create(object.merged(#{ metadata: place }));
        settle();
        let reported = lookup("ResourceQuota", "team", place).status.used?.get(row[1]);
        let refusal = "";
        try { create(object.merged(#{ metadata: place + #{ name: "twin" } })) } catch (error) { refusal = error.message }
        assert_eq([number, reported, "exceeded quota" in refusal], [number, amount, amount != () && amount != "0"]);
        assert(refusal == "" || "exceeded quota" in refusal, refusal);
    }
}
