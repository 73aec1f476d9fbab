//! A failure is told early, with its cause, and can be found afterwards.

use serde_json::{Value, json};

use crate::project::{Project, Signal, wait_for, wait_until};
use crate::samples::{assert_says, job, settle, sleepers, yaml};

fn app(name: &str, spec: Value) -> String {
    yaml(&json!({ "apiVersion": "setpoint.local/v1", "kind": "App", "metadata": { "name": name }, "spec": spec }))
}

#[track_caller]
fn wait_to_hear(project: &Project, command: &[&str], parts: &[&str]) -> (i32, String) {
    let says_all = |(_, text): &(i32, String)| parts.iter().all(|part| text.contains(part));
    wait_for(&format!("{command:?} to say {parts:?}"), || Some(project.outcome(command)).filter(says_all))
}

#[test]
fn a_failing_cron_job_fails_status_and_is_named_but_holds_up_no_deploy() {
    let project = Project::running("local");
    let template = json!({ "spec": job("backup", "echo no room; test -e mended")["spec"] });
    let spec = json!({ "schedule": "@every 2s", "failedJobsHistoryLimit": 0, "jobTemplate": template });
    let cron = json!({ "apiVersion": "batch/v1", "kind": "CronJob", "metadata": { "name": "backup" }, "spec": spec });
    project.write("manifests/backup.yaml", yaml(&with_history(&cron)));
    assert_eq!(wait_to_hear(&project, &["status"], &["CronJob/backup", "exited with code 1"]).0, 1);
    let (code, said) = project.outcome(&["status", "--wait"]);
    assert!(code == 0 && said.contains("CronJob/backup") && !said.contains("healthy"), "{said}");

    project.write("manifests/backup.yaml", yaml(&cron));
    wait_to_hear(&project, &["status"], &["CronJob/backup", "did not succeed"]);
    wait_to_hear(&project, &["logs", "backup"], &["no room"]);
    project.write("mended", "");
    wait_to_hear(&project, &["status"], &["applied and healthy"]);
}

fn with_history(cron: &Value) -> Value {
    let mut cron = cron.clone();
    cron["spec"]["failedJobsHistoryLimit"] = 1.into();
    cron
}

#[test]
fn fail_fast_ends_on_a_crash_loop_with_its_output_and_not_on_the_one_that_a_deploy_cures() {
    let project = Project::running("local");
    project.write(
        "manifests/web.yaml",
        app("web", json!({ "command": "echo cannot reach the database; exit 3", "replicas": 2 })),
    );
    let (code, said) = project.outcome(&["status", "--wait", "--fail-fast", "--timeout", "90s"]);
    assert_says(&said, &["exited with code 3; its last lines:\n  | cannot reach the database", "needs attention"]);
    assert!(code == 1 && said.matches("its last lines").count() == 1 && !said.contains("gave up"), "{said}");

    project.write("manifests/web.yaml", app("web", json!({ "command": "exec sleep 1000", "replicas": 2 })));
    project.run(&["status", "--wait", "--fail-fast", "--timeout", "90s"]);
}

#[test]
fn a_crash_is_logged_and_its_output_outlives_its_pod_and_the_daemon() {
    let mut project = Project::running("local");
    let command = "test -e crashed && echo second && exec sleep 999; touch crashed; echo FATAL; exit 3";
    project.write("manifests/a.yaml", app("a", json!({ "command": command, "env": { "KEY": "hunter2" } })));
    settle(&project);
    project.wait_for_log("Exited: Container app exited with code 3");
    assert!(project.list("events").iter().any(|event| event["reason"] == "Exited" && event["type"] == "Warning"));
    assert_says(&project.run(&["logs", "a", "--since", "1h"]), &["FATAL", "second", "exited with code 3"]);

    let first = project.list("pods")[0]["metadata"]["name"].as_str().unwrap().to_owned();
    project.run(&["rollout", "restart", "app/a"]);
    project.wait_for_log("Container app exited with code 143 (SIGTERM)");
    wait_until("the first Pod to go", || project.get("pod", &first).is_null());
    project.stop(Signal::TERM);
    project.start(&[]);
    settle(&project);
    let all = project.run(&["logs", "app/a", "--since", "1h"]);
    assert_eq!((all.matches("FATAL").count(), all.matches("second").count()), (1, 3), "{all}");
    assert!(all.find("FATAL") < all.find("second") && !project.run(&["logs", "a"]).contains("FATAL"));
    assert_says(&project.run(&["logs", &first]), &["FATAL"]);
    for file in walkdir::WalkDir::new(project.path(".setpoint/logs")).into_iter().flatten() {
        assert!(!std::fs::read_to_string(file.path()).unwrap_or_default().contains("hunter2"), "{file:?}");
    }
}

