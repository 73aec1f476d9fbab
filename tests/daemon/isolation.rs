//! What one slow client can't do to the rest of the daemon.

use std::io::{BufRead, BufReader};
use std::process::Command;

use serde_json::json;

use crate::project::{Project, Signal, wait_until};
use crate::requests::{Api, CONFIG_MAPS, config_map};
use crate::samples::{settle, yaml};

#[test]
fn hazard_a_paused_reader_of_the_daemons_log_stops_nothing_and_is_told_of_the_gap() {
    let mut project = Project::new();
    let script = r#"const CONTROLS = #{ apiVersion: "v1", kind: "ConfigMap", fields: #{ "data.key": "loud" } };
        fn reconcile(map) { let line = ""; line.pad(10000, "x"); for step in 0..500 { print(line); } patch(map, #{ data: #{ done: "yes" } }); }"#;
    project.write("controllers/loud.rhai", script);
    assert!(Command::new("mkfifo").arg(project.path("pipe")).status().unwrap().success());
    let pipe = std::fs::File::options().read(true).write(true).open(project.path("pipe")).unwrap();
    let daemon = project.command(&[]);
    let mut command = Command::new("sh");
    command.args(["-c", "exec \"$0\" run --runtime none >pipe 2>&1"]).arg(daemon.get_program());
    command.current_dir(project.path("")).env("TMPDIR", project.path("tmp"));
    project.start_with(command);
    let flood = |name: &str| {
        project.write(&format!("manifests/{name}.yaml"), yaml(&config_map(name, "loud")));
        wait_until("the script to finish", || project.get("configmap", name)["data"]["done"] == "yes");
        settle(&project);
    };

    flood("first");
    let mut lines = BufReader::new(&pipe).lines().map(Result::unwrap);
    assert!(lines.any(|line| line.contains("entries of this log were dropped")));
    flood("second");
    assert!(project.stop(Signal::TERM).success());
}

/// The CPU time, in ticks, of those of the daemon's threads that have this name.
fn ticks_of(project: &Project, name: &str) -> u64 {
    let threads = std::fs::read_dir(format!("/proc/{}/task", project.pid())).unwrap().flatten();
    let stats = threads.filter_map(|thread| std::fs::read_to_string(thread.path().join("stat")).ok());
    let user_time = |stat: String| stat.split_once(&format!("({name}) "))?.1.split(' ').nth(11)?.parse::<u64>().ok();
    stats.filter_map(user_time).sum()
}

#[test]
fn hazard_costly_writes_leave_the_api_free_to_answer() {
    let mut project = Project::new();
    let mut command = project.command(&["run", "--runtime", "none"]);
    command.env("TOKIO_WORKER_THREADS", "1");
    project.start_with(command);
    let rule = json!([{ "rule": "self.all(x, self.exists_one(y, x == y))" }]);
    let spec = json!({ "type": "array", "items": { "type": "string" }, "x-kubernetes-validations": rule });
    let schema = json!({ "openAPIV3Schema": { "type": "object", "properties": { "spec": spec } } });
    let definition = json!({
        "metadata": { "name": "things.example.com" },
        "spec": {
            "group": "example.com", "scope": "Cluster", "names": { "kind": "Thing", "plural": "things" },
            "versions": [{ "name": "v1", "served": true, "storage": true, "schema": schema }],
        },
    });
    let api = Api::of(&project);
    api.must("POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", &definition);

    // This write takes many seconds, and is cut short by the end of the daemon.
    let hosts: Vec<_> = (0..3100).map(|number| format!("{number:0300}")).collect();
    let thing = json!({ "apiVersion": "example.com/v1", "kind": "Thing", "metadata": { "name": "a" }, "spec": hosts });
    let (before, slow) = (ticks_of(&project, "io"), Api::of(&project));
    std::thread::spawn(move || slow.ask("POST", "/apis/example.com/v1/things", &thing));
    wait_until("the rule to be running", || ticks_of(&project, "io") > before + 40);
    api.must("POST", CONFIG_MAPS, &config_map("quick", "1"));
    assert_eq!(api.fetch("/apis/example.com/v1/things")["items"], json!([]));
}
