//! Stacks and Apps with real processes, and the everyday commands.

use rustix::process::Signal;

use crate::project::{Project, wait_until};

/// Notes its start and its end in `story`, and is slow at both, so that a wrong order would show.
const SERVER: &str = "trap 'sleep $2; echo $1 down >>story; rm up-$1; exit' TERM
sleep $2; echo $1 up >>story; touch up-$1
while :; do sleep 0.05; done";

const CHAIN: &str = "
    db: {command: exec sh server.sh db 0.3, health: {command: test -e up-db}}
    migrate: {command: echo migrated >>story, once: true, after: [db]}
    api: {command: exec sh server.sh api 0.1, health: {command: test -e up-api}, after: [migrate], env: {MODE: $(KIND)!, KIND: dev}}
    other: {command: sleep 600}
    report: {command: echo reported >>story, schedule: 0 3 1 1 *}";

fn declare(project: &Project, apps: &str) {
    let head = "apiVersion: setpoint.local/v1\nkind: Stack\nmetadata: {name: shop}\nspec:\n  apps:";
    project.write("manifests/stack.yaml", format!("{head}{apps}\n"));
}

fn with(apps: &str) -> Project {
    let project = Project::new();
    project.write("server.sh", SERVER);
    declare(&project, apps);
    project
}

fn running(apps: &str, arguments: &[&str]) -> Project {
    let mut project = with(apps);
    project.start(arguments);
    project.run(&["status", "--wait"]);
    project
}

/// What has happened since the last call.
fn story(project: &Project) -> String {
    let told = project.read("story").trim().replace('\n', ", ");
    project.write("story", "");
    told
}

fn phases(project: &Project) -> String {
    project
        .run(&["get", "apps", "-o", "jsonpath={range .items[*]}{.metadata.name}={.status.phase} {end}"])
        .trim()
        .into()
}

#[test]
fn the_order_holds_at_every_start_and_is_reversed_at_the_end() {
    let mut project = running(&CHAIN.replace("db 0.3", "db 0.2").replace("api 0.1", "api 0.4"), &[]);
    assert_eq!(story(&project), "db up, migrated, api up");
    project.stop(Signal::INT);
    assert_eq!(story(&project), "api down, db down");

    project.write("server.sh", format!("[ $1 = db ] && sleep 0.7\n{SERVER}"));
    project.start(&[]);
    project.run(&["status", "--wait"]);
    assert_eq!(story(&project), "db up, api up");
}

#[test]
fn stop_start_and_restart_take_bare_names_from_any_folder() {
    let project = running(CHAIN, &[]);
    story(&project);
    project.write("deep/down/file", "");
    let done = project.command(&["stop", "db", "api"]).current_dir(project.path("deep/down")).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&done.stdout), "app/api stopped\napp/db stopped\n");
    assert_eq!(story(&project), "api down, db down");
    project.run(&["status", "--wait"]);
    assert_eq!(project.run(&["exec", "api", "--", "sh", "-c", "echo $MODE"]), "dev!\n");

    project.run(&["start", "api"]);
    project.run(&["status", "--wait"]);
    assert_eq!(story(&project), "db up, api up");
    for (name, told) in [("migrate", "migrated"), ("report", "reported")] {
        project.run(&["restart", name]);
        wait_until(told, || project.read("story").contains(told));
    }
    for command in ["describe", "why", "tree", "logs", "get"] {
        project.run(&[command, "api"]);
    }
    let (code, output) = project.outcome(&["restart", "apj"]);
    assert!(code == 1 && output.contains("api"), "{output}");
}

#[test]
fn run_with_names_starts_those_and_what_they_need() {
    let mut project = running(CHAIN, &["api"]);
    assert_eq!(phases(&project), "api=Running db=Running migrate=Done other=Stopped report=Stopped");
    project.stop(Signal::TERM);
    project.start(&[]);
    project.run(&["status", "--wait"]);
    assert_eq!(phases(&project), "api=Running db=Running migrate=Done other=Running report=Scheduled");
    project.stop(Signal::TERM);

    let (code, output) = project.outcome(&["run", "apj"]);
    assert!(code != 0 && output.contains("api"), "{output}");
}

#[test]
fn run_until_gives_its_commands_code_and_leaves_nothing() {
    let project = with(CHAIN);
    assert_eq!(project.outcome(&["run", "--until", "echo tested >>story; exit 7"]).0, 7);
    assert_eq!(story(&project), "db up, migrated, api up, tested, api down, db down");
    wait_until("all to end", || project.processes().is_empty());

    declare(&project, "\n    broken: {command: echo no good; exit 3}");
    let (code, output) = project.outcome(&["run", "--logs", "--until", "touch ran"]);
    assert!(code == 1 && output.contains("| no good") && !project.path("ran").exists(), "{output}");
}

#[test]
fn a_detached_daemon_serves_until_down() {
    let project = with(CHAIN);
    project.run(&["run", "-d"]);
    project.run(&["status", "--wait"]);
    assert_eq!(project.outcome(&["run", "-d"]).0, 1);
    project.run(&["down"]);
    assert_eq!(story(&project), "db up, migrated, api up, api down, db down");
    wait_until("all to end", || project.processes().is_empty());
}

#[test]
fn check_names_a_circle_an_unknown_app_and_a_missing_env_file() {
    let cases = [
        ("a: {command: x, after: [b]}\n    b: {command: x, after: [a]}", "wait for each other"),
        ("database: {command: x}\n    b: {command: x, after: [databse]}", "did you mean database?"),
        ("a: {command: x, envFile: [.env]}", "There is no .env"),
    ];
    for (apps, expected) in cases {
        let (code, output) = with(&format!("\n    {apps}")).outcome(&["check"]);
        assert!(code == 1 && output.contains(expected) && output.contains("manifests/stack.yaml:"), "{output}");
    }
}

#[test]
fn a_saved_fix_ends_a_crash_loop_and_status_waits_for_it() {
    let mut project = with("\n    api: {command: sh api.sh, watch: ['*.sh']}");
    project.write("api.sh", "exit 1");
    project.start(&[]);
    assert_eq!(project.outcome(&["status", "--wait", "--fail-fast"]).0, 1);
    for version in ["one", "two"] {
        project.write("api.sh", format!("echo {version} >>story; exec sleep 600"));
        project.run(&["status", "--wait"]);
        // The crashing Pod reads the same file, and may start once more before it goes.
        assert!(story(&project).starts_with(version));
    }
}

#[test]
fn a_program_gets_its_signal_and_no_variable_that_it_would_misread() {
    let apps = "
    redis: {command: exec sleep 600, port: 6379, health: {command: 'true'}}
    client:
      command: trap 'echo INT >>story; exit' INT; echo ${REDIS_PORT:-none} $REDIS_SERVICE_PORT >>story; while :; do sleep 0.05; done
      stopSignal: SIGINT
      after: [redis]";
    let project = running(apps, &[]);
    project.run(&["stop", "client"]);
    assert_eq!(story(&project), "none 6379, INT");
}
