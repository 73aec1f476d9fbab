// Reports in each ResourceQuota's status how much of it is in use.
// Refusing what would exceed it is the work of admission, which keeps a count of its own.
// A table of cases in resourcequota.test.rhai holds the two to the same figures.

import "lib/pods" as pods;

const CONTROLS = #{ apiVersion: "v1", kind: "ResourceQuota" };

// On a real cluster admission raises a figure before its object can be seen, so a figure
// is lowered only after it has stood still for this long.
const SETTLING_TIME = 2;

const COUNTED = #{
    configmaps: "ConfigMap", secrets: "Secret", services: "Service", resourcequotas: "ResourceQuota",
    replicationcontrollers: "ReplicationController",
};
const STORAGE_CLASS = ".storageclass.storage.k8s.io/";
const OLD_CLASS_NAME = "volume.beta.kubernetes.io/storage-class";

fn reconcile(quota) {
    let hard = quota.spec?.hard ?? #{};
    let reported = (quota.status?.used ?? #{}).only(hard.keys());
    let used = #{};
    let settling = false;
    for resource in hard.keys() {
        let actual = usage(quota, resource);
        let too_high = actual != () && resource in reported && quantity(reported[resource]) > actual;
        settling |= too_high;
        used[resource] = if too_high && !has_settled(reported) { reported[resource] } else { actual?.to_string() };
    }
    if !settling {
        remember(());
    }
    set_status(#{ hard: hard, used: used.without_unset() });
}

fn has_settled(reported) {
    if recall()?.figures != reported || now() < recall().since {
        remember(#{ figures: reported, since: now() });
    }
    has_come(recall().since + SETTLING_TIME)
}

// As a quantity, or `()` for what can't be counted, such as a kind that does not exist.
fn usage(quota, resource) {
    if resource == "pods" {
        quantity(pods_in_scope(quota).count(pods::UNFINISHED))
    } else if resource == "count/pods" {
        quantity(pods_in_scope(quota).len())
    } else if resource in ["persistentvolumeclaims", "count/persistentvolumeclaims", "requests.storage"] {
        claim_usage(claims_in_scope(quota), resource)
    } else if STORAGE_CLASS in resource {
        let parts = resource.split(STORAGE_CLASS);
        claim_usage(claims_in_scope(quota).filter(|claim| storage_class(claim) == parts[0]), parts[1])
    } else if resource in COUNTED || resource.starts_with("count/") || resource.starts_with("services.") {
        // Only Pods and claims are ever in a scope.
        if scopes(quota).is_empty() { object_count(resource) } else { quantity(0) }
    } else {
        compute_usage(quota, resource)
    }
}

fn object_count(resource) {
    if resource in COUNTED {
        return quantity(count(COUNTED[resource], #{ wake: "existence" }));
    }
    switch resource {
        "services.loadbalancers" => quantity(count("Service", #{ fields: #{ "spec.type": "LoadBalancer" } })),
        "services.nodeports" => quantity(list("Service", #{ wake: ["spec.ports"] }).pluck("spec.ports.nodePort").len()),
        _ => {
            let kind = kinds().find(|kind| counter_name(kind) == resource);
            if kind != () { quantity(count(kind.kind, #{ apiVersion: kind.apiVersion, wake: "existence" })) }
        }
    }
}

// Plain "cpu" means "requests.cpu". A name with a domain, such as a GPU's, counts only with "requests." before it.
fn compute_usage(quota, resource) {
    let side = if resource.starts_with("limits.") { "limits" } else { "requests" };
    let name = if resource.starts_with(`${side}.`) { resource.sub_string(side.len() + 1) } else { resource };
    if name == resource && "/" in name {
        return;
    }
    quantity(pods_in_scope(quota).where(pods::UNFINISHED).total_resources(side)[name] ?? 0)
}

fn counter_name(kind) {
    let group = if "/" in kind.apiVersion { `.${kind.apiVersion.split("/")[0]}` } else { "" };
    `count/${kind.plural}${group}`
}

fn claim_usage(claims, resource) {
    let size = claims.total_quantity("spec.resources.requests.storage");
    if resource == "requests.storage" { size } else { quantity(claims.len()) }
}

fn storage_class(claim) { claim.metadata.annotations?.get(OLD_CLASS_NAME) ?? claim.spec.storageClassName }

// Both spellings, as expressions. An object counts only if it is in all of them.
fn scopes(quota) {
    let plain = (quota.spec.scopes ?? []).map(|scope| #{ scopeName: scope, operator: "Exists" });
    plain + (quota.spec.scopeSelector?.matchExpressions ?? [])
}

fn claims_in_scope(quota) {
    let claims = list("PersistentVolumeClaim", #{ wake: ["spec", "metadata.annotations"] });
    for scope in scopes(quota) {
        let is_for_claims = scope.scopeName == "VolumeAttributesClass";
        claims = if is_for_claims { of_class(claims, "spec.volumeAttributesClassName", scope) } else { [] };
    }
    claims
}

fn pods_in_scope(quota) {
    let wake = ["status.phase", "spec.containers", "spec.initContainers", "spec.resources", "spec.activeDeadlineSeconds"];
    let selected = list("Pod", #{ wake: wake });
    for scope in scopes(quota) {
        selected = within(selected, scope);
    }
    selected
}

fn within(selected, scope) {
    switch scope.scopeName {
        "Terminating" => selected.without("spec.activeDeadlineSeconds", ()),
        "NotTerminating" => selected.where("spec.activeDeadlineSeconds", ()),
        "BestEffort" => selected.where("status.qosClass", "BestEffort"),
        "NotBestEffort" => selected.without("status.qosClass", "BestEffort"),
        "CrossNamespacePodAffinity" => selected.without("spec.affinity", ()).filter(|pod| looks_across(pod)),
        "PriorityClass" => of_class(selected, "spec.priorityClassName", scope),
        _ => [],
    }
}

// Those whose class, which is named at `path`, meets the scope's expression.
fn of_class(objects, path, scope) {
    switch scope.operator {
        "In" => objects.where(path, scope.values),
        "NotIn" => objects.without(path, scope.values),
        "Exists" => objects.without(path, ()),
        _ => objects.where(path, ()),
    }
}

fn looks_across(pod) {
    let rules = [pod.spec.affinity.podAffinity, pod.spec.affinity.podAntiAffinity];
    let terms = rules.pluck("requiredDuringSchedulingIgnoredDuringExecution")
        + rules.pluck("preferredDuringSchedulingIgnoredDuringExecution.podAffinityTerm");
    terms.count(#{ namespaces: (), namespaceSelector: () }) < terms.len()
}
