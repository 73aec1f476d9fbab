//! `setpoint bundle`, and what `run --cluster` says before it has a cluster. tests/outside/cluster applies bundles.

use serde_json::{Value, json};

use crate::project::Project;

/// The objects and the warnings.
fn bundle(project: &Project, flags: &[&str]) -> (Vec<Value>, String) {
    let output = project.try_run(&[&["bundle"], flags].concat());
    let warnings = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success(), "{warnings}");
    let text = String::from_utf8(output.stdout).unwrap();
    (text.split("\n---\n").map(|document| serde_yaml::from_str(document).unwrap()).collect(), warnings)
}

fn of_kind<'a>(objects: &'a [Value], kind: &str) -> Vec<&'a Value> {
    objects.iter().filter(|object| object["kind"] == kind).collect()
}

fn with_script(controls: &str, code: &str) -> Project {
    let project = Project::new();
    project
        .write("controllers/it.rhai", format!("const CONTROLS = #{{ {controls} }};\nfn reconcile(it) {{ {code} }}\n"));
    project
}

const CERTIFICATE: &str = r#"apiVersion: "certs.example.com/v1", kind: "Certificate""#;

#[test]
fn a_bundle_holds_the_files_in_use_and_only_the_rights_that_they_need() {
    let project = Project::new();
    let script = "import \"lib/tidy\" as tidy;\nconst CONTROLS = #{ apiVersion: \"v1\", kind: \"Service\" };\n\
                  fn reconcile(it) { tidy::all(\"Job\") }\n";
    project.write("controllers/it.rhai", script);
    project.write("controllers/it.test.rhai", "");
    project.write("controllers/lib/unused.rhai", "");
    project.write(
        "controllers/lib/tidy.rhai",
        "fn all(kind) { for it in list(kind) { delete(it) } }\nfn no() { list(\"Secret\") }",
    );
    let (objects, warnings) = bundle(&project, &[]);
    assert_eq!(warnings, "");
    let files = &of_kind(&objects, "ConfigMap")[0]["data"];
    assert_eq!(Vec::from_iter(files.as_object().unwrap().keys()), ["it.rhai", "lib__tidy.rhai"]);
    assert_eq!(files["it.rhai"], script);
    let rules = json!([
        { "apiGroups": [""], "resources": ["events"], "verbs": ["create", "patch"] },
        { "apiGroups": [""], "resources": ["services"], "verbs": ["get", "list", "watch"] },
        { "apiGroups": ["batch"], "resources": ["jobs"], "verbs": ["delete", "get", "list", "watch"] },
    ]);
    assert_eq!(of_kind(&objects, "ClusterRole")[0]["rules"], rules);

    let (objects, _) = bundle(&project, &["--watch", "shop"]);
    assert_eq!(of_kind(&objects, "ClusterRole").len(), 0);
    let role = of_kind(&objects, "Role")[0];
    assert_eq!((&role["metadata"]["namespace"], &role["rules"]), (&json!("shop"), &rules));
}

#[test]
fn a_kind_that_the_cluster_has_already_is_not_defined_again() {
    let project = with_script(CERTIFICATE, "");
    let (objects, warnings) = bundle(&project, &[]);
    assert_eq!(of_kind(&objects, "CustomResourceDefinition").len(), 1);
    assert!(warnings.contains("pass --existing Certificate"), "{warnings}");
    let (objects, warnings) = bundle(&project, &["--existing", "Certificate"]);
    assert_eq!((of_kind(&objects, "CustomResourceDefinition").len(), &*warnings), (0, ""));
}

#[test]
fn a_call_whose_kind_is_not_clear_gets_a_warning_and_no_right() {
    let code = r#"list(it.spec.kind); list("Issuer"); list("Gateway.net.example.com");"#;
    let (objects, warnings) = bundle(&with_script(CERTIFICATE, code), &[]);
    assert!(warnings.contains("it.rhai:2:20: there is no right to list here"), "{warnings}");
    assert!(warnings.contains("write it as `Issuer.GROUP`"), "{warnings}");
    let rules = of_kind(&objects, "ClusterRole")[0]["rules"].to_string();
    assert!(rules.contains("\"gateways\"") && !rules.contains("issuers") && !rules.contains('*'), "{rules}");
}

#[test]
fn each_manifest_that_can_not_move_is_named_with_its_line() {
    let project = with_script(r#"apiVersion: "v1", kind: "Pod""#, "");
    let pod = |name: &str, container: &str| {
        let text = format!(
            "apiVersion: v1\nkind: Pod\nmetadata: {{name: {name}}}\nspec:\n  containers:\n  - {{name: a, {container}}}\n"
        );
        project.write(&format!("manifests/{name}.yaml"), text);
    };
    pod("fine", "image: hostname:1, command: [a]");
    pod("host", "image: 'host:2', command: [a]");
    pod("bare", "command: [a]");
    pod("number", "image: a, env: [{name: PORT, value: 8080}]");
    project.write(
        "manifests/app.yaml",
        "apiVersion: setpoint.local/v1\nkind: App\nmetadata: {name: a}\nspec: {image: a}\n",
    );
    let (_, warnings) = bundle(&project, &[]);
    let expected = [
        "manifests/app.yaml:2:1: App/a can't move as it is: the cluster has no Apps; pass --enable app",
        "manifests/bare.yaml:6:15: Pod/bare can't move as it is: a `command` with no `image`",
        "manifests/host.yaml:6:15: Pod/host can't move as it is: `image: host`",
        "manifests/number.yaml:6:44: Pod/number can't move as it is: kubectl would send `spec.containers[0].env[0].value`",
    ];
    assert_eq!(warnings.lines().count(), expected.len(), "{warnings}");
    assert!(warnings.lines().zip(expected).all(|(line, part)| line.contains(part)), "{warnings}");
    assert!(!bundle(&project, &["--enable", "app"]).1.contains("App/a"));
}

#[test]
fn mistakes_are_refused_with_their_remedy() {
    let project = Project::new();
    let refusal = |arguments: &[&str], code: i32, part: &str| {
        let output = project
            .command(arguments)
            .env("KUBECONFIG", "absent")
            .env_remove("KUBERNETES_SERVICE_HOST")
            .output()
            .unwrap();
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(code) && message.contains(part) && output.stdout.is_empty(), "{output:?}");
    };
    refusal(&["bundle"], 1, "there is no script in controllers");
    refusal(&["bundle", "--name", "My Name"], 2, "lower-case");
    refusal(&["run", "--cluster", "--enable", "deploymnet"], 2, "did you mean deployment?");
    refusal(&["run", "--enable", "all"], 2, "--cluster");
    refusal(&["run", "--cluster"], 1, "Set KUBECONFIG");
    project.write("controllers/it.rhai", "fn reconcile( {");
    refusal(&["bundle"], 1, "controllers/it.rhai:1");
}
