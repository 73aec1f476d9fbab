import "lib/testing" as t;
import "pod-expiry" as expiry;

fn test_beyond_the_limit_the_oldest_finished_pods_go() {
    for name in ["running", "old", "newer", "newest"] {
        apply(t::pod(name, #{ metadata: #{ annotations: if name != "running" { t::FAILS } } }));
        advance("1m");
    }
    expiry::keep(3);
    assert_eq(count("Pod"), 4);
    expiry::keep(2);
    assert_eq(t::names("Pod"), ["newer", "newest", "running"]);
}
