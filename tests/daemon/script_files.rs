//! Scripts and real files: what wakes a pass, what it sees, and what it leaves.

use std::fs::{self, File, Permissions};
use std::io::Write;
use std::os::unix::fs::{PermissionsExt, symlink};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::project::{Project, wait_until};

/// A daemon whose one Thing has as its `status.seen` what `body` gives.
pub fn observing(effects: &str, body: &str) -> Project {
    let mut project = prepared(effects, body);
    project.start(&["--runtime", "none"]);
    project
}

pub fn prepared(effects: &str, body: &str) -> Project {
    let project = Project::new();
    let controls = format!("apiVersion: \"example.com/v1\", kind: \"Thing\", effects: #{{ {effects} }}");
    let script = format!(
        "const CONTROLS = #{{ {controls} }};\nfn reconcile(thing) {{ set_status(#{{ seen: look(thing) }}); }}\nfn look(thing) {{\n{body}\n}}"
    );
    project.write("controllers/thing.rhai", script);
    project.write(
        "manifests/a.yaml",
        "{apiVersion: example.com/v1, kind: Thing, metadata: {name: a}, spec: {path: mine}}",
    );
    project
}

pub fn seen(project: &Project) -> Value {
    project.get("thing", "a")["status"]["seen"].take()
}

#[track_caller]
pub fn sees(project: &Project, expected: Value) {
    wait_until(&format!("the script to see {expected}"), || seen(project) == expected);
}

/// Once every change so far has had its pass.
fn passes(project: &Project) -> u64 {
    project.run(&["status", "--wait"]);
    let listed: Value = serde_json::from_str(&project.run(&["controllers", "list", "-o", "json"])).unwrap();
    let all = listed.as_array().or(listed["controllers"].as_array()).unwrap();
    all.iter().find(|it| it["name"] == "thing").unwrap()["passes"].as_u64().unwrap()
}

fn mode(project: &Project, path: &str) -> u32 {
    project.path(path).metadata().unwrap().permissions().mode() & 0o7777
}

const DATA: &str = r#"folders: ["data"]"#;

