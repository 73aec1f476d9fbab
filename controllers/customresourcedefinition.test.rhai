import "lib/owners" as owners;
import "lib/testing" as t;

fn test_a_deleted_definition_waits_for_its_objects_and_their_dependents() {
    let version = #{ name: "v1", served: true, storage: true, schema: #{ openAPIV3Schema: #{ type: "object" } } };
    let spec = #{ group: "example.com", scope: "Namespaced", names: #{ kind: "Widget", plural: "widgets" }, versions: [version] };
    let definition = apply(t::object("apiextensions.k8s.io/v1", "CustomResourceDefinition", "widgets.example.com", #{ spec: spec }));
    let free = apply(t::object("example.com/v1", "Widget", "free", #{}));
    apply(t::object("example.com/v1", "Widget", "held", #{ metadata: #{ finalizers: ["example.com/hold"] } }));
    for owner in [free, lookup("Widget", "held")] {
        let metadata = #{ ownerReferences: [owners::reference(owner)] };
        apply(t::object("v1", "Secret", owner.metadata.name, #{ metadata: metadata }));
    }
    delete(definition);
    settle();
    assert_eq(t::names("Widget"), ["held"]);
    t::change("Widget", "held", #{ metadata: #{ finalizers: () } });
    settle();
    assert_eq(lookup("CustomResourceDefinition", "widgets.example.com"), ());
    assert_eq(count("Secret"), 0);
}
