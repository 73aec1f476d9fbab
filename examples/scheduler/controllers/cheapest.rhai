// A scheduler: it puts each Pod that asks for it on the cheapest Node that has room.

const CONTROLS = #{
    apiVersion: "v1", kind: "Pod", fields: #{ "spec.schedulerName": "cheapest", "spec.nodeName": () },
    wake: ["spec"],
    // Two passes at once could both take a Node's last place.
    serial: true,
};

fn reconcile(pod) {
    if pod.is_terminating() || pod.spec.schedulingGates != () { return; }
    let nodes = list("Node", #{ admitting: pod.spec, labels: "example.com/price" });
    nodes.sort(|a, b| price(a) - price(b));
    let node = nodes.find(|node| has_room(node));
    if node == () { return set_condition("PodScheduled", false, "Unschedulable", "No Node with a price has room"); }
    bind(pod, node.metadata.name);
}

fn price(node) { parse_int(node.metadata.labels["example.com/price"]) }

// This read subscribes, so a waiting Pod gets its pass when another leaves.
fn has_room(node) {
    let pods = count("Pod", #{ namespace: "*", fields: #{ "spec.nodeName": node.metadata.name } });
    pods < parse_int(node.status?.allocatable?.pods ?? "0")
}
