//! One table of situations, checked against every reader of the verdict.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::project::{Project, wait_for};
use crate::requests::{Api, config_map};
use crate::samples::{job, sleepers, yaml};

const FAILING: [&str; 2] = ["Degraded", "Failed"];
/// It does what its object's spec says.
const SITE: &str = r#"const CONTROLS = #{ apiVersion: "example.com/v1", kind: "Site" };
fn reconcile(site) {
    if site.spec.error != () { throw site.spec.error; }
    if site.spec.child != () { ensure(site.spec.child); }
    for name in (site.spec.conditions ?? #{}).keys() { set_condition(name, site.spec.conditions[name], "Said", "its own words"); }
}"#;
const PICKY: &str = r#"const CONTROLS = #{ apiVersion: "v1", kind: "ConfigMap", fields: #{ "data.key": "bad" } };
fn reconcile(map) { throw "no luck"; }"#;

/// The object with this merged into what `pointer` leads to.
fn with(mut object: Value, pointer: &str, changes: Value) -> Value {
    json_patch::merge(object.pointer_mut(pointer).unwrap(), &changes);
    object
}

fn deployment(name: &str, container: Value) -> Value {
    with(sleepers(name, 1, 1000), "/spec/template/spec/containers/0", container)
}

fn running(name: &str, script: &str) -> Value {
    deployment(name, json!({ "command": ["sh", "-c", script] }))
}

fn named(api_version: &str, kind: &str, name: &str, spec: Value) -> Value {
    json!({ "apiVersion": api_version, "kind": kind, "metadata": { "name": name }, "spec": spec })
}

fn pod(name: &str, script: &str, policy: &str) -> Value {
    named(
        "v1",
        "Pod",
        name,
        json!({ "restartPolicy": policy, "containers": [{ "name": "main", "command": ["sh", "-c", script] }] }),
    )
}

fn cron(name: &str, script: &str) -> Value {
    let template = json!({ "spec": job(name, script)["spec"] });
    named(
        "batch/v1",
        "CronJob",
        name,
        json!({ "schedule": "@every 4s", "concurrencyPolicy": "Forbid", "jobTemplate": template }),
    )
}

/// Each object, with its verdict and a part of the reason.
fn situations() -> Vec<(Value, &'static str, &'static str)> {
    let app = |name, spec| named("setpoint.local/v1", "App", name, spec);
    let site = |name, spec| named("example.com/v1", "Site", name, spec);
    let never_ready = json!({ "readinessProbe": { "exec": { "command": ["false"] }, "periodSeconds": 3600 } });
    let lacks_settings = json!({ "envFrom": [{ "configMapRef": { "name": "absent" } }] });
    let of_kind = |kind: &str, object| with(object, "", json!({ "kind": kind }));
    let everywhere = |object| with(of_kind("DaemonSet", object), "/spec", json!({ "replicas": null }));
    let once = "test -e again || { touch again; exit 3; }; exec sleep 1000";
    vec![
        (config_map("settings", "1"), "Healthy", ""),
        (config_map("refused", "bad"), "Degraded", "no luck"),
        (sleepers("steady", 2, 1000), "Healthy", ""),
        (sleepers("empty", 0, 1000), "Healthy", ""),
        (running("crashed-once", once), "Healthy", ""),
        (running("crashing", "exit 3"), "Degraded", "code 3"),
        (running("crashing-slowly", "sleep 4; exit 4"), "Degraded", "code 4"),
        (running("quitting", "true"), "Degraded", "code 0"),
        (deployment("missing", json!({ "command": ["no-such-program"] })), "Degraded", "no-such-program"),
        (deployment("unset", lacks_settings), "Degraded", "absent"),
        (deployment("unready", never_ready.clone()), "Progressing", "0 of 1"),
        (with(deployment("late", never_ready), "/spec", json!({ "progressDeadlineSeconds": 1 })), "Failed", "deadline"),
        (
            with(sleepers("homeless", 1, 1000), "/spec/template/spec", json!({ "nodeSelector": { "a": "b" } })),
            "Degraded",
            "Unschedulable",
        ),
        (of_kind("StatefulSet", sleepers("ordered", 1, 1000)), "Healthy", ""),
        (of_kind("StatefulSet", running("ordered-crashing", "exit 5")), "Degraded", "code 5"),
        (everywhere(sleepers("agent", 1, 1000)), "Healthy", ""),
        (everywhere(running("agent-crashing", "exit 6")), "Degraded", "code 6"),
        (job("done", "true"), "Healthy", ""),
        (job("busy", "exec sleep 1000"), "Progressing", "not finished"),
        (job("broken", "exit 7"), "Failed", "code 7"),
        (with(job("held", "exit 1"), "/spec", json!({ "suspend": true })), "Healthy", ""),
        (cron("backup", "true"), "Healthy", ""),
        (cron("bad-backup", "exit 8"), "Degraded", "code 8"),
        (pod("finished", "true", "Never"), "Healthy", ""),
        (pod("dead", "exit 9", "Never"), "Failed", "code 9"),
        (app("good", json!({ "command": "exec sleep 1000" })), "Healthy", ""),
        (app("invalid", json!({ "command": "true", "health": "/" })), "Failed", "needs a port"),
        (app("flaky", json!({ "command": "sleep 4; exit 10" })), "Degraded", "code 10"),
        (site("plain", json!({})), "Healthy", ""),
        (site("thrower", json!({ "error": "out of order" })), "Degraded", "out of order"),
        (site("warming", json!({ "conditions": { "Ready": false } })), "Progressing", "its own words"),
        (site("given-up", json!({ "conditions": { "Failed": true } })), "Failed", "its own words"),
        (site("ill", json!({ "conditions": { "Healthy": false } })), "Degraded", "its own words"),
        (site("parent", json!({ "child": running("child", "exit 11") })), "Degraded", "code 11"),
        (
            site("tolerant", json!({ "child": running("spare", "exit 12"), "conditions": { "Healthy": true } })),
            "Healthy",
            "",
        ),
        (site("with-history", json!({ "child": job("attempt", "exit 13") })), "Healthy", ""),
    ]
}

fn json_of(project: &Project, command: &[&str]) -> Value {
    serde_json::from_slice(&project.try_run(&[command, &["-o", "json"]].concat()).stdout).unwrap()
}

#[test]
fn every_reader_gives_the_same_verdict_on_each_situation() {
    let (project, situations) = (Project::running("local"), situations());
    project.write("controllers/site.rhai", SITE);
    project.write("controllers/picky.rhai", PICKY);
    // So that an invalid App is stored, as one is that is older than the rule.
    project
        .write("controllers/app.rhai", include_str!("../../controllers/app.rhai").replace("\"enforce\"", "\"warn\""));
    project.write("manifests/all.yaml", situations.iter().map(|(object, ..)| yaml(object)).collect::<String>());
    let api = Api::of(&project);
    let key = |kind: &Value, name: &Value| format!("{}/{}", kind.as_str().unwrap(), name.as_str().unwrap());
    let wanted: BTreeMap<_, _> = situations
        .iter()
        .map(|(it, status, said)| (key(&it["kind"], &it["metadata"]["name"]), (*status, *said)))
        .collect();
    let dashboard = || -> BTreeMap<String, Value> {
        let lines = api.fetch("/setpoint/v1/overview")["lines"].as_array().unwrap().clone();
        lines.into_iter().map(|line| (key(&line["kind"], &line["name"]), line)).collect()
    };
    // A crash loop begins with its second crash, and until then each run looks healthy.
    let has_settled = |lines: &BTreeMap<String, Value>| {
        let is_right = |(name, (status, said)): (&String, &(&str, &str))| {
            let text = lines.get(name).filter(|line| line["status"] == *status).map(|line| line["text"].to_string());
            text.is_some_and(|text| {
                text.contains(said) && (!["code 4", "code 10"].contains(said) || text.contains("in a row"))
            })
        };
        let waiting: Vec<_> =
            wanted.iter().filter(|it| !is_right(*it)).map(|(name, _)| (name, lines.get(name))).collect();
        eprintln!("waiting for {waiting:?}");
        waiting.is_empty()
    };
    let lines = wait_for("every situation", || Some(dashboard()).filter(has_settled));

    let (status, metrics) = (json_of(&project, &["status"]), api.text("/metrics"));
    let listed = status["workloads"].as_object().unwrap().values().flat_map(|list| list.as_array().unwrap());
    let listed: BTreeMap<_, _> = listed.map(|entry| (entry["object"].as_str().unwrap(), entry)).collect();
    let tree = json_of(&project, &["tree"]);
    for (name, (verdict, said)) in &wanted {
        let (is_healthy, (kind, short)) = (*verdict == "Healthy", name.split_once('/').unwrap());
        let mark = if is_healthy {
            "good"
        } else if FAILING.contains(verdict) {
            "failed"
        } else {
            "progressing"
        };
        assert_eq!(lines[name]["health"], mark, "dashboard: {name}");

        let entry = listed.get(name.as_str());
        assert_eq!(entry.map_or("Healthy", |entry| entry["status"].as_str().unwrap()), *verdict, "status: {name}");
        assert!(entry.is_none_or(|entry| entry["reason"].to_string().contains(said)), "status: {entry:?}");

        let branch = tree.as_array().unwrap().iter().find(|branch| branch["object"] == *name).unwrap();
        assert_eq!([&branch["status"], &branch["health"]], [verdict, &mark], "tree: {name}");

        let why = json_of(&project, &["why", name]);
        assert!(why["status"] == *verdict && (why["obstacles"] == json!([])) == is_healthy, "why: {why}");
        assert!(why["obstacles"].to_string().contains(said), "why: {why}");

        let series = format!(
            "setpoint_object_healthy{{kind=\"{kind}\",namespace=\"default\",name=\"{short}\"}} {}\n",
            u8::from(is_healthy)
        );
        assert!(metrics.contains(&series), "metrics lack {series}");

        if ["Deployment", "StatefulSet", "DaemonSet", "App"].contains(&kind) {
            let (code, text) = project.outcome(&["rollout", "status", name, "--timeout", "0"]);
            assert_eq!(code == 0, is_healthy, "rollout status {name}: {text}");
        }
    }
    assert!(wanted.len() >= 30 && status["healthy"] == false);
}
