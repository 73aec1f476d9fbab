//! The commands around scripts: `controllers`, `check`, `plan`, `why` and `tree`.

use crate::project::{Project, Signal, wait_until};

fn deployment(replicas: u32, image: &str, state: &str) -> String {
    format!(
        "apiVersion: apps/v1\nkind: Deployment\nmetadata: {{name: web}}\nspec:\n  replicas: {replicas}\n  selector: {{matchLabels: {{app: web}}}}\n  template:\n    metadata: {{labels: {{app: web}}, annotations: {{{state}}}}}\n    spec: {{containers: [{{name: web, image: '{image}'}}]}}\n"
    )
}

fn secret(value: &str) -> String {
    format!("{{apiVersion: v1, kind: Secret, metadata: {{name: key}}, stringData: {{token: {value}}}}}")
}

#[track_caller]
fn has(output: &str, parts: &[&str]) {
    parts.iter().for_each(|part| assert!(output.contains(part), "no {part:?} in:\n{output}"));
}

#[test]
fn a_new_controller_checks_passes_its_tests_and_runs() {
    let mut project = Project::new();
    project.run(&["controllers", "new", "BackupPolicy"]);
    project.run(&["check"]);
    has(&project.run(&["test", "--faults", "20"]), &["2 passed"]);
    project.start(&["--runtime", "none"]);
    wait_until("its status", || project.get("backuppolicies", "example")["status"]["length"] == 5);
    let listed = project.run(&["controllers", "list"]);
    let row: Vec<_> = listed.lines().find(|row| row.starts_with("backuppolicy")).unwrap().split_whitespace().collect();
    assert_eq!(row[..5], ["backuppolicy", "user", "BackupPolicy", "ok", "1"]);

    let uid = || project.get("crd", "backuppolicies.example.com")["metadata"]["uid"].clone();
    let first = uid();
    project.outcome(&["delete", "crd", "backuppolicies.example.com"]);
    wait_until("the kind to be defined again", || {
        project.outcome(&["status"]).0 == 0 && !uid().is_null() && uid() != first
    });
}

#[test]
fn new_and_eject_overwrite_nothing_and_write_nothing_broken() {
    let project = Project::new();
    project.write("manifests/site.yaml", "# mine");
    project.write("controllers/job.rhai", "// mine");
    let cases: [(&[&str], &str); 7] = [
        (&["new", "Site"], "site.yaml exists, so nothing was written"),
        (&["new", "Deployment"], "controllers eject deployment"),
        (&["new", "ConfigMap"], "is a built-in kind"),
        (&["new", "../x"], "can't be a kind"),
        (&["new", "Thing", "--api-version", "v1"], "with a domain"),
        (&["eject", "job"], "job.rhai exists"),
        (&["eject", "deploymnet"], "did you mean deployment?"),
    ];
    for (arguments, expected) in cases {
        let (code, output) = project.outcome(&[&["controllers"], arguments].concat());
        assert!(code != 0 && output.contains(expected), "{output}");
    }
    assert_eq!(std::fs::read_dir(project.path("controllers")).unwrap().count(), 1);
    assert_eq!([project.read("manifests/site.yaml"), project.read("controllers/job.rhai")], ["# mine", "// mine"]);
}

#[test]
fn diff_and_list_show_how_a_copy_differs() {
    let project = Project::new();
    project.run(&["controllers", "eject", "replicaset"]);
    has(&project.run(&["controllers", "diff"]), &["is the same as the built-in"]);
    project.write("controllers/replicaset.rhai", project.read("controllers/replicaset.rhai") + "// mine\n");
    has(&project.run(&["controllers", "diff", "replicaset"]), &["--- built-in/replicaset.rhai", "\n+// mine\n"]);
    has(&project.run(&["controllers", "list"]), &["replaces built-in"]);
}

