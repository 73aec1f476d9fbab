//! The function `health` of scripts.

use crate::project::Project;
use crate::samples::assert_says;

#[test]
fn scripts_read_the_verdict_and_their_own_function_of_that_name_wins() {
    let project = Project::new();
    let built_in = r#"import "lib/testing" as t;
        fn test_a_workload_has_a_rollout() {
            apply(t::workload("Deployment", t::UNREADY, #{ replicas: 2 }));
            advance(10);
            let rollout = #{ wanted: 2, present: 2, updated: 2, ready: 0, available: 0, complete: false };
            let expected = #{ status: "Progressing", message: "0 of 2 Pods are available", rollout: rollout };
            assert_eq(health(lookup("Deployment", "web")), expected);
            assert_eq(lookup("Namespace", "default").health(), #{ status: "Healthy", message: "" });
        }
        fn test_nothing_is_not_healthy() {
            let verdict = ();
            try { verdict = health(lookup("Pod", "missing")); } catch { verdict = "refused"; }
            assert_eq(verdict, "refused");
        }"#;
    let own = r#"import "lib/mine" as mine;
        fn health(it) { "own" }
        fn test_own_functions_win() {
            assert_eq([health(#{}), [1].map(|it| health(it))[0], mine::ask(), #{ health: 1 }.health], ["own", "own", "lib", 1]);
        }"#;
    project.write("controllers/built-in.test.rhai", built_in);
    project.write("controllers/own.test.rhai", own);
    project.write("controllers/lib/mine.rhai", "fn health(it) { \"lib\" }\nfn ask() { health(#{}) }");
    assert_says(&project.run(&["test"]), &["3 passed"]);
    project.run(&["check"]);
}
