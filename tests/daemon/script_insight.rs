//! What `test` notices beyond its assertions, and the commands that look inside a script: `eval`, `pass` and coverage.

use std::process::Stdio;

use serde_json::Value;

use crate::project::{Project, wait_until};

const MANIFEST: &str =
    "apiVersion: example.com/v1\nkind: Site\nmetadata: {name: s}\nspec: {kind: Deployment, word: replcas}\n";
const SETTLE: &str = r#"apply_file("manifests"); settle();"#;

/// `reconcile` starts on line 4.
fn site(controls: &str, reconcile: &str, test: &str) -> Project {
    let project = Project::new();
    let controls = format!(r#"const CONTROLS = #{{ apiVersion: "example.com/v1", kind: "Site", {controls} }};"#);
    project.write(
        "controllers/site.rhai",
        format!("import \"lib/a\" as a;\n{controls}\nfn reconcile(s) {{\n{reconcile}\n}}\n"),
    );
    project.write("controllers/lib/a.rhai", "import \"lib/b\" as b;\nfn one(x) { [x].map(|it|\n b::two(it)) }\n");
    project.write("controllers/lib/b.rhai", "fn two(x) { three(x) }\nfn three(x) { x.spec.nope.deeper }\n");
    project.write("controllers/site.test.rhai", format!("fn test_it() {{ {test} }}\n"));
    project.write("manifests/s.yaml", MANIFEST);
    project
}

#[track_caller]
fn says(project: &Project, arguments: &[&str], code: i32, parts: &[&str]) -> String {
    let (ended, text) = project.outcome(arguments);
    assert!(
        ended == code && parts.iter().all(|part| text.contains(part)),
        "{parts:?} with {code}, but {ended}:\n{text}"
    );
    text
}

#[test]
fn a_slip_that_check_cannot_see_fails_the_test() {
    let cases = [
        (r#"lookup(s.spec.kind + "t", "d");"#, r#"there is no kind "Deploymentt"; did you mean Deployment"#),
        (
            r#"lookup("ServiceAccount", "default").metadata[s.spec.word];"#,
            "ServiceAccount has no field `metadata.replcas`",
        ),
        (r#"resolve(parse_json(`{"kind": "Node", "name": "simulated"}`)).status.capacty"#, "did you mean `capacity`?"),
        (r#"ensure(#{ kind: "ConfigMap", metadata: #{ name: "a" } }.plus(s.spec.word, 1));"#, "replcas: Unknown field"),
        (
            r#"ensure(#{ kind: "ConfigMap", metadata: #{ name: "a" }, immutable: s.spec.word });"#,
            "must be true or false",
        ),
    ];
    for (reconcile, expected) in cases {
        let project = site("", reconcile, SETTLE);
        project.run(&["check"]);
        says(&project, &["test"], 1, &[expected, "controllers/site.rhai:4:", "0 passed, 1 failed"]);
    }
}

#[test]
fn a_test_fails_on_what_check_finds_and_not_on_what_it_has_provided_for() {
    says(&site("", "if false { s.metadata.nme }", SETTLE), &["test"], 1, &["FAIL  check", "did you mean `name`?"]);
    let looked_for = format!(r#"{SETTLE} assert(errors()[0].contains("no kind"));"#);
    site("", r#"list(s.spec.word);"#, &looked_for).run(&["test"]);
    let schema = "{openAPIV3Schema: {type: object}}";
    let spec = format!(
        "{{group: a.io, scope: Cluster, names: {{kind: Late, plural: lates}}, versions: [{{name: v1, served: true, storage: true, schema: {schema}}}]}}"
    );
    let late = format!(
        "{{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {{name: lates.a.io}}, spec: {spec}}}"
    );
    site("", r#"list("Late");"#, &format!("{SETTLE} apply({late:?}); settle();")).run(&["test"]);
}

#[test]
fn a_unit_in_a_text_gets_one_warning_in_a_test_and_in_the_log() {
    let reconcile = "let text = `~${s.spec.prefix}*`;\ntext = \"a\" + s.spec.b;\ntext += s.spec.c;\ntext = `pod${if s.spec.many == true { \"s\" }}`; wake_after(0.01);";
    let mut project = site("", reconcile, &format!("{SETTLE} advance(1);"));
    let said = says(&project, &["test"], 0, &["site.rhai:4:", "site.rhai:5:", "site.rhai:6:"]);
    assert_eq!(said.matches("() is put into a text").count(), 3, "{said}");
    project.start(&["--runtime", "none"]);
    project.wait_for_log("site.rhai:6:");
    project.run(&["status"]);
    assert_eq!(project.log().matches("site.rhai:4:").count(), 1);
}

#[test]
fn an_error_shows_every_frame_and_always_a_line() {
    let frames = [
        "lib/b.rhai:2:",
        "called from controllers/lib/b.rhai:1",
        "lib/a.rhai:3",
        "lib/a.rhai:2",
        "called from controllers/site.rhai:4",
    ];
    let said = says(&site("", "a::one(s);", SETTLE), &["test"], 1, &frames);
    assert!(frames.iter().map(|frame| said.find(frame)).is_sorted(), "{said}");
    let cases = [
        ("let n = 0;\nloop { n += 1; }", "million operations", "site.rhai:5:"),
        ("let t = \"x\";\nloop { t += t; }", "MiB of memory", "site.rhai:5:"),
        ("again(1) }\nfn again(n) { again(n + 1)", "nested calls", "site.rhai:5:"),
        ("loop {}", "million operations", "site.rhai:3:"),
        ("\"5\" > 3", "can't compare string with i64", "site.rhai:4:5"),
    ];
    for (reconcile, message, place) in cases {
        says(&site("", reconcile, SETTLE), &["test"], 1, &[message, place]);
    }
}

#[test]
fn a_secret_with_a_value_made_once_is_written_once() {
    let reconcile = r#"ensure(#{ kind: "Secret", metadata: #{ name: "p" } }, #{ once: #{ stringData: #{ password: random_secret(24) } } });"#;
    let test = format!(
        r#"{SETTLE} let first = lookup("Secret", "p"); restart(); settle(); assert_eq(lookup("Secret", "p"), first);"#
    );
    site("", reconcile, &test).run(&["test", "--faults", "10"]);
}

#[test]
fn a_test_can_start_from_old_objects() {
    let old = r#"apply_old(#{ apiVersion: "example.com/v0", kind: "Site", metadata: #{ name: "s" }, spec: #{ old: 3 } }); settle();"#;
    let controls = r#"schema: #{ size: "integer" }, status: #{ size: "integer" }"#;
    let test = format!(
        r#"{old} assert(errors()[0].contains("no longer fits")); assert_eq(lookup("Site", "s").status.size, ());"#
    );
    site(controls, "set_status(#{ size: 1 });", &test).run(&["test"]);
    let migrating = "set_status(#{ size: s.spec.size }); }\nfn migrate(it) { it.spec = #{ size: it.spec.old }; it";
    let test = format!(r#"{old} assert_eq([lookup("Site", "s").status.size, errors()], [3, []]);"#);
    site(&format!("{controls}, migrate: true"), migrating, &test).run(&["test", "--faults", "20"]);
}

#[test]
fn eval_and_pass_show_what_they_would_do_to_the_live_objects_and_do_none_of_it() {
    let controls =
        r#"effects: #{ programs: ["touch"], folders: ["out"] }, columns: ["status.conditions[type=Ready].status"]"#;
    let mut project = site(controls, r#"set_condition("Ready", true, "Ok", "");"#, "");
    assert_eq!(project.run(&["eval", r#"list("Site").pluck("spec.word")"#]), "- replcas\n");
    project.start(&["--runtime", "none"]);
    project.run(&["status", "--wait"]);
    assert!(project.run(&["get", "sites"]).contains("True"));

    let eval = |code: &str, ended, parts: &[&str]| says(&project, &["eval", code], ended, parts);
    assert_eq!(eval(r#"import "lib/conditions" as c; c::holds(lookup("Site", "s"), "Ready")"#, 0, &[]), "true\n");
    eval(
        r#"delete(lookup("Site", "s")); run("touch", ["x"]); count("Site")"#,
        0,
        &["delete  Site/s", "run touch (not done", "\n0\n"],
    );
    eval(r#"lookup("Site", "s").metadata.nme"#, 0, &["()", "expression:1:30: Site has no field `metadata.nme`"]);
    eval("1 +\n nope", 1, &["expression:2:2", "2 │  nope"]);
    eval("let = 1", 1, &["expression:1:5"]);
    assert_eq!(project.run(&["eval", "-n", "kube-system", "-o", "json", r#"count("Site")"#]), "0\n");

    // The daemon goes on with the script that it has.
    project.write("out/seed", "grown");
    let draft = project.read("controllers/site.rhai").replace(
        "set_condition",
        r#"print(read_file("out/seed")); lookup("Secret", "a"); count("Pod"); write_file("out/x", "");
        ensure(#{ kind: "ConfigMap", metadata: #{ name: "c" }, data: #{ k: "v" } }); event("Made", "it"); wake_after(60);
        set_status(#{ n: 2 }); throw "enough"; set_condition"#,
    );
    project.write("draft/site.rhai", draft.replace("import \"lib/a\" as a;", ""));
    let steps = [
        "site on Site/s",
        "print   grown",
        "read    Secret/a: not found",
        "0 found",
        "write out/x (not done)",
        "create  ConfigMap/c  (draft/site.rhai:5)",
        "data.k () → \"v\"",
        "event   Normal Made: it",
        "status.n () → 2",
        "timer",
        "error: enough",
    ];
    let said = says(&project, &["pass", "site/s", "--controllers", "draft"], 1, &steps);
    assert!(steps.iter().map(|step| said.find(step)).is_sorted(), "{said}");
    assert!(project.get("configmap", "c").is_null() && !project.path("out/x").exists() && !project.path("x").exists());
    assert_eq!(project.list("sites").len(), 1);
    says(&project, &["pass", "site/s", "--controller", "sit"], 1, &["did you mean site?"]);
    says(&project, &["pass", "site/t"], 1, &["there is no Site/t"]);
}

#[test]
fn coverage_names_the_lines_that_no_test_has_run() {
    let reconcile = "let kind = s.spec.kind; // ; }\nif kind == \"Job\" {\n  print(1);\n  print(2);\n} else if kind != () {\n  (1 + 2).abs(); [1].map(|n|\n n + 1);\n}\n[].for_each(|| {\n  print(3)\n});";
    let project = site("", reconcile, SETTLE);
    says(
        &project,
        &["test", "--coverage"],
        0,
        &["controllers/site.rhai    57%  4 of 7 lines; not run: 6-7, 13", "lib/b.rhai    0%", "1 passed"],
    );
}

#[test]
fn the_built_in_tests_run_nine_in_ten_of_the_built_in_lines() {
    let report: Value =
        serde_json::from_str(&Project::new().run(&["test", "--built-in", "--coverage", "-o", "json"])).unwrap();
    let files = report["coverage"].as_array().unwrap();
    let lines: u64 = files.iter().map(|file| file["lines"].as_u64().unwrap()).sum();
    let missed: usize = files.iter().map(|file| file["missed"].as_array().unwrap().len()).sum();
    assert!(lines > 1000 && missed as u64 * 10 <= lines, "{missed} of {lines} lines are not run");
}

#[test]
fn test_watch_runs_again_after_each_save() {
    let project = site("", "", "assert(true);");
    let log = std::fs::File::create(project.path("watch.log")).unwrap();
    let mut watcher = project
        .command(&["test", "--watch"])
        .stdout(log.try_clone().unwrap())
        .stderr(Stdio::from(log))
        .spawn()
        .unwrap();
    let wait_for = |text: &str| wait_until(text, || project.read("watch.log").contains(text));
    wait_for("1 passed");
    project.write("controllers/lib/b.rhai", "fn two(");
    wait_for("lib/b.rhai:1");
    project.write("controllers/lib/b.rhai", "fn two(x) {}");
    project.write("controllers/site.test.rhai", "fn test_a() {} fn test_b() {}");
    wait_for("2 passed");
    watcher.kill().and_then(|()| watcher.wait()).unwrap();
}
