//! The state folder: one daemon, damage, backups, an earlier release's state, and a disk that takes no writes.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use rustix::process::{Pid, Resource, Rlimit, prlimit};
use serde_json::Value;

use crate::project::{Project, Signal, wait_until};
use crate::requests::{Api, CONFIG_MAPS, config_map};
use crate::samples::{assert_says, settle, sleepers, sleeping, yaml};

#[track_caller]
fn assert_fails(project: &Project, arguments: &[&str], said: &[&str]) {
    let (code, text) = project.outcome(arguments);
    assert_eq!(code, 1, "{text}");
    assert_says(&text, said);
}

#[test]
fn a_second_daemon_is_refused_and_harms_nothing() {
    let project = Project::running("none");
    assert_fails(&project, &["run"], &["another daemon is using"]);
    settle(&project);
}

#[test]
fn a_damaged_or_newer_state_is_refused_with_the_way_out_and_never_overwritten() {
    let mut project = Project::running("none");
    Api::of(&project).must("POST", CONFIG_MAPS, &config_map("a", "precious"));
    project.stop(Signal::TERM);
    project.run(&["backup", "backup.db"]);
    let good = fs::read(project.path(".setpoint/state.db")).unwrap();
    let changed = |at: usize| [&good[..at], &[good[at] + 1], &good[at + 1..]].concat();
    // SQLite keeps the format's number in bytes 60 to 63.
    let (newer, misspelt) = (changed(63), changed(good.windows(8).position(|word| word == b"precious").unwrap()));
    let damaged = [misspelt, good[..good.len() / 2].into(), vec![], b"some other file".into()];
    for (bytes, way_out) in
        [(newer, "run a newer Setpoint")].into_iter().chain(damaged.map(|it| (it, "setpoint restore")))
    {
        project.write(".setpoint/state.db", &bytes);
        assert_fails(&project, &["run", "--runtime", "none"], &["state.db", way_out]);
        assert!(fs::read(project.path(".setpoint/state.db")).unwrap() == bytes);
    }
    assert_says(&project.run(&["restore", "backup.db"]), &["the replaced state is in"]);
    project.start(&["--runtime", "none"]);
    assert_eq!(project.get("configmap", "a")["data"]["key"], "precious");
}

#[test]
fn backup_and_restore_work_while_the_daemon_runs() {
    let project = Project::running("local");
    project.write("manifests/web.yaml", yaml(&sleepers("web", 2, 1001)));
    settle(&project);
    let (api, web) = (Api::of(&project), sleeping(&project, "1001"));
    let saved = api.must("POST", CONFIG_MAPS, &config_map("saved", "1"));
    let made: Value = serde_json::from_str(&project.run(&["backup", "backup.db", "-o", "json"])).unwrap();
    assert!(made["file"] == "backup.db" && made["objects"].as_u64() > Some(4));
    assert_fails(&project, &["backup", "backup.db"], &["exists already"]);
    assert_fails(&project, &["restore", "manifests/web.yaml"], &["not a whole Setpoint backup"]);

    api.must("DELETE", &format!("{CONFIG_MAPS}/saved"), &Value::Null);
    api.must("POST", "/apis/apps/v1/namespaces/default/deployments", &sleepers("later", 1, 1002));
    wait_until("the later process", || sleeping(&project, "1002").len() == 1);
    let version = |list: Value| list["metadata"]["resourceVersion"].as_str().unwrap().parse::<u64>().unwrap();
    let before = version(api.fetch(CONFIG_MAPS));

    project.run(&["restore", "backup.db"]);
    assert_eq!(project.get("configmap", "saved")["metadata"]["uid"], saved["metadata"]["uid"]);
    assert!(version(Api::of(&project).fetch(CONFIG_MAPS)) > before);
    wait_until("the process that the backup doesn't know to end", || sleeping(&project, "1002").is_empty());
    settle(&project);
    assert_eq!(sleeping(&project, "1001"), web);
}

#[test]
fn state_files_and_backups_are_private_even_in_a_folder_that_is_not() {
    let mut project = Project::new();
    fs::create_dir(project.path(".setpoint")).unwrap();
    fs::set_permissions(project.path(".setpoint"), fs::Permissions::from_mode(0o755)).unwrap();
    project.write("manifests/web.yaml", yaml(&sleepers("web", 1, 1000)));
    project.start(&[]);
    settle(&project);
    project.run(&["backup", ".setpoint/backup.db"]);
    for entry in fs::read_dir(project.path(".setpoint")).unwrap().flatten().filter(|it| it.file_name() != ".gitignore")
    {
        // Others may pass through a folder, as a Pod that runs as another user must to reach its volumes.
        assert_eq!(entry.metadata().unwrap().permissions().mode() & 0o066, 0, "{entry:?}");
    }
}

/// `tests/samples/format-1` was left by a killed daemon of the first release. Every later release must open it.
#[test]
fn the_state_of_the_first_format_opens_and_nothing_in_it_is_made_again() {
    let (mut project, sample) = (Project::new(), concat!(env!("CARGO_MANIFEST_DIR"), "/tests/samples/format-1"));
    for (from, to) in [("state.db", ".setpoint"), ("state.db-wal", ".setpoint"), ("shop.yaml", "manifests")] {
        project.write(&format!("{to}/{from}"), fs::read(format!("{sample}/{from}")).unwrap());
    }
    project.start(&["--runtime", "simulated"]);
    settle(&project);
    let mut found = String::new();
    for kind in ["configmaps", "secrets", "services", "deployments", "replicasets", "statefulsets", "jobs", "pods"] {
        for object in project.list(kind) {
            let metadata = &object["metadata"];
            found += format!("{kind} {} {}\n", metadata["name"].as_str().unwrap(), metadata["uid"].as_str().unwrap())
                .as_str();
        }
    }
    assert_eq!(found, fs::read_to_string(format!("{sample}/uids.txt")).unwrap());
    assert_eq!(project.get("secret", "shop")["data"]["password"], "c2FtcGxl");
}

#[test]
fn hazard_a_disk_that_takes_no_writes_stops_writes_and_not_pods() {
    let mut project = Project::running("local");
    project.write("manifests/web.yaml", yaml(&sleepers("web", 2, 1001)));
    settle(&project);
    let (api, web, pid) = (Api::of(&project), sleeping(&project, "1001"), Pid::from_raw(project.pid() as i32));
    let limit_files = |current| prlimit(pid, Resource::Fsize, Rlimit { current, maximum: None }).unwrap();

    limit_files(Some(0));
    for name in ["first", "second"] {
        let (code, refusal) = api.ask("POST", CONFIG_MAPS, &config_map(name, "1")).unwrap();
        assert_eq!(code, 503);
        assert_says(refusal["message"].as_str().unwrap(), &["can't save the state", "Pods keep running"]);
    }
    project.write("manifests/later.yaml", yaml(&config_map("later", "1")));
    assert_fails(&project, &["status"], &["Disk:", "ConfigMap/later"]);
    assert_eq!(project.list("pods").len(), 2);

    limit_files(None);
    wait_until("the folder to catch up", || project.outcome(&["status"]).0 == 0);
    project.stop(Signal::KILL);
    project.start(&[]);
    settle(&project);
    assert_eq!((project.get("cm", "second"), &project.get("cm", "later")["data"]["key"]), (Value::Null, &"1".into()));
    assert_eq!(sleeping(&project, "1001"), web);
}
