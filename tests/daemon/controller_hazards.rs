//! Ways in which controllers go wrong, on the real daemon. Those that need a virtual clock are in `controllers/`.

use std::time::Instant;

use serde_json::{Value, json};

use crate::project::{Project, Signal, wait_for, wait_until};
use crate::requests::{Api, CONFIG_MAPS, config_map};
use crate::samples::{assert_says, settle, sleepers, yaml};

const THING: &str = "apiVersion: example.com/v1\nkind: Thing\nmetadata: {name: one}\n";

fn control_things(project: &Project, script: &str, functions: &str) {
    let controls = r#"const CONTROLS = #{ apiVersion: "example.com/v1", kind: "Thing" };"#;
    project.write(&format!("controllers/{script}.rhai"), format!("{controls}\n{functions}"));
    project.write("manifests/thing.yaml", THING);
}

fn wait_for_line(project: &Project, parts: &[&str]) {
    wait_until(&format!("a line with {parts:?}"), || {
        project.log().lines().any(|line| parts.iter().all(|it| line.contains(it)))
    });
}

#[test]
fn hazard_writing_what_is_there_but_for_defaults_and_spelling_is_no_write() {
    let project = Project::running("none");
    let script = r#"fn reconcile(thing) {
        let cpu = lookup("ConfigMap", "cpu")?.data?.key ?? "500m";
        let container = #{ name: "c", image: "app:1", resources: #{ requests: #{ cpu: cpu } } };
        let template = #{ metadata: #{ labels: #{ a: "b" } }, spec: #{ containers: [container] } };
        ensure(#{ apiVersion: "v1", kind: "PodTemplate", metadata: #{ name: "child" }, template: template });
        set_status(#{ cpu: cpu });
    }"#;
    control_things(&project, "thing", script);
    wait_until("the first pass", || project.get("thing", "one")["status"]["cpu"] == "500m");
    let before = project.get("podtemplate", "child");
    project.write("manifests/cpu.yaml", yaml(&config_map("cpu", "0.5")));
    wait_until("the second pass", || project.get("thing", "one")["status"]["cpu"] == "0.5");
    assert!(before.is_object() && project.get("podtemplate", "child") == before);
}

#[test]
fn hazard_a_status_that_never_settles_and_a_fight_over_a_field_are_throttled_and_named() {
    let project = Project::running("simulated");
    // The time alone settles within its second, as `now` counts in seconds.
    let stamper = "fn reconcile(thing) { set_status(#{ at: now(), seen: (thing.status?.seen ?? 0) + 1 }); }";
    control_things(&project, "stamper", stamper);
    for colour in ["red", "blue"] {
        let script = format!(
            r#"const CONTROLS = #{{ apiVersion: "v1", kind: "ConfigMap" }};
            fn reconcile(it) {{ if it.metadata.name == "flag" {{ patch(it, #{{ data: #{{ key: "{colour}" }} }}); }} }}"#
        );
        project.write(&format!("controllers/{colour}.rhai"), script);
    }
    Api::of(&project).must("POST", CONFIG_MAPS, &config_map("flag", "white"));
    wait_for_line(&project, &["status.seen", "stamper"]);
    wait_for_line(&project, &["data.key", "red", "blue"]);
    project.write("manifests/web.yaml", yaml(&sleepers("web", 3, 1)));
    wait_until("other controllers to work", || project.get("deployment", "web")["status"]["readyReplicas"] == 3);
}

#[test]
fn hazard_no_surplus_pod_is_made_by_a_pass_after_its_own_writes_or_after_a_crash() {
    let mut project = Project::running("none");
    for replicas in [60, 120, 180] {
        project.write("manifests/web.yaml", yaml(&sleepers("web", replicas, 1)));
        wait_until("the first of the new Pods", || project.list("pods").len() > replicas - 60);
        project.stop(Signal::KILL);
        project.start(&["--runtime", "none", "--verbose"]);
    }
    wait_until("all Pods", || project.get("deployment", "web")["status"]["replicas"] == 180);
    assert_eq!(project.list("pods").len(), 180);
    assert!(!project.log().contains("removed Pod/"));
}

#[test]
fn hazard_a_template_in_another_order_or_with_its_defaults_spelt_out_restarts_nothing() {
    let project = Project::running("simulated");
    let manifest = |spec: &str| {
        format!(
            "apiVersion: apps/v1\nkind: Deployment\nmetadata: {{name: web}}\nspec:\n  selector: {{matchLabels: {{a: b}}}}\n  \
             template: {{metadata: {{labels: {{a: b}}}}, spec: {spec}}}\n"
        )
    };
    project.write("manifests/web.yaml", manifest("{containers: [{name: c, image: 'app:1'}]}"));
    settle(&project);
    let pods = project.list("pods");
    let spelt_out = "{restartPolicy: Always, dnsPolicy: ClusterFirst, containers: [{image: 'app:1', name: c}]}";
    project.write("manifests/web.yaml", manifest(spelt_out));
    settle(&project);
    assert_eq!((project.list("pods"), project.list("replicasets").len()), (pods, 1));
}

#[test]
fn hazard_an_owner_made_again_under_the_same_name_does_not_own_the_old_children() {
    let mut project = Project::new();
    project.start(&["--runtime", "none", "--disable", "garbage-collector"]);
    let api = Api::of(&project);
    let make_family = |child: &str| {
        let uid = api.must("POST", CONFIG_MAPS, &config_map("owner", "1"))["metadata"]["uid"].clone();
        let mut child = config_map(child, "1");
        child["metadata"]["ownerReferences"] =
            json!([{ "apiVersion": "v1", "kind": "ConfigMap", "name": "owner", "uid": uid }]);
        api.must("POST", CONFIG_MAPS, &child);
    };
    make_family("old");
    api.must("DELETE", &format!("{CONFIG_MAPS}/owner"), &Value::Null);
    make_family("new");
    project.stop(Signal::TERM);
    project.start(&["--runtime", "none"]);
    wait_until("the old child to go", || project.get("configmap", "old").is_null());
    settle(&project);
    assert!(project.get("configmap", "new").is_object());
}

#[test]
fn hazard_why_names_the_finalizer_of_a_removed_script_and_the_way_out() {
    let project = Project::running("none");
    control_things(&project, "keeper", "fn reconcile(thing) {}\nfn finalize(thing) { true }");
    let finalizer = wait_for("the finalizer", || {
        project.get("thing", "one")["metadata"]["finalizers"][0].as_str().map(String::from)
    });
    project.remove("controllers/keeper.rhai");
    settle(&project);
    project.remove("manifests/thing.yaml");
    wait_until("the deletion", || project.get("thing", "one")["metadata"]["deletionTimestamp"].is_string());
    assert_says(&project.run(&["why", "thing/one"]), &[&finalizer, "keeper.rhai"]);
    assert_says(&project.outcome(&["status"]).1, &["Thing/one", &finalizer]);
    project.write("controllers/keeper.rhai", "const CONTROLS = #{ apiVersion: \"example.com/v1\", kind: \"Thing\" };\nfn reconcile(thing) {}\nfn finalize(thing) { true }");
    wait_until("it to go", || project.get("thing", "one").is_null());
}

#[test]
fn hazard_a_process_that_fails_at_once_is_restarted_ever_more_slowly_and_its_events_are_folded() {
    let (project, started) = (Project::running("local"), Instant::now());
    let pod = "apiVersion: v1\nkind: Pod\nmetadata: {name: p}\n\
        spec: {containers: [{name: c, command: [sh, -c, 'echo >>starts; exit 1']}]}";
    project.write("manifests/pod.yaml", pod);
    wait_until("five starts", || project.read("starts").len() >= 5);
    // The pauses are 0, 1, 2 and 4 seconds.
    assert!(started.elapsed().as_secs() >= 7);
    let events = project.list("events");
    let about_starts: Vec<_> = events.iter().filter(|event| event["reason"] == "Started").collect();
    assert!(matches!(about_starts[..], [one] if one["count"].as_u64() > Some(1)), "{about_starts:?}");
}
