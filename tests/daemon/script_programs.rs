//! Scripts that follow programs and call servers.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::mpsc;

use rustix::process::Signal;
use serde_json::json;

use crate::project::{Project, wait_until};
use crate::script_files::{observing, prepared, seen, sees};

/// Gives each connection this reply, and hands over the head of its request. It agrees to be a tunnel first, if asked.
fn server(reply: &'static [u8]) -> (String, mpsc::Receiver<String>) {
    let (listener, (heads, received)) = (TcpListener::bind("127.0.0.1:0").unwrap(), mpsc::channel());
    let origin = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let mut reader = BufReader::new(stream.try_clone().unwrap());
            let mut head = || {
                (&mut reader)
                    .lines()
                    .map_while(Result::ok)
                    .take_while(|it| !it.is_empty())
                    .collect::<Vec<_>>()
                    .join("\n")
            };
            let mut all = head();
            if all.starts_with("CONNECT") {
                stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
                all += &head();
            }
            _ = (stream.write_all(reply), heads.send(all));
        }
    });
    (origin, received)
}

const REPLY: &[u8] = b"HTTP/1.1 200 OK\r\nLink: <a>\r\nLink: <b>\r\nContent-Length: 2\r\n\r\n\xff\xfe";

#[test]
fn http_keeps_any_method_repeated_headers_and_bytes() {
    let (origin, heads) = server(REPLY);
    let body = format!(
        r#"let reply = http("PURGE", "{origin}/", #{{ headers: #{{ accept: ["a", "b"] }} }}); [reply.headers.link, reply.all_headers.link, reply.base64]"#
    );
    sees(&observing(&format!("http: [{origin:?}]"), &body), json!(["<a>, <b>", ["<a>", "<b>"], "//4="]));
    let head = heads.recv().unwrap();
    assert!(head.starts_with("PURGE / ") && head.contains("accept: a\naccept: b"), "{head}");
}

#[test]
fn http_goes_by_the_proxy_of_its_scheme_and_never_to_loopback() {
    let ((proxy, by_proxy), (near, directly)) = (server(REPLY), server(REPLY));
    let body = format!(r#"[http("GET", "http://far.invalid/x").status, http("GET", "{near}/y").status]"#);
    let mut project = prepared(&format!(r#"http: ["http://far.invalid", {near:?}]"#), &body);
    let mut command = project.command(&["run", "--runtime", "none"]);
    ["HTTP_PROXY", "NO_PROXY", "no_proxy", "ALL_PROXY", "all_proxy"]
        .iter()
        .for_each(|name| _ = command.env_remove(name));
    command.env("http_proxy", proxy).env("HTTPS_PROXY", "http://127.0.0.1:1");
    project.start_with(command);
    sees(&project, json!([200, 200]));
    assert!(by_proxy.try_iter().all(|head| head.starts_with("CONNECT far.invalid:80") && head.contains("GET /x")));
    assert!(directly.recv().unwrap().starts_with("GET /y"));
}

#[test]
fn a_followed_programs_lines_wake_the_pass_once_each_and_it_ends_with_its_follower() {
    let body = r#"let output = follow("tail", ["-n", "+1", "-f", "feed"]);
        if read_file("broken") != () { throw "not now"; }
        (thing.status?.seen ?? []) + output.lines"#;
    let mut project = prepared(r#"programs: ["tail"], folders: ["."]"#, body);
    project.write("feed", "one\n");
    project.start(&["--runtime", "none"]);
    sees(&project, json!(["one"]));
    let mut feed = std::fs::File::options().append(true).open(project.path("feed")).unwrap();
    project.write("broken", "");
    project.wait_for_log("not now");
    feed.write_all(b"two\r\nthree\n").unwrap();
    project.remove("broken");
    sees(&project, json!(["one", "two", "three"]));

    let tails = |project: &Project| project.processes().iter().filter(|(_, line)| line.starts_with("tail")).count();
    project.stop(Signal::KILL);
    project.start(&["--runtime", "none"]);
    wait_until("a new program to take the old one's place", || {
        seen(&project).as_array().unwrap().len() == 6 && tails(&project) == 1
    });
    project.remove("manifests/a.yaml");
    wait_until("the program to end", || tails(&project) == 0);
}

#[test]
fn a_followed_program_that_ends_is_told_of_and_started_again() {
    let body = r#"let output = follow("sh", ["-c", "echo oops >&2; exit 3"]);
        #{ code: output.code, lines: (thing.status?.seen?.lines ?? []) + output.lines }"#;
    let project = observing(r#"programs: ["sh"]"#, body);
    wait_until("a second run", || seen(&project)["lines"][1] == "oops" && seen(&project)["code"] == 3);
}

#[test]
fn fakes_see_all_of_a_call_and_feed_a_follower() {
    let body = r#"[run("psql", [], #{ stdin: "select 1", env: #{ A: "b" } }).stdout, (thing.status?.seen?[1] ?? []) + follow("psql", []).lines]"#;
    let project = prepared(r#"programs: ["psql"]"#, body);
    let test = r#"fn test_it() {
        let sign = "!";
        fake_run(|program, args, options| #{ stdout: options.stdin + options.env.A + sign });
        apply_file("manifests");
        for line in ["x", "y"] { fake_lines("psql", [line]); settle(); }
        restart();
        settle();
        assert_eq(lookup("Thing", "a").status.seen, ["select 1b!", ["x", "y"]]);
    }"#;
    project.write("controllers/thing.test.rhai", test);
    project.run(&["test"]);
    project.write("controllers/thing.test.rhai", test.replace("program, args, options", "options"));
    let (code, output) = project.outcome(&["test"]);
    assert!(
        code == 1 && output.contains("two or three parameters") && output.contains("thing.test.rhai:3"),
        "{output}"
    );
}

#[test]
fn an_alert_tells_once_of_a_crashing_app_and_of_a_script_that_throws() {
    let mut project = prepared(r#"folders: ["."]"#, r#"if read_file("broken") != () { throw "it broke"; }"#);
    let spec = r#"after: 1s, command: 'echo "$ALERT_TEXT" >> told'"#;
    project.write(
        "manifests/alert.yaml",
        format!("{{apiVersion: setpoint.local/v1, kind: Alert, metadata: {{name: a}}, spec: {{{spec}}}}}"),
    );
    let app = |command| {
        format!("{{apiVersion: setpoint.local/v1, kind: App, metadata: {{name: web}}, spec: {{command: {command}}}}}")
    };
    project.write("manifests/app.yaml", app("exit 7"));
    project.start(&[]);
    let is_told = |project: &Project, lines| wait_until("a notice", || project.read("told").lines().count() >= lines);
    is_told(&project, 1);
    project.write("manifests/app.yaml", app("sleep 1000"));
    is_told(&project, 2);
    project.write("broken", "");
    is_told(&project, 3);
    project.remove("broken");
    is_told(&project, 4);
    let told = project.read("told");
    let [crash, recovery, thrown, last] = told.lines().collect::<Vec<_>>()[..] else { panic!("{told}") };
    assert!(crash.starts_with("App default/web is unhealthy") && crash.contains("code 7"), "{told}");
    assert!(thrown.starts_with("Thing default/a is unhealthy") && thrown.contains("it broke"), "{told}");
    assert_eq!([recovery, last], ["App default/web has recovered", "Thing default/a has recovered"]);
}
