//! `init`, `service`, `down` and `completions`.

use std::os::unix::net::UnixDatagram;
use std::time::Duration;

use crate::project::{Project, Signal, wait_until};

#[test]
fn init_makes_a_project_that_runs_and_down_stops_all_of_it() {
    let mut project = Project::new();
    project.run(&["init"]);
    assert!(project.read(".gitignore").contains("/.setpoint/"));
    project.start(&["--keep-pods"]);
    project.run(&["status", "--wait"]);
    wait_until("the demo's greeting", || project.run(&["logs"]).contains("Hello"));
    assert!(project.run(&["down"]).contains("stopped the daemon"));
    wait_until("every process to end", || project.processes().is_empty());
    assert_eq!(project.run(&["down"]), "nothing was running\n");
}

#[test]
fn down_stops_pods_that_outlived_their_daemon() {
    let mut project = Project::new();
    project.run(&["init"]);
    project.start(&[]);
    project.run(&["status", "--wait"]);
    project.stop(Signal::KILL);
    assert!(project.processes().iter().any(|(_, command)| command.contains("GREETING")));
    assert!(project.run(&["down"]).contains("outlived"));
    wait_until("every process to end", || project.processes().is_empty());
    project.start(&[]);
    project.run(&["status", "--wait"]);
}

#[test]
fn hazard_commands_say_that_pods_are_running_with_no_daemon() {
    let mut project = Project::new();
    project.run(&["init"]);
    project.start(&[]);
    project.run(&["status", "--wait"]);
    project.stop(Signal::KILL);
    for command in [&["status"][..], &["get", "pods"], &["logs"], &["tree"]] {
        let (code, said) = project.outcome(command);
        assert!(
            code == 1 && said.contains("but 2 Pods are still running") && said.contains("`setpoint down`"),
            "{said}"
        );
    }
    project.run(&["down"]);
    assert!(!project.outcome(&["status"]).1.contains("still running"));
}

#[test]
fn init_overwrites_nothing() {
    let project = Project::new();
    let files = ["manifests/hello.yaml", ".gitignore"];
    files.iter().for_each(|file| project.write(file, "mine"));
    assert!(project.run(&["init"]).contains("add /.setpoint/ to .gitignore"));
    assert_eq!(files.map(|file| project.read(file)), ["mine"; 2]);
}

#[test]
fn a_unit_quotes_its_paths_and_the_daemon_reports_when_it_is_ready() {
    let mut project = Project::new();
    let unit = project.run(&["service", "--system", "--run-as", "shop", "--state", "/srv/a \"b\" $c 100%\nUser=root"]);
    assert!(unit.contains(r#" --state "/srv/a \"b\" $$c 100%%\u000aUser=root""#), "{unit}");
    for line in ["Type=notify", "KillMode=process", "User=shop", "WantedBy=multi-user.target"] {
        assert!(unit.lines().any(|present| present == line), "{line}");
    }
    assert!(!unit.contains("\nDelegate"), "a restart would take the limits off running Pods");
    assert_eq!(project.outcome(&["service", "--", "--runtime", "nowhere"]).0, 2);

    let manager = UnixDatagram::bind(project.path("notify")).unwrap();
    manager.set_read_timeout(Some(Duration::from_secs(90))).unwrap();
    let mut command = project.command(&["run", "--runtime", "none"]);
    command.env("NOTIFY_SOCKET", project.path("notify"));
    project.start_with(command);
    let mut message = [0; 64];
    let length = manager.recv(&mut message).unwrap();
    assert_eq!(&message[..length], b"READY=1\n");
}

#[test]
fn completions_know_the_commands() {
    for shell in ["bash", "zsh", "fish"] {
        assert!(Project::new().run(&["completions", shell]).contains("to-revision"));
    }
}
