//! Manifests that several tests use, and a look at the processes that they lead to.

use serde_json::{Value, json};

use crate::project::Project;

fn template(name: &str, script: &str) -> Value {
    let uid = json!({ "name": "POD_UID", "valueFrom": { "fieldRef": { "fieldPath": "metadata.uid" } } });
    let container = json!({ "name": "main", "image": "host", "command": ["sh", "-c", script], "env": [uid] });
    json!({ "metadata": { "labels": { "app": name } }, "spec": { "containers": [container] } })
}

/// Each Pod adds its uid to `starts.log` and becomes `sleep SECONDS`, which also tells one version from another.
pub fn sleepers(name: &str, replicas: usize, seconds: u32) -> Value {
    let template = template(name, &format!("echo $POD_UID >>starts.log; exec sleep {seconds}"));
    let spec = json!({ "replicas": replicas, "selector": { "matchLabels": { "app": name } }, "template": template });
    json!({ "apiVersion": "apps/v1", "kind": "Deployment", "metadata": { "name": name }, "spec": spec })
}

pub fn job(name: &str, script: &str) -> Value {
    let mut template = template(name, script);
    template["spec"]["restartPolicy"] = "Never".into();
    let spec = json!({ "backoffLimit": 0, "template": template });
    json!({ "apiVersion": "batch/v1", "kind": "Job", "metadata": { "name": name }, "spec": spec })
}

pub fn yaml(object: &Value) -> String {
    format!("---\n{}", serde_yaml::to_string(object).unwrap())
}

/// The pids of the project's `sleep` processes whose argument starts so, in order.
pub fn sleeping(project: &Project, seconds: &str) -> Vec<u32> {
    let processes =
        project.processes().into_iter().filter(|(_, command)| command.starts_with(&format!("sleep {seconds}")));
    let mut pids: Vec<u32> = processes.map(|(pid, _)| pid).collect();
    pids.sort();
    pids
}

/// Waits until the folder is applied and healthy.
#[track_caller]
pub fn settle(project: &Project) {
    project.run(&["status", "--wait", "--timeout", "90s"]);
}

#[track_caller]
pub fn assert_says(text: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| text.contains(part)), "this does not say all of {parts:?}:\n{text}");
}
