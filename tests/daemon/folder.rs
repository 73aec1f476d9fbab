//! The folder as the running daemon follows it, and `setpoint status`.

use std::fs;
use std::io::Write;
use std::os::unix::fs::symlink;

use serde_json::{Value, json};

use crate::project::{Project, wait_for, wait_until};
use crate::requests::{Api, CONFIG_MAPS, config_map};
use crate::samples::{assert_says, job, settle, sleepers, yaml};

fn wait_for_value(project: &Project, name: &str, value: &str) {
    wait_until(&format!("{name} to be {value}"), || project.get("configmap", name)["data"]["key"] == value);
}

#[test]
fn hazard_a_swapped_root_is_followed_and_a_lost_notification_is_made_up_for() {
    let mut project = Project::new();
    fs::remove_dir(project.path("manifests")).unwrap();
    project.write("v1/a.yaml", yaml(&config_map("a", "1")));
    symlink("v1", project.path("manifests")).unwrap();
    project.start(&["--runtime", "none"]);
    let uid = project.get("configmap", "a")["metadata"]["uid"].clone();

    project.write("v2/sub/a.yaml", yaml(&config_map("a", "2")));
    symlink("v2", project.path("next")).unwrap();
    fs::rename(project.path("next"), project.path("manifests")).unwrap();
    wait_for_value(&project, "a", "2");

    // The folder's watch is told nothing of a write through another name.
    fs::hard_link(project.path("v2/sub/a.yaml"), project.path("tmp/other-name")).unwrap();
    settle(&project);
    fs::write(project.path("tmp/other-name"), yaml(&config_map("a", "3"))).unwrap();
    wait_for_value(&project, "a", "3");
    assert_eq!(project.get("configmap", "a")["metadata"]["uid"], uid);
}

#[test]
fn hazard_a_half_written_file_does_not_go_live() {
    let project = Project::running("none");
    let mut file = fs::File::create(project.path("manifests/a.yaml")).unwrap();
    wait_until("the writer to be noticed", || {
        file.write_all(b"#\n").unwrap();
        project.outcome(&["status"]).1.contains("still being written")
    });
    file.write_all(b"apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\ndata:\n  key: half").unwrap();
    let (report, after) =
        (Api::of(&project).fetch("/setpoint/v1/folder"), file.metadata().unwrap().modified().unwrap());
    // A writer that pauses for three seconds counts as done, and on a busy machine this test can be one.
    assert!(report["objects"] == 0 || after.elapsed().unwrap().as_secs() >= 3);
    file.write_all(b" and half\n").unwrap();
    drop(file);
    wait_for_value(&project, "a", "half and half");
}

#[test]
fn hazard_an_emptied_folder_is_held_until_the_command_that_status_names() {
    let project = Project::running("none");
    ["a", "b"].iter().for_each(|name| project.write(&format!("manifests/{name}.yaml"), yaml(&config_map(name, "1"))));
    assert_says(&project.run(&["status", "--wait"]), &["2 objects in 2 files: applied and healthy"]);
    fs::remove_dir_all(project.path("manifests")).unwrap();
    fs::create_dir(project.path("manifests")).unwrap();
    let (code, text) = project.outcome(&["status", "--wait"]);
    assert_eq!(code, 1);
    assert_says(&text, &["ConfigMap/a (manifests/a.yaml)", "suddenly empty", "`setpoint confirm`"]);
    project.wait_for_log("not deleted: ConfigMap/b");
    assert_says(&project.run(&["confirm"]), &["deleted ConfigMap/a", "deleted ConfigMap/b"]);
    assert_eq!(project.get("configmap", "a"), Value::Null);
    settle(&project);
}

#[test]
fn hazard_drift_is_shown_and_a_client_is_told_that_a_deleted_object_comes_back() {
    let project = Project::running("simulated");
    project.write("manifests/web.yaml", yaml(&sleepers("web", 2, 1)));
    settle(&project);
    project.run(&["scale", "deployment/web", "--replicas", "3"]);
    settle(&project);
    for command in [&["status"][..], &["plan"], &["describe", "deployment", "web"]] {
        assert_says(&project.outcome(command).1, &["spec.replicas is 3, but web.yaml says 2"]);
    }
    assert_says(&project.run(&["delete", "deployment", "web"]), &["warning", "web.yaml"]);
    wait_until("it to come back", || project.get("deployment", "web")["spec"]["replicas"] == 2);
}

#[test]
fn hazard_a_field_that_this_runtime_cannot_honour_is_named_in_a_warning() {
    let project = Project::running("local");
    let mut web = sleepers("web", 1, 1000);
    web["spec"]["template"]["spec"]["containers"][0]["securityContext"] = json!({ "readOnlyRootFilesystem": true });
    project.write("manifests/web.yaml", yaml(&web));
    let names_it =
        |event: &Value| event["type"] == "Warning" && event["message"].to_string().contains("readOnlyRootFilesystem");
    wait_until("the Event", || project.list("events").iter().any(names_it));
}

#[test]
fn hazard_volume_data_stays_when_the_file_of_its_claim_or_namespace_is_deleted() {
    let project = Project::running("local");
    let data = "apiVersion: v1\nkind: PersistentVolumeClaim\nmetadata: {name: data, namespace: shop}\n\
        spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}\n---\n\
        apiVersion: v1\nkind: Pod\nmetadata: {name: user, namespace: shop}\nspec:\n  \
        volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]\n  \
        containers: [{name: main, command: [sleep, '1000'], volumeMounts: [{name: data, mountPath: /data}]}]\n";
    project.write("manifests/shop.yaml", "apiVersion: v1\nkind: Namespace\nmetadata: {name: shop}\n");
    project.write("manifests/data.yaml", data);
    settle(&project);
    let spec = &project.list("persistentvolumes")[0]["spec"];
    let folder = spec["hostPath"]["path"].as_str().or(spec["local"]["path"].as_str()).unwrap();
    let precious = project.path(folder).join("precious");
    fs::write(&precious, "orders").unwrap();
    for file in ["manifests/data.yaml", "manifests/shop.yaml"] {
        project.remove(file);
        settle(&project);
        assert_eq!(fs::read_to_string(&precious).unwrap(), "orders");
    }
    assert_eq!(project.get("namespace", "shop"), Value::Null);
}

