//! Which project a command acts on.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;

use serde_json::{Value, json};

use crate::project::{Project, Signal, wait_for, wait_until};
use crate::samples::{assert_says, settle, sleepers, sleeping, yaml};

/// The command as a shell that has changed to `folder` would start it.
fn command_in(project: &Project, folder: &str, arguments: &[&str]) -> Command {
    let mut command = project.command(arguments);
    command.current_dir(project.path(folder)).env("PWD", project.path(folder));
    command
}

fn outcome(mut command: Command) -> (i32, String) {
    let output = command.output().unwrap();
    (output.status.code().unwrap(), String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into())
}

#[test]
fn hazard_a_command_in_a_subfolder_acts_on_the_project_above() {
    let mut project = Project::new();
    project.write("manifests/web.yaml", yaml(&sleepers("web", 1, 1001)));
    project.write("api/controllers/users.js", "");
    project.write("api/src/main.py", "");
    assert_says(&outcome(command_in(&project, "api/src", &["check"])).1, &["no errors in 1 manifest"]);
    project.start_with(command_in(&project, "api/src", &["run"]));
    assert_says(&project.log(), &["running the project in", "from web.yaml"]);
    for folder in ["api", "api/src", "manifests"] {
        assert_eq!(outcome(command_in(&project, folder, &["status", "--wait"])).0, 0, "{folder}");
    }
    wait_until("the Pod to start in the project", || !project.read("starts.log").is_empty());
    assert_eq!(outcome(command_in(&project, "api", &["backup", "saved.db"])).0, 0);
    assert!(project.path("api/saved.db").exists());

    // A flag or a variable turns the search off, and `init` makes a project where it is.
    let mut with_variable = command_in(&project, "api", &["status"]);
    with_variable.env("SETPOINT_MANIFESTS", "manifests");
    let with_flags = [["status", "--controllers", "controllers"], ["--controllers", "controllers", "status"]];
    for command in with_flags.iter().map(|words| command_in(&project, "api", words)).chain([with_variable]) {
        assert_says(&outcome(command).1, &["no daemon is running"]);
    }
    assert_eq!(outcome(command_in(&project, "api/src", &["init"])).0, 0);
    assert_says(&outcome(command_in(&project, "api/src", &["status"])).1, &["no daemon is running"]);

    assert_says(&outcome(command_in(&project, "api", &["down"])).1, &["stopped the daemon"]);
    assert!(sleeping(&project, "1001").is_empty() && !project.path("api/.setpoint").exists());
}

#[test]
fn hazard_a_copy_of_a_project_never_steers_the_original() {
    let project = Project::running("local");
    project.write("manifests/web.yaml", yaml(&sleepers("web", 1, 1002)));
    settle(&project);
    wait_until("the process", || sleeping(&project, "1002").len() == 1);
    let before = sleeping(&project, "1002");
    for entry in ["manifests", ".setpoint"].iter().flat_map(|name| walkdir::WalkDir::new(project.path(name))) {
        let entry = entry.unwrap();
        let copy = project.path("copy").join(entry.path().strip_prefix(project.path("")).unwrap());
        // A file of the running daemon may go at any moment.
        _ = if entry.file_type().is_dir() { fs::create_dir_all(copy) } else { fs::copy(entry.path(), copy).map(drop) };
    }
    for command in [&["scale", "deployment/web", "--replicas", "0"][..], &["delete", "pods", "--all"], &["confirm"]] {
        let (code, said) = outcome(command_in(&project, "copy", command));
        assert!(code == 1 && said.contains("no daemon is running"), "{said}");
    }
    assert_says(&outcome(command_in(&project, "copy", &["down"])).1, &["nothing was running"]);
    assert_eq!(
        (&project.get("deployment", "web")["spec"]["replicas"], sleeping(&project, "1002")),
        (&1.into(), before)
    );

    // A kubeconfig alone is no copy of a project, but a way to reach one.
    project.write("remote/kubeconfig", project.read(".setpoint/kubeconfig"));
    project.run(&["get", "pods", "--state", "remote"]);
}

