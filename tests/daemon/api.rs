//! The HTTP API's guards and the corners of its protocol that the parity suite leaves out.

use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use ureq::tls::{Certificate, RootCerts, TlsConfig};

use crate::project::{Project, Signal};

pub const MAPS: &str = "/api/v1/namespaces/default/configmaps";
const SECRETS: &str = "/api/v1/namespaces/default/secrets";
const ACCOUNTS: &str = "/api/v1/namespaces/default/serviceaccounts";
const JSON: (&str, &str) = ("content-type", "application/json");

#[derive(Clone)]
pub struct Api {
    agent: ureq::Agent,
    server: String,
    token: String,
}

impl Api {
    #[expect(deprecated, reason = "the daemon uses ring too")]
    pub fn of(project: &Project) -> Self {
        let config: Value = serde_yaml::from_str(&project.read(".setpoint/kubeconfig")).unwrap();
        let text = |pointer| config.pointer(pointer).and_then(Value::as_str).unwrap().to_owned();
        let authority = BASE64_STANDARD.decode(text("/clusters/0/cluster/certificate-authority-data")).unwrap();
        let tls = TlsConfig::builder()
            .root_certs(RootCerts::new_with_certs(&[Certificate::from_pem(&authority).unwrap()]))
            .unversioned_rustls_crypto_provider(rustls::crypto::ring::default_provider().into());
        let agent = ureq::Agent::config_builder().tls_config(tls.build()).proxy(None).http_status_as_error(false);
        Self {
            agent: agent.build().into(),
            server: text("/clusters/0/cluster/server"),
            token: text("/users/0/user/token"),
        }
    }

    fn with_token(&self, token: &str) -> Self {
        Self { token: token.into(), ..self.clone() }
    }

    fn open(&self, method: &str, path: &str, header: (&str, &str), body: &[u8]) -> http::Response<ureq::Body> {
        self.try_open(method, path, header, body).unwrap()
    }

    pub fn try_open(
        &self,
        method: &str,
        path: &str,
        header: (&str, &str),
        body: &[u8],
    ) -> Result<http::Response<ureq::Body>, ureq::Error> {
        let mut request =
            http::Request::builder().method(method).uri(format!("{}{path}", self.server)).header(header.0, header.1);
        if !self.token.is_empty() {
            request = request.header("authorization", format!("Bearer {}", self.token));
        }
        match method {
            "GET" => self.agent.run(request.body(()).unwrap()),
            _ => self.agent.run(request.body(body).unwrap()),
        }
    }

    fn send(&self, method: &str, path: &str, header: (&str, &str), body: &[u8]) -> (u16, Value) {
        let mut reply = self.open(method, path, header, body);
        (
            reply.status().as_u16(),
            serde_json::from_reader(BufReader::new(reply.body_mut().as_reader())).unwrap_or_default(),
        )
    }

    /// The reply's code and body, whatever they are.
    pub fn attempt(&self, method: &str, path: &str, object: Option<&Value>) -> (u16, Value) {
        self.send(method, path, JSON, object.map(Value::to_string).unwrap_or_default().as_bytes())
    }

    fn get(&self, path: &str) -> (u16, Value) {
        self.send("GET", path, JSON, b"")
    }

    #[track_caller]
    pub fn create(&self, path: &str, object: Value) -> Value {
        let (code, reply) = self.send("POST", path, JSON, object.to_string().as_bytes());
        assert_eq!(code, 201, "{reply}");
        reply
    }

    #[track_caller]
    pub fn patch(&self, path: &str, changes: Value) {
        let (code, reply) =
            self.send("PATCH", path, ("content-type", "application/merge-patch+json"), changes.to_string().as_bytes());
        assert_eq!(code, 200, "{reply}");
    }

    fn watch(&self, path: &str) -> impl Iterator<Item = Value> + use<> {
        let lines = BufReader::new(self.open("GET", path, JSON, b"").into_body().into_reader()).lines();
        lines.map(|line| serde_json::from_str(&line.unwrap()).unwrap())
    }
}

fn named(name: &str) -> Value {
    json!({ "metadata": { "name": name } })
}

fn version(object: &Value) -> &str {
    object["metadata"]["resourceVersion"].as_str().unwrap()
}

