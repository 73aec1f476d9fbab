//! Pods as real processes. The whole of their lifecycle is in tests/outside.

use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::process::{Pid, kill_process_group};
use serde_json::{Value, json};

use crate::project::{Project, Signal, signal, wait_until};

/// Takes a moment to finish after SIGTERM, and has more to say meanwhile.
const WORKER: &str = "trap 'echo TERM >>signals; sleep 0.7; echo drained; echo >clean; exit' TERM
sleep 999 & echo >up; wait";

fn pod(name: &str, container: Value, grace_seconds: u32) -> Value {
    let mut spec = json!({ "containers": [container], "terminationGracePeriodSeconds": grace_seconds });
    spec["containers"][0]["name"] = "main".into();
    json!({ "apiVersion": "v1", "kind": "Pod", "metadata": { "name": name }, "spec": spec })
}

/// A project whose one Pod runs `script`, which has written the file `up` by the time that this returns.
fn running(script: &str, grace_seconds: u32) -> Project {
    let mut project = Project::new();
    project.write("worker.sh", WORKER);
    project.write("manifests/p.json", pod("p", json!({ "command": ["sh", "-c", script] }), grace_seconds).to_string());
    project.start(&[]);
    wait_until("the script", || project.read("up").ends_with('\n'));
    project
}

fn stop(project: &mut Project) {
    assert!(project.stop(Signal::TERM).success());
    assert_eq!(project.processes(), []);
}

#[test]
fn the_demo_starts_without_a_warning_and_ctrl_c_leaves_no_process() {
    let mut project = Project::new();
    project.write("manifests/hello.yaml", include_str!("../../manifests/hello.yaml"));
    let mut command = project.command(&["run"]);
    command.process_group(0);
    project.start_with(command);
    wait_until("both greetings", || project.outcome(&["logs"]).1.matches("Hello from 127.").count() >= 2);

    // A terminal signals the whole group.
    kill_process_group(Pid::from_raw(project.pid() as i32).unwrap(), Signal::INT).unwrap();
    assert!(project.stop(Signal::CONT).success());
    assert_eq!(project.processes(), []);
    assert!(!project.log().contains("warning"));
}

#[test]
fn an_app_is_told_of_the_service_of_an_app_that_comes_after_it() {
    let app = |name: &str, spec: &str| {
        format!(
            "---\n{{ apiVersion: setpoint.local/v1, kind: App, metadata: {{ name: {name} }}, spec: {{ {spec} }} }}\n"
        )
    };
    let mut project = Project::running("local");
    let client = app("a", "command: 'env | grep -c ^Z.*_SERVICE_HOST >count; exec sleep 999'");
    let servers = (0..30).map(|n| app(&format!("z{n}"), "command: 'true', port: 8080, replicas: 0"));
    project.write("manifests/apps.yaml", client + &servers.collect::<String>());
    wait_until("the count", || project.read("count").ends_with('\n'));
    assert_eq!(project.read("count"), "30\n");
    assert!(project.stop(Signal::TERM).success());
}

#[test]
fn hazard_standard_input_is_empty_and_can_be_read() {
    assert_eq!(running("cat; echo $? >up; exec sleep 999", 900).read("up"), "0\n");
}

#[test]
fn hazard_a_worker_in_a_pipeline_or_a_wrapper_gets_one_sigterm_and_finishes() {
    for script in [
        "sh worker.sh | tee output",
        "sh worker.sh | cat | tee output",
        "sh worker.sh >output; true",
        "trap : TERM; sh worker.sh >output; true",
        "trap : TERM; sh worker.sh | tee output; true",
        "trap : TERM; sh -c 'sh worker.sh >output; true'; true",
        "trap 'kill $!; wait' TERM; sh worker.sh >output & wait",
    ] {
        let mut project = running(script, 900);
        wait_until("the last stage", || project.path("output").exists());
        stop(&mut project);
        let files = ["signals", "output", "clean"].map(|file| project.read(file));
        assert_eq!(files, ["TERM\n", "drained\n", "\n"], "{script}");
    }
}

#[test]
fn hazard_a_stage_of_a_pipeline_waits_for_a_shell_that_has_redirected_its_output() {
    let worker = r#"trap "{ sleep 1; } >/dev/null; echo drained; exit" TERM; sleep 999 & echo >up; wait"#;
    let mut project = running(&format!("sh -c '{worker}' | tee output"), 900);
    wait_until("the last stage", || project.path("output").exists());
    stop(&mut project);
    assert_eq!(project.read("output"), "drained\n");
}

