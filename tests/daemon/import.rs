//! `setpoint import`, on the files in tests/samples/import. Each `*.expected` is the Stack that its neighbour becomes.

use std::path::Path;

use crate::project::{Project, wait_until};

const SAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/samples/import");
const FILES: [&str; 3] = ["Procfile", "process-compose.yaml", "compose.yaml"];

fn sample(name: &str) -> String {
    std::fs::read_to_string(Path::new(SAMPLES).join(name)).unwrap()
}

fn with(name: &str, contents: impl AsRef<[u8]>) -> Project {
    let project = Project::new();
    project.write(name, contents);
    project.write(".env", sample("env"));
    project
}

fn imported(project: &Project) -> String {
    project.run(&["import", "--name", "shop"]);
    project.read("manifests/shop.yaml")
}

#[test]
fn each_sample_becomes_its_stack_and_passes_check() {
    for name in FILES {
        let project = with(name, sample(name));
        project.write("extra.env", "");
        let (code, told) = project.outcome(&["import", "--name", "shop"]);
        let stack = project.read("manifests/shop.yaml");
        assert!(code == 0 && stack == sample(&format!("{name}.expected")), "{told}\n{stack}");
        for comment in stack.lines().skip(1).filter_map(|line| line.trim().strip_prefix("# ")) {
            assert!(told.contains(comment), "the terminal lacks: {comment}");
        }
        assert!(!stack.contains("hunter2"), "a secret was copied from .env");
        let (code, output) = project.outcome(&["check"]);
        assert!(code == 0 && !output.contains("warning"), "{output}");
    }
}

#[test]
fn a_file_as_people_save_it_gives_the_same_stack() {
    let utf_16 = |text: &str| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<u8>>();
    for name in FILES {
        let text = sample(name);
        let windows = text.replace('\n', "\r\n");
        for saved in [format!("\u{feff}{windows}").into_bytes(), utf_16(&windows), text.trim_end().into()] {
            assert_eq!(imported(&with(name, saved)), sample(&format!("{name}.expected")));
        }
    }
}

#[test]
fn a_procfile_runs() {
    let mut project = with("Procfile", sample("Procfile"));
    imported(&project);
    project.start(&[]);
    project.run(&["status", "--wait", "--fail-fast"]);
    assert_eq!(project.read("story"), "released\nworking for shop: it's $5\n");
    assert!(project.get("app", "web")["status"]["url"].as_str().unwrap().ends_with(":5100"));
}

#[test]
fn process_composes_file_runs() {
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let mut project = with("process-compose.yaml", sample("process-compose.yaml").replace("18080", &port.to_string()));
    project.write("site/index.html", "");
    project.write("extra.env", "EXTRA=more");
    imported(&project);
    project.start(&[]);
    project.run(&["status", "--wait", "--fail-fast"]);
    wait_until("the last one", || project.read("story").contains("words"));
    assert_eq!(project.read("story"), "seeded 1.10 hello shop:hunter2 $(no) more\nbash\ntwo words\n");
    std::net::TcpStream::connect(("127.0.0.1", port)).unwrap();
}

#[test]
fn paths_start_at_the_project_wherever_the_file_is() {
    let compose =
        "services: {a: {image: a, env_file: a.env, volumes: [./conf:/conf, ../shared:/shared, ../../up:/up]}}";
    let project = with("deploy/stack.yml", compose);
    project.write("deploy/a.env", "");
    let done = project.command(&["import", "stack.yml"]).current_dir(project.path("deploy")).status().unwrap();
    let stack = project.read("manifests/stack.yaml");
    assert!(done.success() && stack.contains("[deploy/a.env]"), "{stack}");
    assert!(stack.contains("[./deploy/conf:/conf, ./shared:/shared, ../up:/up]"), "{stack}");
}

#[test]
fn nothing_is_overwritten_and_init_offers_the_import() {
    let project = with("Procfile", "web: serve $PORT");
    assert!(project.outcome(&["init"]).1.contains("`setpoint import` turns your Procfile"));
    project.write("manifests/stack.yaml", "mine");
    let (code, output) = project.outcome(&["import"]);
    assert!(code == 1 && output.contains("--name") && project.read("manifests/stack.yaml") == "mine", "{output}");
}

#[test]
fn text_stays_text() {
    let compose = r#"services: {a: {image: host, "x\nkind: Pod\e[2J": 1, environment: {A: "1\n#2: \e\u2028", B: "null", C: "a: b #c"}}}"#;
    let mut project = with("compose.yaml", compose);
    let (_, told) = project.outcome(&["import"]);
    assert!(!told.contains('\x1b') && !project.read("manifests/stack.yaml").contains('\x1b'), "{told}");
    project.start(&["--runtime", "simulated"]);
    project.run(&["status", "--wait"]);
    let spec = &project.get("app", "a")["spec"];
    assert_eq!(
        ["A", "B", "C"].map(|name| spec["env"][name].as_str().unwrap()),
        ["1\n#2: \x1b\u{2028}", "null", "a: b #c"]
    );
    assert_eq!(spec["image"], "library/host");
}

#[test]
fn a_bad_file_is_named_with_its_place_and_nothing_is_written() {
    let many = (0..201).map(|number| format!("p{number}: x\n")).collect::<String>();
    let cases = [
        ("compose.yaml", "services:\n\ta: {image: a}", "compose.yaml:2"),
        ("compose.yaml", "services:\n  a:\n    image: a\n    ports: [http]", "compose.yaml:4"),
        ("compose.yaml", "services:\n  a: {image: 'a:${TAG:?give one}'}", "TAG is required"),
        ("compose.yaml", "services:\n  a: {extends: b}\n  b: {extends: a}", "extends itself"),
        ("compose.yaml", "services:\n  a_b: {image: a}\n  a-b: {image: a}", "rename one"),
        ("compose.yaml", "kind: Pod", "no `services`"),
        ("compose.yaml", &"#".repeat((1 << 20) + 1), "limit of 1 MiB"),
        ("process-compose.yaml", "processes:\n  a: {replicas: 2}", "`a` has no command"),
        ("Procfile", "# nothing yet", "0 programs"),
        ("Procfile", &many, "1 to 200"),
        ("README", "", "nothing to import"),
    ];
    for (name, text, expected) in cases {
        let project = with(name, text);
        let (code, output) = project.outcome(&["import"]);
        assert!(code == 1 && output.contains(expected) && !project.path("manifests/stack.yaml").exists(), "{output}");
    }
}