#[test]
fn without_the_token_only_health_checks_are_answered() {
    let project = Project::running("none");
    let api = Api::of(&project);
    assert_eq!(project.path(".setpoint/kubeconfig").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let paths =
        ["/", "/version", "/api", "/apis", "/openapi/v2", "/openapi/v3", "/metrics", "/setpoint/v1/stop", SECRETS];
    for token in ["", "wrong", &api.token[1..], &format!("{}x", api.token)] {
        let stranger = api.with_token(token);
        for path in paths.into_iter().chain(["/readyz/../api/v1/secrets", "/api/v1/namespaces/default/pods/a/exec"]) {
            for method in ["GET", "POST", "DELETE"] {
                assert_eq!(stranger.send(method, path, JSON, b"").0, 401, "{method} {path}");
            }
        }
        for path in ["/readyz", "/livez", "/healthz"] {
            assert_eq!(stranger.open("GET", path, JSON, b"").body_mut().read_to_string().unwrap(), "ok");
        }
    }
}

#[test]
fn malformed_huge_and_deep_bodies_are_refused_and_change_nothing() {
    let project = Project::running("none");
    let api = Api::of(&project);
    let kept = api.create(MAPS, named("kept"));
    let one = format!("{MAPS}/kept?fieldManager=test");
    let bomb =
        (1..30).fold("a0: &a0 x\n".to_owned(), |text, n| format!("{text}a{n}: &a{n} [*a{0}, *a{0}, *a{0}]\n", n - 1));
    let bodies = [
        (400, "{".to_owned()),
        (400, "3".to_owned()),
        (400, "\0".repeat(9)),
        (400, "[".repeat(1_000_000)),
        (400, r#"{"a":"#.repeat(200_000)),
        (400, "- ".repeat(500_000)),
        (400, bomb),
        (413, format!(r#"{{"data":{{"a":"{}"}}}}"#, "x".repeat(8 << 20))),
    ];
    let routes = [
        ("POST", MAPS, "application/json"),
        ("POST", MAPS, "application/yaml"),
        ("PUT", &one, "application/vnd.kubernetes.protobuf"),
        ("PATCH", &one, "application/json-patch+json"),
        ("PATCH", &one, "application/strategic-merge-patch+json"),
        ("PATCH", &one, "application/apply-patch+yaml"),
        ("DELETE", &one, "application/json"),
    ];
    for (expected, body) in &bodies {
        for (method, path, media_type) in routes {
            let (code, status) = api.send(method, path, ("content-type", media_type), body.as_bytes());
            assert_eq!((code, &status["kind"]), (*expected, &json!("Status")), "{media_type} {}: {status}", &body[..1]);
        }
    }
    assert_eq!(api.send("POST", MAPS, ("content-type", "text/html"), b"{}").0, 415);
    assert_eq!(api.send("DELETE", &one, JSON, br#"{"dryRun": "All"}"#).0, 400);
    assert_eq!(api.get(&one), (200, kept));
}

#[test]
fn a_service_accounts_token_has_only_the_rights_that_its_annotation_grants() {
    let project = Project::running("none");
    let (api, account) = (Api::of(&project), format!("{ACCOUNTS}/robot"));
    api.create(ACCOUNTS, named("robot"));
    let issued = api.create(&format!("{account}/token"), json!({ "spec": {} }));
    let robot = api.with_token(issued["status"]["token"].as_str().unwrap());
    let codes = || {
        let write = robot.send("POST", &format!("{MAPS}?dryRun=All"), JSON, named("a").to_string().as_bytes()).0;
        let exec = robot.get("/api/v1/namespaces/default/pods/missing/exec").0;
        [robot.get(MAPS).0, robot.get(SECRETS).0, robot.get("/api/v1/watch/secrets?timeoutSeconds=1").0, exec, write]
    };
    assert_eq!(codes(), [403; 5]);
    for (access, expected) in
        [("yes", [403; 5]), ("read", [200, 403, 403, 403, 403]), ("full", [200, 200, 200, 404, 201])]
    {
        api.patch(&account, json!({ "metadata": { "annotations": { "setpoint.local/api-access": access } } }));
        assert_eq!(codes(), expected, "{access}");
    }
    api.send("DELETE", &account, JSON, b"");
    api.create(
        ACCOUNTS,
        json!({ "metadata": { "name": "robot", "annotations": { "setpoint.local/api-access": "full" } } }),
    );
    assert_eq!(codes(), [401; 5], "a new account of the same name is another account");
}

#[test]
fn a_kubeconfig_outlasts_a_restart_but_a_watchs_version_expires() {
    let mut project = Project::running("none");
    let (api, kubeconfig) = (Api::of(&project), project.read(".setpoint/kubeconfig"));
    let first = api.create(SECRETS, named("a"));
    api.create(SECRETS, named("b"));
    project.stop(Signal::KILL);
    project.start(&["--runtime", "none"]);
    let credentials = |text: &str| text.lines().filter(|line| !line.contains("server:")).collect::<String>();
    assert_eq!(credentials(&project.read(".setpoint/kubeconfig")), credentials(&kubeconfig));

    let api = Api::of(&project);
    assert_eq!(api.get(&format!("{SECRETS}/b")).0, 200, "an acknowledged write survives a crash");
    let events: Vec<Value> = api.watch(&format!("{SECRETS}?watch=1&resourceVersion={}", version(&first))).collect();
    assert_eq!((events.len(), &events[0]["type"], &events[0]["object"]["code"]), (1, &json!("ERROR"), &json!(410)));
}

#[test]
fn a_watch_can_start_with_the_present_objects_and_ends_with_a_bookmark() {
    let project = Project::running("none");
    let api = Api::of(&project);
    api.create(SECRETS, named("a"));
    let options = "sendInitialEvents=true&resourceVersionMatch=NotOlderThan&allowWatchBookmarks=true&timeoutSeconds=1";
    let events: Vec<Value> = api.watch(&format!("{SECRETS}?watch=true&{options}")).collect();
    assert_eq!(events.iter().map(|event| &event["type"]).collect::<Vec<_>>(), ["ADDED", "BOOKMARK", "BOOKMARK"]);
    assert_eq!(events[1]["object"]["metadata"]["annotations"]["k8s.io/initial-events-end"], "true");

    api.create(SECRETS, named("b"));
    let mut resumed = api.watch(&format!("{SECRETS}?watch=true&resourceVersion={}", version(&events[2]["object"])));
    assert_eq!(resumed.next().unwrap()["object"]["metadata"]["name"], "b");
}

#[test]
fn lists_can_be_of_metadata_alone_or_of_an_exact_version() {
    let project = Project::running("none");
    let api = Api::of(&project);
    let first = api.create(SECRETS, json!({ "metadata": { "name": "a" }, "stringData": { "k": "v" } }));
    api.send("DELETE", &format!("{SECRETS}/a"), JSON, b"");
    let exact = format!("{SECRETS}?resourceVersionMatch=Exact&resourceVersion={}", version(&first));
    assert_eq!(api.get(&exact).1["items"], json!([first]));

    let accept = ("accept", "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1");
    let partial =
        json!({ "apiVersion": "meta.k8s.io/v1", "kind": "PartialObjectMetadata", "metadata": first["metadata"] });
    assert_eq!(api.send("GET", &exact, accept, b"").1["items"], json!([partial]));
    assert_eq!(api.send("GET", SECRETS, ("accept", "text/html"), b"").0, 406);
}

#[test]
fn a_core_event_has_a_time_in_the_newer_group_and_can_be_written_back_there() {
    let project = Project::running("none");
    let api = Api::of(&project);
    let event = json!({ "metadata": { "name": "a" }, "firstTimestamp": "2030-01-02T03:04:05Z", "involvedObject": {} });
    api.create("/api/v1/namespaces/default/events", event);
    let newer = "/apis/events.k8s.io/v1/namespaces/default/events/a";
    assert_eq!(api.get(newer).1["eventTime"], "2030-01-02T03:04:05.000000Z");
    api.patch(newer, json!({ "metadata": { "labels": { "seen": "yes" } } }));
    assert_eq!(api.get("/api/v1/namespaces/default/events/a").1["eventTime"], Value::Null);
}

#[test]
fn watchers_that_read_nothing_hold_up_no_writer_and_miss_nothing() {
    let project = Project::running("none");
    let api = Api::of(&project);
    let start = api.create(MAPS, named("busy"));
    let path = format!("{MAPS}?watch=true&fieldSelector=metadata.name=busy&resourceVersion={}", version(&start));
    // Enough of them to share encodings, and more bytes than their sockets hold.
    let watchers: Vec<_> = (0..10).map(|_| api.watch(&path)).collect();
    let size = |round: usize| if round.is_multiple_of(2) { 10 } else { 500_000 };
    for round in 0..40 {
        api.patch(
            &format!("{MAPS}/busy"),
            json!({ "data": { "round": round.to_string(), "load": "x".repeat(size(round)) } }),
        );
    }
    for watcher in watchers.into_iter().take(2) {
        let rounds: Vec<usize> =
            watcher.take(40).map(|it| it["object"]["data"]["round"].as_str().unwrap().parse().unwrap()).collect();
        assert_eq!(rounds, Vec::from_iter(0..40));
    }
}