#[test]
fn a_project_that_is_moved_or_reached_through_a_link_keeps_working() {
    let mut project = Project::running("local");
    project.write("manifests/web.yaml", yaml(&sleepers("web", 1, 1003)));
    settle(&project);
    let uid = project.get("deployment", "web")["metadata"]["uid"].clone();
    project.stop(Signal::TERM);
    fs::create_dir_all(project.path("moved/api")).unwrap();
    for name in ["manifests", ".setpoint"] {
        fs::rename(project.path(name), project.path("moved").join(name)).unwrap();
    }
    symlink("moved", project.path("current")).unwrap();
    // Only so that this test's own helpers find the daemon.
    symlink("moved/.setpoint", project.path(".setpoint")).unwrap();
    project.start_with(command_in(&project, "current", &["run"]));
    assert_eq!(outcome(command_in(&project, "current/api", &["status", "--wait"])).0, 0);
    assert_eq!(project.get("deployment", "web")["metadata"]["uid"], uid);
    for folder in ["current", "current/api"] {
        let unit = outcome(command_in(&project, folder, &["service"])).1;
        assert_says(&unit, &[&format!("--manifests {} ", project.path("current/manifests").display())]);
    }
}

fn copy_of(original: &Project) -> Project {
    let copy = Project::new();
    let status = Command::new("cp")
        .arg("-a")
        .args(["manifests", ".setpoint"].map(|it| original.path(it)))
        .arg(copy.path(""))
        .status();
    assert!(status.unwrap().success());
    copy
}

#[test]
fn hazard_a_copy_of_a_project_gets_addresses_of_its_own_whichever_starts_first() {
    let mut original = Project::running("local");
    let spec = json!({ "selector": { "app": "web" }, "ports": [{ "port": 8080 }] });
    let service = json!({ "apiVersion": "v1", "kind": "Service", "metadata": { "name": "web" }, "spec": spec });
    original.write("manifests/web.yaml", yaml(&sleepers("web", 1, 1004)) + &yaml(&service));
    let addresses = |project: &Project| {
        settle(project);
        let endpoint = |slice: &Value| Some(slice["endpoints"][0]["addresses"][0].as_str()?.to_owned());
        let pod = wait_for("an endpoint", || {
            project
                .list("endpointslices")
                .iter()
                .find_map(endpoint)
                .filter(|it| project.list("pods")[0]["status"]["podIP"] == *it)
        });
        [
            pod,
            project.get("service", "web")["spec"]["clusterIP"].as_str().unwrap().to_owned(),
            project.read(".setpoint/credentials.json"),
        ]
    };
    let before = addresses(&original);
    original.stop(Signal::TERM);

    let mut copy = copy_of(&original);
    copy.start(&[]);
    let moved = addresses(&copy);
    assert!(before.iter().zip(&moved).all(|(before, moved)| before != moved), "{moved:?}");
    original.start(&[]);
    assert_eq!(addresses(&original)[..2], before[..2]);
    copy.stop(Signal::KILL);
    copy.start(&[]);
    assert_eq!(addresses(&copy)[..2], moved[..2]);
}

#[test]
fn two_daemons_never_share_addresses_even_if_neither_knows_of_the_other() {
    let address = |project: &Project| project.get("service", "kubernetes")["spec"]["clusterIP"].clone();
    let mut first = Project::running("local");
    let before = address(&first);
    first.stop(Signal::TERM);
    let mut copies = [copy_of(&first), copy_of(&first)];
    drop(first);
    copies.iter_mut().for_each(|copy| copy.start(&[]));
    assert!(address(&copies[0]) != address(&copies[1]) && address(&copies[1]) != before);
    assert_says(&copies[1].log(), &["another daemon is using this project's addresses"]);
}
