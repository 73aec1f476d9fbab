//! Rules in a running daemon and in the commands around it: on every path, from the first moment, and never for good.

use serde_json::{Value, json};

use crate::api::Api;
use crate::project::{Project, Signal, wait_for, wait_until};
use crate::samples::{assert_says, job, settle, sleepers, sleeping, yaml};

const DEPLOYMENTS: &str = "/apis/apps/v1/namespaces/default/deployments";
const MAPS: &str = "/api/v1/namespaces/default/configmaps";
const TEAM: &str = r#"const CONTROLS = #{ apiVersion: "apps/v1", kind: "Deployment" };
fn validate(it) { if it.metadata.labels?.team == () { deny("metadata.labels.team", "say which team owns it"); } }"#;
const APP: &str = "apiVersion: setpoint.local/v1\nkind: App\nmetadata:\n  name: web\nspec:\n  command: touch started; exec sleep 1000\n";

fn on_maps(controls: &str, functions: &str) -> String {
    format!("const CONTROLS = #{{ apiVersion: \"v1\", kind: \"ConfigMap\", {controls} }};\n{functions}")
}

fn map(name: &str, data: Value) -> Value {
    json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": { "name": name }, "data": data })
}

fn owned(mut object: Value) -> Value {
    object["metadata"]["labels"] = json!({ "team": "shop" });
    object
}

#[track_caller]
fn fails(project: &Project, command: &[&str], parts: &[&str]) {
    let (code, said) = project.outcome(command);
    assert_says(&said, parts);
    assert_eq!(code, 1, "{said}");
}

#[test]
fn hazard_a_refused_command_never_starts_also_at_the_start_and_after_a_crash() {
    let mut project = Project::new();
    project.write("controllers/require-team.rhai", TEAM);
    project.write("manifests/bad.yaml", yaml(&sleepers("bad", 2, 1000)));
    project.write("manifests/app.yaml", APP);
    project.write("manifests/good.yaml", yaml(&owned(sleepers("good", 1, 2000))));
    let told = ["bad.yaml:4:", "Deployment/bad is refused by rule require-team", "say which team owns it"];
    let of_app = ["app.yaml:3:", "App/web makes a Deployment that is refused by rule require-team"];
    for command in ["check", "plan"] {
        fails(&project, &[command], &[&told[..], &of_app].concat());
    }
    for _ in 0..2 {
        project.start(&[]);
        wait_until("the good Pod", || sleeping(&project, "2000").len() == 1);
        wait_until("the App's refusal", || project.outcome(&["status"]).1.contains(of_app[1]));
        fails(&project, &["status", "--wait"], &[&told[..], &of_app].concat());
        project.stop(Signal::KILL);
        // The last good version stays in force.
        project.write("controllers/require-team.rhai", "fn validate(");
    }
    assert_eq!((project.read("starts.log").lines().count(), project.path("started").exists()), (1, false));

    project.start(&[]);
    project.remove("controllers/require-team.rhai");
    wait_until("all that was refused", || sleeping(&project, "1000").len() == 3);
}

#[test]
fn hazard_a_rule_that_comes_with_a_manifest_is_in_force_for_it() {
    let project = Project::running("none");
    for round in 0..10 {
        let rule =
            on_maps("", &format!("fn validate(it) {{ if it.metadata.name == \"m{round}\" {{ deny(\"no\"); }} }}"));
        project.write(&format!("controllers/r{round}.rhai"), rule);
        project.write(&format!("manifests/m{round}.yaml"), yaml(&map(&format!("m{round}"), json!({}))));
        project.wait_for_log(&format!("ConfigMap/m{round} is refused"));
    }
    assert!(!project.log().contains("created ConfigMap"));
}

