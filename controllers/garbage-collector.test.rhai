import "lib/testing" as t;

import "lib/owners" as owners;

fn start() {
    apply(t::workload("Deployment", t::SLOW, #{ replicas: 2 }));
    settle();
    lookup("Deployment", "web")
}

fn note(name, its_owners) {
    let references = its_owners.map(|owner| owners::reference(owner) + #{ controller: false });
    apply(t::object("v1", "ConfigMap", name, #{ metadata: #{ ownerReferences: references } }))
}

fn test_dependents_follow_their_owner() {
    delete(start());
    advance("1m");
    assert_eq([count("ReplicaSet"), count("Pod")], [0, 0]);
}

fn test_in_the_foreground_the_owner_goes_last() {
    delete(start(), #{ propagation: "Foreground" });
    invariant("the owner outlasts the Pods", || count("Deployment") == 1 || count("Pod") == 0);
    advance("1m");
    assert_eq(count("Deployment"), 0);
}

fn test_orphans_stay() {
    delete(start(), #{ propagation: "Orphan" });
    advance("1m");
    assert_eq([count("Deployment"), list("ReplicaSet")[0].metadata.ownerReferences, count("Pod")], [0, (), 2]);
}

fn test_hazard_a_namesake_is_no_owner_and_one_of_several_owners_is_enough() {
    note("child", [note("a", []), note("b", [])]);
    delete(lookup("ConfigMap", "a"));
    settle();
    assert_eq(lookup("ConfigMap", "child").metadata.ownerReferences.pluck("name"), ["b"]);
    delete(lookup("ConfigMap", "b"));
    note("b", []);
    settle();
    assert_eq(lookup("ConfigMap", "child"), ());
}

fn test_owners_of_each_other_go_together() {
    delete(note("a", [note("b", [note("a", [])])]), #{ propagation: "Foreground" });
    settle();
    assert_eq([lookup("ConfigMap", "a"), lookup("ConfigMap", "b")], [(), ()]);
}
