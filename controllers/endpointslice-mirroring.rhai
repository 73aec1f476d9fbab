// Copies the hand-written Endpoints of a Service without a selector into EndpointSlices,
// so that those who read only slices see them too.

import "lib/services" as services;

const CONTROLS = #{ apiVersion: "v1", kind: "Endpoints", fields: #{ "metadata.deletionTimestamp": () } };

fn reconcile(endpoints) {
    let name = endpoints.metadata.name;
    let service = lookup("Service", name, #{ wake: ["spec.selector"] });
    let labels = endpoints.metadata.labels ?? #{};
    let opts_out = labels["endpointslice.kubernetes.io/skip-mirror"] == "true";
    if service != () && service.spec.selector.or_unset() == () && !opts_out {
        labels[services::MANAGED_BY] = "endpointslicemirroring-controller.k8s.io";
        for subsets in (endpoints.subsets ?? []).partition_by(["ports"]) {
            let all = mirrored(subsets.pluck("addresses"), true) + mirrored(subsets.pluck("notReadyAddresses"), false);
            services::ensure_slices(name, labels, subsets[0].ports ?? [], all);
        }
    }
    prune();
}

fn mirrored(addresses, ready) {
    addresses.reshape(#{
        addresses: ["$ip"], hostname: "$hostname", nodeName: "$nodeName", targetRef: "$targetRef",
        conditions: #{ ready: ready },
    })
}