#[test]
fn a_read_is_woken_however_its_file_comes_changes_or_goes() {
    let project = observing(DATA, r#"read_file("data/deep/a") ?? "none""#);
    sees(&project, json!("none"));
    project.write("data/deep/a", "renamed");
    sees(&project, json!("renamed"));
    fs::write(project.path("data/deep/a"), "written").unwrap();
    sees(&project, json!("written"));
    assert!(project.run(&["why", "thing", "a"]).contains("the file data/deep/a"));
    fs::remove_dir_all(project.path("data")).unwrap();
    sees(&project, json!("none"));
    // As a release is switched.
    for release in ["one", "two"] {
        project.write(&format!("data/{release}/a"), release);
        symlink(release, project.path("data/next")).unwrap();
        fs::rename(project.path("data/next"), project.path("data/deep")).unwrap();
        sees(&project, json!(release));
    }
}

#[test]
fn a_glob_follows_a_tree_and_what_it_passes_over_costs_nothing() {
    let body = r#"find_files("data/**/*.py", #{ ignore: ["build"] }).map(|it| `${it.path} ${it.type} ${it.size}`)"#;
    let project = observing(DATA, body);
    project.write("data/a.py", "1");
    project.write("elsewhere/b/c.py", "22");
    fs::rename(project.path("elsewhere"), project.path("data/moved")).unwrap();
    sees(&project, json!(["data/a.py file 1", "data/moved/b/c.py file 2"]));
    fs::write(project.path("data/moved/b/c.py"), "333").unwrap();
    sees(&project, json!(["data/a.py file 1", "data/moved/b/c.py file 3"]));

    let watches = || {
        let all = fs::read_dir(format!("/proc/{}/fdinfo", project.pid())).unwrap().flatten();
        all.map(|it| fs::read_to_string(it.path()).unwrap_or_default().matches("inotify wd:").count()).sum::<usize>()
    };
    let before = (passes(&project), watches());
    for path in ["node_modules/x/a.py", ".git/a.py", "moved/build/a.py", "a.txt", ".a.py.swp"] {
        project.write(&format!("data/{path}"), "");
    }
    assert_eq!((passes(&project), watches()), before);
    fs::remove_dir_all(project.path("data/moved")).unwrap();
    sees(&project, json!(["data/a.py file 1"]));
    project.remove("manifests/a.yaml");
    wait_until("the watches to go with their reader", || watches() < before.1 - 2);
}

#[test]
fn hazard_a_file_that_is_being_written_is_not_seen_half_done() {
    let body = r#"let now = [read_file("data/a"), find_files("data/*.csv").pluck("size")];
        let all = thing.status?.seen ?? []; if now !in all { all.push(now); } all"#;
    let mut project = prepared(DATA, body);
    project.write("data/a", "old");
    project.start(&["--runtime", "none"]);
    sees(&project, json!([["old", []]]));
    for name in ["data/b.csv", "data/a"] {
        let mut file = File::create(project.path(name)).unwrap();
        for part in 0..4 {
            write!(file, "{part}").unwrap();
            // Something else starts a pass meanwhile.
            let spec = format!("spec: {{turn: \"{name}{part}\"}}");
            project.write(
                "manifests/a.yaml",
                format!("{{apiVersion: example.com/v1, kind: Thing, metadata: {{name: a}}, {spec}}}"),
            );
            wait_until("the edit", || project.get("thing", "a")["spec"]["turn"] == format!("{name}{part}"));
        }
        drop(file);
        project.run(&["status", "--wait"]);
    }
    assert_eq!(seen(&project), json!([["old", []], ["old", [4]], ["0123", [4]]]));
}

#[test]
fn hazard_a_write_keeps_modes_and_bytes_and_does_not_wake_its_writer() {
    let body = r#"read_file("data/key"); find_files("data/**"); list_files("data");
        write_file("data/key", random_secret(8));
        write_file("data/new/copy", read_bytes("data/in"), #{ mode: "0640" });
        try { read_file("data/in") } catch (error) { return error; }"#;
    let mut project = prepared(DATA, body);
    project.write("data/in", b"a\n\xff\xfe");
    project.write("data/key", "old");
    fs::set_permissions(project.path("data/key"), Permissions::from_mode(0o600)).unwrap();
    project.start(&["--runtime", "none"]);
    sees(&project, json!("data/in: line 2 is not UTF-8 text; save it as UTF-8, or use `read_bytes`"));
    assert_eq!((mode(&project, "data/key"), mode(&project, "data/new/copy")), (0o600, 0o640));
    assert_eq!(fs::read(project.path("data/new/copy")).unwrap(), b"a\n\xff\xfe");
    // One for the Thing's coming, and one for its status.
    assert!(passes(&project) <= 2);
    project.write("data/key", "by hand");
    wait_until("another's write to wake it", || project.read("data/key") != "by hand");
}

#[test]
fn a_program_that_rewrites_what_its_script_reads_is_a_loop_only_if_the_read_comes_first() {
    let (effects, rewrite) =
        (r#"folders: ["data"], programs: ["sh"]"#, r#"run("sh", ["-c", "mkdir -p data; date +%N > data/a"]);"#);
    let project = observing(effects, &format!(r#"{rewrite} read_file("data/a"); 1"#));
    sees(&project, json!(1));
    assert!(passes(&project) <= 2);
    observing(effects, &format!(r#"read_file("data/a"); {rewrite} 1"#))
        .wait_for_log("leads to another: data/a changed");
    let project = observing(effects, &format!(r#"read_file("data/a", #{{ wake: false }}); {rewrite} 1"#));
    sees(&project, json!(1));
    assert!(passes(&project) <= 2);
}

#[test]
fn an_object_can_name_a_folder_only_where_the_script_says_so() {
    let body = r#"["mine/*", "other/*", "mine/out/*"].map(|glob| { try { return find_files(glob).len(); } catch (error) { return error; } })"#;
    let mut project = prepared(r#"from_object: #{ folders: ["spec.path"] }"#, body);
    project.write("mine/a", "");
    symlink(project.path("manifests"), project.path("mine/out")).unwrap();
    project.start(&["--runtime", "none"]);
    let undeclared = "\"other\" is not declared; add it to `effects.folders` in CONTROLS";
    sees(&project, json!([2, undeclared, "mine/out/*: a link leads out of the declared folder"]));
}

#[test]
fn a_file_object_keeps_its_file_and_gives_back_what_was_there() {
    let mut project = Project::new();
    project.write("etc/motd", "theirs");
    let spec = "path: etc/motd, content: ours, mode: '0600', onChange: 'cat $FILE >> changes'";
    project.write(
        "manifests/f.yaml",
        format!("{{apiVersion: setpoint.local/v1, kind: File, metadata: {{name: motd}}, spec: {{{spec}}}}}"),
    );
    assert!(project.run(&["plan"]).contains("it would write etc/.motd.before-"));
    project.start(&["--runtime", "none"]);
    project.run(&["status", "--wait"]);
    assert_eq!((project.read("etc/motd"), mode(&project, "etc/motd")), ("ours".into(), 0o600));
    assert!(!project.run(&["plan"]).contains("it would"));
    fs::write(project.path("etc/motd"), "edited").unwrap();
    project.run(&["status", "--wait"]);
    assert_eq!([project.read("etc/motd"), project.read("changes")], ["ours", "oursours"]);
    project.stop(Signal::KILL);
    project.start(&["--runtime", "none"]);
    project.write("manifests/f.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: other}}");
    project.run(&["status", "--wait"]);
    assert_eq!([project.read("etc/motd"), project.read("changes")], ["theirs", "oursours"]);
    assert_eq!(fs::read_dir(project.path("etc")).unwrap().count(), 1);
}

#[test]
fn each_file_in_a_drop_folder_becomes_one_job_across_a_crash() {
    let mut project = Project::from_example("drop-folder");
    project.start(&[]);
    project.write("inbox/a $(b).txt", "1\n2\n");
    wait_until("the first Job", || project.read("counts.log") == "2 inbox/a $(b).txt\n");
    project.stop(Signal::KILL);
    project.write("inbox/c.txt", "1\n");
    project.start(&[]);
    wait_until("the second Job", || project.read("counts.log").lines().count() == 2);
    project.run(&["status", "--wait"]);
    assert_eq!(
        (project.list("jobs").len(), project.read("counts.log")),
        (2, "2 inbox/a $(b).txt\n1 inbox/c.txt\n".into())
    );
}
