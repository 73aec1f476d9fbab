// Repositories and Checkouts, by way of the Apps that make them. The test's git has its latest commit in a file.

import "lib/testing" as t;

fn push(digit) { write_file("latest", repeated(digit, 40).join("")); }

fn start(spec) {
    fake_run(|program, args| {
        if program == "rm" { for file in find_files(`${args[-1]}/.git/*`) { remove_file(file.path); } }
        if "fetch" in args && read_file("latest") == () { return #{ code: 128, stderr: "fatal: no such\nrepository\n" }; }
        #{ stdout: if "rev-parse" in args { read_file("latest") + "\n" } else { "" } }
    });
    apply(t::object("setpoint.local/v1", "App", "web", #{ spec: #{ command: "serve", source: #{ git: "code", build: "make" } }.merged(spec) }));
    advance(20);
}

fn served() { t::serving().where("metadata.labels.app", "web").pluck("spec.containers.env[name=SOURCE_COMMIT].value").map(|it| it.sub_string(0, 1)) }

fn deploy(digit) {
    push(digit);
    advance("2m");
}

fn fail_the_next_build(digit) {
    push(digit);
    t::change("Repository", "web", #{ spec: #{ fetchAt: digit } });
    settle();
    t::annotate("Pod", t::active().where("metadata.labels.app", ())[0].metadata.name, t::FAILS);
    advance(20);
}

fn undo_to(digit) {
    t::annotate("App", "web", #{ "setpoint.local/restored": `${now()}`, "setpoint.local/restored-state": repeated(digit, 40).join("") });
    advance(20);
}

fn test_each_commit_is_built_and_runs_in_a_checkout_of_its_own() {
    push("1");
    start(#{ workingDir: "api" });
    let first = list("Pod").pluck("spec.containers.workingDir");
    assert_eq([served(), first.len(), first.distinct()], [["1"], 2, [`${list("Checkout")[0].status.path}/api`]]);
    deploy("2");
    assert_eq([served(), count("Checkout")], [["2"], 2]);
    assert(t::serving()[0].spec.containers[0].workingDir != first[0]);
}

fn test_a_container_has_the_checkout_mounted() {
    push("1");
    start(#{ image: "python:3", source: #{ build: () } });
    let pod = t::serving()[0];
    assert_eq([pod.spec.containers[0].workingDir, count("Job")], ["/source", 0]);
    assert_eq(pod.get_path("spec.volumes[name=source].hostPath.path"), list("Checkout")[0].status.path);
}

fn test_a_failed_build_leaves_the_old_code_and_a_restart_tries_it_again() {
    push("1");
    start(#{});
    fail_the_next_build("2");
    assert_eq([served(), t::reason("App", "web", "Failed")], [["1"], "BuildFailed"]);
    t::annotate("App", "web", #{ "setpoint.local/restarted": `${now()}` });
    advance(30);
    assert_eq([served(), health(lookup("App", "web")).status], [["2"], "Healthy"]);
}

fn test_an_app_whose_build_has_failed_can_be_stopped() {
    push("1");
    start(#{});
    fail_the_next_build("2");
    t::annotate("App", "web", #{ "setpoint.local/stopped": `${now()}` });
    advance(10);
    assert_eq([served(), count("ReplicaSet")], [[], 1]);
}

fn test_an_undo_holds_until_the_next_commit() {
    push("1");
    start(#{});
    deploy("2");
    undo_to("1");
    restart();
    advance("5m");
    assert_eq([served(), count("Job")], [["1"], 2]);
    deploy("3");
    deploy("2");
    assert_eq(served(), ["2"]);
}

fn test_a_failed_fetch_is_told_and_changes_nothing() {
    start(#{});
    assert_eq(lookup("App", "web").get_path("status.conditions[type=Failed].message"), "git: fatal: no such repository");
    deploy("1");
    remove_file("latest");
    advance("2m");
    assert_eq([served(), t::reason("Repository", "web", "Failed")], [["1"], "FetchFailed"]);
}

fn test_a_webhook_fetches_at_once() {
    apply(t::object("v1", "Secret", "hook", #{ stringData: #{ token: "s" } }));
    push("1");
    start(#{ source: #{ poll: "1d", webhook: "hook" } });
    push("2");
    assert_eq(send_request("/git/web", #{ headers: #{ "X-Gitlab-Token": "s" } }), 202);
    advance(20);
    assert_eq([served(), count("WebhookRequest")], [["2"], 0]);
}

fn test_the_folders_go_with_the_app() {
    push("1");
    start(#{});
    let mark = `${list("Checkout")[0].status.path}/.git/setpoint-checked-out`;
    assert(file_info(mark) != ());
    delete(lookup("App", "web"));
    advance("1m");
    assert_eq([file_info(mark), count("Checkout"), count("Repository")], [(), 0, 0]);
}
