// Starts the shop, then gives it a new template whose simulated Pods behave as `notes` say.
fn release(notes) {
    apply_file("manifests/shop.yaml");
    settle();
    patch(lookup("Canary", "shop"), #{ spec: #{ template: #{ metadata: #{ labels: #{ fresh: "yes" }, annotations: notes } } } });
}

fn fresh_pods() { count("Pod", #{ labels: "fresh" }) }
fn stable_is_untouched() { count("Pod", #{ labels: "fresh,track=stable" }) == 0 }

fn test_a_healthy_version_is_promoted_after_the_soak() {
    release(#{});
    let start = now();
    invariant("nothing is promoted early", || now() >= start + 20 || stable_is_untouched());
    advance("2m");
    assert_eq(lookup("Canary", "shop").status.phase, "Promoted");
    assert_eq([fresh_pods(), count("Pod"), count("Deployment")], [3, 3, 1]);
}

fn test_a_version_that_crashes_is_rolled_back() {
    release(#{ "setpoint.local/simulate": "failed", "setpoint.local/simulate-after": "5s" });
    invariant("the stable Pods never get it", || stable_is_untouched());
    advance("2m");
    assert_eq(lookup("Canary", "shop").status.phase, "RolledBack");
    assert_eq([fresh_pods(), count("Pod")], [0, 3]);
}

fn test_a_version_that_is_never_ready_is_rolled_back_at_the_deadline() {
    release(#{ "setpoint.local/simulate": "unready" });
    advance("4m");
    assert_eq(lookup("Canary", "shop").status.phase, "Trying");
    advance("2m");
    assert_eq(lookup("Canary", "shop").status.phase, "RolledBack");
}