#[test]
fn hazard_a_stage_of_a_pipeline_that_outlasts_its_input_gets_sigterm() {
    let mut project = running("sleep 999 | sh worker.sh", 900);
    stop(&mut project);
    assert_eq!(project.read("clean"), "\n");
}

#[test]
fn hazard_a_trap_decides_about_its_background_jobs_and_lets_a_plain_command_finish() {
    let mut project = running("trap 'sleep 0.5; kill -9 $!; exit' TERM; sh worker.sh & wait", 900);
    stop(&mut project);
    assert_eq!(project.read("signals"), "");

    let mut project = running("trap : TERM; sh -c 'echo >up; sleep 1'; echo $? >code", 900);
    stop(&mut project);
    assert_eq!(project.read("code"), "0\n");
}

#[test]
fn hazard_a_plain_command_that_holds_up_a_trap_gets_sigterm_before_the_kill() {
    let mut project = running("trap : TERM; sh -c 'echo >up; exec sleep 999'; echo $? >code", 10);
    stop(&mut project);
    assert_eq!(project.read("code"), "143\n");
}

#[test]
fn a_kill_at_the_end_of_the_grace_period_is_reported() {
    let project = running("trap '' TERM; echo >up; exec sleep 999", 1);
    project.write("manifests/p.json", r#"{ "apiVersion": "v1", "kind": "ConfigMap", "metadata": { "name": "c" } }"#);
    project.wait_for_log("did not stop within its grace period");
}

#[test]
fn hazard_a_hangup_stops_the_pods_gracefully_even_if_it_comes_twice() {
    let mut project = running("exec sh worker.sh", 900);
    signal(project.pid(), Signal::HUP);
    wait_until("the worker's signal", || project.read("signals") == "TERM\n");
    assert!(project.stop(Signal::HUP).success());
    assert_eq!((project.read("clean"), project.processes()), ("\n".into(), vec![]));
}

#[test]
fn hazard_a_hangup_that_was_ignored_stays_ignored() {
    let mut project = Project::new();
    let daemon = project.command(&[]);
    let mut command = Command::new("sh");
    command.args(["-c", "trap '' HUP; exec \"$0\" run"]).arg(daemon.get_program()).current_dir(project.path(""));
    command.env_clear().envs(daemon.get_envs().filter_map(|(name, value)| Some((name, value?))));
    project.start_with(command);
    signal(project.pid(), Signal::HUP);
    let container = json!({ "command": ["sh", "-c", "echo >up; exec sleep 999"] });
    project.write("manifests/p.json", pod("p", container, 900).to_string());
    wait_until("a Pod to start", || project.read("up") == "\n");
    assert!(!project.log().contains("stopping"));
    stop(&mut project);
}

#[test]
fn hazard_a_secret_that_is_expanded_into_what_fails_to_start_is_not_quoted() {
    let exec = json!({ "exec": { "command": ["$(KEY)-probe"] } });
    let mount = json!({ "name": "v", "mountPath": "/v", "subPathExpr": "$(UP)/$(KEY)-path" });
    let derived = json!([{ "name": "DERIVED", "value": "x$(KEY)" }]);
    let containers = [
        ("command", json!({ "command": ["$(KEY)-command"] })),
        ("derived", json!({ "command": ["/$(DERIVED)-derived"], "env": derived })),
        ("folder", json!({ "command": ["true"], "workingDir": "$(KEY)-folder" })),
        ("probe", json!({ "command": ["sleep", "999"], "readinessProbe": exec })),
        ("path", json!({ "command": ["true"], "volumeMounts": [mount], "env": [{ "name": "UP", "value": ".." }] })),
    ];
    let secret = json!({ "KEY": "a\"b\nhunter2" });
    let mut objects =
        vec![json!({ "apiVersion": "v1", "kind": "Secret", "metadata": { "name": "s" }, "stringData": secret })];
    for (name, mut container) in containers.clone() {
        container["envFrom"] = json!([{ "secretRef": { "name": "s" } }]);
        let mut pod = pod(name, container, 900);
        pod["spec"]["volumes"] = json!([{ "name": "v", "emptyDir": {} }]);
        objects.push(pod);
    }
    let mut project = Project::new();
    project.write("manifests/all.json", Value::from(objects).to_string());
    project.start(&[]);
    let reports = || json!([project.list("events"), project.list("pods"), project.log()]).to_string();
    let events = || Value::from(project.list("events")).to_string();
    wait_until("an Event for each", || containers.iter().all(|(name, _)| events().contains(&format!(")-{name}"))));
    assert!(!reports().contains("hunter2"));
}
