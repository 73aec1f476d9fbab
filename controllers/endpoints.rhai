// Lists the Pods that a Service selects in the Endpoints object of the same name, the forerunner of
// EndpointSlices. A Service without a selector is left alone: its Endpoints are written by hand.

import "lib/owners" as owners;
import "lib/pods" as pods;
import "lib/services" as services;

const CONTROLS = #{ apiVersion: "v1", kind: "Service", fields: pods::LIVE };

// One object holds them all, so it has a limit, and the ready Pods get the places first. EndpointSlices have none.
const CAPACITY = 1000;

fn reconcile(service) {
    if !services::selects_pods(service) {
        return;
    }
    let everyone = service.spec.publishNotReadyAddresses == true;
    let serving = if everyone { #{} } else { pods::SERVING };
    let listed = services::selected(service, if everyone { #{} } else { pods::LIVE }).take(CAPACITY + 1);
    let truncated = listed.len() > CAPACITY;
    if truncated {
        listed = (services::selected(service, serving).take(CAPACITY) + listed.without(serving)).take(CAPACITY);
    }
    let subsets = [];
    for group in services::by_ports(service, listed) {
        // Only a headless Service can do without ports.
        if !group.ports.is_empty() || (service.spec.ports ?? []).is_empty() {
            subsets.push(#{
                addresses: addresses_of(service, group.pods.where(serving)),
                notReadyAddresses: addresses_of(service, group.pods.without(serving)),
                ports: group.ports.or_unset(),
            }.without_unset());
        }
    }
    publish(service, subsets, truncated);
}

fn addresses_of(service, selected) {
    let addresses = [];
    for alike in selected.partition_by(["spec.subdomain"]) {
        addresses += alike.reshape(services::entry_pattern(service, alike[0]) + #{ ip: "$status.podIP" });
    }
    addresses.or_unset()
}

// Not `ensure`, because hand-written Endpoints are taken over when their Service gains a selector.
fn publish(service, subsets, truncated) {
    let name = service.metadata.name;
    let labels = services::labels_for(service) + #{ "endpoints.kubernetes.io/managed-by": "endpoint-controller" };
    let notes = #{ "endpoints.kubernetes.io/over-capacity": if truncated { "truncated" } };
    let metadata = #{ name: name, labels: labels, annotations: notes, ownerReferences: [owners::reference(service)] };
    let existing = lookup("Endpoints", name);
    if existing == () {
        create(#{ apiVersion: "v1", kind: "Endpoints", metadata: metadata, subsets: subsets }.without_unset());
    } else {
        metadata.labels = changes(existing.metadata.labels, labels);
        patch(existing, #{ metadata: metadata, subsets: subsets.or_unset() });
    }
}