#[test]
fn the_output_of_a_job_that_has_expired_is_still_there() {
    let project = Project::running("local");
    let mut report = job("report", "echo 12 rows");
    report["spec"]["ttlSecondsAfterFinished"] = 0.into();
    project.write("manifests/report.yaml", yaml(&report));
    project.wait_for_log("exited with code 0");
    wait_until("the Job to go", || project.list("jobs").is_empty() && project.list("pods").is_empty());
    for word in ["report", "job/report"] {
        wait_to_hear(&project, &["logs", word], &["12 rows"]);
    }
    assert_eq!(project.outcome(&["logs", "deployment/report"]).0, 1);
}

#[test]
fn a_probe_that_fails_while_a_program_starts_is_no_warning() {
    let project = Project::running("local");
    let mut web = sleepers("web", 1, 1000);
    let probe = json!({ "exec": { "command": ["test", "-e", "up"] }, "periodSeconds": 1, "failureThreshold": 1 });
    web["spec"]["template"]["spec"]["containers"][0]["readinessProbe"] = probe;
    project.write("manifests/web.yaml", yaml(&web));
    wait_to_hear(&project, &["why", "deployment/web"], &["Readiness probe failed"]);
    project.write("up", "");
    settle(&project);
    assert!(!project.log().contains("probe") && project.list("events").iter().all(|event| event["type"] == "Normal"));
    project.remove("up");
    project.wait_for_log("Unhealthy: Readiness probe failed");
}

