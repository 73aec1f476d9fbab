fn is_replaced_after(changes) {
    may_vary("ReplicaSet");
    apply_file("manifests/greeter.yaml");
    settle();
    let before = list("Pod").pluck("metadata.uid");
    patch(lookup("ConfigMap", "greeting"), changes);
    settle();
    assert_eq(count("Pod"), 1);
    list("Pod").pluck("metadata.uid") != before
}

fn test_new_data_replaces_the_pods() {
    assert(is_replaced_after(#{ data: #{ GREETING: "bonjour" } }));
}

fn test_a_new_label_does_not() {
    assert(!is_replaced_after(#{ metadata: #{ labels: #{ team: "web" } } }));
}
