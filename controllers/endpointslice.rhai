// Lists the Pods that a Service selects in EndpointSlices, each with its address and whether it
// is ready, still serving or on its way out. Proxies and name servers read these.

import "lib/pods" as pods;
import "lib/services" as services;

const CONTROLS = #{ apiVersion: "v1", kind: "Service", fields: #{ "metadata.deletionTimestamp": () } };

const ZONE = "metadata.labels[topology.kubernetes.io/zone]";

fn reconcile(service) {
    if services::selects_pods(service) {
        let labels = services::labels_for(service);
        labels["endpointslice.kubernetes.io/managed-by"] = "endpointslice-controller.k8s.io";
        let backends = services::backends(service);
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
        for alike in zone.pods.partition_by(["status.conditions[type=Ready].status", "metadata.deletionTimestamp", "spec.subdomain"]) {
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
    let zones = list("Node", #{ labels: "topology.kubernetes.io/zone", wake: [ZONE] }).group_by(ZONE);
    let groups = [];
    for zone in zones.keys() {
        let nodes = zones[zone].pluck("metadata.name");
        groups.push(#{ name: zone, pods: selected.where("spec.nodeName", nodes) });
        selected = selected.without("spec.nodeName", nodes);
    }
    groups + [#{ name: (), pods: selected }]
}
