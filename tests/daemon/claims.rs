//! The data of claims through edits of the folder, and `setpoint volumes`.

use std::collections::BTreeSet;
use std::fs;

use fastrand::Rng;
use serde_json::{Value, json};

use crate::project::{Project, Signal, wait_until};
use crate::samples::{assert_says, sleepers, yaml};

fn claim(namespace: &str, name: &str) -> Value {
    let spec = json!({ "accessModes": ["ReadWriteOnce"], "resources": { "requests": { "storage": "1Mi" } } });
    let metadata = json!({ "name": name, "namespace": namespace });
    json!({ "apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata, "spec": spec })
}

/// Its first Pod leaves its uid in the volume `data`, and each Pod adds what it finds there to `NAME.log`.
fn user(namespace: &str, name: &str) -> Value {
    let script = format!(
        "trap '' TERM; d=$VOLUME_DATA/id; [ -s $d ] || echo $POD_UID >$d; cat $d >>{name}.log; trap - TERM; exec sleep 1000"
    );
    let mut workload = sleepers(name, 1, 0);
    workload["metadata"]["namespace"] = namespace.into();
    let pod = &mut workload["spec"]["template"]["spec"];
    pod["terminationGracePeriodSeconds"] = 2.into();
    pod["volumes"] = json!([{ "name": "data", "persistentVolumeClaim": { "claimName": name } }]);
    pod["containers"][0]["command"][2] = script.into();
    pod["containers"][0]["volumeMounts"] = json!([{ "name": "data", "mountPath": "/data" }]);
    workload
}

fn with_claim(name: &str) -> String {
    yaml(&claim("default", name)) + &yaml(&user("default", name))
}

fn stateful_set(namespace: &str, name: &str) -> Value {
    let mut set = user(namespace, name);
    set["kind"] = "StatefulSet".into();
    set["spec"]["template"]["spec"]["volumes"].take();
    set["spec"]["volumeClaimTemplates"] = json!([{ "metadata": { "name": "data" }, "spec": claim("", "")["spec"] }]);
    set
}

/// The different ids that the Pods of this name have found.
fn ids(project: &Project, name: &str) -> BTreeSet<String> {
    project.read(&format!("{name}.log")).lines().map(String::from).collect()
}

fn json_of(project: &Project, command: &str) -> Value {
    serde_json::from_slice(&project.try_run(&[command, "-o", "json"]).stdout).unwrap()
}

fn wait_for_pruning(project: &Project) {
    wait_until("the grace to end", || json_of(project, "status")["folder"]["pending"] == json!([]));
}

fn wait_for_health(project: &Project) {
    wait_until("the folder to be healthy", || project.outcome(&["status"]).0 == 0);
}

fn survives_edits(seed: u64) {
    // A script makes this claim, and it goes with its owner.
    let script = format!(
        "const CONTROLS = #{{ apiVersion: \"example.com/v1\", kind: \"Disk\" }};\nfn reconcile(disk) {{ ensure({:?}.parse_json()); }}",
        claim("default", "owned").to_string()
    );
    let disk = "apiVersion: example.com/v1\nkind: Disk\nmetadata: {name: disk}\n";
    let files = [
        ("manifests/shop.yaml", "apiVersion: v1\nkind: Namespace\nmetadata: {name: shop}\n".into()),
        ("manifests/db.yaml", yaml(&stateful_set("shop", "db"))),
        ("manifests/web-claim.yaml", yaml(&claim("shop", "web"))),
        ("manifests/web.yaml", yaml(&user("shop", "web"))),
        ("manifests/cache.yaml", with_claim("cache")),
        ("manifests/owned.yaml", format!("{disk}{}", yaml(&user("default", "owned")))),
    ];
    let names = ["db", "web", "cache", "owned"];
    let (mut project, mut random) = (Project::new(), Rng::with_seed(seed));
    let restore_all = |project: &Project| files.iter().for_each(|(name, text)| project.write(name, text));
    project.write("controllers/disk.rhai", script);
    restore_all(&project);
    project.start(&[]);
    wait_until("the first data", || names.iter().all(|name| !ids(&project, name).is_empty()));

    for round in 0..5 {
        for (name, text) in &files {
            // Once everything goes, so that each seed has each claim pruned.
            match random.u8(..if round == 2 { 2 } else { 4 }) {
                0 => drop(fs::remove_file(project.path(name))),
                1 => project.write(name, ""),
                _ => project.write(name, text),
            }
        }
        if random.u8(..4) == 0 {
            project.stop(Signal::KILL);
            project.start(&[]);
        }
        wait_for_pruning(&project);
        if round == 2 {
            project.run(&["confirm"]);
        }
    }
    restore_all(&project);
    wait_for_health(&project);
    let volumes = json_of(&project, "volumes");
    let statuses: Vec<_> = volumes.as_array().unwrap().iter().map(|volume| &volume["status"]).collect();
    assert_eq!(statuses, ["Bound"; 4], "seed {seed}: {volumes:#}");
    for name in names {
        wait_until("a later Pod to read the data", || project.read(&format!("{name}.log")).lines().count() > 1);
        assert_eq!(ids(&project, name).len(), 1, "seed {seed}: {name} has found other data");
    }
}

#[test]
fn hazard_the_data_is_there_after_files_are_removed_emptied_and_restored_at_random() {
    let factor = std::env::var("SEEDS").map_or(1, |factor| factor.parse().expect("SEEDS is a number"));
    // Most of the time goes to graces, so a few seeds run side by side.
    for first in (0..factor).map(|batch: u64| batch * 3) {
        std::thread::scope(|scope| (first..first + 3).for_each(|seed| drop(scope.spawn(move || survives_edits(seed)))));
    }
}

#[test]
fn hazard_a_claim_that_a_pod_uses_is_pruned_only_once_the_pod_has_gone() {
    let project = Project::running("simulated");
    project.write("manifests/z.yaml", "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: z}\n");
    project.write("manifests/claim.yaml", yaml(&claim("default", "web")));
    project.write("manifests/web.yaml", yaml(&user("default", "web")));
    wait_for_health(&project);
    project.remove("manifests/claim.yaml");
    assert_says(&project.outcome(&["status", "--wait"]).1, &["PersistentVolumeClaim/web", "once Pod/web-"]);
    assert_eq!(project.get("pvc", "web")["metadata"]["deletionTimestamp"], Value::Null);
    project.remove("manifests/web.yaml");
    wait_until("the claim to go", || project.list("pvc").is_empty());
}

#[test]
fn volumes_lists_data_and_removes_only_what_is_released() {
    let mut project = Project::running("local");
    ["a", "b"].iter().for_each(|name| project.write(&format!("manifests/{name}.yaml"), with_claim(name)));
    wait_until("the data", || ids(&project, "a").len() + ids(&project, "b").len() == 2);

    // A claim that is deleted through the API starts empty, and one that is pruned is kept for.
    project.run(&["delete", "pvc", "a", "--wait=false"]);
    project.run(&["delete", "pods", "-l", "app=a"]);
    wait_until("a fresh volume", || ids(&project, "a").len() == 2);
    project.remove("manifests/b.yaml");
    wait_until("b's volume to be kept", || project.run(&["volumes"]).contains("Released (kept for its claim)"));
    project.write(".setpoint/volumes/shop_old_1/rows", vec![1; 3 << 20]);
    project.write(".setpoint/volumes/mine/notes", "not a claim's");

    project.stop(Signal::TERM);
    let listed = json_of(&project, "volumes");
    let find = |claim: &str, status: &str| {
        listed.as_array().unwrap().iter().find(|it| it["claim"] == claim && it["status"] == status).unwrap()
    };
    let (bound, deleted) = (find("default/a", "Bound"), find("default/a", "Released"));
    let (pruned, left) = (find("default/b", "Released"), find("shop/old", "Released"));
    assert_eq!([&deleted["kept"], &pruned["kept"]], [false, true]);
    assert_says(&project.run(&["volumes"]), &["shop/old", "3.0Mi"]);
    let [bound_name, deleted_name] = [bound, deleted].map(|volume| volume["name"].as_str().unwrap());
    assert_says(&project.outcome(&["volumes", "delete", deleted_name]).1, &["no daemon is running"]);

    project.start(&[]);
    let exists = |volume: &Value| project.path(volume["path"].as_str().unwrap()).exists();
    for (refused, why) in [(bound_name, "claim default/a"), ("mine", "did not make"), ("..", "none of that name")] {
        let (code, said) = project.outcome(&["volumes", "delete", deleted_name, refused]);
        assert!(code == 1 && said.contains(why) && exists(deleted), "{said}");
    }
    assert_eq!(project.outcome(&["volumes", "delete"]).0, 2);
    project.run(&["volumes", "delete", deleted_name]);
    assert_eq!([bound, deleted, pruned, left].map(exists), [true, false, true, true]);
    project.run(&["volumes", "delete", "--released"]);
    assert_eq!([bound, pruned, left].map(exists), [true, false, false]);
    assert_eq!((project.list("pv").len(), project.read(".setpoint/volumes/mine/notes").is_empty()), (1, false));
}

#[test]
fn a_deployment_that_replaces_an_app_of_its_name_shares_nothing_with_it() {
    let project = Project::running("simulated");
    project.write(
        "manifests/a.yaml",
        "apiVersion: setpoint.local/v1\nkind: App\nmetadata: {name: db}\nspec: {command: old}",
    );
    wait_for_health(&project);
    project.write("manifests/a.yaml", yaml(&sleepers("db", 1, 1)));
    wait_until("the file's own Deployment", || {
        let deployment = project.get("deployment", "db");
        let containers = deployment["spec"]["template"]["spec"]["containers"].as_array().cloned().unwrap_or_default();
        assert!(containers.len() < 2, "the file was merged into the App's Deployment");
        containers.iter().any(|container| container["name"] == "main")
    });
    wait_for_health(&project);
}
