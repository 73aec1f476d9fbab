//! From a file to processes, through the scripts.

use serde_json::{Value, json};

use crate::project::{Project, Signal, signal, wait_until};
use crate::samples::{settle, sleepers, sleeping, yaml};

fn uids(project: &Project) -> Vec<Value> {
    let objects = ["deployments", "replicasets", "pods"].into_iter().flat_map(|kind| project.list(kind));
    objects.map(|object| object["metadata"]["uid"].clone()).collect()
}

#[test]
fn a_deployment_in_a_file_starts_heals_scales_rolls_and_goes() {
    let mut project = Project::running("local");
    project.write("manifests/web.yaml", yaml(&sleepers("web", 2, 1001)));
    wait_until("two processes", || sleeping(&project, "1001").len() == 2);

    let victim = sleeping(&project, "1001")[0];
    signal(victim, Signal::KILL);
    wait_until("it to come back", || matches!(&sleeping(&project, "1001")[..], [a, b] if ![*a, *b].contains(&victim)));

    project.write("manifests/web.yaml", yaml(&sleepers("web", 3, 1001)));
    settle(&project);
    assert_eq!(sleeping(&project, "1001").len(), 3);

    // A new Pod must last a second before an old one goes, so both versions are seen side by side.
    let mut next = sleepers("web", 3, 1002);
    next["spec"]["minReadySeconds"] = 1.into();
    project.write("manifests/web.yaml", yaml(&next));
    let mut overlapped = false;
    wait_until("the rolling update", || {
        let (old, new) = (sleeping(&project, "1001").len(), sleeping(&project, "1002").len());
        assert!(old + new >= 3, "only {old} old and {new} new processes");
        overlapped |= old > 0 && new > 0;
        (old, new) == (0, 3)
    });
    assert!(overlapped);
    settle(&project);

    let before = uids(&project);
    assert!(project.stop(Signal::INT).success());
    assert_eq!(project.processes(), []);
    project.start(&[]);
    wait_until("the processes to start again", || sleeping(&project, "1002").len() == 3);
    assert_eq!(uids(&project), before);

    project.remove("manifests/web.yaml");
    settle(&project);
    assert_eq!((uids(&project), sleeping(&project, "")), (vec![], vec![]));
}

#[test]
fn an_edited_copy_of_a_built_in_script_takes_over_until_it_is_removed() {
    let project = Project::running("simulated");
    project.write("manifests/web.yaml", yaml(&sleepers("web", 2, 1)));
    settle(&project);

    let (built_in, opening) = (include_str!("../../controllers/replicaset.rhai"), "fn reconcile(");
    let (before, rest) = built_in.split_once(opening).unwrap();
    let (set, body) = rest.split_once(") {").unwrap();
    project.write("controllers/replicaset.rhai", built_in);
    project
        .write("controllers/replicaset.rhai", format!("{before}{opening}{set}) {{ {set}.spec.replicas *= 2; {body}"));
    wait_until("twice the Pods", || project.list("pods").len() == 4);

    project.remove("controllers/replicaset.rhai");
    wait_until("the built-in to correct that", || project.list("pods").len() == 2);
}

const WEBSITE: &str = r#"
// Serves each Website's folder over HTTP.

const CONTROLS = #{ apiVersion: "example.com/v1", kind: "Website" };

fn reconcile(site) {
    let name = site.metadata.name;
    let replicas = site.spec.replicas ?? lookup("ConfigMap", "defaults")?.data?.replicas?.parse_int() ?? 1;
    let web = ensure(#{
        apiVersion: "apps/v1", kind: "Deployment", metadata: #{ name: name },
        spec: #{ replicas: replicas, selector: #{ matchLabels: #{ site: name } }, template: server(site) },
    });
    prune();
    set_status(#{ ready: web.status?.readyReplicas ?? 0 });
}

fn server(site) {
    #{
        metadata: #{ labels: #{ site: site.metadata.name } },
        spec: #{ containers: [#{ name: "server", command: ["sleep", "1003"], workingDir: site.spec.folder }] },
    }
}
"#;

#[test]
fn a_script_defines_its_kind_and_follows_whatever_it_reads() {
    let project = Project::running("local");
    let site = "apiVersion: example.com/v1\nkind: Website\nmetadata: {name: blog}\nspec:\n  folder: /\n";
    project.write("manifests/blog.yaml", site);
    project.wait_for_log("waiting: Website/blog");
    project.write("controllers/website.rhai", WEBSITE);
    let wait_for_ready = |count: usize| {
        wait_until("the status", || project.get("website", "blog")["status"]["ready"] == count);
        wait_until("the processes", || sleeping(&project, "1003").len() == count);
    };
    wait_for_ready(1);

    let defaults = json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": { "name": "defaults" }, "data": { "replicas": 3 } });
    project.write("manifests/defaults.yaml", yaml(&defaults));
    wait_for_ready(3);
    project.write("manifests/blog.yaml", format!("{site}  replicas: 2\n"));
    wait_for_ready(2);

    project.remove("manifests/blog.yaml");
    wait_until("everything to go", || project.list("deployments").is_empty() && sleeping(&project, "").is_empty());
}

#[test]
fn an_app_rolls_when_the_env_file_of_its_secret_changes() {
    let project = Project::running("local");
    project.write("manifests/.env", "SECONDS_TO_SLEEP=1004\n");
    project.write(
        "manifests/app.yaml",
        "apiVersion: v1\nkind: Secret\nmetadata: {name: app, annotations: {setpoint.local/from-env-file: .env}}\n---\n\
         apiVersion: setpoint.local/v1\nkind: App\nmetadata: {name: app}\n\
         spec: {command: [sh, -c, 'exec sleep $SECONDS_TO_SLEEP'], envFrom: [{secretRef: {name: app}}]}\n",
    );
    wait_until("the process", || sleeping(&project, "1004").len() == 1);
    project.write("manifests/.env", "SECONDS_TO_SLEEP=1005\n");
    wait_until("its successor", || sleeping(&project, "1005").len() == 1 && sleeping(&project, "1004").is_empty());
}
