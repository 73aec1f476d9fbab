import "lib/testing" as t;

fn deployment(labels, image) {
    let template = #{ spec: #{ containers: [#{ name: "main", image: image }] } };
    t::workload("Deployment", #{}, #{ template: template }).merged(#{ metadata: #{ labels: labels } })
}

fn ingress(name, host) { t::object("networking.k8s.io/v1", "Ingress", name, #{ spec: #{ rules: [#{ host: host }] } }) }

fn test_an_offender_never_gets_a_pod() {
    invariant("no Pod", || count("Pod") == 0);
    assert_refused(deployment(#{}, "web:1"), "say which team owns it");
    for image in ["web", "web:latest", "registry:5000/web"] {
        assert_refused(deployment(#{ team: "shop" }, image), "spec.template.spec.containers[0].image");
    }
    settle();
}

fn test_an_old_offender_is_listed_and_can_still_be_scaled() {
    without_rules(deployment(#{}, "web:1"));
    t::change("Deployment", "web", #{ spec: #{ replicas: 3 } });
    settle();
    assert_eq(count("Pod"), 3);
    assert_eq(audit(), ["Deployment/web: rule require-team: metadata.labels.team: say which team owns it"]);
}

fn test_a_labelled_pod_gets_the_sidecar() {
    let containers = [#{ name: "main" }, #{ name: "shipper" }];
    assert_amended(t::pod("a", #{ metadata: #{ labels: #{ logs: "shipped" } } }), #{ spec: #{ containers: containers } });
    assert_eq(apply(t::pod("b", #{})).spec.containers.len(), 1);
}

fn test_a_host_is_free_again_when_its_ingress_goes() {
    let first = apply(ingress("first", "shop.example"));
    assert_refused(ingress("second", "shop.example"), "belongs to default/first");
    delete(first);
    apply(ingress("second", "shop.example"));
}

fn test_the_manifests_pass() {
    apply_file("manifests");
    settle();
    assert_eq(list("Pod").pluck("spec.containers.name"), ["web", "shipper"]);
    assert_eq([audit(), errors()], [[], []]);
}
