// Deletes the oldest finished Pods once there are too many.

import "lib/pods" as pods;

// This is one job for the whole cluster, so it hangs on an object that always exists.
const CONTROLS = #{ apiVersion: "v1", kind: "Namespace", fields: #{ "metadata.name": "kube-system" } };

const KEPT = 12500;

fn reconcile(_anchor) { keep(KEPT) }

fn keep(most) {
    let finished = #{ namespace: "*", fields: pods::FINISHED, wake: "existence" };
    if count("Pod", finished) > most {
        // A tenth more than needed go, so that the next finished Pod does not start the sorting again.
        for pod in list("Pod", finished).order_by([#{ highest: "metadata.creationTimestamp" }]).skip(most - most / 10) {
            delete(pod);
        }
    }
}
