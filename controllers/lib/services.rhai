// Which Pods stand behind a Service and on which ports, and how that is written down in EndpointSlices.

import "lib/pods" as pods;

export const MANAGED_BY = "endpointslice.kubernetes.io/managed-by";
const SERVICE_NAME = "kubernetes.io/service-name";
const SLICE_SIZE = 100;

fn selects_pods(service) {
    service.spec.type != "ExternalName" && !(service.spec.selector ?? #{}).is_empty()
}

// What to ask `list` or `each` for, to get the selected Pods that have an address and pass the filter.
fn selection(service, filter) {
    #{
        labels: service.spec.selector,
        fields: pods::UNFINISHED + #{ "status.podIP": #{ not: () } } + filter,
        wake: ["status.podIP", "status.conditions[type=Ready].status", "metadata.deletionTimestamp"],
    }
}

fn selected(service, filter) { list("Pod", selection(service, filter)) }

// A list of `#{ ports, pods }`, since a named target port can stand for a different number in each Pod.
fn by_ports(service, selected) {
    let named = (service.spec.ports ?? []).pluck("targetPort").filter(|target| type_of(target) == "string");
    let ports = named.map(|name| `ports[name=${name}]`);
    let paths = ports.prefixed("spec.containers.") + ports.prefixed("spec.initContainers.");
    selected.partition_by(paths).map(|group| #{ ports: ports_for(service, group[0]), pods: group })
}

// The Service's ports, each with the number that it has in this Pod.
fn ports_for(service, pod) {
    let ports = [];
    for port in service.spec.ports ?? [] {
        let number = port.targetPort;
        if type_of(number) == "string" {
            let declared = [pod].pluck("spec.containers.ports") + [pod].pluck("spec.initContainers.ports");
            number = declared.where(#{ name: number, protocol: port.protocol }).get(0)?.containerPort;
        }
        if number != () {
            ports.push(port.only(["name", "protocol", "appProtocol"]) + #{ port: number });
        }
    }
    ports
}

// What Endpoints say about a Pod, as a pattern for `reshape`.
// Pods have a hostname only within their own subdomain, so `pod` stands for Pods of one subdomain.
fn entry_pattern(service, pod) {
    #{
        nodeName: "$spec.nodeName",
        hostname: if pod.spec.subdomain == service.metadata.name { "$spec.hostname" },
        targetRef: #{ kind: "Pod", namespace: "$metadata.namespace", name: "$metadata.name", uid: "$metadata.uid" },
    }
}

fn labels_for(service) {
    let labels = service.metadata.labels ?? #{};
    if service.spec.clusterIP == "None" { labels.plus("service.kubernetes.io/headless", "") } else { labels }
}

// Ensures the slices for endpoints that share their ports. An endpoint's address decides which slice
// it is in, so that a change to one Pod rewrites one slice however large the Service is.
fn ensure_slices(name, labels, ports, endpoints) {
    for family in ["IPv4", "IPv6"] {
        let members = endpoints.of_address_family("addresses", family);
        if members.is_empty() && (family == "IPv6" || !endpoints.is_empty()) {
            continue;
        }
        let shards = members.shard("addresses", SLICE_SIZE);
        let series = short_hash([labels[MANAGED_BY], family, ports]);
        // When the shards double, endpoints move to higher ones; writing those first leaves none out in between.
        for number in range(shards.len() - 1, -1, -1) {
            ensure(#{
                apiVersion: "discovery.k8s.io/v1", kind: "EndpointSlice",
                metadata: #{ name: `${name}-${series}-${number}`, labels: labels.plus(SERVICE_NAME, name) },
                addressType: family, ports: ports.map(|port| #{ name: "" } + port), endpoints: shards[number],
            });
        }
    }
}
