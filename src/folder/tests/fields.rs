use super::*;
use crate::folder::drift;
use crate::object::time;
use crate::store::Subresource;

fn job(command: &str) -> String {
    format!(
        "apiVersion: batch/v1\nkind: Job\nmetadata: {{name: once}}\nspec:\n  ttlSecondsAfterFinished: 0\n  \
         template:\n    spec: {{restartPolicy: Never, containers: [{{name: c, command: ['{command}']}}]}}\n"
    )
}

#[test]
fn hazard_a_field_removed_from_a_file_goes_and_others_fields_stay() {
    let mut fixture = Fixture::with(&[("a.yaml", &(config_map("a", "1") + "  extra: x\n"))]);
    fixture.patch(KindId::CONFIG_MAP, "a", map! { "data": { "theirs": "y" } });
    fixture.save("a.yaml", config_map("a", "1"));
    assert_eq!(fixture.get(KindId::CONFIG_MAP, "a").unwrap()["data"], value!({ "key": "1", "theirs": "y" }));
}

#[test]
fn hazard_the_autoscaler_wins_over_a_files_replicas() {
    let autoscaler = "apiVersion: autoscaling/v2\nkind: HorizontalPodAutoscaler\nmetadata: {name: web}\n\
        spec: {maxReplicas: 9, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}}\n";
    let mut fixture = Fixture::with(&[("web.yaml", &deployment(2, "web:1")), ("hpa.yaml", autoscaler)]);
    fixture.patch(KindId::DEPLOYMENT, "web", map! { "spec": { "replicas": 5 } });
    fixture.save("web.yaml", deployment(3, "web:2"));
    assert_eq!(fixture.web()["spec"]["replicas"].int(), 5);
    assert_eq!(fixture.web()["spec"]["template"]["spec"]["containers"][0]["image"], "web:2");
    fixture.remove("hpa.yaml");
    fixture.settle();
    assert_eq!(fixture.web()["spec"]["replicas"].int(), 3);
}

#[test]
fn hazard_a_change_through_the_api_holds_until_the_file_changes_that_field() {
    let mut fixture = Fixture::with(&[("web.yaml", &deployment(2, "web:1"))]);
    fixture.patch(KindId::DEPLOYMENT, "web", map! { "spec": { "replicas": 5, "paused": true } });
    fixture.restart();
    fixture.save("web.yaml", deployment(2, "web:2"));
    let differences: Vec<_> = drift(&fixture.store).into_iter().map(|drift| drift.difference).collect();
    assert_eq!(
        differences,
        ["spec.paused is true, which web.yaml does not say", "spec.replicas is 5, but web.yaml says 2"]
    );
    fixture.save("web.yaml", deployment(3, "web:2"));
    assert_eq!((fixture.web()["spec"]["replicas"].int(), drift(&fixture.store).len()), (3, 1));
}

#[test]
fn hazard_an_object_deleted_through_the_api_comes_back_even_while_its_file_is_broken() {
    let mut fixture = Fixture::with(&[("a.yaml", &config_map("a", "1"))]);
    for text in [config_map("a", "1"), config_map("a", "[")] {
        fixture.save("a.yaml", text);
        fixture.delete(KindId::CONFIG_MAP, "a");
        fixture.sync();
        assert_eq!(fixture.value("a").unwrap(), "1");
    }
}

#[test]
fn hazard_a_job_removed_by_its_ttl_does_not_run_again() {
    let mut fixture = Fixture::with(&[("job.yaml", &job("true"))]);
    let (key, now) = (ObjectKey::new(KindId::JOB, "default", "once"), time::format(fixture.store.now()));
    let condition = |name: &str| value!({ "type": name, "status": "True", "lastTransitionTime": &now });
    let conditions = value!([condition("SuccessCriteriaMet"), condition("Complete")]);
    let status = value!({ "startTime": &now, "completionTime": &now, "succeeded": 1, "conditions": conditions });
    fixture.store.update(&key, Subresource::Status, "job", |job| job.set("status", &status)).unwrap();
    fixture.delete(KindId::JOB, "once");
    fixture.settle();
    fixture.restart();
    fixture.remove("job.yaml");
    fixture.save("renamed.yaml", format!("# A comment is no change.\n{}", job("true")));
    assert_eq!(fixture.store.get(&key), None);
    fixture.save("renamed.yaml", job("false"));
    assert!(fixture.store.get(&key).is_some());
}

#[test]
fn hazard_an_immutable_field_replaces_a_job_or_pod_and_is_an_error_elsewhere() {
    let pod = |command| {
        format!(
            "apiVersion: v1\nkind: Pod\nmetadata: {{name: once}}\nspec: {{containers: [{{name: c, command: [{command}]}}]}}"
        )
    };
    for (kind, before, after) in [(KindId::JOB, job("a"), job("b")), (KindId::POD, pod("a"), pod("b"))] {
        let mut fixture = Fixture::with(&[("a.yaml", &before)]);
        let first = fixture.get(kind, "once").unwrap();
        assert_eq!(fixture.save("a.yaml", after).errors, []);
        assert_ne!(fixture.get(kind, "once").unwrap().uid(), first.uid());
    }
    let mut fixture = Fixture::with(&[("web.yaml", &deployment(1, "web:1"))]);
    let report = fixture.save("web.yaml", deployment(1, "web:1").replace("app: web", "app: shop"));
    assert_says(&only_error(&report), &["web.yaml:6:3", "spec.selector", "setpoint delete deployment web"]);
    fixture.delete(KindId::DEPLOYMENT, "web");
    assert_eq!(fixture.settle().errors, []);
    assert_eq!(fixture.web()["spec"]["selector"]["matchLabels"]["app"], "shop");
}

#[test]
fn settings_follow_their_files_which_are_no_manifests() {
    let manifest = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\n  annotations:\n    \
        setpoint.local/from-env-file: .env\n    setpoint.local/from-file: template.yaml\n";
    let template = config_map("template", "1");
    let mut fixture = Fixture::with(&[("z.yaml", manifest), (".env", "key=1\nold=x"), ("template.yaml", &template)]);
    let report = fixture.save(".env", "\u{feff}export key='2'\r\n");
    assert_eq!(report, Report { files: 1, objects: 1, ..Report::default() });
    assert_eq!(
        fixture.get(KindId::CONFIG_MAP, "a").unwrap()["data"],
        value!({ "key": "2", "template.yaml": template })
    );
    assert_says(&only_error(&fixture.save(".env", "hunter2!")), &["z.yaml:6:5", ".env, line 1"]);
    only_error(&fixture.save("z.yaml", "{"));
    assert_eq!((fixture.value("a").unwrap(), fixture.value("template")), ("2".into(), None));
}
