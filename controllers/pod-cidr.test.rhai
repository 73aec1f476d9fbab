import "lib/testing" as t;

fn test_each_node_gets_a_range_of_its_own_even_if_its_first_choice_is_taken() {
    apply(t::node("a", #{}));
    settle();
    let first_choice = lookup("Node", "a").spec.podCIDR;
    delete(lookup("Node", "a"));
    apply(t::node("b", #{ spec: #{ podCIDR: first_choice } }));
    apply(t::node("a", #{}));
    settle();
    assert_eq(list("Node").pluck("spec.podCIDR").distinct().len(), 2);
}
