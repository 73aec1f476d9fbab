//! The commands that look at and act on objects.

use std::fs::File;
use std::io::Write;
use std::process::Stdio;

use serde_json::{Value, json};

use crate::api::{Api, MAPS};
use crate::project::{Project, wait_until};

/// A Deployment of two processes that say `greeting` and then wait.
fn web(greeting: &str) -> String {
    let container = json!({
        "name": "main",
        "command": ["sh", "-c", r#"printf '%s\n\033[31mred\033]0;title\007\n' "$GREETING"; exec sleep 600"#],
        "env": [{ "name": "GREETING", "value": greeting }],
    });
    let labels = json!({ "app": "web" });
    let template = json!({ "metadata": { "labels": labels }, "spec": { "containers": [container] } });
    let spec = json!({ "replicas": 2, "selector": { "matchLabels": labels }, "template": template });
    json!({ "apiVersion": "apps/v1", "kind": "Deployment", "metadata": { "name": "web" }, "spec": spec }).to_string()
}

fn roll_out(project: &Project, greeting: &str) {
    project.write("manifests/web.yaml", web(greeting));
    let applied = format!("jsonpath={{.spec.template.spec.containers[0].env[0].value}}={greeting}");
    project.run(&["wait", "deployment/web", "--for", &applied, "--timeout", "90s"]);
    project.run(&["rollout", "status", "deployment/web", "--timeout", "90s"]);
}

fn json_of(project: &Project, arguments: &[&str]) -> Value {
    serde_json::from_slice(&project.try_run(&[arguments, &["-o", "json"]].concat()).stdout).unwrap()
}

#[test]
fn a_rollout_can_be_followed_paused_and_taken_back() {
    let project = Project::running("simulated");
    roll_out(&project, "one");
    roll_out(&project, "two");
    assert!(project.run(&["rollout", "history", "deploy", "web"]).contains("main.env.GREETING.value"));

    project.run(&["rollout", "pause", "deployment/web"]);
    let (code, refusal) = project.outcome(&["rollout", "undo", "deployment/web"]);
    assert!(code == 1 && refusal.contains("rollout resume"), "{refusal}");
    project.run(&["rollout", "resume", "deployment/web"]);
    assert_eq!(project.run(&["rollout", "undo", "deployment/web"]), "deployment/web rolled back to revision 1\n");
    project.run(&["rollout", "restart", "deployment/web"]);
    project.run(&["scale", "deployment/web", "--replicas", "3"]);
    let done = json_of(&project, &["rollout", "status", "deployment/web"]);
    assert_eq!(done["status"]["updatedReplicas"], 3);
    assert_eq!(done["spec"]["template"]["spec"]["containers"][0]["env"][0]["value"], "one");

    let description = project.run(&["describe", "deployment/web"]);
    assert!(description.contains("Drift from its file:") && description.contains("ScalingReplicaSet"), "{description}");
    assert!(project.run(&["delete", "deployment/web"]).contains("will come back from web.yaml"));
}

#[test]
fn an_app_is_scaled_and_rolled_back_itself_so_that_it_holds() {
    let project = Project::running("simulated");
    for spec in
        [json!({ "command": "one", "replicas": 1 }), json!({ "command": "two", "replicas": 1, "env": { "A": "b" } })]
    {
        let app =
            json!({ "apiVersion": "setpoint.local/v1", "kind": "App", "metadata": { "name": "shop" }, "spec": spec });
        project.write("manifests/shop.yaml", app.to_string());
        project.run(&["status", "--wait"]);
    }
    project.run(&["scale", "app/shop", "--replicas", "2"]);
    project.run(&["rollout", "status", "app/shop"]);
    assert_eq!(project.run(&["rollout", "undo", "app/shop"]), "app/shop rolled back to revision 1\n");
    let done = json_of(&project, &["rollout", "status", "app/shop"]);
    let container = &done["spec"]["template"]["spec"]["containers"][0];
    assert_eq!((&container["command"][2], &container["env"]), (&json!("one"), &Value::Null));
    assert_eq!(done["status"]["updatedReplicas"], 2);
}

#[test]
fn logs_cover_every_pod_of_a_workload_and_keep_control_characters_from_the_terminal() {
    let project = Project::running("local");
    roll_out(&project, "one");
    wait_until("both greetings", || project.run(&["logs", "deployment/web"]).matches("title").count() == 2);
    let name = project.list("pods")[0]["metadata"]["name"].as_str().unwrap().to_owned();
    assert!(project.run(&["logs", "web"]).contains(&format!("{name} | one\n")));
    assert_eq!(project.run(&["logs", &name]), "one\nred\\u{1b}]0;title\\u{7}\n");
    assert_eq!(project.run(&["logs", &name, "--raw", "--tail", "1"]), "\x1b[31mred\x1b]0;title\x07\n");
    assert_eq!(json_of(&project, &["logs", &name, "--tail", "1"])["line"], "\x1b[31mred\x1b]0;title\x07");

    let mut follower =
        project.command(&["logs", "-f"]).stdout(File::create(project.path("followed")).unwrap()).spawn().unwrap();
    wait_until("the present Pods' lines", || project.read("followed").matches("| one\n").count() == 2);
    roll_out(&project, "two");
    wait_until("the new Pods' lines", || project.read("followed").matches("| two\n").count() == 2);
    follower.kill().unwrap();
    follower.wait().unwrap();
    assert_eq!(project.read("followed").matches("| one\n").count(), 2);
}

#[test]
fn exec_carries_input_both_outputs_a_terminal_and_the_exit_code() {
    let project = Project::running("local");
    roll_out(&project, "one");
    let mut exec =
        project.command(&["exec", "-i", "deployment/web", "--", "sh", "-c", "cat; echo $GREETING >&2; exit 7"]);
    let mut exec = exec.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let input: Vec<u8> = (0..=255).cycle().take(3 << 20).collect();
    let (mut stdin, sent) = (exec.stdin.take().unwrap(), input.clone());
    std::thread::spawn(move || stdin.write_all(&sent));
    let output = exec.wait_with_output().unwrap();
    assert_eq!((output.status.code(), output.stderr.as_slice()), (Some(7), b"one\n".as_slice()));
    assert!(output.stdout == input, "{} bytes came back", output.stdout.len());

    assert_eq!(project.run(&["exec", "-t", "deployment/web", "--", "sh", "-c", "test -t 1 && echo yes"]), "yes\r\n");
    let (code, refusal) = project.outcome(&["exec", "deployment/web", "-c", "other", "--", "true"]);
    assert!(code == 1 && refusal.contains("choose one of: main"), "{refusal}");
    wait_until("both Pods to be measured", || json_of(&project, &["top"]).as_array().unwrap().len() == 2);
}

#[test]
fn describe_hides_secrets_and_says_when_a_kind_has_no_effect() {
    let project = Project::running("none");
    let api = Api::of(&project);
    let copy = r#"{"stringData":{"password":"hunter2"}}"#;
    let metadata = json!({ "name": "db", "annotations": { "kubectl.kubernetes.io/last-applied-configuration": copy } });
    api.create(
        "/api/v1/namespaces/default/secrets",
        json!({ "metadata": metadata, "stringData": { "password": "hunter2" } }),
    );
    for arguments in [&["describe", "secret/db"][..], &["describe", "secrets", "-o", "json"]] {
        let shown = project.run(arguments);
        assert!(shown.contains("7 bytes") && !shown.contains("hunter2") && !shown.contains("aHVudGVyMg"), "{shown}");
    }
    api.create("/apis/rbac.authorization.k8s.io/v1/clusterroles", json!({ "metadata": { "name": "a:b" } }));
    assert!(project.run(&["describe", "clusterrole", "a:b"]).contains("has no effect"));
    project.wait_for_log("ClusterRole/a:b is stored, but this kind has no effect");
}

#[test]
fn users_text_reaches_the_terminal_as_text() {
    let project = Project::running("none");
    let hostile = "\x1b[2J\u{9b}\x07\r\u{202e}";
    let api = Api::of(&project);
    api.create(
        MAPS,
        json!({ "metadata": { "name": "a", "annotations": { "note": hostile } }, "data": { "k": hostile } }),
    );
    let about = json!({ "kind": "ConfigMap", "namespace": "default", "name": "a" });
    let event = json!({ "metadata": { "name": "e" }, "involvedObject": about, "reason": hostile, "message": hostile });
    api.create("/api/v1/namespaces/default/events", event);
    for arguments in
        [&["describe", "cm/a"][..], &["get", "events"], &["get", "cm/a", "-oyaml"], &["get", "cm/a", "-ojson"]]
    {
        let shown = project.run(arguments);
        assert!(shown.contains("[2J") && !shown.contains(['\x1b', '\u{9b}', '\x07', '\r', '\u{202e}']), "{shown:?}");
    }
}

#[test]
fn a_command_that_cannot_be_met_says_what_to_do_and_changes_nothing() {
    let mut project = Project::new();
    assert!(project.outcome(&["get", "pods"]).1.contains("setpoint run"));
    project.start(&["--runtime", "none"]);
    Api::of(&project).create(MAPS, json!({ "metadata": { "name": "a" } }));
    for (arguments, expected_code, expected) in [
        (&["get", "deploymnts"][..], 1, "did you mean `deployments`?"),
        (&["delete", "configmaps"], 2, "--all"),
        (&["delete", "configmap", ""], 2, "empty"),
        (&["delete", "configmap", "a", "missing"], 1, "\"missing\" not found"),
        (&["scale", "cm/a", "--replicas", "1"], 1, "can't be scaled"),
        (&["wait", "cm/a", "--for", "delete", "--timeout", "0"], 1, "timed out"),
        (&["wait", "cm/a", "--for", "ready"], 2, "condition=TYPE"),
        (&["logs", "web"], 1, "no Pod or workload"),
    ] {
        let (code, text) = project.outcome(arguments);
        assert!(code == expected_code && text.contains(expected), "{arguments:?} gave {code}: {text}");
    }
    assert_eq!(project.run(&["delete", "cm", "a"]), "configmap/a deleted\n");
}