#[test]
fn the_api_refuses_also_a_dry_run_and_an_old_offender_can_be_scaled_fixed_and_deleted() {
    let project = Project::running("simulated");
    let api = Api::of(&project);
    ["old", "older"].into_iter().for_each(|name| _ = api.create(DEPLOYMENTS, sleepers(name, 1, 1)));
    assert_says(&project.run(&["audit"]), &["no object breaks a rule"]);
    project.write("controllers/require-team.rhai", TEAM);
    fails(&project, &["audit"], &["Deployment/old", "require-team", "enforce", "2 faults in 2 objects"]);
    assert_says(&project.run(&["status", "--wait"]), &["2 stored objects break a rule"]);
    for path in [DEPLOYMENTS.to_owned(), format!("{DEPLOYMENTS}?dryRun=All")] {
        let (code, status) = api.attempt("POST", &path, Some(&sleepers("new", 1, 1)));
        assert_eq!((code, &status["reason"]), (403, &json!("Forbidden")));
        assert_says(status["message"].as_str().unwrap(), &["rule require-team: metadata.labels.team: say which"]);
    }
    project.run(&["scale", "deployment/old", "--replicas", "2"]);
    api.patch(&format!("{DEPLOYMENTS}/old"), json!({ "metadata": { "labels": { "team": "a" } } }));
    let listed: Value = serde_json::from_slice(&project.try_run(&["audit", "-o", "json"]).stdout).unwrap();
    assert_eq!((&listed["violations"][0]["name"], &listed["violations"][1]), (&json!("older"), &Value::Null));
    project.run(&["delete", "deployment/older"]);
    let mut fixed = project.get("deployment", "old");
    fixed["metadata"] = json!({ "name": "old" });
    for path in ["old", "old/status"] {
        assert_eq!(api.attempt("PUT", &format!("{DEPLOYMENTS}/{path}"), Some(&fixed)).0, 403, "{path}");
    }
    project.run(&["audit"]);
}

#[test]
fn warn_lets_a_write_through_and_audit_needs_no_daemon() {
    let mut project = Project::new();
    let functions =
        r#"fn mutate(it) { it.merged(#{ data: #{ b: "2" } }) } fn validate(it) { deny("data.a", "not that"); }"#;
    project.write("controllers/trial.rhai", on_maps("rules: \"warn\"", functions));
    project.write("manifests/m.yaml", yaml(&map("m", json!({ "a": "1" }))));
    assert_says(&project.run(&["check"]), &["warning: manifests/m.yaml:4:", "not that", "it would amend data.b"]);
    project.start(&["--runtime", "none"]);
    settle(&project);
    assert_eq!(project.get("configmap", "m")["data"], json!({ "a": "1" }));
    project.stop(Signal::TERM);
    fails(&project, &["audit"], &["ConfigMap/m", "warn", "1 fault in 1 object"]);
}

#[test]
fn a_refused_write_is_tried_again_when_what_the_rule_read_changes() {
    let project = Project::running("simulated");
    let rule = r#"const CONTROLS = #{ apiVersion: "apps/v1", kind: "Deployment" };
        fn validate(it) { if lookup("Secret", it.metadata.name) == () { deny("it needs a Secret of its name"); } }"#;
    let secret = |name| json!({ "apiVersion": "v1", "kind": "Secret", "metadata": { "name": name } });
    project.write("controllers/secrets.rhai", rule);
    project.write("manifests/together.yaml", yaml(&sleepers("together", 1, 1)) + &yaml(&secret("together")));
    project.run(&["check"]);
    settle(&project);
    project.write("manifests/apart.yaml", yaml(&sleepers("apart", 1, 1)));
    project.write("manifests/app.yaml", APP);
    wait_until("both refusals", || project.outcome(&["status"]).1.matches("is refused by rule secrets").count() == 2);
    ["apart", "web"]
        .into_iter()
        .for_each(|name| _ = Api::of(&project).create("/api/v1/namespaces/default/secrets", secret(name)));
    wait_until("both Deployments", || project.list("deployments").len() == 3);
}

#[test]
fn a_workload_whose_pods_are_refused_is_an_error_until_its_file_is_mended() {
    let project = Project::running("simulated");
    let labels = json!({ "pod-security.kubernetes.io/enforce": "baseline" });
    let namespace =
        json!({ "apiVersion": "v1", "kind": "Namespace", "metadata": { "name": "default", "labels": labels } });
    let mut web = sleepers("web", 1, 1);
    web["spec"]["minReadySeconds"] = json!(2);
    let mut intruder = web.clone();
    intruder["spec"]["template"]["spec"]["hostPID"] = json!(true);
    project.write("manifests/namespace.yaml", yaml(&namespace));
    project.write("manifests/web.yaml", yaml(&intruder));
    for command in [&["check"][..], &["status", "--wait"]] {
        fails(&project, command, &["Deployment/web makes a Pod that is refused by rule pod-security", "hostPID: true"]);
    }
    project.write("manifests/web.yaml", yaml(&web));
    settle(&project);
}

