// Reports in each ResourceQuota's status how much of it is in use.
// Refusing what would exceed it is the work of admission, which raises the figures as it lets objects in.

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

// As a quantity, or `()` for the count of a kind that does not exist.
fn usage(quota, resource) {
    if resource in COUNTED {
        return quantity(count(COUNTED[resource], #{ wake: "existence" }));
    }
    switch resource {
        "pods" => quantity(pods_in_scope(quota).count(pods::UNFINISHED)),
        "count/pods" => quantity(pods_in_scope(quota).len()),
        "persistentvolumeclaims" | "requests.storage" => claim_usage(#{}, resource),
        "services.loadbalancers" => quantity(count("Service", #{ fields: #{ "spec.type": "LoadBalancer" } })),
        "services.nodeports" => quantity(list("Service", #{ wake: ["spec.ports"] }).pluck("spec.ports.nodePort").len()),
        _ => usage_by_pattern(quota, resource),
    }
}

fn usage_by_pattern(quota, resource) {
    if resource.starts_with("count/") {
        let kind = kinds().find(|kind| counter_name(kind) == resource);
        return if kind != () { quantity(count(kind.kind, #{ apiVersion: kind.apiVersion, wake: "existence" })) };
    }
    if STORAGE_CLASS in resource {
        let parts = resource.split(STORAGE_CLASS);
        return claim_usage(#{ "spec.storageClassName": parts[0] }, parts[1]);
    }
    // Plain "cpu" means "requests.cpu".
    let running = pods_in_scope(quota).where(pods::UNFINISHED);
    let side = if resource.starts_with("limits.") { "limits" } else { "requests" };
    let name = if resource.starts_with(`${side}.`) { resource.sub_string(side.len() + 1) } else { resource };
    quantity(running.total_resources(side)[name] ?? 0)
}

fn counter_name(kind) {
    let group = if "/" in kind.apiVersion { `.${kind.apiVersion.split("/")[0]}` } else { "" };
    `count/${kind.plural}${group}`
}

fn claim_usage(fields, resource) {
    let claims = list("PersistentVolumeClaim", #{ fields: fields, wake: ["spec.resources"] });
    let size = claims.total_quantity("spec.resources.requests.storage");
    if resource == "requests.storage" { size } else { quantity(claims.len()) }
}

fn pods_in_scope(quota) {
    let scopes = (quota.spec.scopes ?? []).map(|scope| #{ scopeName: scope, operator: "Exists" });
    let selected = list("Pod", #{ wake: ["status.phase", "spec.containers", "spec.activeDeadlineSeconds"] });
    for scope in scopes + (quota.spec.scopeSelector?.matchExpressions ?? []) {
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
        "PriorityClass" => switch scope.operator {
            "In" => selected.where("spec.priorityClassName", scope.values),
            "NotIn" => selected.without("spec.priorityClassName", scope.values),
            "Exists" => selected.without("spec.priorityClassName", ()),
            _ => selected.where("spec.priorityClassName", ()),
        },
        _ => [],
    }
}

fn looks_across(pod) {
    let rules = [pod.spec.affinity.podAffinity, pod.spec.affinity.podAntiAffinity];
    let terms = rules.pluck("requiredDuringSchedulingIgnoredDuringExecution")
        + rules.pluck("preferredDuringSchedulingIgnoredDuringExecution.podAffinityTerm");
    terms.count(#{ namespaces: (), namespaceSelector: () }) < terms.len()
}
