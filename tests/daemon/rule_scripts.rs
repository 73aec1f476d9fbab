//! What a rule's script may say and do, and what `check` and `test` make of it.

use serde_json::json;

use crate::project::Project;
use crate::samples::{assert_says, sleepers, yaml};

const ON_MAPS: &str = "const CONTROLS = #{ apiVersion: \"v1\", kind: \"ConfigMap\" };";
const MAP: &str = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: m}\ndata: {a: '1'}\n";

fn project_with(script: &str) -> Project {
    let project = Project::new();
    project.write("controllers/it.rhai", script);
    project.write("manifests/m.yaml", MAP);
    project
}

#[test]
fn a_slip_in_a_rule_is_named_by_check() {
    let controls = |keys: &str| format!("const CONTROLS = #{{ {keys} }}; fn validate(it) {{}}");
    let maps = "apiVersion: \"v1\", kind: \"ConfigMap\"";
    let cases = [
        (controls(&format!("{maps}, rules: \"on\"")), "`rules` is \"enforce\" or \"warn\""),
        (controls(&format!("{maps}, operations: [\"create\"]")), "CREATE, UPDATE, DELETE"),
        (controls(&format!("{maps}, effects: #{{}}")), "`effects` has no effect"),
        (controls("kind: [\"Deploymnet\"]"), "did you mean Deployment in apps/v1?"),
        (controls(&format!("{maps}, operations: [\"DELETE\"]")) + " fn reconcile(it) {}", "add `rules: \"enforce\"`"),
        (
            format!("{ON_MAPS} fn reconcile(it) {{}} fn validate(it) {{ deny(\"no\"); }}"),
            "this controller has no rules",
        ),
        (format!("{ON_MAPS} fn validate() {{}}"), "one or two parameters"),
        (format!("{ON_MAPS} fn validate(it) {{ if it.x == 1 {{ delete(it); }} }}"), "a rule can only read"),
        (format!("{ON_MAPS} fn validate(it) {{ read_file(\"a\"); }}"), "a rule can only read"),
        (format!("{ON_MAPS} fn validate(it) {{ false }}"), "call `deny(message)`"),
        (format!("{ON_MAPS} fn mutate(it) {{ it.data.b = \"2\"; }}"), "must return the object"),
        (format!("{ON_MAPS} fn mutate(it) {{ #{{ data: #{{}} }} }}"), "the whole object"),
        (format!("{ON_MAPS} fn mutate(it) {{ it.dta = #{{}}; it }}"), "is no ConfigMap: dta"),
        (
            format!("{ON_MAPS} fn mutate(it) {{ it.data[\"a b\"] = \"\"; it }}"),
            "rule it: data[a b]: invalid as amended",
        ),
    ];
    for (script, expected) in cases {
        let (code, said) = project_with(&script).outcome(&["check"]);
        assert!(code == 1 && said.contains(expected), "{script}\n{said}");
    }
}

#[test]
fn a_controllers_helper_named_validate_is_no_rule_unless_it_asks() {
    let functions = "fn reconcile(it) {} fn validate(it) { throw \"no\"; } fn mutate(a, b, c) {}";
    project_with(&format!("{ON_MAPS} {functions}")).run(&["check"]);
    let asks =
        ON_MAPS.replace(" };", ", rules: \"enforce\" };") + "fn reconcile(it) {} fn validate(it) { deny(\"no\"); }";
    assert_says(&project_with(&asks).outcome(&["check"]).1, &["ConfigMap/m is refused by rule it: no"]);
}

#[test]
fn a_rule_defines_no_kind_and_hides_no_built_in_for_another_kind() {
    let project =
        project_with("const CONTROLS = #{ apiVersion: \"x.example/v1\", kind: \"Zebra\" }; fn validate(it) {}");
    project.write("controllers/statefulset-name.rhai", format!("{ON_MAPS} fn reconcile(it) {{}}"));
    let mut long = sleepers(&"a".repeat(57), 1, 1);
    long["kind"] = json!("StatefulSet");
    project.write("manifests/long.yaml", yaml(&long));
    assert_says(&project.outcome(&["check"]).1, &["there is no kind Zebra", "long.yaml:5:", "at most 52 characters"]);
}

#[test]
fn check_finds_what_an_app_would_make_that_is_invalid() {
    let project = Project::new();
    let app = "apiVersion: setpoint.local/v1\nkind: App\nmetadata: {name: web}\nspec:\n  command: serve\n";
    project.write("manifests/web.yaml", format!("{app}  resources: {{limits: {{memory: lots}}}}\n"));
    let (code, said) = project.outcome(&["check"]);
    assert!(code == 1 && said.contains("web.yaml:6:") && said.contains("App/web makes a Deployment"), "{said}");
}