#[test]
fn check_finds_each_sort_of_error_with_its_line() {
    let project = Project::new();
    let controls =
        "const CONTROLS = #{ apiVersion: \"example.com/v1\", kind: \"Thing\", schema: #{ size: \"integer\" } };\n";
    project.write(
        "controllers/thing.rhai",
        format!("{controls}fn reconcile(thing) {{\nlokup(1, 2);\nprune(1);\nsettle();\n}}"),
    );
    project.write("controllers/thing.test.rhai", "fn test_it() {\nsettle();\nasert(true);\n}");
    project.write("controllers/other.rhai", "\nconst CONTROLS = #{ default: 1 };");
    project
        .write("manifests/a.yaml", "apiVersion: example.com/v1\nkind: Thing\nmetadata: {name: a}\nspec:\n  sise: 1\n");
    project.write("manifests/b.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: b, namespace: nowhere}}");
    project.write("manifests/c.yaml", deployment(1, "web:1", ""));
    let (code, output) = project.outcome(&["check"]);
    assert_eq!(code, 1);
    has(
        &output,
        &[
            "thing.rhai:3:1",
            "did you mean `lookup`?",
            "thing.rhai:4:1",
            "it takes 0",
            "thing.rhai:5:1",
            "thing.test.rhai:3:1",
        ],
    );
    has(
        &output,
        &["other.rhai:2:21", "quote it", "a.yaml:5:3", "did you mean `size`?", "nowhere", "7 errors in 3 manifests"],
    );
    assert!(!project.path(".setpoint").exists());
}

#[test]
fn plan_shows_reactions_and_drift_and_changes_nothing() {
    let mut project = Project::new();
    project.write("manifests/web.yaml", deployment(2, "web:1", ""));
    project.write("manifests/key.yaml", secret("first-password"));
    has(
        &project.run(&["plan"]),
        &["+ create Deployment/web  (web.yaml)", "+ create ReplicaSet/web-", "(replicaset)", "5 to create"],
    );
    assert!(!project.path(".setpoint").exists());

    project.start(&["--runtime", "simulated"]);
    project.run(&["status", "--wait"]);
    assert_eq!(project.run(&["plan"]), "no changes\n");
    project.run(&["scale", "deployment/web", "--replicas", "3"]);
    project.run(&["status", "--wait"]);
    has(&project.run(&["plan"]), &["no changes", "spec.replicas is 3, but web.yaml says 2"]);

    project.stop(Signal::TERM);
    project.write("manifests/web.yaml", deployment(2, "web:2", ""));
    project.write("manifests/key.yaml", secret("second-password"));
    let before = std::fs::read(project.path(".setpoint/state.db")).unwrap();
    let plan = project.run(&["plan"]);
    has(
        &plan,
        &[
            "containers[0].image \"web:1\" → \"web:2\"",
            "spec.replicas 3 → 0",
            "data.token\n",
            "4 to create",
            "3 to delete",
        ],
    );
    assert!(!plan.contains("password") && !plan.contains("c2Vjb25k"), "{plan}");
    assert!(std::fs::read(project.path(".setpoint/state.db")).unwrap() == before);
}

#[test]
fn plan_carries_out_no_effect() {
    let project = Project::new();
    let controls =
        "const CONTROLS = #{ apiVersion: \"example.com/v1\", kind: \"Thing\", effects: #{ folders: [\"out\"] } };";
    project
        .write("controllers/thing.rhai", format!("{controls} fn reconcile(thing) {{ write_file(\"out/a\", \"a\"); }}"));
    project.write("manifests/a.yaml", "{apiVersion: example.com/v1, kind: Thing, metadata: {name: a}}");
    has(&project.run(&["plan"]), &["Not known", "it would write out/a"]);
    assert!(!project.path("out").exists());
}

#[test]
fn why_and_tree_follow_ownership_down_to_the_cause() {
    let project = Project::running("simulated");
    project.write("manifests/web.yaml", deployment(1, "web:1", "setpoint.local/simulate: unready"));
    wait_until("a running Pod", || project.list("pods").iter().any(|pod| pod["status"]["phase"] == "Running"));
    let pod = format!("Pod/{}", project.list("pods")[0]["metadata"]["name"].as_str().unwrap());
    let why = project.run(&["why", "deploy/web"]);
    has(
        &why,
        &[
            "from web.yaml",
            "What holds it up",
            &format!("      {pod}\n"),
            "created ReplicaSet/web-",
            "built-in/deployment.rhai:",
        ],
    );
    has(&why, &["woken by: ", "reads every ReplicaSet"]);
    has(
        &project.run(&["why", &pod]),
        &["which is owned by Deployment/web", "Written by replicaset", &format!("created {pod}")],
    );
    has(&project.run(&["tree"]), &["… Deployment/web", "└─ … ReplicaSet/web-", &format!("   └─ … {pod}")]);
    assert_eq!(["deploy/none", "none", "web"].map(|name| project.outcome(&["why", name]).0), [1, 1, 0]);
}
