import "lib/testing" as t;

fn named(length) {
    t::workload("StatefulSet", #{}, #{}).merged(#{ metadata: #{ name: repeated("a", length).join("") } })
}

fn test_the_longest_name_that_passes_gets_its_pod() {
    assert_refused(named(53), "at most 52 characters");
    apply(named(52));
    settle();
    assert_eq([count("Pod"), errors()], [1, []]);
}
