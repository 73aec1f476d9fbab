// Gives a Namespace's LimitRanges their effect: default amounts for containers, and bounds for containers, Pods and claims.

const CONTROLS = #{ kind: ["Pod", "PersistentVolumeClaim"], only_with: "LimitRange" };

const LISTS = ["containers", "initContainers"];

fn limits_for(type) { list("LimitRange").pluck("spec.limits").where("type", type) }

fn mutate(pod, request) {
    if pod.kind != "Pod" || request.operation != "CREATE" {
        return pod;
    }
    let filled = [];
    for limit in limits_for("Container") {
        for list in LISTS {
            for (container, index) in pod.spec[list] ?? [] {
                let resources = container.resources ?? #{};
                for side in [["requests", "defaultRequest", "request"], ["limits", "default", "limit"]] {
                    let defaults = limit[side[1]] ?? #{};
                    let missing = defaults.keys().except(resources[side[0]]?.keys() ?? []);
                    if !missing.is_empty() {
                        resources[side[0]] = defaults.merged(resources[side[0]] ?? #{});
                        filled.push(`${missing.join(", ")} ${side[2]} for container ${container.name}`);
                    }
                }
                pod.spec[list][index].resources = resources;
            }
        }
    }
    let note = if !filled.is_empty() { `LimitRanger plugin set: ${filled.join("; ")}` };
    if note == () { pod } else { pod.merged(#{ metadata: #{ annotations: #{ "kubernetes.io/limit-ranger": note } } }) }
}

fn validate(object, request) {
    for fault in if object.kind == "Pod" { faults_of_pod(object) } else { faults_of_claim(object) } {
        // As on Kubernetes, a workload is stored all the same, and then gets no Pods.
        if request.template { warn(fault.path, fault.message) } else { deny(fault.path, fault.message) }
    }
}

fn faults_of_pod(pod) {
    let faults = [];
    for limit in limits_for("Container") {
        for list in LISTS {
            for (container, index) in pod.spec[list] ?? [] {
                let resources = container.resources;
                faults += out_of_bounds(limit, resources?.requests, resources?.limits, `spec.${list}[${index}].resources`);
            }
        }
    }
    for limit in limits_for("Pod") {
        let requests = [pod].total_resources("requests");
        faults += out_of_bounds(limit, requests, [pod].total_resources("limits"), "spec.containers");
    }
    faults
}

fn faults_of_claim(claim) {
    let faults = [];
    for limit in limits_for("PersistentVolumeClaim") {
        faults += out_of_bounds(limit, claim.spec.resources.requests, claim.spec.resources.requests, "spec.resources");
    }
    faults
}

fn amount(amounts, name) { if amounts?.get(name) != () { quantity(amounts[name]) } }
fn shown(amount) { if amount == () { "not given" } else { `${amount}` } }

fn out_of_bounds(limit, requests, limits, path) {
    let messages = [];
    for name in limit.min?.keys() ?? [] {
        let request = amount(requests, name);
        if request == () || request < amount(limit.min, name) {
            messages.push(`minimum ${name} usage per ${limit.type} is ${limit.min[name]}, `
                + `but the request is ${shown(request)}`);
        }
    }
    for name in limit.max?.keys() ?? [] {
        let asked = amount(limits, name);
        if asked != () && amount(requests, name) != () && amount(requests, name) > asked {
            asked = amount(requests, name);
        }
        if asked == () || asked > amount(limit.max, name) {
            messages.push(`maximum ${name} usage per ${limit.type} is ${limit.max[name]}, `
                + `but the limit is ${shown(asked)}`);
        }
    }
    for name in limit.maxLimitRequestRatio?.keys() ?? [] {
        let ratio = amount(limit.maxLimitRequestRatio, name);
        let request = amount(requests, name);
        let most = amount(limits, name);
        if request == () || most == () || most == quantity(0) || most.to_float() / request.to_float() > ratio.to_float() {
            messages.push(`the ${name} limit per ${limit.type} may be ${ratio} times the request, `
                + `but the limit is ${shown(most)} and the request is ${shown(request)}`);
        }
    }
    messages.map(|message| #{ path: path, message: message })
}
