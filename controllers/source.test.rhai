import "lib/testing" as t;

fn source(spec) { t::object("setpoint.local/v1", "Source", "more", #{ spec: spec }) }

fn settings(name, fields) { t::object("v1", "ConfigMap", name, #{ metadata: #{ labels: #{ from: "source" } } }.merged(fields)) }

fn save(path, objects) {
    write_file(path, to_yaml_all(objects));
    advance(10);
}

fn names() { list("ConfigMap", #{ labels: "from=source", namespace: "*" }).pluck("metadata.name") }

fn fault() { lookup("Source", "more").get_path("status.conditions[type=Failed].message") ?? "" }

fn test_a_folder_is_applied_and_what_leaves_it_is_deleted() {
    apply(source(#{ path: "more" }));
    let namespace = t::object("v1", "Namespace", "other", #{});
    let kept = settings("kept", #{ metadata: #{ annotations: #{ "setpoint.local/prune": "never" } } });
    save("more/a.yaml", [settings("z", #{ metadata: #{ namespace: "other" } }), namespace, kept, settings("a", #{})]);
    assert_eq(names(), ["a", "kept", "z"]);
    save("more/a.yaml", [#{ apiVersion: "v1", kind: "List", items: [settings("a", #{})] }]);
    assert_eq([names(), lookup("Namespace", "other").is_terminating(), fault()], [["a", "kept"], false, ""]);
}

fn test_hazard_no_fault_deletes_anything() {
    apply(source(#{ path: "more" }));
    save("more/a.yaml", [settings("a", #{})]);
    let cases = [
        [[], "0 objects"], [[#{ kind: "ConfigMap" }], "more/a.yaml, document 1"],
        [[settings("b", #{}), settings("b", #{})], "twice"], [[settings("b", #{ data: #{ "a b": "" } })], "ConfigMap/b"],
    ];
    for each in cases {
        save("more/a.yaml", each[0]);
        assert(names() == ["a"] && each[1] in fault(), fault());
    }
    remove_file("more/a.yaml");
    advance(10);
    assert_eq([names(), fault()], [["a"], "There is no folder more"]);
}

fn test_a_changed_job_is_replaced_and_a_claim_gets_its_data_back() {
    apply(source(#{ path: "more" }));
    let user = t::pod_using("data");
    save("more/a.yaml", [t::job(#{}, #{}), t::claim("data", #{}), user]);
    let before = [lookup("Job", "web").metadata.uid, lookup("PersistentVolumeClaim", "data").spec.volumeName];
    save("more/a.yaml", [t::job(#{ other: "yes" }, #{})]);
    assert(lookup("Job", "web").metadata.uid != before[0] && count("PersistentVolumeClaim") == 0);
    save("more/a.yaml", [t::claim("data", #{}), user]);
    assert_eq(lookup("PersistentVolumeClaim", "data").spec.volumeName, before[1]);
}

fn test_a_kustomization_is_rendered_again_when_its_base_changes() {
    fake_run(|program, args| {
        if program == "kustomize" { throw "there is no such program"; }
        let text = read_file("k/base/a.yaml");
        if text == "" { #{ code: 1, stderr: "it is empty" } } else { #{ stdout: text } }
    });
    save("k/base/a.yaml", [settings("a", #{})]);
    write_file("k/live/kustomization.yaml", "resources: [../base]");
    apply(source(#{ path: "k/live" }));
    advance(10);
    save("k/base/a.yaml", [settings("b", #{})]);
    write_file("k/base/a.yaml", "");
    advance(10);
    assert_eq([names(), fault()], [["b"], "kustomize has failed: it is empty"]);
}

fn test_a_chart_gets_its_values_and_its_hooks_for_removal_do_not_run() {
    let hook = settings("hook", #{ metadata: #{ annotations: #{ "helm.sh/hook": "pre-delete" } } });
    fake_run(|program, args, options| #{ stdout: to_yaml_all([settings(parse_yaml(options.stdin).name, #{}), hook]) });
    write_file("chart/Chart.yaml", "");
    apply(source(#{ path: "chart", values: #{ name: "given" } }));
    advance(10);
    assert_eq(names(), ["given"]);
}

fn test_a_repository_is_applied_from_its_checkout() {
    let text = to_yaml(settings("a", #{}));
    fake_run(|program, args| {
        if "clone" in args { write_file(`${args[-1]}/deploy/a.yaml`, text); }
        #{ stdout: repeated("1", 40).join("") }
    });
    apply(source(#{ git: "code", path: "deploy" }));
    advance(10);
    assert_eq([names(), lookup("Source", "more").status.commit.len()], [["a"], 40]);
}

fn test_a_source_that_cannot_work_is_refused() {
    assert_refused(source(#{}), "needs a path");
    assert_refused(source(#{ path: "a", ref: "main" }), "ref needs git");
    assert_refused(source(#{ git: "code", path: "../a" }), "inside the repository");
    assert_refused(source(#{ git: "--upload-pack=x" }), "spec.git");
}
