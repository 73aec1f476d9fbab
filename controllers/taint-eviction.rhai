// Deletes the Pods on a Node that has a NoExecute taint: at once if they do not tolerate it,
// after `tolerationSeconds` if they do for a while. This is what empties a dead Node.

import "lib/pods" as pods;

const CONTROLS = #{
    apiVersion: "v1", kind: "Node",
    fields: #{ "spec.taints[effect=NoExecute]": #{ not: () } }, wake: ["spec.taints"],
};

fn reconcile(node) {
    let taints = dated(node);
    let here = list("Pod", #{ fields: #{ "spec.nodeName": node.metadata.name }, wake: ["spec.tolerations"] });
    for pod in here.where(pods::LIVE) {
        let due = taints.map(|taint| tolerated_until(pod, taint)).lowest();
        if due != () && has_come(due) {
            pods::disrupt(pod, "DeletionByTaintManager", "The Pod no longer tolerates a taint of its Node.", #{});
            event("TaintManagerEviction", `Evicted pod ${pod.metadata.namespace}/${pod.metadata.name}`);
        }
    }
}

// The NoExecute taints. One that came without a time gets it now, so that the countdown survives a restart.
fn dated(node) {
    let undated = #{ effect: "NoExecute", timeAdded: () };
    if node.spec.taints.count(undated) > 0 {
        let stamp = #{ timeAdded: timestamp(now()) };
        let taints = node.spec.taints.map(|taint| if taint.satisfies(undated) { taint + stamp } else { taint });
        node = patch(node, #{ spec: #{ taints: taints } });
    }
    node.spec.taints.where(#{ effect: "NoExecute" })
}

// When the Pod has to go because of this taint, or `()` for never.
fn tolerated_until(pod, taint) {
    let toleration = (pod.spec.tolerations ?? []).find(|toleration| tolerates(toleration, taint));
    if toleration == () {
        now()
    } else if toleration.tolerationSeconds != () {
        max(time(taint.timeAdded), time(pod.metadata.creationTimestamp)) + toleration.tolerationSeconds
    }
}
