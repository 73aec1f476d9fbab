import "lib/pods" as pods;

fn start() {
    apply_file("manifests/nodes.yaml");
    settle();
    apply_file("manifests/web.yaml");
    advance("1m");
}

fn annotate(object, annotations) {
    patch(object, #{ metadata: #{ annotations: annotations } });
    advance("5m");
}

fn serving() { list("Pod").where(pods::LIVE + pods::READY) }

fn test_the_pods_of_a_failed_node_move_to_the_others() {
    start();
    assert_eq(serving().pluck("spec.nodeName").order_by(), ["node-a", "node-b", "node-c"]);
    annotate(lookup("Node", "node-a"), #{ "setpoint.local/simulate": "failed" });
    assert_eq(serving().without("spec.nodeName", "node-a").len(), 3);
}

fn test_a_failed_pod_is_replaced() {
    start();
    annotate(serving()[0], #{ "setpoint.local/simulate": "failed" });
    assert_eq([serving().len(), list("Pod").count(pods::FINISHED)], [3, 1]);
}

fn test_the_replicas_follow_the_load() {
    start();
    annotate(lookup("Deployment", "web"), #{ "setpoint.local/simulate-cpu": "2" });
    assert_eq(serving().len(), 8);
    annotate(lookup("Deployment", "web"), #{ "setpoint.local/simulate-cpu": "100m" });
    assert_eq(serving().len(), 3);
}
