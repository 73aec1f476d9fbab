//! Scripts that change under their objects: what runs must follow from the two folders, and not from the edits.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::project::{Project, Signal, wait_until};

fn site(version: &str, controls: &str, code: &str) -> String {
    format!(
        "const CONTROLS = #{{\n apiVersion: \"example.com/{version}\",\n kind: \"Site\",\n {controls}\n}};\n{code}\n"
    )
}

fn manifest(version: &str, name: &str, rest: &str) -> String {
    format!("apiVersion: example.com/{version}\nkind: Site\nmetadata: {{name: {name}}}\n{rest}\n")
}

/// A controller that keeps a ConfigMap with the value of its one field.
fn keeping(version: &str, field: &str, more: &str, functions: &str) -> String {
    let child = format!(
        r#"#{{ kind: "ConfigMap", metadata: #{{ name: s.metadata.name }}, data: #{{ acl: `~${{s.spec.{field}}}*` }} }}"#
    );
    let controls = format!(r#"schema: #{{ {field}: #{{ type: "string", required: true }} }}, {more}"#);
    site(version, &controls, &format!("fn reconcile(s) {{ ensure({child}); prune(); }}\n{functions}"))
}

fn running(script: &str, manifest: &str) -> Project {
    let mut project = Project::new();
    project.write("controllers/site.rhai", script);
    project.write("manifests/s.yaml", manifest);
    project.write("manifests/keep.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: keep}}");
    project.start(&["--runtime", "none"]);
    project.run(&["status", "--wait"]);
    project
}

#[track_caller]
fn wait_for_failure(project: &Project, command: &str, parts: &[&str]) {
    let mut last = (0, String::new());
    let is_told = |(code, text): &(i32, String)| *code == 1 && parts.iter().all(|part| text.contains(part));
    wait_until(&format!("{command} to say {parts:?}"), || {
        last = project.outcome(&[command]);
        is_told(&last)
    });
}

#[test]
fn an_object_that_no_longer_fits_gets_no_pass_keeps_its_children_and_is_named() {
    let mut project = running(&keeping("v1", "prefix", "", ""), &manifest("v1", "s", "spec: {prefix: cart}"));
    let misfit = ["Site/s", "no longer fits its schema", "spec.keyPrefix: Required value"];
    project.write("controllers/site.rhai", keeping("v1", "keyPrefix", r#"wake: "existence""#, ""));
    for _ in 0..2 {
        for command in ["status", "plan"] {
            wait_for_failure(
                &project,
                command,
                &[&misfit[..], &["manifests/s.yaml:4", "unknown field `spec.prefix`"]].concat(),
            );
        }
        assert_eq!(project.get("configmap", "s")["data"]["acl"], "~cart*");
        project.stop(Signal::KILL);
        project.start(&["--runtime", "none"]);
    }
    project.write("manifests/s.yaml", manifest("v1", "s", "spec: {keyPrefix: shop}"));
    project.run(&["status", "--wait"]);
    assert_eq!(project.get("configmap", "s")["data"]["acl"], "~shop*");
    assert_eq!(project.get("site", "s")["status"]["conditions"], Value::Null);
}

#[test]
fn a_field_that_becomes_required_is_an_error_in_the_file_as_for_check_and_the_object_can_still_be_deleted() {
    let script = |version, schema| site(version, schema, "fn reconcile(s) {}\nfn finalize(s) { true }");
    let project = running(&script("v1", r#"schema: #{ a: "string" }"#), &manifest("v1", "s", "spec: {a: x}"));
    project.write(
        "controllers/site.rhai",
        script("v1", r#"schema: #{ a: "string", b: #{ type: "string", required: true } }"#),
    );
    for command in ["status", "check"] {
        wait_for_failure(&project, command, &["manifests/s.yaml:4", "spec.b"]);
    }
    project.write("controllers/site.rhai", script("v2", r#"schema: #{ b: "string" }"#));
    wait_for_failure(&project, "status", &["no longer fits", "spec.a: Unknown field"]);
    project.remove("manifests/s.yaml");
    wait_until("the Site to go", || project.list("sites").is_empty());
}

#[test]
fn a_definition_in_a_manifest_is_followed_as_one_in_a_script_is() {
    let definition = |fields: &str| {
        let schema = format!("{{type: object, properties: {{spec: {{type: object, properties: {fields}}}}}}}");
        let version = format!("{{name: v1, served: true, storage: true, schema: {{openAPIV3Schema: {schema}}}}}");
        let spec = format!(
            "{{group: example.com, scope: Namespaced, names: {{kind: Site, plural: sites}}, versions: [{version}]}}"
        );
        format!(
            "{{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {{name: sites.example.com}}, spec: {spec}}}"
        )
    };
    let project = running(&site("v1", "", "fn reconcile(s) {}"), &manifest("v1", "s", "spec: {a: x}"));
    for size in [4, 7] {
        project.write(
            "manifests/d.yaml",
            definition(&format!("{{a: {{type: string}}, size: {{type: integer, default: {size}}}}}")),
        );
        project.run(&["status", "--wait"]);
        assert_eq!(project.get("site", "s")["spec"], json!({ "a": "x", "size": size }));
    }
    project.write("manifests/d.yaml", definition("{b: {type: string}}"));
    wait_for_failure(&project, "status", &["no longer fits", "unknown field `spec.a`"]);
}

#[test]
fn a_migration_brings_stored_objects_to_a_new_version_and_its_fields_stay_the_files() {
    let project = running(&keeping("v1", "prefix", "", ""), &manifest("v1", "s", "spec: {prefix: cart}"));
    let child = project.get("configmap", "s")["metadata"]["uid"].clone();
    let broken = "fn migrate(old) { old }";
    project.write("controllers/site.rhai", keeping("v2", "keyPrefix", "migrate: true", broken));
    wait_for_failure(
        &project,
        "status",
        &["site.rhai:7", "what `migrate` returns does not fit", "did you mean `Site` in `example.com/v2`"],
    );

    let migrate = "fn migrate(old) { old.spec = #{ keyPrefix: `${old.spec.prefix}-${old.apiVersion[-1]}` }; old }";
    project.write("controllers/site.rhai", keeping("v2", "keyPrefix", "migrate: true", migrate));
    wait_until("the migration", || project.get("configmap", "s")["data"]["acl"] == "~cart-1*");
    let managers = project.get("site", "s")["metadata"]["managedFields"].clone();
    assert!(
        managers.as_array().is_none_or(|all| all.iter().all(|entry| entry["manager"] == "setpoint-folder")),
        "{managers}"
    );

    project.write("manifests/s.yaml", manifest("v2", "s", "spec: {keyPrefix: shop}"));
    project.run(&["status", "--wait"]);
    let kept = project.get("configmap", "s");
    assert_eq!((&kept["data"]["acl"], &kept["metadata"]["uid"]), (&json!("~shop*"), &child));
}

#[test]
fn an_old_version_is_served_for_as_long_as_the_script_says() {
    let project = running(&keeping("v1", "prefix", "", ""), &manifest("v1", "s", "spec: {prefix: cart}"));
    project.write("controllers/site.rhai", keeping("v2", "prefix", r#"old_versions: ["v1"]"#, ""));
    project.write("manifests/t.yaml", manifest("v2", "t", "spec: {prefix: b}"));
    project.run(&["status", "--wait"]);
    project.run(&["check"]);
    project.write("controllers/site.rhai", keeping("v2", "prefix", "", ""));
    wait_for_failure(&project, "status", &["no script or CustomResourceDefinition defines `Site` in `example.com/v1`"]);
    assert_eq!(project.list("sites").len(), 2);
}

#[test]
fn a_changed_default_reaches_the_objects_that_did_not_choose_their_value() {
    let script = |size: u8| {
        let field = format!(r#"#{{ type: "integer", "default": {size} }}"#);
        let schema = format!(
            r#"schema: #{{ size: {field}, disks: #{{ type: "array", items: #{{ properties: #{{ size: {field} }} }} }} }}"#
        );
        let child = r#"#{ kind: "Site", metadata: #{ name: "child" }, spec: #{ disks: [#{}] } }"#;
        site("v1", &schema, &format!("fn reconcile(s) {{ if s.metadata.name == \"s\" {{ ensure({child}); }} }}"))
    };
    let files = [manifest("v1", "s", "spec: {disks: [{}, {size: 4}]}"), manifest("v1", "t", "spec: {size: 4}")];
    let project = running(&script(4), &files.join("---\n"));
    project.write("controllers/site.rhai", script(7));
    project.run(&["status", "--wait"]);
    let expected = [
        ("s", json!({ "size": 7, "disks": [{ "size": 7 }, { "size": 4 }] })),
        ("t", json!({ "size": 4 })),
        ("child", json!({ "size": 7, "disks": [{ "size": 7 }] })),
    ];
    for (name, spec) in expected {
        assert_eq!(project.get("site", name)["spec"], spec, "{name}");
    }
}

#[test]
fn a_renamed_script_takes_over_its_finalizer_and_its_children_and_a_stranger_does_not() {
    let finalize = "fn finalize(s) { print(`finalized ${s.metadata.name}`); true }";
    let project = running(&keeping("v1", "prefix", "", finalize), &manifest("v1", "s", "spec: {prefix: cart}"));
    let finalizers = || project.get("site", "s")["metadata"]["finalizers"].clone();
    std::fs::rename(project.path("controllers/site.rhai"), project.path("controllers/sites.rhai")).unwrap();
    project.run(&["status", "--wait"]);
    assert_eq!(finalizers(), json!(["setpoint.local/sites"]));

    let stranger = |more: &str| {
        format!(
            "const CONTROLS = #{{ apiVersion: \"example.com/v1\", kind: \"Site\", {more} }};\nfn reconcile(it) {{ prune(); }}\n{finalize}"
        )
    };
    project.remove("controllers/sites.rhai");
    project.write("controllers/other.rhai", stranger(""));
    project.run(&["status", "--wait"]);
    assert_eq!(finalizers(), json!(["setpoint.local/sites", "setpoint.local/other"]));
    assert_eq!(project.get("configmap", "s")["data"]["acl"], "~cart*");

    project.write("controllers/other.rhai", stranger(r#"renamed_from: ["sites"]"#));
    project.run(&["status", "--wait"]);
    assert_eq!((finalizers(), project.get("configmap", "s")), (json!(["setpoint.local/other"]), Value::Null));
    project.remove("manifests/s.yaml");
    wait_until("the Site to go", || project.list("sites").is_empty());
    project.wait_for_log("other on Site/s: finalized s");
}

#[test]
fn an_object_that_loses_its_labels_is_finalized_and_loses_its_children() {
    let script =
        |label: &str, finalize: &str| keeping("v1", "prefix", &format!("labels: #{{ {label}: \"yes\" }}"), finalize);
    let labelled = manifest("v1", "s, labels: {mirror: 'yes'}", "spec: {prefix: a}");
    let mut project = running(&script("mirror", "fn finalize(s) { print(\"finalized\"); true }"), &labelled);
    project.write("manifests/s.yaml", manifest("v1", "s", "spec: {prefix: a}"));
    project.run(&["status", "--wait"]);
    project.wait_for_log("finalized");
    assert_eq!(
        [&project.get("configmap", "s"), &project.get("site", "s")["metadata"]["finalizers"]],
        [&Value::Null; 2]
    );

    // With no finalizer to go by, and while the daemon is down.
    project.write("controllers/site.rhai", script("mirror", ""));
    project.write("manifests/s.yaml", labelled);
    wait_until("the child", || !project.get("configmap", "s").is_null());
    project.stop(Signal::TERM);
    project.write("controllers/site.rhai", script("other", ""));
    project.start(&["--runtime", "none"]);
    project.run(&["status", "--wait"]);
    assert_eq!(project.get("configmap", "s"), Value::Null);
}

/// The choices that make up a script, and its name.
struct Design {
    name: &'static str,
    choices: [usize; 8],
}

impl Design {
    fn pick<'a>(&self, choice: usize, among: &[&'a str]) -> &'a str {
        among[self.choices[choice] % among.len()]
    }

    fn script(&self) -> String {
        let field = self.pick(1, &["prefix", "keyPrefix"]);
        let size = self.pick(2, &["", ", \"default\": 4", ", \"default\": 7"]);
        let controls = [
            &format!(
                r#"schema: #{{ {field}: #{{ type: "string", required: true }}, size: #{{ type: "integer"{size} }} }},"#
            ),
            self.pick(3, &["", r#"labels: #{ on: "a" },"#, r#"labels: #{ on: "b" },"#]),
            self.pick(4, &["", "migrate: true,"]),
        ];
        let code = [
            "fn reconcile(s) {\n let metadata = #{ name: s.metadata.name };",
            &format!(" let data = #{{ text: s.spec.{field}, size: `${{s.spec.size ?? 0}}` }};"),
            self.pick(5, &["", " data.extra = \"1\";"]),
            " ensure(#{ kind: \"ConfigMap\", metadata: metadata, data: data });",
            self.pick(6, &["", " ensure(#{ kind: \"Secret\", metadata: metadata, stringData: data });"]),
            " prune();\n}\nfn migrate(old) {",
            &format!(
                " old.spec = #{{ {field}: old.spec.prefix ?? old.spec.keyPrefix, size: old.spec.size }};\n old\n}}"
            ),
            self.pick(7, &["", "fn finalize(s) { true }"]),
        ];
        site(self.pick(0, &["v1", "v2"]), &controls.join("\n"), &code.join("\n"))
    }

    fn manifest(&self, name: &str, random: &mut Rng) -> String {
        let [label, size] = [["a", "b", "c"], ["", "size: 4", "size: 9"]].map(|among| among[random.usize(..3)]);
        let spec = format!("spec: {{{}: p{}, {size}}}", self.pick(1, &["prefix", "keyPrefix"]), random.u8(..2));
        manifest(self.pick(0, &["v1", "v2"]), &format!("{name}, labels: {{'on': {label}}}"), &spec)
    }
}

fn what_runs(project: &Project) -> Vec<Value> {
    let facts =
        |it: Value| json!([it["kind"], it["metadata"]["name"], it["metadata"]["finalizers"], it["spec"], it["data"]]);
    let all = ["sites", "configmaps", "secrets"].into_iter().flat_map(|kind| project.list(kind));
    all.filter(|it| it["metadata"]["name"] != "kube-root-ca.crt").map(facts).collect()
}

#[test]
fn random_edits_of_scripts_and_manifests_end_where_a_fresh_start_ends() {
    for seed in 0..std::env::var("SEEDS").map_or(2, |count| count.parse().unwrap()) {
        let (mut random, mut design) = (Rng::with_seed(seed), Design { name: "one", choices: [0; 8] });
        let (mut project, mut files) = (Project::running("none"), std::collections::BTreeSet::new());
        let path = |design: &Design| format!("controllers/{}.rhai", design.name);
        project.write(&path(&design), design.script());
        for _ in 0..30 {
            let name = ["a", "b", "c"][random.usize(..3)];
            match random.u8(..12) {
                0..5 => {
                    design.choices[random.usize(..8)] += 1 + random.usize(..2);
                    project.write(&path(&design), design.script());
                }
                5 => {
                    let before = project.path(path(&design));
                    design.name = ["one", "two", "three"][random.usize(..3)];
                    std::fs::rename(before, project.path(path(&design))).unwrap();
                }
                6 => {
                    project.stop(Signal::KILL);
                    project.start(&["--runtime", "none"]);
                }
                7 if files.remove(name) => project.remove(&format!("manifests/{name}.yaml")),
                _ => {
                    files.insert(name);
                    project.write(&format!("manifests/{name}.yaml"), design.manifest(name, &mut random));
                }
            }
            if random.u8(..4) > 0 {
                project.outcome(&["status"]);
            }
        }
        // A file that doesn't fit keeps what it had, which a fresh start can't know; so the user mends those.
        let mut fresh = Project::new();
        fresh.write(&path(&design), design.script());
        for file in files.iter().map(|name| (format!("manifests/{name}.yaml"), name)) {
            let fits = |text: &str| {
                [(0, ["/v1", "/v2"]), (1, ["{prefix", "{keyPrefix"])]
                    .iter()
                    .all(|(at, it)| text.contains(design.pick(*at, it)))
            };
            if !fits(&project.read(&file.0)) {
                project.write(&file.0, design.manifest(file.1, &mut random));
            }
            fresh.write(&file.0, project.read(&file.0));
        }
        fresh.start(&["--runtime", "none"]);
        fresh.run(&["status", "--wait"]);
        wait_until("the deletions", || {
            project.outcome(&["confirm"]).0 == 0 && project.list("sites").len() == files.len()
        });
        project.run(&["status", "--wait"]);
        assert_eq!(what_runs(&project), what_runs(&fresh), "seed {seed}:\n{}", design.script());
    }
}
