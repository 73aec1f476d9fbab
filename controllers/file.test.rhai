import "lib/testing" as t;

fn file(name, spec) { t::object("setpoint.local/v1", "File", name, #{ spec: spec }) }

fn secret(value) { t::object("v1", "Secret", "db", #{ stringData: #{ password: value } }) }

fn reason(name) { lookup("File.setpoint.local", name).get_path("status.conditions[type=Ready].reason") }

fn test_a_file_is_made_put_back_and_removed() {
    let made = apply(file("motd", #{ path: "out/motd", content: "hello\n", mode: "640" }));
    settle();
    assert_eq([read_file("out/motd"), file_info("out/motd").mode], ["hello\n", "0640"]);
    write_file("out/motd", "tampered");
    settle();
    assert_eq(read_file("out/motd"), "hello\n");
    write_file("out/motd", "hello\n", #{ mode: "0777" });
    settle();
    assert_eq(file_info("out/motd").mode, "0640");
    remove_file("out/motd");
    settle();
    assert_eq(read_file("out/motd"), "hello\n");
    delete(made);
    settle();
    assert_eq(list_files("out"), []);
}

fn test_hazard_a_file_that_was_there_is_never_lost() {
    write_file("etc/hosts", bytes_from_base64("//4A"), #{ mode: "0604" });
    let has_original = || list_files("etc").some(|name| read_bytes(`etc/${name}`).to_base64() == "//4A");
    invariant("the original is somewhere", has_original);
    apply(file("hosts", #{ path: "./etc//hosts", content: "new" }));
    settle();
    assert_eq([read_file("etc/hosts"), file_info("etc/hosts").mode, list_files("etc").len()], ["new", "0604", 2]);
    apply(file("hosts", #{ path: "moved", content: "new" }));
    settle();
    assert_eq([list_files("etc"), read_bytes("etc/hosts").to_base64(), read_file("moved")], [["hosts"], "//4A", "new"]);
}

fn test_a_secret_is_waited_for_followed_and_kept_private() {
    apply(file("key", #{ path: "key", secret: #{ name: "db", key: "password" } }));
    settle();
    assert_eq([reason("key"), read_file("key")], ["SourceMissing", ()]);
    for password in ["one", "two"] {
        apply(secret(password));
        settle();
        assert_eq([read_file("key"), file_info("key").mode], [password, "0600"]);
    }
}

fn test_a_template_sees_its_values_and_leaves_the_file_alone_while_one_is_missing() {
    let spec = #{
        path: "db.conf", template: "{{ user }}:{{ password }}@{{ host }}", values: #{ host: "here" },
        valuesFrom: [#{ configMap: "db" }, #{ secret: "db" }],
    };
    apply(file("db", spec));
    settle();
    assert_eq(reason("db"), "SourceMissing");
    apply(secret("pw"));
    apply(t::object("v1", "ConfigMap", "db", #{ data: #{ user: "app", host: "there" } }));
    settle();
    assert_eq(read_file("db.conf"), "app:pw@here");
    apply(file("db", spec + #{ template: "{{ usr }}" }));
    settle();
    assert_eq(read_file("db.conf"), "app:pw@here");
    assert("line 1 of the template" in errors()[0]);
}

fn test_the_command_runs_after_each_change_until_it_succeeds() {
    let world = #{ code: 1, loaded: () };
    fake_run(|program, args, options| {
        if world.code == 0 { world.loaded = read_file(options.env.FILE); }
        #{ code: world.code, stderr: "not now" }
    });
    apply(file("conf", #{ path: "conf", content: "a", onChange: "reload" }));
    settle();
    assert("not now" in errors()[0]);
    world.code = 0;
    restart();
    settle();
    assert_eq(world.loaded, "a");
    world.loaded = ();
    restart();
    settle();
    assert_eq(world.loaded, ());
}

fn test_two_files_never_fight_over_a_path() {
    let first = apply(file("first", #{ path: "same", content: "1" }));
    settle();
    apply(file("second", #{ path: "./same", content: "2" }));
    settle();
    assert_eq([read_file("same"), reason("second")], ["1", "PathTaken"]);
    delete(first);
    settle();
    assert_eq([read_file("same"), reason("second")], ["2", "Kept"]);
}

fn test_a_spec_that_cannot_work_is_refused() {
    assert_refused(|| apply(file("a", #{ path: "a" })), "one of content");
    assert_refused(|| apply(file("a", #{ path: "../a", content: "" })), "without `..`");
    assert_refused(|| apply(file("a", #{ path: "a", content: "", values: #{} })), "Only a template");
    assert_refused(|| apply(file("a", #{ path: "a", template: "", valuesFrom: [#{}] })), "one configMap");
}
