//! `setpoint test`: it passes what is right, and catches what is wrong.

use crate::project::Project;

const THING: &str = r#"#{ apiVersion: "example.com/v1", kind: "Thing", metadata: #{ name: "a" }, spec: #{} }"#;
const POD: &str = r#"#{ apiVersion: "v1", kind: "Pod", metadata: #{ generateName: "a-" }, spec: #{ containers: [#{ name: "a", image: "a" }] } }"#;

/// A controller of Things with this `reconcile`, and one test.
fn things(controls: &str, reconcile: &str, test: &str) -> Project {
    let project = Project::new();
    let script = format!(
        "const CONTROLS = #{{ apiVersion: \"example.com/v1\", kind: \"Thing\", {controls} }};\nconst POD = {POD};\nfn reconcile(thing) {{\n{reconcile}\n}}"
    );
    project.write("controllers/thing.rhai", script);
    project.write("controllers/thing.test.rhai", format!("const THING = {THING};\nfn test_it() {{\n{test}\n}}"));
    project
}

#[track_caller]
fn fails(project: &Project, flags: &[&str], parts: &[&str]) -> String {
    let (code, output) = project.outcome(&[&["test"], flags].concat());
    assert!(code == 1 && parts.iter().all(|part| output.contains(part)), "{code}: {output}");
    output
}

const MAKES_A_POD_THEN_NOTES_IT: &str = "if thing.status?.made != true { create(POD);\nset_status(#{ made: true }); }";

#[test]
fn a_pod_made_twice_after_a_crash_is_caught_with_a_seed_that_repeats_it() {
    let test = r#"invariant("one Pod", || count("Pod") <= 1); apply(THING); settle();"#;
    let project = things("", MAKES_A_POD_THEN_NOTES_IT, test);
    project.run(&["test"]);
    fails(
        &project,
        &["--faults", "200"],
        &["\"one Pod\" is broken", "thing.test.rhai:3:1", "(controllers/thing.rhai:4)", "FAULT"],
    );

    let report = |seed: u64| project.outcome(&["test", "-o", "json", "--seed", &seed.to_string()]).1;
    let seed =
        (1..200).find(|seed| report(*seed).contains("a crash and a restart")).expect("a seed whose crash is caught");
    assert_eq!(report(seed), report(seed));
}

