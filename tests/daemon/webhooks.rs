//! Requests from outside, for scripts.

use std::io::{Read, Write};
use std::net::TcpStream;

use ring::hmac;
use rustix::process::Signal;

use crate::project::{Project, wait_for, wait_until};

/// The status, or `None` if there is no answer.
fn send(url: &str, method: &str, headers: &str, body: &str) -> Option<u16> {
    let (address, path) = url.strip_prefix("http://")?.split_once('/')?;
    let (mut stream, mut reply) = (TcpStream::connect(address).ok()?, String::new());
    let length =
        if headers.contains("Content-Length") { String::new() } else { format!("Content-Length: {}\r\n", body.len()) };
    write!(stream, "{method} /{path} HTTP/1.1\r\nHost: a\r\n{length}{headers}\r\n{body}").ok()?;
    _ = stream.read_to_string(&mut reply);
    reply.split(' ').nth(1)?.parse().ok()
}

fn push(url: &str, id: usize, key: &str) -> Option<u16> {
    let body = format!(r#"{{"ref":"r{id}"}}"#);
    let signature = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key.as_bytes()), body.as_bytes());
    let signature: String = signature.as_ref().iter().map(|byte| format!("{byte:02x}")).collect();
    send(url, "POST", &format!("X-Hub-Signature-256: sha256={signature}\r\nX-GitHub-Delivery: {id}\r\n"), &body)
}

fn url_of(project: &Project, kind: &str, name: &str) -> String {
    wait_for("the URL", || project.get(kind, name)["status"]["url"].as_str().map(String::from))
}

#[test]
fn hazard_a_signed_webhook_starts_its_job_exactly_once_across_crashes() {
    let mut project = Project::from_example("webhook");
    project.start(&[]);
    let url = url_of(&project, "hook", "deploy");
    assert!(url.starts_with("http://127.0.0.1:"));
    assert_eq!(push(&url, 99, "guess"), Some(401));
    for id in 0..4 {
        assert_eq!(push(&url, id, "change-me"), Some(202));
        project.stop(Signal::KILL);
        project.start(&[]);
        // Every other sender never got its answer.
        if id % 2 == 1 {
            assert_eq!(push(&url, id, "change-me"), Some(202));
        }
    }
    let is_done = |job: &serde_json::Value| job["status"]["succeeded"] == 1;
    wait_until("the Jobs", || project.list("webhookrequests").is_empty() && project.list("jobs").iter().all(is_done));
    let mut log: Vec<String> = project.read("deploys.log").lines().map(String::from).collect();
    log.sort();
    assert_eq!(log, ["deploying r0", "deploying r1", "deploying r2", "deploying r3"]);
    assert!(project.run(&["describe", "hook", "deploy"]).contains("the wrong signature"));
}

fn taking_tokens(take: &str) -> (Project, String) {
    let mut project = Project::new();
    let controls = r#"apiVersion: "example.com/v1", kind: "Door", requests: #{ path: "/door", secret: "door" }"#;
    let reconcile = format!("set_status(#{{ url: request_url() }}); {take}");
    project.write(
        "controllers/door.rhai",
        format!("const CONTROLS = #{{ {controls} }};\nfn reconcile(door) {{ {reconcile} }}"),
    );
    project.write("manifests/a.yaml", "{apiVersion: example.com/v1, kind: Door, metadata: {name: a}}");
    project.start(&["--runtime", "none", "--requests", "127.0.0.1:0"]);
    let url = url_of(&project, "door", "a");
    assert_eq!(send(&url, "POST", "Authorization: Bearer \r\n", ""), Some(503));
    project.write(
        "manifests/s.yaml",
        r#"{apiVersion: v1, kind: Secret, metadata: {name: door}, stringData: {token: "sesame\n"}}"#,
    );
    project.run(&["status", "--wait"]);
    (project, url)
}

const TOKEN: &str = "Authorization: Bearer sesame\r\n";

#[test]
fn a_request_needs_its_token_and_is_bounded_in_size_and_number() {
    let (project, url) = taking_tokens("");
    assert_eq!(send(&url, "POST", "", ""), Some(401));
    assert_eq!(send(&url, "POST", "Authorization: Bearer sesam\r\n", ""), Some(401));
    assert_eq!(send(&url, "GET", TOKEN, ""), Some(405));
    assert_eq!(send(&format!("{url}x"), "POST", TOKEN, ""), Some(404));
    assert_eq!(send(&url, "POST", &format!("{TOKEN}Content-Length: 1048577\r\n"), ""), Some(413));
    assert_eq!(project.list("webhookrequests").len(), 0);
    assert_eq!(send(&format!("{url}?a=b+c"), "POST", TOKEN, "hello"), Some(202));
    let kept = project.list("webhookrequests").remove(0);
    assert!(
        kept["spec"]["body"] == "hello" && kept["spec"]["query"]["a"] == "b c" && !kept.to_string().contains("sesame")
    );
    let statuses: Vec<_> = (0..100).map(|_| send(&url, "POST", TOKEN, "").unwrap()).collect();
    assert_eq!((statuses.iter().filter(|it| **it == 202).count(), statuses[99]), (99, 429));
    project.remove("manifests/a.yaml");
    wait_until("its requests to go with the object", || project.list("webhookrequests").is_empty());
}

#[test]
fn a_flood_of_good_requests_is_slowed_though_the_script_keeps_up() {
    let (_project, url) = taking_tokens("for request in requests() { delete(request); }");
    let is_slowed = || {
        let (address, path) = url["http://".len()..].split_once('/').unwrap();
        let (mut stream, mut reply) = (TcpStream::connect(address).unwrap(), String::new());
        write!(stream, "POST /{path} HTTP/1.1\r\nHost: a\r\n{TOKEN}\r\n").unwrap();
        stream.read_to_string(&mut reply).unwrap();
        reply.contains("one request is taken every")
    };
    wait_until("the limit", || (0..50).any(|_| is_slowed()));
}

#[test]
fn requests_without_a_secret_or_to_a_taken_path_fail_the_check() {
    let project = Project::new();
    let script = |kind, requests| {
        format!(
            "const CONTROLS = #{{ apiVersion: \"v1\", kind: {kind:?}, requests: #{{ {requests} }} }};\nfn reconcile(it) {{}}"
        )
    };
    project.write("controllers/a.rhai", script("Secret", r#"path: "/a""#));
    project.write("controllers/b.rhai", script("Service", r#"path: "/b", secret_from: "spec.typ""#));
    project.write("controllers/c.rhai", script("ConfigMap", r#"path: "/b", secret: "s""#));
    let (code, output) = project.outcome(&["check"]);
    let parts = ["needs either `secret`", "did you mean `type`", "the requests to /b go to b"];
    assert!(code == 1 && parts.iter().all(|part| output.contains(part)), "{output}");
}
