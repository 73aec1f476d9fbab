//! Pods as real processes. The whole of their lifecycle is in tests/outside.

use std::os::unix::process::CommandExt;

use rustix::process::{Pid, kill_process_group};

use crate::project::{Project, Signal, wait_until};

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
