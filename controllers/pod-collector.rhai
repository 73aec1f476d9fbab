// Removes the Pods that no node agent will: those on a Node that no longer exists or is out of service.

import "lib/pods" as pods;

// This is one job for the whole cluster, so it hangs on an object that always exists and costs nothing per Pod.
const CONTROLS = #{ apiVersion: "v1", kind: "Namespace", fields: #{ "metadata.name": "kube-system" } };

// A Node that is being registered again gets this long to come back before its Pods go.
const GRACE = 40;

fn reconcile(_anchor) {
    collect_stranded();
    collect_out_of_service();
}

fn collect_stranded() {
    let nodes = list("Node", #{ wake: false }).pluck("metadata.name");
    // Counting the known Nodes has the loss of one wake this pass. A new one need not, until it has a Pod.
    if count("Node", #{ fields: #{ "metadata.name": nodes } }) < nodes.len() {
        wake_after(0);
    }
    let missing_since = #{};
    for node in pods_where(#{ "spec.nodeName": #{ above: "", not: nodes } }).pluck("spec.nodeName").distinct() {
        missing_since[node] = recall()?[node] ?? now();
        if has_come(missing_since[node] + GRACE) && resolve(#{ kind: "Node", name: node }) == () {
            remove_all(#{ "spec.nodeName": node }, `Node ${node} no longer exists.`);
        }
    }
    remember(missing_since);
}

// The out-of-service taint is an operator's word that a Node is really off, so its Pods need no confirmation.
fn collect_out_of_service() {
    let tainted = #{ "spec.taints.key": "node.kubernetes.io/out-of-service" };
    for node in list("Node", #{ fields: tainted }).without(pods::READY) {
        let stuck = #{ "spec.nodeName": node.metadata.name, "metadata.deletionTimestamp": #{ not: () } };
        remove_all(stuck, `Node ${node.metadata.name} is out of service.`);
    }
}

fn pods_where(fields) {
    list("Pod", #{ namespace: "*", fields: fields, wake: "existence" })
}

fn remove_all(fields, why) {
    for pod in pods_where(fields) {
        pods::disrupt(pod, "DeletionByPodGC", why, #{ grace: 0 });
    }
}
