import "lib/testing" as t;

fn stack(spec) { t::object("setpoint.local/v1", "Stack", "shop", #{ spec: spec }) }

fn start(spec) {
    apply(stack(spec));
    advance(10);
}

fn spec(name) { lookup("App", name).spec }

fn test_each_entry_becomes_an_app_and_goes_with_it() {
    start(#{ apps: #{ db: #{ command: "db", port: 5432 }, api: #{ command: "api", after: ["db"] } } });
    assert_eq([t::names("App"), lookup("Stack", "shop").status.ready], [["api", "db"], "2/2"]);
    assert_eq(list("Pod").pluck("spec.enableServiceLinks"), [false, false]);
    start(#{ apps: #{ api: #{ command: "api" } } });
    assert_eq([t::names("App"), t::names("Service").except(["kubernetes"])], [["api"], []]);
}

fn test_an_entry_adds_to_what_the_stack_gives() {
    for path in [".env", "own.env"] { write_file(path, `FROM=${path}`); }
    start(#{
        env: #{ A: "stack", B: "stack" }, envFile: ".env", strategy: "Recreate",
        apps: #{ api: #{ command: "api", env: #{ B: "own" }, envFile: ["own.env"] }, task: #{ command: "task", once: true } },
    });
    assert_eq([spec("api").env, spec("task").env.B], [#{ A: "stack", B: "own" }, "stack"]);
    assert_eq(["api", "task"].map(|name| lookup("Secret", `${name}-env-file`).data.FROM.from_base64()), ["own.env", ".env"]);
    assert_eq([spec("api").strategy, spec("task").strategy], ["Recreate", ()]);
}

fn test_a_change_for_all_reaches_them_in_their_order() {
    let apps = #{ api: #{ command: "api", after: ["migrate"] }, migrate: #{ command: "migrate", once: true } };
    start(#{ env: #{ V: "1" }, apps: apps });
    invariant("the API is never ahead of its migration", || {
        let versions = ["Deployment", "Job"].map(|kind| list(kind).pluck("spec.template.spec.containers.env.value").get(0));
        versions[0] != "2" || versions[1] == "2" && list("Job")[0].status.succeeded == 1
    });
    start(#{ env: #{ V: "2" }, apps: apps });
    assert_eq(t::serving().pluck("spec.containers.env.value"), ["2"]);
}

fn test_a_wrong_entry_is_refused_with_its_place() {
    let having = |name, entry| stack(#{ apps: #{}.plus(name, entry) });
    assert_refused(having.call("api", #{ command: "api", prot: 80 }), "did you mean port?");
    assert_refused(having.call("api", #{ port: 80 }), "spec.apps[api].command");
    assert_refused(having.call("My_Api", #{ command: "api" }), "lower case");
    assert_refused(having.call("3d", #{ command: "api", port: 80 }), "start with a letter");
}
