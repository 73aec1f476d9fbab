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
