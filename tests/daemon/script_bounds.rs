//! What a script can't do to the daemon or to the machine: its limits, and the bounds of its effects.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use serde_json::Value;

use crate::project::{Project, wait_for, wait_until};

/// Adds a controller for the kind of this name, and one object of it.
fn add(project: &Project, kind: &str, controls: &str, functions: &str) {
    let name = kind.to_lowercase();
    let controls = format!("const CONTROLS = #{{ apiVersion: \"example.com/v1\", kind: \"{kind}\", {controls} }};");
    project.write(&format!("controllers/{name}.rhai"), format!("{controls}\n{functions}"));
    project.write(
        &format!("manifests/{name}.yaml"),
        format!("{{apiVersion: example.com/v1, kind: {kind}, metadata: {{name: a}}}}"),
    );
}

fn others_carry_on(project: &Project) {
    add(project, "Calm", "", "fn reconcile(it) { set_status(#{ seen: true }); }");
    wait_until("another controller to work", || project.get("calm", "a")["status"]["seen"] == true);
}

fn status_of(project: &Project, kind: &str) -> Value {
    wait_for("a status", || Some(project.get(kind, "a")["status"].clone()).filter(|status| !status.is_null()))
}

#[test]
fn a_runaway_script_is_stopped_and_named_while_the_others_carry_on() {
    const NEW_MAP: &str = r#"create(#{ apiVersion: "v1", kind: "ConfigMap", metadata: #{ generateName: "x-" } })"#;
    let cases = [
        ("Spin", "", "loop { try { loop {} } catch {} }".into(), " in one pass"),
        ("Sorter", "", "[1, 2].sort(|a, b| { loop {} });".into(), " in one pass"),
        ("Deep", "", "reconcile(it);".into(), "64 nested calls"),
        ("Text", "", r#"let text = "x"; loop { text += text; }"#.into(), "256 MiB of memory"),
        ("Padder", "", r#"let text = ""; text.pad(1 << 40, "x");"#.into(), "256 MiB of memory"),
        ("Maker", "max_objects: 50", format!("loop {{ {NEW_MAP}; }}"), "50 objects made by one controller"),
        ("Drip", "max_objects: 30", format!("count(\"ConfigMap\"); {NEW_MAP};"), "30 objects made by one controller"),
        ("Thrower", "", r#"throw "no luck";"#.into(), "thrower.rhai:2:20: no luck"),
    ];
    let mut project = Project::new();
    project.start(&["--runtime", "none", "--workers", "1"]);
    for (kind, controls, body, _) in &cases {
        add(&project, kind, controls, &format!("fn reconcile(it) {{ {body} }}"));
    }
    for (kind, .., limit) in cases {
        let message = status_of(&project, kind)["conditions"][0]["message"].as_str().unwrap().to_owned();
        assert!(message.contains(&format!("{}.rhai", kind.to_lowercase())) && message.contains(limit), "{message}");
        project.wait_for_log(message.split_once(": ").unwrap().1);
    }
    others_carry_on(&project);
    assert!(project.list("configmaps").len() <= 81);

    add(&project, "Deep", "", "fn reconcile(it) { set_status(#{ fixed: true }); }");
    wait_until("the mended script", || project.get("deep", "a")["status"]["conditions"].is_null());
}

#[test]
fn a_script_that_does_not_compile_leaves_the_last_good_one_running_across_a_restart() {
    let mut project = Project::running("none");
    add(&project, "Thing", "", "fn reconcile(it) { set_status(#{ size: it.spec.size ?? 0 }); }");
    status_of(&project, "thing");
    project.write("controllers/thing.rhai", "fn reconcile(it) {");
    project.wait_for_log("the last good version keeps running");
    project.stop(crate::project::Signal::TERM);
    project.write(
        "manifests/thing.yaml",
        "{apiVersion: example.com/v1, kind: Thing, metadata: {name: a}, spec: {size: 7}}",
    );
    project.start(&["--runtime", "none"]);
    wait_until("the old script to act", || project.get("thing", "a")["status"]["size"] == 7);
    assert!(project.run(&["controllers", "list"]).contains("broken"));
}

#[test]
fn declared_effects_work_and_all_else_is_refused() {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let (origin, other) =
        (format!("http://{}", server.local_addr().unwrap()), TcpListener::bind("127.0.0.1:0").unwrap());
    let elsewhere = format!("http://{}", other.local_addr().unwrap());
    let redirect = format!(
        "HTTP/1.1 302 Found\r\nlocation: {elsewhere}/\r\ncontent-length: 7\r\nconnection: close\r\n\r\n{{\"n\":4}}"
    );
    std::thread::spawn(move || {
        for mut stream in server.incoming().flatten() {
            BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).count();
            _ = stream.write_all(redirect.as_bytes());
        }
    });
    let project = Project::running("none");
    project.write("private/key", "secret");
    project.write("out/seed", "s");
    std::os::unix::fs::symlink("../private", project.path("out/link")).unwrap();
    let script = r#"
        fn refusal(attempt) { try { attempt.call(); return "allowed"; } catch (error) { return error; } }
        fn reconcile(it) {
            let reply = http("GET", "ORIGIN/x");
            write_file("out/deep/a", run("sh", ["-c", "echo \"$0\"", "; $(x)"]).stdout + read_file("out/seed"));
            set_status(#{ reply: [reply.status, reply.json.n], refusals: [
                refusal(|| http("GET", "ELSEWHERE/")), refusal(|| run("cat", [])), refusal(|| read_file("private/key")),
                refusal(|| read_file("out/../private/key")), refusal(|| read_file("out/link/key")),
                refusal(|| run("sh", ["-c", "sleep 600"], #{ timeout: "50ms" })),
            ] });
        }"#;
    let controls =
        format!("wake: [\"spec\"], effects: #{{ http: [\"{origin}\"], programs: [\"sh\"], folders: [\"out\"] }}");
    add(&project, "Thing", &controls, &script.replace("ORIGIN", &origin).replace("ELSEWHERE", &elsewhere));
    let status = status_of(&project, "thing");
    assert_eq!(status["reply"], serde_json::json!([302, 4]), "{status}");
    assert_eq!(project.read("out/deep/a"), "; $(x)\ns");
    let reasons = ["effects.http", "effects.programs", "effects.folders", "`..`", "link", "timeout of 50ms"];
    for (refusal, reason) in status["refusals"].as_array().unwrap().iter().zip(reasons) {
        assert!(refusal.as_str().unwrap().contains(reason), "{refusal} lacks {reason}");
    }
    other.set_nonblocking(true).unwrap();
    assert!(other.accept().is_err(), "the other origin was dialled");
    wait_until("the slow program to be gone", || {
        !project.processes().iter().any(|(_, command)| command.contains("sleep 600"))
    });
}

#[test]
fn a_pass_that_waits_on_the_outside_holds_up_no_other_controller() {
    let mut project = Project::new();
    project.start(&["--runtime", "none", "--workers", "1"]);
    let wait = r#"fn reconcile(it) { run("sh", ["-c", "touch began; until [ -e go ]; do sleep 0.05; done"], #{ timeout: 300 }); set_status(#{ done: true }); }"#;
    add(&project, "Slow", "effects: #{ programs: [\"sh\"] }", wait);
    wait_until("the program to begin", || project.path("began").exists());
    others_carry_on(&project);
    assert!(project.get("slow", "a")["status"].is_null());
    project.write("go", "");
    assert_eq!(status_of(&project, "slow")["done"], true);
}
