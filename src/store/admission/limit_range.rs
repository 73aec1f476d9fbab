//! LimitRanges: default amounts for containers, and bounds for containers, Pods and claims.

use super::{Request, storage};
use crate::kinds::pod::resources::{self, Amounts, amounts};
use crate::object::{KindId, Map, Object, Quantity, Value};
use crate::store::refusal::Refusal;

const CONTAINER_LISTS: [&str; 2] = ["containers", "initContainers"];

fn limits_for<'a>(ranges: &'a [Object], sort: &'a str) -> impl Iterator<Item = &'a Value> {
    ranges.iter().flat_map(|range| range["spec"]["limits"].items()).filter(move |limit| limit["type"] == sort)
}

pub fn fill_defaults(request: &Request, pod: &mut Object) {
    let ranges = request.in_namespace(KindId::LIMIT_RANGE);
    let mut filled = Vec::new();
    for limit in limits_for(&ranges, "Container") {
        for list in CONTAINER_LISTS {
            pod.child("spec").update_each(list, |container| fill_container(container, limit, &mut filled));
        }
    }
    if !filled.is_empty() {
        let note = format!("LimitRanger plugin set: {}", filled.join("; "));
        pod.set_at(&["metadata", "annotations", "kubernetes.io/limit-ranger"], note);
        let class = resources::qos_class(&pod["spec"]);
        pod.set_at(&["status", "qosClass"], class);
    }
}

fn fill_container(container: &mut Map, limit: &Value, filled: &mut Vec<String>) {
    for (source, side, word) in [("defaultRequest", "requests", "request"), ("default", "limits", "limit")] {
        let mut names = Vec::new();
        for (name, amount) in limit[source].entries() {
            if container["resources"][side][name.as_str()].is_null() {
                container.set_at(&["resources", side, name], amount);
                names.push(name.as_str());
            }
        }
        if !names.is_empty() {
            filled.push(format!("{} {word} for container {}", names.join(", "), container["name"].str()));
        }
    }
}

pub fn check_pod(request: &Request, pod: &Object) -> Result<(), Refusal> {
    let (ranges, spec) = (request.in_namespace(KindId::LIMIT_RANGE), &pod["spec"]);
    let mut faults = Vec::new();
    for limit in limits_for(&ranges, "Container") {
        for container in CONTAINER_LISTS.iter().flat_map(|&list| spec[list].items()) {
            let [requests, limits] =
                ["requests", "limits"].map(|side| amounts(&container["resources"][side]).collect());
            bound(limit, &requests, &limits, &mut faults);
        }
    }
    for limit in limits_for(&ranges, "Pod") {
        bound(limit, &resources::requests(spec), &resources::limits(spec), &mut faults);
    }
    verdict(request, &faults)
}

pub fn check_claim(request: &Request, claim: &Object) -> Result<(), Refusal> {
    if request.old.is_some_and(|old| storage::requested(old) == storage::requested(claim)) {
        return Ok(());
    }
    let requests: Amounts = amounts(&claim["spec"]["resources"]["requests"]).collect();
    let mut faults = Vec::new();
    for limit in limits_for(&request.in_namespace(KindId::LIMIT_RANGE), "PersistentVolumeClaim") {
        bound(limit, &requests, &requests, &mut faults);
    }
    verdict(request, &faults)
}

fn verdict(request: &Request, faults: &[String]) -> Result<(), Refusal> {
    if faults.is_empty() { Ok(()) } else { Err(request.forbid(faults.join("; "))) }
}

fn bound(limit: &Value, requests: &Amounts, limits: &Amounts, faults: &mut Vec<String>) {
    let sort = limit["type"].str();
    let shown = |amount: Option<&Quantity>| amount.map_or("not given".into(), Quantity::to_string);
    for (name, least) in amounts(&limit["min"]) {
        let request = requests.get(&name);
        if request.is_none_or(|request| *request < least) {
            faults.push(format!("minimum {name} usage per {sort} is {least}, but the request is {}", shown(request)));
        }
    }
    for (name, most) in amounts(&limit["max"]) {
        let asked = limits.get(&name).map(|limit| limit.max(requests.get(&name).unwrap_or(limit)));
        if asked.is_none_or(|asked| *asked > most) {
            faults.push(format!("maximum {name} usage per {sort} is {most}, but the limit is {}", shown(asked)));
        }
    }
    for (name, ratio) in amounts(&limit["maxLimitRequestRatio"]) {
        let (request, limit) = (requests.get(&name), limits.get(&name));
        let product = |a: &Quantity, b: Quantity| i128::from(a.millis()) * i128::from(b.millis());
        let fits = |(request, limit): (&Quantity, &Quantity)| {
            !limit.is_zero() && product(limit, Quantity::from_units(1)) <= product(request, ratio)
        };
        if !request.zip(limit).is_some_and(fits) {
            let (request, limit) = (shown(request), shown(limit));
            faults.push(format!(
                "the {name} limit per {sort} may be {ratio} times the request, but the limit is {limit} and the request is {request}"
            ));
        }
    }
}
