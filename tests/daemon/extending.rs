//! Building on the built-ins and on other people's scripts: `EXTENDS`, copies, and packages.

use std::collections::BTreeMap;

use regex::Regex;

use crate::project::{Project, wait_until};

const MANUAL: &str = include_str!("../../docs/extending.md");

fn first_release() -> BTreeMap<String, String> {
    let archive = include_bytes!("../../src/cli/scripts/first-release.json.gz");
    serde_json::from_reader(std::io::BufReader::new(flate2::read::GzDecoder::new(&archive[..]))).unwrap()
}

#[track_caller]
fn check_names(project: &Project, parts: &[&str]) {
    let (code, output) = project.outcome(&["check"]);
    assert!(code == 1 && parts.iter().all(|part| output.contains(part)), "{code}: {output}");
}

/// A project with each of the manual's scripts that names its file.
fn as_in_the_manual() -> Project {
    let project = Project::new();
    for found in Regex::new(r"```rhai\n(// (controllers/\S+\.rhai)[^`]*)```").unwrap().captures_iter(MANUAL) {
        project.write(&found[2], &found[1]);
    }
    project
}

#[test]
fn the_manuals_extensions_reach_into_the_built_ins() {
    let project = as_in_the_manual();
    let test = r#"import "lib/testing" as t;
    fn test_the_oldest_pod_goes_first() {
        apply(t::workload("ReplicaSet", #{}, #{ replicas: 1 }));
        advance("1h");
        let oldest = list("Pod")[0].metadata.name;
        t::change("ReplicaSet", "web", #{ spec: #{ replicas: 2 } });
        advance("1m");
        t::change("ReplicaSet", "web", #{ spec: #{ replicas: 1 } });
        advance("1m");
        assert(count("Pod") == 1 && lookup("Pod", oldest) == ());
    }
    fn test_an_app_has_a_new_field() {
        apply(t::object("setpoint.local/v1", "App", "a", #{ spec: #{ command: "x", user: 1000 } }));
        settle();
        assert_eq(list("Pod")[0].spec.containers[0].securityContext.runAsUser, 1000);
    }
    fn test_events_are_kept_for_a_day() {
        apply(t::object("v1", "Event", "a", #{ involvedObject: #{ namespace: "default" } }));
        advance("23h");
        assert(lookup("Event", "a") != ());
        advance("2h");
        assert(lookup("Event", "a") == ());
    }"#;
    project.write("controllers/all.test.rhai", test);
    project.run(&["check"]);
    assert!(project.run(&["test"]).contains("3 passed"));
    assert!(project.run(&["controllers", "list"]).contains("extends built-in"));
}

#[test]
fn each_name_that_the_manual_offers_can_be_replaced() {
    let rows = Regex::new(r"(?m)^\| `([\w/-]+)` \| (`[^|]*`) \|").unwrap();
    let project = Project::new();
    for row in rows.captures_iter(MANUAL) {
        let mut script = format!("const EXTENDS = {:?};\n", &row[1]);
        for name in row[2].split('`').skip(1).step_by(2) {
            let export = if row[1].starts_with("lib/") { "export " } else { "" };
            script += &if name.contains('(') {
                format!("fn {name} {{ base::{name} }}\n")
            } else {
                format!("{export}const {name} = base::{name};\n")
            };
        }
        project.write(&format!("controllers/{}.rhai", &row[1]), script);
    }
    assert!(rows.find_iter(MANUAL).count() > 10);
    project.run(&["check"]);
    project.run(&["test", "--built-in"]);
}

#[test]
fn an_override_of_nothing_is_named_and_an_error_has_its_own_file_and_line() {
    let project = Project::new();
    project
        .write("controllers/mine.rhai", "const EXTENDS = \"app\";\nfn contianer(app) { 1 }\nfn notes(app, more) { 1 }");
    check_names(&project, &["mine.rhai:2", "did you mean `container`?", "another number of parameters"]);
    project.write("controllers/mine.rhai", "const EXTENDS = \"app\";\nfn notes(app) { base::gone(app) }");
    check_names(&project, &["mine.rhai:2", "the built-in has no `gone`"]);
    project.write("controllers/mine.rhai", "const EXTENDS = \"ap\";");
    check_names(&project, &["mine.rhai", "app"]);
    project.write("controllers/mine.rhai", "const EXTENDS = \"app\";\nfn notes(app) {\napp.spec.prot\n}");
    check_names(&project, &["mine.rhai:3", "did you mean `port`?"]);
}

#[test]
fn hazard_an_extension_or_a_namesake_of_a_module_stops_nothing() {
    let project = Project::running("simulated");
    project.write("controllers/lib/conditions.rhai", "fn shout(text) { text.to_upper() }");
    let app = |name| {
        format!("{{apiVersion: setpoint.local/v1, kind: App, metadata: {{name: {name}}}, spec: {{command: x}}}}")
    };
    project.write("manifests/a.yaml", app("a"));
    project.run(&["status", "--wait"]);
    let notes = "const EXTENDS = \"app\";\nfn notes(app) { base::notes(app) + #{ mine: \"yes\" } }";
    let has_note =
        |name| project.get("deployment", name)["spec"]["template"]["metadata"]["annotations"]["mine"] == "yes";
    project.write("controllers/mine.rhai", notes);
    wait_until("the extension", || has_note("a"));
    project.write("controllers/mine.rhai", format!("{notes} fn ("));
    project.wait_for_log("the last good version keeps running");
    project.write("manifests/b.yaml", app("b"));
    wait_until("the last good version to run", || has_note("b"));
    project.remove("controllers/mine.rhai");
    wait_until("the built-in alone", || !has_note("a"));
}

#[test]
fn each_script_of_the_first_release_works_alone_beside_todays_built_ins() {
    let old = first_release();
    let scripts = Vec::from_iter(old.iter().filter(|(path, _)| !path.ends_with(".test.rhai")));
    assert!(scripts.len() > 40);
    for (path, text) in scripts {
        let project = Project::new();
        project.write(&format!("controllers/{path}"), text);
        project.run(&["check"]);
        // A script must pass the tests that it came with, and under a module today's built-ins must pass theirs.
        let tests = path.replace(".rhai", ".test.rhai");
        match old.get(&tests) {
            Some(text) => {
                project.write(&format!("controllers/{tests}"), text);
                project.run(&["test"]);
            }
            None if old[path]
                == std::fs::read_to_string(format!("{}/controllers/{path}", env!("CARGO_MANIFEST_DIR"))).unwrap() =>
            {
                project.run(&["test", "deployment", "--built-in"]);
            }
            None => drop(project.run(&["test", "--built-in"])),
        }
    }
}

#[test]
fn upgrade_merges_a_releases_changes_into_a_copy_and_marks_a_conflict() {
    let (project, old) = (Project::new(), first_release().remove("app.rhai").unwrap());
    project.write("controllers/app.rhai", old.replace("periodSeconds: 1", "periodSeconds: 7"));
    assert!(project.run(&["controllers", "upgrade"]).contains("has this release's changes"));
    let merged = project.read("controllers/app.rhai");
    assert!(
        merged.contains("periodSeconds: 7")
            && merged.contains("fn validate(")
            && merged.contains("Ejected from Setpoint")
    );
    project.run(&["check"]);
    assert!(project.run(&["controllers", "upgrade"]).contains("up to date"));

    project.run(&["controllers", "eject", "event-expiry"]);
    for (path, seconds) in [("event-expiry.rhai", "60"), (".ejected/event-expiry.rhai", "1800")] {
        let path = format!("controllers/{path}");
        project.write(&path, project.read(&path).replace("3600", seconds));
    }
    assert_eq!(project.outcome(&["controllers", "upgrade"]).0, 1);
    let marked = project.read("controllers/event-expiry.rhai");
    assert!(["<<<<<<<", "= 60;", "= 3600;"].iter().all(|part| marked.contains(part)), "{marked}");
}

#[test]
fn a_package_loads_with_its_own_modules_tests_and_manifests() {
    let project = Project::running("none");
    for (package, kind) in [("one", "One"), ("two", "Two")] {
        let at = |path: &str| format!("controllers/{package}/{path}");
        project.write(&at(".git/x.rhai"), "not a script");
        project.write(&at("lib/names.rhai"), format!("fn own() {{ {package:?} }}"));
        let object = format!("{{apiVersion: example.com/v1, kind: {kind}, metadata: {{name: a}}}}");
        project.write(&at("sample.yaml"), &object);
        let test =
            format!(r#"apply_file("sample.yaml"); settle(); assert_eq(lookup({kind:?}, "a").status.by, {package:?});"#);
        project.write(&at("main.test.rhai"), format!("fn test_it() {{ {test} }}"));
        let start = format!(
            "import \"lib/names\" as names;\nimport \"lib/pods\" as pods;\nconst CONTROLS = #{{ apiVersion: \"example.com/v1\", kind: {kind:?} }};"
        );
        project
            .write(&at("main.rhai"), format!("{start}\nfn reconcile(it) {{ set_status(#{{ by: names::own() }}); }}"));
        project.write(&format!("manifests/{package}.yaml"), object);
        wait_until("the package to run", || project.get(package, "a")["status"]["by"] == package);
    }
    project.run(&["check"]);
    assert!(project.run(&["test"]).contains("2 passed") && project.run(&["controllers", "list"]).contains("two.main"));
    project.write("controllers/one/lib/names.rhai", "fn own() { \"edited\" }");
    wait_until("the edit", || project.get("one", "a")["status"]["by"] == "edited");
}

#[test]
fn a_users_kind_and_script_named_like_a_later_built_in_keep_their_names() {
    let mut project = Project::new();
    let controls = r#"const CONTROLS = #{ apiVersion: "example.com/v1", kind: "File" };"#;
    project.write("controllers/file.rhai", format!("{controls} fn reconcile(it) {{ set_status(#{{ mine: true }}); }}"));
    let counter = r#"const CONTROLS = #{ apiVersion: "example.com/v1", kind: "Sum" };
        fn reconcile(it) { set_status(#{ files: list("File").pluck("metadata.name") }); }"#;
    project.write("controllers/sum.rhai", counter);
    let all = [
        "example.com/v1, kind: File, metadata: {name: own}",
        "example.com/v1, kind: Sum, metadata: {name: a}",
        "setpoint.local/v1, kind: File, metadata: {name: other}, spec: {path: out, content: x}",
    ];
    project.write("manifests/a.yaml", all.map(|it| format!("{{apiVersion: {it}}}\n")).join("---\n"));
    project.start(&["--runtime", "none"]);
    project.run(&["status", "--wait"]);
    assert_eq!(project.get("file", "own")["status"]["mine"], true);
    assert_eq!(project.get("sum", "a")["status"]["files"], serde_json::json!(["own"]));
    assert_eq!(project.read("out"), "x");
}
