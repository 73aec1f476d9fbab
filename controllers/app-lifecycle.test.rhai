// An App among others and over time: its order, its files, its data, and stopping it.

import "lib/testing" as t;

fn app(name, spec) { t::object("setpoint.local/v1", "App", name, #{ spec: #{ command: name } + spec }) }

fn start(name, spec) {
    apply(app(name, spec));
    advance(10);
}

fn phase(name) { lookup("App", name).status.phase }

fn message(name) { lookup("App", name).get_path("status.conditions[type=Ready].message") }

fn pods(name) { list("Pod", #{ labels: #{ app: name } }) }

fn uids(name) { pods(name).pluck("metadata.uid") }

fn command(name, what) {
    t::annotate("App", name, #{}.plus(`setpoint.local/${what}`, `${now()}`));
    advance(10);
}

fn test_an_app_waits_and_says_for_what() {
    start("db", #{ stopped: true });
    start("migrate", #{ once: true, after: ["db"] });
    start("api", #{ after: ["migrate"] });
    assert_eq([message("migrate"), message("api"), count("Pod")], ["It waits for db, which is stopped", "It waits for migrate", 0]);
    command("db", "started");
    assert_eq(["db", "migrate", "api"].map(|name| phase(name)), ["Running", "Done", "Running"]);
    assert_eq(pods("api")[0].metadata.annotations["setpoint.local/after"], "db");
}

fn test_an_app_that_runs_is_left_alone_when_an_earlier_one_stops() {
    start("db", #{});
    start("api", #{ after: ["db"] });
    let before = uids("api");
    command("db", "stopped");
    assert_eq([phase("db"), uids("db"), uids("api")], ["Stopped", [], before]);
    assert_eq(health(lookup("App", "db")).status, "Healthy");
}

fn test_a_circle_and_an_unknown_name_are_faults() {
    start("database", #{});
    start("api", #{ after: ["databse"] });
    assert_eq([phase("api"), message("api")], ["Failed", "There is no App databse; did you mean database?"]);
    start("api", #{ after: ["web"] });
    start("web", #{ after: ["api"] });
    assert_eq([message("api"), uids("api"), uids("web")], ["These Apps wait for each other: api, web, api", [], []]);
    start("api", #{});
    assert_eq([phase("api"), phase("web")], ["Running", "Running"]);
}

fn test_a_watched_file_rolls_it_and_an_ignored_one_does_not() {
    write_file("src/a.py", "1");
    start("api", #{ watch: ["src", "!**/*.log"] });
    let before = uids("api");
    write_file("src/out.log", "1");
    advance(10);
    assert_eq(uids("api"), before);
    write_file("src/deep/b.py", "1");
    advance(10);
    assert_eq([uids("api").len(), uids("api").shared_with(before)], [1, []]);
}

fn test_a_glob_that_matches_nothing_is_named() {
    start("api", #{ watch: ["scr/*.py"] });
    assert_eq([phase("api"), events(lookup("App", "api")).pluck("reason").distinct()], ["Running", ["NothingToWatch"]]);
}

fn test_a_one_off_runs_again_only_for_a_change_or_a_restart() {
    write_file("migrations/1.sql", "1");
    start("migrate", #{ once: true, watch: ["migrations/*"] });
    let runs = uids("migrate");
    restart();
    advance(10);
    assert_eq(uids("migrate"), runs);
    write_file("migrations/2.sql", "2");
    advance(10);
    runs += uids("migrate");
    command("migrate", "restarted");
    assert_eq([(runs + uids("migrate")).distinct().len(), phase("migrate")], [3, "Done"]);
}

fn test_a_one_off_that_fails_holds_back_what_comes_after() {
    apply(app("migrate", #{ once: true, stopped: true }));
    settle();
    t::annotate("Node", "simulated", #{ "setpoint.local/simulate": "manual" });
    start("api", #{ after: ["migrate"] });
    command("migrate", "started");
    patch(pods("migrate")[0], #{ status: #{ phase: "Failed" } }, #{ subresource: "status" });
    advance(10);
    assert_eq([phase("migrate"), message("api"), uids("migrate").len()], ["Failed", "It waits for migrate, which has failed", 1]);
}

fn test_a_schedule_makes_a_cron_job_in_place_of_the_deployment() {
    start("report", #{});
    start("report", #{ schedule: "0 3 * * *", timeZone: "Europe/Paris" });
    assert_eq([count("Deployment"), lookup("CronJob", "report").spec.timeZone, phase("report")], [0, "Europe/Paris", "Scheduled"]);
    command("report", "stopped");
    assert(lookup("CronJob", "report").spec.suspend);
}

fn test_env_files_become_a_secret_and_a_change_rolls_it() {
    write_file(".env", "USER_NAME=shop\nURL=db://${USER_NAME}\n");
    start("api", #{ envFile: [".env", #{ path: ".env.local", required: false }] });
    let url = || lookup("Secret", "api-env-file").data.URL.from_base64();
    let before = uids("api");
    assert_eq(url.call(), "db://shop");
    write_file(".env.local", "URL=${URL}/local");
    advance(10);
    assert_eq([url.call(), uids("api").shared_with(before)], ["db://shop/local", []]);
}

fn test_a_broken_env_file_leaves_it_running_and_it_can_still_be_stopped() {
    write_file(".env", "A=1");
    start("api", #{ envFile: ".env" });
    let before = uids("api");
    remove_file(".env");
    advance(10);
    assert_eq([phase("api"), uids("api"), message("api").starts_with("There is no .env")], ["Failed", before, true]);
    command("api", "stopped");
    assert_eq(uids("api"), []);
}

fn test_variables_come_after_those_that_they_use() {
    start("api", #{ env: #{ A: "$(C)/$$(B)", B: "$(A)", C: "c" } });
    assert_eq(pods("api")[0].spec.containers[0].env.pluck("name"), ["C", "A", "B"]);
}

fn test_data_outlives_the_app_and_two_versions_never_share_it() {
    invariant("one Pod at a time", || pods("db").len() <= 1);
    start("db", #{ data: true, stopSignal: "INT" });
    assert_eq(pods("db")[0].spec.containers[0].lifecycle.stopSignal, "SIGINT");
    let volume = lookup("PersistentVolumeClaim", "db-data").spec.volumeName;
    start("db", #{ data: true, command: "other" });
    delete(lookup("App", "db"));
    advance(60);
    start("db", #{ data: true });
    assert_eq([phase("db"), lookup("PersistentVolumeClaim", "db-data").spec.volumeName], ["Running", volume]);
}

fn test_the_strategy_can_change_both_ways() {
    for strategy in [(), "Recreate", ()] {
        start("api", #{ strategy: strategy });
        assert_eq([lookup("Deployment", "api").spec.strategy.type, errors()], [strategy ?? "RollingUpdate", []]);
    }
}

fn test_a_container_has_its_volumes_ports_and_health_command() {
    let given = #{ image: "db:1", data: "/var/db", volumes: ["./init:/init:ro", "cache:/cache"], port: 1, ports: [2] };
    start("db", given + #{ health: #{ command: ["ping"] } });
    let container = pods("db")[0].spec.containers[0];
    assert_eq([container.volumeMounts.pluck("mountPath").shared_with(["/init", "/cache", "/var/db"]).len(), container.readinessProbe.exec.command], [3, ["ping"]]);
    assert_eq([t::names("PersistentVolumeClaim"), lookup("Service", "db").spec.ports.pluck("port")], [["cache", "db-data"], [1, 2]]);
}

fn test_fields_that_contradict_each_other_are_refused() {
    assert_refused(app("a", #{ once: true, schedule: "* * * * *" }), "not both");
    assert_refused(app("a", #{ once: true, port: 80 }), "has no port");
    assert_refused(app("a", #{ data: true, strategy: "RollingUpdate" }), "can't share");
    assert_refused(app("a", #{ health: #{ path: "/" } }), "{command: LINE}");
    assert_refused(app("a", #{ envFile: [#{ file: ".env" }] }), "Give paths");
    assert_refused(app("a", #{ volumes: ["/only"] }), "SOURCE:/TARGET");
}