#[test]
fn hazard_an_amendment_is_no_drift_and_a_repeat_writes_nothing() {
    let mut project = Project::new();
    let mutate = r#"fn mutate(it) { it.data.mode = "safe"; it.data.added = "yes"; it }"#;
    project.write("controllers/safe.rhai", on_maps("", mutate));
    project.write("manifests/m.yaml", yaml(&map("m", json!({ "mode": "fast" }))));
    assert_says(&project.run(&["plan"]), &["create ConfigMap/m", "rule safe amended data.added, data.mode"]);
    project.start(&["--runtime", "none"]);
    assert_says(&project.run(&["why", "configmap/m"]), &["rule safe amended data.added, data.mode"]);
    let stored = project.get("configmap", "m");
    assert_eq!(stored["data"], json!({ "mode": "safe", "added": "yes" }));
    Api::of(&project).patch(&format!("{MAPS}/m"), json!({ "data": { "mode": "fast" } }));
    project.stop(Signal::TERM);
    project.start(&["--runtime", "none"]);
    assert_eq!(project.run(&["status", "--wait"]).trim(), "1 object in 1 file: applied and healthy");
    assert_eq!((project.run(&["plan"]).trim(), project.get("configmap", "m")), ("no changes", stored));

    project.remove("controllers/safe.rhai");
    project.write("manifests/m.yaml", yaml(&map("m", json!({ "mode": "fast", "more": "1" }))));
    wait_until("the file's own value", || project.get("configmap", "m")["data"]["mode"] == "fast");
}