#[test]
fn a_new_rule_passes_its_own_tests_and_a_wrong_expectation_fails() {
    let project = Project::new();
    project.run(&["controllers", "new", "--rule", "require-team"]);
    project.run(&["check"]);
    assert_says(&project.run(&["test", "--faults", "5"]), &["2 passed"]);
    let tests = project.read("controllers/require-team.test.rhai");
    let wrong = tests
        .replace("deployment(#{}), \"say", "deployment(#{ team: \"a\" }), \"say")
        .replace("tier: \"web\"", "tier: \"db\"");
    project.write("controllers/require-team.test.rhai", wrong);
    assert_says(
        &project.outcome(&["test"]).1,
        &["but the write went through", "\"db\" at metadata.labels.tier", "2 failed"],
    );
}

#[test]
fn rules_see_the_request_run_in_order_and_leave_an_older_pod_writable() {
    let project = Project::new();
    let append = |letter| {
        format!("{ON_MAPS} fn mutate(it) {{ if \"{letter}\" !in it.data.a {{ it.data.a += \"{letter}\"; }} it }}")
    };
    project.write("controllers/b.rhai", append("b"));
    project.write("controllers/a.rhai", append("a"));
    let frozen = r#"fn validate(it, request) {
        if request.operation == "UPDATE" && request.old.data.a != it.data.a { deny(`${request.writer} may not change it`); }
        if request.writer == "test" && it.data.only == "folder" { deny("only from a file"); }
    }"#;
    project.write("controllers/frozen.rhai", format!("{ON_MAPS} {frozen}"));
    project.write("controllers/sidecar.rhai", include_str!("../../examples/rules/controllers/log-sidecar.rhai"));
    let tests = r#"import "lib/testing" as t;
        fn test_order_and_request() {
            let stored = apply(t::object("v1", "ConfigMap", "m", #{ data: #{ a: "-" } }));
            assert_eq(stored.data.a, "-ab");
            assert_refused(|| patch(stored, #{ data: #{ a: "+" } }), "test may not change it");
            stored = apply(t::object("v1", "ConfigMap", "n", #{ data: #{ a: "ab", only: "folder" } }));
            assert_refused(|| patch(stored, #{ data: #{ b: "1" } }), "only from a file");
        }
        fn test_older_pod() {
            without_rules(t::pod("old", #{ metadata: #{ labels: #{ logs: "shipped" } } }));
            assert_eq(t::annotate("Pod", "old", #{ a: "b" }).spec.containers.len(), 1);
        }
        fn test_the_sidecar_gets_its_limits() {
            apply(t::object("v1", "LimitRange", "all", #{ spec: #{ limits: [#{ type: "Container", "default": #{ memory: "1Mi" } }] } }));
            let pod = apply(t::pod("new", #{ metadata: #{ labels: #{ logs: "shipped" } } }));
            assert_eq(pod.spec.containers.pluck("resources.limits.memory"), ["1Mi", "1Mi"]);
        }"#;
    project.write("controllers/all.test.rhai", tests);
    assert_says(&project.run(&["test"]), &["3 passed"]);
}

#[test]
fn a_rule_quotes_no_secret() {
    let project = project_with(
        "const CONTROLS = #{ apiVersion: \"v1\", kind: \"Secret\" }; fn validate(it) { deny(from_base64(it.data.key)); }",
    );
    project
        .write("manifests/s.yaml", "apiVersion: v1\nkind: Secret\nmetadata: {name: s}\nstringData: {key: hunter22}\n");
    let (_, said) = project.outcome(&["check"]);
    assert!(said.contains("[secret]") && !said.contains("hunter22"), "{said}");
}

#[test]
fn check_finds_the_same_in_many_files_whether_or_not_their_order_matters() {
    let rule = |code: &str| {
        format!("const CONTROLS = #{{ apiVersion: \"v1\", kind: \"Pod\" }}; fn validate(pod) {{ {code} }}")
    };
    let project = Project::new();
    for number in 0..200 {
        let pod = |name: String| {
            format!(
                "{{apiVersion: v1, kind: Pod, metadata: {{name: {name}}}, spec: {{containers: [{{name: a, image: i{}}}]}}}}",
                number % 199
            )
        };
        project.write(&format!("manifests/{number:03}.yaml"), pod(format!("p{number}")));
    }
    let files_at_fault = |code: &str| {
        project.write("controllers/rule.rhai", rule(code));
        let found: serde_json::Value =
            serde_json::from_slice(&project.try_run(&["check", "-o", "json"]).stdout).unwrap();
        Vec::from_iter(
            found["errors"].as_array().unwrap().iter().map(|error| error["file"].as_str().unwrap()[10..13].to_owned()),
        )
    };
    assert_eq!(
        files_at_fault(r#"if pod.metadata.name.ends_with("99") || pod.metadata.name == "p100" { deny("no") }"#),
        ["099", "100", "199"]
    );
    let is_taken = r#"count("Pod", #{ fields: #{ "spec.containers.image": pod.spec.containers[0].image } }) > 0"#;
    assert_eq!(files_at_fault(&format!(r#"if {is_taken} {{ deny("taken") }}"#)), ["199"]);
}
