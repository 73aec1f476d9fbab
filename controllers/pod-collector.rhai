// Removes the Pods that no node agent will: those on a Node that no longer exists or is out of service,
// and the oldest finished ones once there are too many.

import "lib/pods" as pods;

// This is one job for the whole cluster, so it hangs on an object that always exists and costs nothing per Pod.
const CONTROLS = #{ apiVersion: "v1", kind: "Namespace", fields: #{ "metadata.name": "kube-system" } };

// A Node that is being registered again gets this long to come back before its Pods go.
const GRACE = 40;
const FINISHED_PODS_KEPT = 12500;

fn reconcile(_anchor) {
    collect_stranded();
    collect_out_of_service();
    collect_finished();
}

fn collect_stranded() {
    let nodes = list("Node", #{ wake: false }).pluck("metadata.name");
    // Counting the known Nodes has the loss of one wake this pass. A new one need not, until it has a Pod.
    if count("Node", #{ fields: #{ "metadata.name": nodes } }) < nodes.len() {
        wake_after(0);
    }
    let stranded = pods_where(#{ "spec.nodeName": #{ above: "", not: nodes } }).group_by("spec.nodeName");
    let missing_since = (recall() ?? #{}).only(stranded.keys());
    for node in stranded.keys() {
        missing_since[node] = missing_since[node] ?? now();
        if now() < missing_since[node] + GRACE {
            wake_at(missing_since[node] + GRACE);
        } else if lookup("Node", node, #{ fresh: true, wake: false }) == () {
            remove_all(stranded[node], `Node ${node} no longer exists.`);
        }
    }
    remember(missing_since);
}

// The out-of-service taint is an operator's word that a Node is really off, so its Pods need no confirmation.
fn collect_out_of_service() {
    let tainted = #{ "spec.taints.key": "node.kubernetes.io/out-of-service" };
    for node in list("Node", #{ fields: tainted }).without(pods::READY) {
        let stuck = pods_where(#{ "spec.nodeName": node.metadata.name, "metadata.deletionTimestamp": #{ not: () } });
        remove_all(stuck, `Node ${node.metadata.name} is out of service.`);
    }
}

fn collect_finished() {
    let surplus = count("Pod", #{ namespace: "*", fields: pods::FINISHED, wake: "existence" }) - FINISHED_PODS_KEPT;
    if surplus > 0 {
        // A tenth more than needed, so that the next finished Pod does not start the sorting again.
        let oldest_first = pods_where(pods::FINISHED).order_by(["metadata.creationTimestamp"]);
        for pod in oldest_first.take(surplus + FINISHED_PODS_KEPT / 10) {
            delete(pod);
        }
    }
}

fn pods_where(fields) {
    list("Pod", #{ namespace: "*", fields: fields, wake: "existence" })
}

fn remove_all(stranded, why) {
    for pod in stranded {
        pods::disrupt(pod, "DeletionByPodGC", why, #{ grace: 0 });
    }
}
