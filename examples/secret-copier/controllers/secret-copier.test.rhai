fn holders() {
    advance("1m");
    list("Secret", #{ namespace: "*" }).pluck("metadata.namespace")
}

fn label(namespace, value) {
    patch(lookup("Namespace", namespace), #{ metadata: #{ labels: #{ registry: value } } });
}

fn test_copies_follow_the_labels() {
    apply_file("manifests/teams.yaml");
    assert_eq(holders(), ["default", "red"]);
    label("blue", "wanted");
    label("red", ());
    advance("5m");
    assert_eq(holders(), ["blue", "default"]);
}

fn test_copies_follow_the_original_to_its_end() {
    apply_file("manifests/teams.yaml");
    settle();
    patch(lookup("Secret", "registry"), #{ data: #{ password: "new".to_base64() } });
    advance("5m");
    assert_eq(lookup("Secret", "registry", #{ namespace: "red" }).data.password.from_base64(), "new");
    delete(lookup("Secret", "registry"));
    assert_eq(holders(), []);
}

fn test_a_namesake_is_left_alone() {
    apply_file("manifests/teams.yaml");
    apply("{apiVersion: v1, kind: Secret, metadata: {name: registry, namespace: blue}, stringData: {password: theirs}}");
    label("blue", "wanted");
    advance("5m");
    assert_eq(holders(), ["blue", "default", "red"]);
    assert_eq(lookup("Secret", "registry", #{ namespace: "blue" }).data.password.from_base64(), "theirs");
}
