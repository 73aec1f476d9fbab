//! What a script can't do to the daemon or to the machine: its limits, and the bounds of its effects.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::time::SystemTime;

use serde_json::{Value, json};

use crate::project::{Project, Signal, wait_for, wait_until};
use crate::requests::{Api, config_map};
use crate::samples::{assert_says, settle, sleeping, yaml};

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
    project.stop(Signal::TERM);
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
    assert_eq!(status["reply"], json!([302, 4]), "{status}");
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

#[test]
fn hazard_the_limit_on_cpu_time_holds_when_each_step_is_costly() {
    let project = Project::running("none");
    let body = r#"let text = "x"; for step in 0..26 { text += text; } loop { sha256(text); }"#;
    add(&project, "Hasher", "", &format!("fn reconcile(it) {{ {body} }}"));
    assert_says(&status_of(&project, "hasher").to_string(), &["10 s of CPU time"]);
    let metrics = Api::of(&project).text("/metrics");
    let seconds = metrics.lines().find(|line| line.contains("pass_seconds_total") && line.contains("hasher")).unwrap();
    assert!(seconds.rsplit(' ').next().unwrap().parse::<f64>().unwrap() < 15.0, "{seconds}");
}

#[test]
fn hazard_an_option_of_the_wrong_type_is_refused_and_widens_nothing() {
    let cases = [
        (r#"list("ConfigMap", #{ owner: it })"#, "`owner` takes a uid"),
        (r#"list("ConfigMap", #{ owner: () })"#, "`owner` takes a uid"),
        (r#"count("ConfigMap", #{ namespace: ["a"] })"#, "`namespace` takes text"),
        (r#"list("ConfigMap", #{ orphans: "true" })"#, "`orphans` takes true or false"),
        (r#"list("Node", #{ admitting: "web" })"#, "`admitting` takes a Pod's spec"),
        (r#"list("ConfigMap", #{ labels: #{ matchLabels: "a=b" } })"#, "`matchLabels` takes a map"),
        (r#"list("ConfigMap", #{ labels: #{ matchLabels: #{}, app: "a" } })"#, "a selector has no `app`"),
        (
            r#"list("ConfigMap", #{ labels: #{ matchExpressions: [#{ key: "a", operator: "NotIn", values: "b" }] } })"#,
            "a list of texts",
        ),
        (r#"list("ConfigMap", #{ fields: #{ data: #{} } })"#, "an empty map tests nothing"),
        (r#"list("ConfigMap", #{ fields: #{ "data.a": #{ not: #{ below: () } } } })"#, "a number or a text"),
        (r#"list("ConfigMap", #{ wake: [1] })"#, "`wake` is false"),
        (r#"count_children("ConfigMap", #{ fields: "a" })"#, "`fields` is a map"),
        (r#"children("ConfigMap", #{ owner: "other" })"#, "use `list`"),
        (r#"lookup("ConfigMap", "kept", #{ fresh: 1 })"#, "`fresh` takes true or false"),
        (r#"resolve(#{ kind: "ConfigMap", name: "kept", namespace: 1 })"#, "`namespace` is text"),
        (r#"delete(kept, #{ grace: "30s" })"#, "`grace` takes a whole number"),
        (r#"delete(kept, #{ unchanged: "yes" })"#, "`unchanged` takes true or false"),
        (r#"delete(kept, #{ propagation: true })"#, "`propagation` takes text"),
        (r#"patch(kept, #{ data: () }, #{ subresource: 1 })"#, "`subresource` takes text"),
        (r#"ensure(kept, #{ once: ["data"] })"#, "`once` takes a map"),
        (r#"http("PUT", "http://localhost", #{ body: #{ a: 1 } })"#, "`body` takes text"),
        (r#"http("PUT", "http://localhost", #{ body: "a", json: 1 })"#, "not both"),
        (r#"run("sh", [], #{ env: #{ DIR: () } })"#, "no value is ()"),
        (r#"run("sh", [], #{ stdin: 1 })"#, "`stdin` takes text"),
        (r#"for map in list("ConfigMap", #{ labels: it.spec.typo }) { delete(map) }"#, "`labels` was ()"),
        (r#"if list("ConfigMap", #{ labels: () }).is_empty() { throw "none" }"#, "allowed"),
    ];
    let project = Project::running("none");
    project.write("manifests/kept.yaml", yaml(&config_map("kept", "1")));
    settle(&project);
    let attempts: Vec<_> = cases.iter().map(|(call, _)| format!("refusal(|| {{ {call} }})")).collect();
    let script = format!(
        r#"fn refusal(attempt) {{ try {{ attempt.call(); return "allowed"; }} catch (error) {{ return error; }} }}
        fn reconcile(it) {{ let kept = lookup("ConfigMap", "kept"); set_status(#{{ refusals: [{}] }}); }}"#,
        attempts.join(",\n")
    );
    add(&project, "Thing", "", &script);
    let status = status_of(&project, "thing");
    for (place, (call, reason)) in cases.iter().enumerate() {
        assert!(status["refusals"][place].as_str().is_some_and(|said| said.contains(reason)), "{call}: {status:#}");
    }
    assert_eq!(project.get("configmap", "kept")["data"]["key"], "1");
}

#[test]
fn hazard_what_a_script_starts_or_drafts_is_gone_after_a_stop_or_at_the_next_start() {
    let mut project = Project::running("none");
    let script = r#"fn reconcile(it) {
        run("sh", ["-c", "sleep 7001 >/dev/null 2>&1 &"]);
        if read_file("out/once") == () { write_file("out/once", ""); run("sh", ["-c", "sleep 7002; true"], #{ timeout: 300 }); }
        set_status(#{ done: true });
    }"#;
    add(&project, "Thing", r#"wake: false, effects: #{ programs: ["sh"], folders: ["out"] }"#, script);
    wait_until("both programs", || sleeping(&project, "700").len() == 2);
    let before = sleeping(&project, "700");
    project.stop(Signal::KILL);

    let drafts = ["out/deep/.setpoint-0123456789abcdef", ".setpoint/.setpoint-0123456789abcdef"];
    for file in drafts.iter().chain(&["out/.setpoint-notes"]) {
        project.write(file, "half");
        File::open(project.path(file)).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
    }
    project.start(&["--runtime", "none"]);
    status_of(&project, "thing");
    wait_until("the old programs to end", || !sleeping(&project, "700").iter().any(|pid| before.contains(pid)));
    wait_until("the drafts to go", || drafts.iter().all(|draft| !project.path(draft).exists()));
    assert_eq!(project.read("out/.setpoint-notes"), "half");

    wait_until("the new program", || sleeping(&project, "7001").len() == 1);
    project.stop(Signal::TERM);
    wait_until("nothing to be left", || project.processes().is_empty());
}

#[test]
fn hazard_a_secret_that_a_refusal_escapes_is_not_quoted() {
    let project = Project::running("none");
    let data = json!({ "a": format!("{}\"\nhunter", "x".repeat(2000)) });
    let secret = json!({ "apiVersion": "v1", "kind": "Secret", "metadata": { "name": "s" }, "stringData": data });
    project.write("manifests/s.yaml", yaml(&secret));
    settle(&project);
    let script = r#"fn reconcile(it) {
        let labels = #{ a: from_base64(lookup("Secret", "s").data.a) };
        ensure(#{ apiVersion: "v1", kind: "ConfigMap", metadata: #{ name: "a", labels: labels } });
    }"#;
    add(&project, "Thing", "", script);
    let said = format!("{} {}", status_of(&project, "thing"), project.log());
    assert!(said.contains("[secret]") && !said.contains("hunter") && !said.contains("xxxxxxxx"), "{said}");
}