#[test]
fn status_shows_each_sort_of_trouble_and_fails_for_it() {
    let project = Project::running("local");
    let mut missing = sleepers("web", 1, 1);
    missing["spec"]["template"]["spec"]["containers"][0]["command"] = json!(["no-such-program"]);
    let throwing =
        "const CONTROLS = #{ apiVersion: \"v1\", kind: \"Namespace\" };\nfn reconcile(it) { throw \"no luck\"; }";
    let troubles: [(&str, String, &[&str]); 6] = [
        (
            "manifests/a.yaml",
            yaml(&config_map("a", "1")).replace("\ndata:", "\ndate:"),
            &["manifests/a.yaml:", "did you mean `data`?"],
        ),
        (
            "manifests/a.yaml",
            "apiVersion: a.example/v1\nkind: Thing\nmetadata: {name: t}".into(),
            &["Waiting:", "Thing/t"],
        ),
        (
            "manifests/a.yaml",
            yaml(&job("once", "exit 3")),
            &["Failed:", "Job/once (manifests/a.yaml)", "exited with code 3"],
        ),
        ("manifests/a.yaml", yaml(&missing), &["Deployment/web", "0 of 1", "no-such-program"]),
        ("controllers/a.rhai", "fn reconcile(it) {\n  let = 1;\n}".into(), &["a.rhai:2"]),
        ("controllers/a.rhai", throwing.into(), &["Failing scripts:", "no luck"]),
    ];
    for (file, text, said) in troubles {
        project.write(file, text);
        let (code, _) = wait_for(said[0], || {
            Some(project.outcome(&["status"])).filter(|(_, text)| said.iter().all(|part| text.contains(part)))
        });
        assert_eq!((code, project.outcome(&["status", "--wait", "--timeout", "1s"]).0), (1, 1), "{said:?}");
        project.remove(file);
    }
    settle(&project);
    let picture: Value = serde_json::from_str(&project.run(&["status", "-o", "json"])).unwrap();
    assert_eq!(picture["healthy"], true);
}

#[test]
fn status_waits_for_the_folder_as_it_is_now() {
    let project = Project::running("local");
    for round in 0..3 {
        project.write("manifests/job.yaml", yaml(&job("migrate", &format!("sleep 0.3; echo {round} >done"))));
        settle(&project);
        assert_eq!(project.read("done"), format!("{round}\n"));
    }
}

#[test]
fn secrets_and_control_characters_reach_no_output() {
    let mut project = Project::new();
    project.start(&["--runtime", "local", "--verbose"]);
    // The second is the first in base64.
    let (secret, mut shown) = (["hunter2hunter2", "aHVudGVyMmh1bnRlcjI"], String::new());
    let manifest = |rest: &str| format!("apiVersion: v1\nkind: Secret\nmetadata: {{name: s}}\n{rest}\n");
    let copier = r#"const CONTROLS = #{ apiVersion: "v1", kind: "Secret" };
        fn reconcile(it) {
            if it.metadata.name == "s" { ensure(#{ apiVersion: "v1", kind: "Secret", metadata: #{ name: "copy" }, data: it.data }); }
        }"#;
    project.write("controllers/copier.rhai", copier);
    project
        .write("manifests/\x1b[2Jname.yaml", "kind: \"\\e]0;title\\a\"\napiVersion: v1\nmetadata: {name: \"\\u009b\"}");
    let edits = [
        "stringData: {a: other}",
        "stringData: {a: hunter2hunter2}",
        "data: {a: hunter2hunter2!}",
        "stringData: {a: [hunter2hunter2]}",
        "stringData: {a: \"hunter2hunter2}",
        "stringData: hunter2hunter2",
        "type: kubernetes.io/dockerconfigjson\nstringData: {.dockerconfigjson: hunter2hunter2}",
    ];
    for edit in edits {
        project.write("manifests/s.yaml", manifest(edit));
        for command in [&["plan"][..], &["status"], &["check"], &["why", "secret/s"], &["why", "secret/copy"]] {
            shown += project.outcome(command).1.as_str();
        }
    }
    let api = Api::of(&project);
    for data in [json!({ "a": "hunter2hunter2!" }), json!(["hunter2hunter2"]), json!({ "a": "eA==" })] {
        let (code, reply) = api.ask("PATCH", "/api/v1/namespaces/default/secrets/s", &json!({ "data": data })).unwrap();
        shown += if code == 200 { String::new() } else { reply.to_string() }.as_str();
    }
    api.must("POST", CONFIG_MAPS, &config_map("odd", "\x1b[2J\u{9b}"));
    for command in
        [&["plan"][..], &["status"], &["get", "events"], &["describe", "secret", "copy"], &["describe", "cm", "odd"]]
    {
        shown += project.outcome(command).1.as_str();
    }
    shown += project.log().as_str();
    assert_says(&shown, &["Secret/copy", "s.yaml:", "name.yaml"]);
    let leaks =
        |line: &&str| secret.iter().any(|form| line.contains(form)) || line.contains(['\x1b', '\x07', '\u{9b}']);
    assert_eq!(shown.lines().filter(leaks).collect::<Vec<_>>(), [""; 0]);
}
