// Lists the Pods that a Service selects in EndpointSlices, each with its address and whether it
// is ready, still serving or on its way out. Proxies and name servers read these.

import "lib/pods" as pods;
import "lib/services" as services;

const CONTROLS = #{ apiVersion: "v1", kind: "Service", fields: pods::LIVE, max_objects: 1_000_000 };

const ZONE = "metadata.labels[topology.kubernetes.io/zone]";
const TRAITS = ["status.conditions[type=Ready].status", "metadata.deletionTimestamp", "spec.subdomain"];

fn reconcile(service) {
    if services::selects_pods(service) {
        let labels = services::labels_for(service).plus(services::MANAGED_BY, "endpointslice-controller.k8s.io");
        let backends = services::by_ports(service, services::selected(service, #{}));
        for group in backends {
            services::ensure_slices(service.metadata.name, labels, group.ports, endpoints_for(service, group.pods));
        }
        // An empty slice tells readers that there is nothing, as opposed to nothing yet.
        if backends.is_empty() {
            services::ensure_slices(service.metadata.name, labels, [], []);
        }
    }
    prune();
}

// Pods that are alike are described together, so the script's work does not grow with their number.
fn endpoints_for(service, selected) {
    let endpoints = [];
    for zone in by_zone(selected) {
        for alike in zone.pods.partition_by(TRAITS) {
            let serving = alike[0].satisfies(pods::READY);
            let terminating = alike[0].is_terminating();
            let ready = service.spec.publishNotReadyAddresses == true || (serving && !terminating);
            endpoints += alike.reshape(services::entry_pattern(service, alike[0]) + #{
                addresses: ["$status.podIP"], zone: zone.name,
                conditions: #{ ready: ready, serving: serving, terminating: terminating },
            });
        }
    }
    endpoints.order_by(["targetRef.name"])
}

fn by_zone(selected) {
    let groups = [];
    for zone in gather("Node", ZONE, #{ fields: #{}.plus(ZONE, #{ not: () }) }).to_array() {
        let nodes = gather("Node", "metadata.name", #{ labels: #{ "topology.kubernetes.io/zone": zone } });
        groups.push(#{ name: zone, pods: selected.where("spec.nodeName", nodes) });
        selected = selected.without("spec.nodeName", nodes);
    }
    groups + [#{ name: (), pods: selected }]
}
