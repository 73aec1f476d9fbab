fn has_succeeded(step) { lookup("Job", `release-${step}`)?.status?.completionTime != () }
fn status() { lookup("Workflow", "release").status }

fn test_steps_run_in_order_of_their_dependencies() {
    apply_file("manifests/release.yaml");
    invariant("publish comes last", || lookup("Job", "release-publish") == () || (has_succeeded("test") && has_succeeded("lint")));
    advance("5m");
    assert_eq([status().phase, status().progress], ["Complete", "4/4"]);
}

fn test_a_failed_step_holds_back_the_later_ones_until_it_is_tried_again() {
    apply_file("manifests/release.yaml");
    settle();
    patch(list("Pod")[0], #{ metadata: #{ annotations: #{ "setpoint.local/simulate": "failed" } } });
    advance("5m");
    assert_eq(status().steps, #{ build: "Failed", lint: "Waiting", publish: "Waiting", test: "Waiting" });
    delete(lookup("Job", "release-build"));
    advance("5m");
    assert_eq(status().phase, "Complete");
}

fn test_a_circle_is_reported() {
    apply("{apiVersion: example.com/v1, kind: Workflow, metadata: {name: release}, spec: {steps: [{name: a, run: x, after: [a]}]}}");
    settle();
    assert_eq(status().phase, "Stuck");
}
