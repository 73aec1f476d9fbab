fn placed() { list("Pod").pluck("spec.nodeName").tally() }

fn test_the_cheapest_node_is_filled_first_and_none_beyond_its_room() {
    invariant("no Node has too many", || placed().values().all(|pods| pods <= 2));
    apply_file("manifests/nodes.yaml");
    settle();
    apply_file("manifests/web.yaml");
    settle();
    assert_eq(placed(), #{ spot: 2, reserved: 1 });
    patch(lookup("Deployment", "web"), #{ spec: #{ replicas: 5 } });
    settle();
    assert_eq([placed(), count("Pod")], [#{ spot: 2, reserved: 2 }, 5]);
}
