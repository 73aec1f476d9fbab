import "lib/testing" as t;

fn test_a_deleted_definition_waits_for_its_objects() {
    let version = #{ name: "v1", served: true, storage: true, schema: #{ openAPIV3Schema: #{ type: "object" } } };
    let spec = #{ group: "example.com", scope: "Namespaced", names: #{ kind: "Widget", plural: "widgets" }, versions: [version] };
    let definition = apply(t::object("apiextensions.k8s.io/v1", "CustomResourceDefinition", "widgets.example.com", #{ spec: spec }));
    apply(t::object("example.com/v1", "Widget", "free", #{}));
    apply(t::object("example.com/v1", "Widget", "held", #{ metadata: #{ finalizers: ["example.com/hold"] } }));
    delete(definition);
    settle();
    assert_eq(t::names("Widget"), ["held"]);
    t::change("Widget", "held", #{ metadata: #{ finalizers: () } });
    settle();
    assert_eq(lookup("CustomResourceDefinition", "widgets.example.com"), ());
}