#[test]
fn without_an_invariant_a_surplus_pod_shows_in_the_end_state() {
    let project = things("", MAKES_A_POD_THEN_NOTES_IT, "apply(THING);");
    fails(&project, &["--faults", "200"], &["the number of Pod objects ends at", "but at 1 without faults", "--seed"]);
    things("", MAKES_A_POD_THEN_NOTES_IT, r#"may_vary("Pod"); apply(THING);"#).run(&["test", "--faults", "30"]);
}

#[test]
fn an_exceeded_surge_bound_in_an_ejected_deployment_is_caught() {
    let project = Project::new();
    project.run(&["controllers", "eject", "deployment"]);
    project.run(&["test", "stays_within_its_bounds"]);
    let script = project.read("controllers/deployment.rhai");
    project.write("controllers/deployment.rhai", script.replace("wanted + limits.surge", "wanted + limits.surge + 1"));
    fails(&project, &["stays_within_its_bounds"], &["\"the surge is one\" is broken", "spec.replicas"]);
}

#[test]
fn a_status_that_never_settles_is_caught_with_its_field() {
    let project = things("", "set_status(#{ n: (thing.status?.n ?? 0) + 1 });", "apply(THING); settle();");
    fails(&project, &[], &["never settles", "status.n of Thing/a", "thing.test.rhai:3:"]);
}

#[test]
fn a_script_that_trusts_a_stale_read_is_caught() {
    let reconcile = r#"if lookup("ConfigMap", "gate") == () { set_status(#{ missed: true }); }"#;
    let test = r#"apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: gate}}"); apply(THING); settle();
        assert_eq(lookup("Thing", "a").status?.missed, ());"#;
    let project = things("", reconcile, test);
    project.run(&["test"]);
    fails(&project, &["--faults", "200"], &["expected (), but got true", "read an old state of ConfigMap/gate"]);
}

#[test]
fn an_invariant_sees_a_state_that_lasts_for_only_one_write_of_a_pass() {
    let reconcile = "if thing.status?.n == () { set_status(#{ n: 9 }); set_status(#{ n: 1 }); }";
    let test = r#"apply(THING); invariant("small", || (lookup("Thing", "a").status?.n ?? 0) < 5); settle();"#;
    let output = fails(&things("", reconcile, test), &[], &["\"small\" is broken", "status.n () → 9"]);
    assert!(!output.contains("9 → 1"), "{output}");
}

#[test]
fn timers_fire_at_their_times_as_the_clock_advances() {
    let reconcile = r#"if thing.status?.at == () || now() >= thing.status.at + 3600 { set_status(#{ at: now() }); } wake_at(now() - now() % 3600 + 3600);"#;
    let test = r#"let start = now(); apply(THING); advance("150m");
        assert_eq([timestamp(start), now() - start, lookup("Thing", "a").status.at - start], ["2030-01-01T00:00:00Z", 9000, 7200]);"#;
    things("", reconcile, test).run(&["test", "--faults", "5"]);
}

#[test]
fn each_way_of_failing_names_its_place() {
    let cases = [
        ("", r#"assert(1 > 2, "arithmetic");"#, "assertion failed: arithmetic"),
        ("", "assert(());", "it needs true or false, but got ()"),
        ("", "try { assert_eq([1], [2]); } catch {}", "expected [2], but got [1]"),
        ("", "loop {}", "stopped at the limit of"),
        (
            "",
            r#"apply(#{ apiVersion: "v1", kind: "ConfigMap", metadata: #{ name: "a" }, dta: #{} });"#,
            "did you mean `data`",
        ),
        ("", r#"disable("deploymnet");"#, "did you mean \"deployment\""),
        ("", r#"invariant("quiet", || settle()); apply(THING); settle();"#, "an invariant or a fake can't call this"),
        ("thing.spec.a.b", "apply(THING);", "controllers/thing.rhai:4:"),
        (
            r#"throw "no luck";"#,
            "apply(THING); settle(); assert(false);",
            "thing fails on Thing/a: controllers/thing.rhai:4:1: no luck",
        ),
        (r#"run("git", []);"#, "apply(THING); settle();", "tried to run git, which the test must fake first"),
    ];
    for (reconcile, test, expected) in cases {
        fails(&things(r#"effects: #{ programs: ["git"] }"#, reconcile, test), &[], &[expected, "0 passed, 1 failed"]);
    }
}

#[test]
fn effects_are_faked_and_undeclared_ones_still_refused() {
    let controls = r#"effects: #{ programs: ["git"], folders: ["out"], http: ["http://127.0.0.1:1"] }"#;
    let reconcile = r#"
        let reply = http("POST", "http://127.0.0.1:1/x", #{ json: #{ n: 2 } });
        write_file("out/a", `${run("git", ["log"]).stdout} ${reply.status} ${reply.json.n} ${read_file("out/seed")}`);
        run("rm", []);"#;
    let test = r#"
        fake_run(|program, args| #{ stdout: `${program} ${args[0]}` });
        fake_http(|request| #{ json: #{ n: request.json.n * 2 } });
        write_file("out/seed", "s"); apply(THING); settle();
        assert_eq([read_file("out/a"), list_files("out")], ["git log 200 4 s", ["a", "seed"]]);
        assert(errors()[0].contains("\"rm\" is not declared"));"#;
    let project = things(controls, reconcile, test);
    project.run(&["test"]);
    assert!(!project.path("out").exists());
}

#[test]
fn having_no_test_to_run_is_a_failure() {
    fails(&Project::new(), &[], &["has no NAME.test.rhai"]);
    let project = things("", "", "");
    fails(&project, &["nothing"], &["no test file or test is named like"]);
    project.write("controllers/thing.test.rhai", "fn test_it(x) {}");
    fails(&project, &[], &["must have no parameters"]);
}
