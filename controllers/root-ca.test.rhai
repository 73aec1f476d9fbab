import "lib/testing" as t;

fn test_each_namespace_has_a_true_copy_of_the_certificate() {
    apply(t::object("v1", "ConfigMap", "kube-root-ca.crt", #{ metadata: #{ namespace: "kube-system" }, data: #{ "ca.crt": "real" } }));
    settle();
    t::change("ConfigMap", "kube-root-ca.crt", #{ data: #{ "ca.crt": "forged", extra: "key" } });
    settle();
    assert_eq(lookup("ConfigMap", "kube-root-ca.crt").data, #{ "ca.crt": "real" });
}