#[test]
fn the_usual_mistakes_are_named() {
    let mistakes = [
        ("daemon", json!({ "command": "sleep 999 &" }), "run it in the foreground"),
        ("path", json!({ "command": "sleep 999", "env": { "PATH": "./bin:$PATH" } }), "write `$(PATH)`"),
        ("tilde", json!({ "command": "sleep 999", "workingDir": "~/" }), "write `$(HOME)`"),
        ("word", json!({ "command": ["sleep", "${SECONDS}"] }), "write `$(SECONDS)`"),
        ("line", json!({ "command": ["sleep 999"] }), "[sh, -c, LINE]"),
        ("crlf", json!({ "command": ["./crlf.sh"] }), "CRLF"),
        ("crlf-in-shell", json!({ "command": "./crlf.sh" }), "CRLF"),
        ("plain", json!({ "command": "./plain.sh" }), "chmod +x"),
    ];
    let project = Project::running("local");
    project.write("plain.sh", "#!/bin/sh\nsleep 999\n");
    project.write("crlf.sh", "#!/bin/sh\r\nsleep 999\r\n");
    std::fs::set_permissions(project.path("crlf.sh"), std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    project.write(
        "manifests/all.yaml",
        mistakes.iter().map(|(name, spec, _)| app(name, spec.clone())).collect::<String>(),
    );
    for (name, _, remedy) in mistakes {
        wait_to_hear(&project, &["why", &format!("app/{name}")], &[remedy]);
    }
}

#[test]
fn what_has_no_effect_gets_one_line_in_check_and_status() {
    let project = Project::running("simulated");
    let mut web = sleepers("web", 1, 1000);
    let container = &mut web["spec"]["template"]["spec"]["containers"][0];
    (container["stdinOnce"], container["env"]) = (true.into(), json!([{ "name": "URL", "value": "${DATABASE}" }]));
    let annotations = json!({ "setpoint.local/from-env-file": "../.env" });
    let settings =
        json!({ "apiVersion": "v1", "kind": "Secret", "metadata": { "name": "s", "annotations": annotations } });
    let role = |name| {
        yaml(&json!({ "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "Role", "metadata": { "name": name } }))
    };
    project.write(".env", "NAME=shop\nURL=hunter2@${NAME}.test\n");
    project.write("manifests/web.yaml", [yaml(&web), yaml(&settings), ["a", "b", "c"].map(role).concat()].concat());
    project.write("manifests/kustomization.yaml", "namespace: shop\n");
    project.write("Procfile", "web: serve\n");
    project.write("compose.yaml", "services: {}\n");
    let expected = [
        ("kustomization.yaml", "kubectl kustomize"),
        ("Procfile", "write an App"),
        ("compose.yaml", "write an App"),
        ("`stdinOnce`", "no effect"),
        ("`${DATABASE}`", "`$(DATABASE)`"),
        ("`${NAME}`", ".env:2"),
        ("Role is stored", "2 more like this"),
    ];
    for said in [project.run(&["check"]), project.run(&["status", "--wait"])] {
        for (subject, way) in expected {
            let lines: Vec<_> = said.lines().filter(|line| line.contains(subject)).collect();
            assert!(lines.len() == 1 && lines[0].contains(way) && !said.contains("hunter2"), "{subject}:\n{said}");
        }
    }
    project.write(".setpointignore", "Procfile\ncompose.yaml\nkustomization.yaml\n");
    assert!(!project.run(&["check"]).contains(".setpointignore"));
}

#[test]
fn a_chart_is_one_error_and_errors_of_one_cause_are_grouped() {
    let project = Project::new();
    project.write("manifests/chart/Chart.yaml", "apiVersion: v2\nname: web\n");
    project.write("manifests/chart/values.yaml", "replicas: 1\n");
    project.write("manifests/chart/templates/web.yaml", "{{- if .Values.on }}\nkind: [\n");
    project.write("manifests/docker-compose.yml", "services: {}\n");
    for number in 0..100 {
        let mut patch = sleepers(&format!("web-{number}"), 1, 1);
        patch["spec"].as_object_mut().unwrap().remove("selector");
        let custom =
            json!({ "apiVersion": "example.com/v1", "kind": "Release", "metadata": { "name": format!("r{number}") } });
        project.write(&format!("manifests/patch-{number}.yaml"), yaml(&patch));
        project.write(&format!("manifests/release-{number}.yaml"), yaml(&custom));
    }
    let (code, said) = project.outcome(&["check"]);
    assert_says(&said, &["Helm chart", "Compose file", "99 more like this"]);
    assert!(code == 1 && said.lines().count() < 40 && !said.contains("values.yaml"), "{said}");
    let all: Value = serde_json::from_slice(&project.try_run(&["check", "-o", "json"]).stdout).unwrap();
    assert!(all["errors"].as_array().unwrap().len() >= 202);
}

#[test]
fn a_workload_that_is_scaled_away_from_a_file_that_gives_no_replicas_is_mentioned() {
    let project = Project::running("simulated");
    project.write("manifests/apps.yaml", ["a", "b"].map(|name| app(name, json!({ "command": "serve" }))).concat());
    settle(&project);
    project.run(&["scale", "app/a", "--replicas", "0"]);
    project.run(&["scale", "deployment/b", "--replicas", "3"]);
    assert_says(
        &project.run(&["status", "--wait"]),
        &["App/a: spec.replicas is 0", "App/b: spec.replicas of its Deployment is 3"],
    );
}

#[test]
fn why_names_the_script_that_made_an_object_also_after_a_restart() {
    let mut project = Project::running("simulated");
    project.write("manifests/a.yaml", app("a", json!({ "command": "serve" })));
    settle(&project);
    project.stop(Signal::TERM);
    project.start(&["--runtime", "simulated"]);
    settle(&project);
    for (kind, script) in [("deployment", "app"), ("replicaset", "deployment"), ("pod", "replicaset")] {
        let name = project.list(kind)[0]["metadata"]["name"].as_str().unwrap().to_owned();
        let said = project.run(&["why", kind, &name]);
        let maker = said.lines().find(|line| line.contains("made by")).unwrap_or_default();
        assert!(maker.contains(&format!("{script}.rhai")) && !maker.contains(" or "), "{said}");
        assert!(!said.contains("metadata.") && said.contains("is not remembered"), "{said}");
    }
}