#[test]
fn a_mutation_that_is_not_idempotent_is_reported_and_applied_once() {
    let project = Project::running("none");
    project.write("controllers/grows.rhai", on_maps("", r#"fn mutate(it) { it.data.a += "!"; it }"#));
    project.write("manifests/m.yaml", yaml(&map("m", json!({ "a": "1" }))));
    for command in ["check", "status"] {
        assert_says(&project.outcome(&[command]).1, &["grows.rhai:2:", "not idempotent", "data.a"]);
    }
    Api::of(&project).patch(&format!("{MAPS}/m"), json!({ "data": { "b": "2" } }));
    assert_eq!(project.get("configmap", "m")["data"], json!({ "a": "1!", "b": "2" }));
}

#[test]
fn hazard_a_bad_rule_names_its_line_and_locks_nobody_out() {
    let project = Project::running("simulated");
    let api = Api::of(&project);
    let mut held = map("held", json!({}));
    held["metadata"]["finalizers"] = json!(["example.com/hold"]);
    api.create(MAPS, held);
    api.create(DEPLOYMENTS, sleepers("web", 1, 1));
    settle(&project);
    let deep = "let a = []; loop { a = [take(a)]; }";
    for (body, expected) in
        [("throw \"oops\";", "bad.rhai:2:"), ("loop {}", "1 million operations"), (deep, "limit of")]
    {
        project.write(
            "controllers/bad.rhai",
            format!("const CONTROLS = #{{ kind: \"*\" }};\nfn validate(it) {{ {body} }}"),
        );
        project.outcome(&["controllers", "list"]);
        let (code, status) = api.attempt("POST", MAPS, Some(&map("new", json!({}))));
        assert!(code == 403 && status["message"].as_str().unwrap().contains(expected), "{status}");
    }
    project.write("controllers/bad.rhai", "const CONTROLS = #{ kind: \"*\" };\nfn validate(it) { throw \"oops\"; }");
    project.outcome(&["controllers", "list"]);
    api.patch(&format!("{DEPLOYMENTS}/web/status"), json!({ "status": { "collisionCount": 1 } }));
    assert_eq!(api.attempt("DELETE", &format!("{MAPS}/held"), None).0, 200);
    api.patch(&format!("{MAPS}/held"), json!({ "metadata": { "finalizers": null } }));
    project.run(&["delete", "deployment/web"]);
    wait_until("the Pod to go", || project.list("pods").is_empty());
    project.remove("controllers/bad.rhai");
    wait_for("a write", || Some(()).filter(|()| api.attempt("POST", MAPS, Some(&map("new", json!({})))).0 == 201));
}

#[test]
fn a_rule_that_asks_for_deletions_holds_the_pruning_of_a_file() {
    let project = Project::running("none");
    project
        .write("controllers/keep.rhai", on_maps("operations: [\"DELETE\"]", "fn validate(it) { deny(\"it stays\"); }"));
    project.write("manifests/m.yaml", yaml(&map("m", json!({}))));
    settle(&project);
    project.remove("manifests/m.yaml");
    fails(&project, &["status", "--wait"], &["Not deleted", "refused by rule keep: it stays"]);
    fails(&project, &["delete", "configmap/m"], &["it stays"]);
    project.remove("controllers/keep.rhai");
    wait_until("the deletion", || project.get("configmap", "m").is_null());
}

#[test]
fn hazard_a_job_is_not_replaced_by_one_that_a_rule_refuses() {
    let project = Project::running("none");
    let rule = r#"const CONTROLS = #{ apiVersion: "v1", kind: "Pod" };
        fn validate(pod) { if "rm" in pod.spec.containers[0].command[2] { deny("spec.containers[0].command", "no rm"); } }"#;
    project.write("controllers/careful.rhai", rule);
    project.write("manifests/job.yaml", yaml(&job("once", "true")));
    let uid = wait_for("the Job", || project.get("job", "once")["metadata"]["uid"].as_str().map(String::from));
    project.write("manifests/job.yaml", yaml(&job("once", "rm x")));
    fails(&project, &["status"], &["spec.template.spec.containers[0].command: no rm", "│       - command:"]);
    assert_eq!(project.get("job", "once")["metadata"]["uid"], uid);
}

#[test]
fn hazard_writes_at_one_moment_do_not_both_get_a_name_that_must_be_unique() {
    let project = Project::running("none");
    let validate = r#"fn validate(it) {
        let others = list("ConfigMap").where("data.host", it.data.host);
        for step in 0..20000 {}
        if !others.is_empty() { deny("taken"); }
    }"#;
    project.write("controllers/unique.rhai", on_maps("", validate));
    settle(&project);
    let codes = std::thread::scope(|scope| {
        let send = |number| {
            Api::of(&project).attempt("POST", MAPS, Some(&map(&format!("m{number}"), json!({ "host": "a" })))).0
        };
        let writers: Vec<_> = (0..8).map(|number| scope.spawn(move || send(number))).collect();
        writers.into_iter().map(|writer| writer.join().unwrap()).collect::<Vec<_>>()
    });
    assert_eq!(codes.iter().filter(|code| **code == 201).count(), 1, "{codes:?}");
}

#[test]
fn a_policy_in_yaml_is_in_force_for_the_files_beside_it_and_can_be_turned_off() {
    let mut project = Project::new();
    let policy = "
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: few}
spec:
  paramKind: {apiVersion: v1, kind: ConfigMap}
  matchConstraints:
    resourceRules: [{apiGroups: [apps], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [deployments]}]
  validations:
    - expression: object.spec.replicas <= int(params.data.most)
      messageExpression: \"'at most ' + params.data.most\"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: all}
spec: {policyName: few, validationActions: [Deny], paramRef: {name: limits, parameterNotFoundAction: Deny}}
";
    let limits = |most: &str| yaml(&map("limits", json!({ "most": most })));
    project.write("manifests/z.yaml", format!("{policy}{}", limits("2")));
    project.write("manifests/a.yaml", yaml(&sleepers("web", 3, 1)));
    let told = ["a.yaml:5:", "ValidatingAdmissionPolicy 'few' with binding 'all': at most 2"];
    fails(&project, &["check"], &told);
    project.start(&["--runtime", "simulated"]);
    fails(&project, &["status"], &told);
    project.write("manifests/z.yaml", format!("{policy}{}", limits("3")));
    settle(&project);
    project.write("manifests/z.yaml", format!("{policy}{}", limits("1")));
    settle(&project);
    fails(&project, &["audit"], &["Deployment/web", "at most 1"]);
    project.stop(Signal::TERM);
    project.start(&["--runtime", "simulated", "--disable", "admission-policies"]);
    Api::of(&project).create(DEPLOYMENTS, sleepers("free", 9, 1));
}
