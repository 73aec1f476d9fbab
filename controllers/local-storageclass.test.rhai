import "lib/testing" as t;

fn test_the_class_is_offered_only_while_there_is_no_other_default() {
    settle();
    assert_eq(t::names("StorageClass"), ["local"]);
    let metadata = #{ annotations: #{ "storageclass.kubernetes.io/is-default-class": "true" } };
    apply(t::object("storage.k8s.io/v1", "StorageClass", "mine", #{ metadata: metadata, provisioner: "example.com/disk" }));
    delete(lookup("StorageClass", "local"));
    settle();
    assert_eq(t::names("StorageClass"), ["mine"]);
}
