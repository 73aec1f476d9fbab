// Says where a LoadBalancer Service can be reached. Setpoint has no balancer in front of its Nodes:
// each of them accepts the Service's traffic, so its addresses are those of the ready Nodes.

import "lib/pods" as pods;

// A Service that names a class of balancer belongs to that balancer's controller.
const CONTROLS = #{ apiVersion: "v1", kind: "Service", fields: #{ "spec.loadBalancerClass": () } };

const MOST_ADDRESSES = 16;

fn reconcile(service) {
    let is_balanced = service.spec.type == "LoadBalancer" && !service.is_terminating();
    let addresses = if is_balanced { node_addresses() } else { [] };
    if addresses == [service].pluck("status.loadBalancer.ingress.ip") {
        return;
    }
    if addresses.is_empty() {
        set_status(#{ loadBalancer: #{} });
        event("DeletedLoadBalancer", "The Service has no outside address any more");
    } else {
        set_status(#{ loadBalancer: #{ ingress: addresses.map(|ip| #{ ip: ip, ipMode: "Proxy" }) } });
        event("EnsuredLoadBalancer", `Reachable at ${addresses.join(", ")}`);
    }
}

fn node_addresses() {
    let nodes = list("Node", #{
        labels: "!node.kubernetes.io/exclude-from-external-load-balancers",
        fields: pods::READY, wake: ["status.addresses"],
    });
    let external = nodes.pluck("status.addresses[type=ExternalIP].address");
    let addresses = external.or_unset() ?? nodes.pluck("status.addresses[type=InternalIP].address");
    addresses.distinct().take(MOST_ADDRESSES)
}
