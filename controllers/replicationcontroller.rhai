// A ReplicationController is the ReplicaSet's ancestor. It differs only in that its selector is a plain
// map of labels, which every function that takes a selector accepts, so one script serves both.

import "replicaset" as replicaset;

const CONTROLS = #{ apiVersion: "v1", kind: "ReplicationController", max_objects: 1_000_000 };

fn reconcile(controller) {
    replicaset::reconcile(controller);
}
