// Lists the Pods that a Service selects in EndpointSlices, each with its address and whether it
// is ready, still serving or on its way out. Proxies and name servers read these.

import "lib/pods" as pods;
import "lib/services" as services;

const CONTROLS = #{ apiVersion: "v1", kind: "Service", fields: pods::LIVE, max_objects: 1_000_000 };

fn reconcile(service) {
    if services::selects_pods(service) {
        let name = service.metadata.name;
        let labels = services::labels_for(service).plus(services::MANAGED_BY, "endpointslice-controller.k8s.io");

        // For each Pod, an endpoint. `each` works it out again only for a Pod that has changed.
        let backends = each("Pod", services::selection(service, #{}), |pod| #{
            endpoint: endpoint_for(service, pod),
            ports: services::ports_for(service, pod),
        });
        // The endpoints of a slice share their ports, and a named port can be another number in each Pod.
        for alike in backends.to_array().partition_by(["ports"]) {
            services::ensure_slices(name, labels, alike[0].ports, alike.pluck("endpoint"));
        }
        // An empty slice tells readers that there is nothing, as opposed to nothing yet.
        if backends.is_empty() {
            services::ensure_slices(name, labels, [], []);
        }
    }
    prune();
}

fn endpoint_for(service, pod) {
    let serving = pod.satisfies(pods::READY);
    let terminating = pod.is_terminating();
    let ready = service.spec.publishNotReadyAddresses == true || (serving && !terminating);
    #{
        addresses: [pod.status.podIP],
        conditions: #{ ready: ready, serving: serving, terminating: terminating },
        targetRef: #{ kind: "Pod", namespace: pod.metadata.namespace, name: pod.metadata.name, uid: pod.metadata.uid },
        // A Pod has a hostname only within its own subdomain.
        hostname: if pod.spec.subdomain == service.metadata.name { pod.spec.hostname },
        nodeName: pod.spec.nodeName,
        zone: zone_of(pod.spec.nodeName),
    }.without_unset()
}

fn zone_of(node_name) {
    let node = if node_name != () { lookup("Node", node_name, #{ wake: ["metadata.labels"] }) };
    node?.metadata?.labels?["topology.kubernetes.io/zone"]
}
