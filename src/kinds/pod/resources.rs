//! What a Pod asks of a Node, as the scheduler, quotas and limit ranges all count it.

use std::collections::BTreeMap;

use crate::kinds::check::Cursor;
use crate::kinds::names::{self, SyntaxResult};
use crate::object::{Quantity, Str, Value};

pub type Amounts = BTreeMap<Str, Quantity>;

/// The requests of a Pod with this `spec`, at the moment when it needs most.
pub fn requests(spec: &Value) -> Amounts {
    total(spec, "requests")
}

pub fn limits(spec: &Value) -> Amounts {
    total(spec, "limits")
}

fn total(spec: &Value, side: &str) -> Amounts {
    let mut total = of_containers(spec, side);
    total.extend(amounts(&spec["resources"][side]));
    for (name, overhead) in amounts(&spec["overhead"]) {
        // Overhead is added to a limit only if the resource has one.
        if side == "requests" || total.contains_key(&name) {
            *total.entry(name).or_default() += overhead;
        }
    }
    total
}

pub(super) fn of_containers(spec: &Value, side: &str) -> Amounts {
    let add = |sum: &mut Amounts, container: &Value| {
        for (name, amount) in amounts(&container["resources"][side]) {
            *sum.entry(name).or_default() += amount;
        }
    };
    let raise = |peak: &mut Amounts, other: Amounts| {
        for (name, amount) in other {
            peak.entry(name).and_modify(|most| *most = amount.max(*most)).or_insert(amount);
        }
    };
    let (mut running, mut starting) = (Amounts::new(), Amounts::new());
    for container in spec["initContainers"].items() {
        if container["restartPolicy"] == "Always" {
            add(&mut running, container);
        } else {
            // An init container runs beside the sidecars that started before it.
            let mut together = running.clone();
            add(&mut together, container);
            raise(&mut starting, together);
        }
    }
    spec["containers"].items().iter().for_each(|container| add(&mut running, container));
    raise(&mut running, starting);
    running
}

pub fn amounts(list: &Value) -> impl Iterator<Item = (Str, Quantity)> {
    list.entries().iter().map(|(name, amount)| (name.clone(), Quantity::or_zero(amount)))
}

pub fn qos_class(spec: &Value) -> &'static str {
    let containers = || spec["initContainers"].items().iter().chain(spec["containers"].items());
    let whole_pod = !spec["resources"].is_empty();
    let (mut asks, mut guaranteed) = (false, true);
    for holder in std::iter::once(spec).filter(|_| whole_pod).chain(containers().filter(|_| !whole_pod)) {
        for name in ["cpu", "memory"] {
            let [request, limit] =
                ["requests", "limits"].map(|side| Quantity::or_zero(&holder["resources"][side][name]));
            asks |= !request.is_zero() || !limit.is_zero();
            guaranteed &= !limit.is_zero() && request == limit;
        }
    }
    match (asks, guaranteed) {
        (false, _) => "BestEffort",
        (true, true) => "Guaranteed",
        (true, false) => "Burstable",
    }
}

/// A device or the like, which is counted in whole units and never shared.
pub fn is_extended(name: &str) -> bool {
    name.contains('/') && !name.contains("kubernetes.io/")
}

pub(in crate::kinds) fn container_resource(name: &str) -> SyntaxResult {
    names::qualified(name)?;
    let known = matches!(name, "cpu" | "memory" | "ephemeral-storage") || name.starts_with("hugepages-");
    if known || name.contains('/') {
        Ok(())
    } else {
        Err("must be cpu, memory, ephemeral-storage, hugepages-SIZE or DOMAIN/NAME")
    }
}

pub(in crate::kinds) fn validate_amounts(list: &Cursor) {
    for (name, amount) in list.pairs() {
        let quantity = amount.quantity();
        amount.ensure(!quantity.is_negative(), "must not be negative");
        let countable = is_extended(name) || matches!(name, "pods" | "services" | "secrets" | "configmaps");
        amount.ensure(!countable || quantity.millis() % 1000 == 0, "must be a whole number");
    }
}

pub(super) fn validate(resources: &Cursor) {
    let (requests, limits) = (resources.field("requests"), resources.field("limits"));
    for list in [&requests, &limits] {
        crate::kinds::metadata::keys(list, container_resource);
        validate_amounts(list);
    }
    for (name, request) in requests.pairs() {
        let limit = limits.key(name);
        if is_extended(name) || name.starts_with("hugepages-") {
            limit.required_if(true, "this resource can't be overcommitted, so it needs a limit");
            if limit.is_set() && request.quantity() != limit.quantity() {
                requests
                    .with(&request, &request)
                    .invalid(format_args!("must equal the {name} limit of {}", limit.str()));
            }
        } else if limit.is_set() && request.quantity() > limit.quantity() {
            requests
                .with(&request, &request)
                .invalid(format_args!("must be at most the {name} limit of {}", limit.str()));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pod_needs_the_most_that_runs_at_any_one_time() {
        let asking = |cpu: &str, policy: Option<&str>| value!({ "restartPolicy": policy, "resources": { "requests": { "cpu": cpu } } });
        let cpu = |init: Vec<Value>| {
            let spec =
                value!({ "initContainers": init, "containers": [asking("1", None)], "overhead": { "cpu": "100m" } });
            requests(&spec)["cpu"].millis()
        };
        assert_eq!(cpu(vec![asking("3", None)]), 3100);
        assert_eq!(cpu(vec![asking("2", Some("Always")), asking("3", None)]), 5100);
        assert_eq!(cpu(vec![asking("2", None), asking("2", Some("Always"))]), 3100);
    }
}
