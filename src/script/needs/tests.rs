use std::collections::BTreeSet;

use crate::script::{Sources, host, load, reference};

const MODULE: &str = r#"
    export const KIND = "Job";
    fn all(kind) { list(kind) }
    fn each(items, work) { for item in items { work.call(item) } }
    fn unused() { delete(lookup("Node", "a")) }
"#;

/// Each need but that of reading its own kind.
fn needs(code: &str) -> String {
    let script = format!(
        r#"import "lib/m" as m;
        const CONTROLS = #{{ apiVersion: "example.com/v1", kind: "Site" }};
        const KINDS = #{{ a: "Secret", b: "Service" }};
        fn make(kind) {{ if kind == () {{ throw "Node" }} return #{{ kind: kind, metadata: #{{ name: "a" }} }}; }}
        fn again(n, kind) {{ list(kind); again(n, "Lease") }}
        fn drop_it(object) {{ delete(object) }}
        fn reconcile(site) {{ {code} }}"#
    );
    let sources = Sources::default().with_only([("it.rhai".into(), script), ("lib/m.rhai".into(), MODULE.into())]);
    let script = load(&sources, |name| name == "it").remove(0).1.unwrap_or_else(|error| panic!("{error}"));
    let lines =
        script.needs()[1..].iter().map(|need| format!("{:?} {}", need.act, need.kind.as_deref().unwrap_or("?")));
    Vec::from_iter(BTreeSet::from_iter(lines)).join(", ").replace("(\"\")", "")
}

#[test]
fn kinds_are_followed_through_variables_functions_modules_and_closures() {
    let cases = [
        ("", ""),
        (r#"lookup("Secret", "a")?.data?["b"]; set_status(#{})"#, "Read Secret, SetStatus Site"),
        (r#"delete(resolve(#{ kind: "Job", name: site.spec.job }))"#, "Delete Job, Read Job"),
        (r#"let m = #{ all: list("Pod") }; m[site.spec.key] = site.spec.n; delete(m.all[0])"#, "Delete Pod, Read Pod"),
        ("patch(site, #{})", "Patch Site"),
        (r#"site.patch(#{}, #{ subresource: "status" })"#, "Patch(\"status\") Site"),
        (r#"ensure(make("Service")); prune()"#, "Ensure Service, Own Site, Prune Site"),
        (r#"let it = make("Secret"); it.metadata.namespace = "b"; ensure(it)"#, "Ensure Secret, Own Site, Reach Site"),
        (r#"delete(m::all(m::KIND)[0]); m::all("Pod").count(#{})"#, "Delete Job, Read Job, Read Pod"),
        (r#"for kind in ["Pod", "Job"] { count(kind) }"#, "Read Job, Read Pod"),
        ("list(KINDS[site.spec.which])", "Read Secret, Read Service"),
        (r#"let n = 1; list("Pod").filter(|pod| pod.x > n).for_each(|| evict(this))"#, "Evict Pod, Read Pod"),
        (r#"let k = "Job"; m::each(site.spec.names, |name| delete(lookup(k, name)))"#, "Delete Job, Read Job"),
        (r#"list("Pod").map(drop_it); list("Job").map(Fn("drop_it"))"#, "Delete Job, Delete Pod, Read Job, Read Pod"),
        (
            r#"let s = #{ all: [] }; s.all.push(lookup("Pod", "a")); for p in s.all { delete(p) }"#,
            "Delete Pod, Read Pod",
        ),
        (r#"let last; loop { if last != () { delete(last) } last = create(make("Pod")) }"#, "Create Pod, Delete Pod"),
        (r#"try { `${count("Pod")}` } catch { switch site.a { 1 => list("Job"), _ => () } }"#, "Read Job, Read Pod"),
        (r#"again(1, "Pod")"#, "Read Lease, Read Pod"),
    ];
    for (code, expected) in cases {
        assert_eq!(needs(code), expected, "{code}");
    }
}

#[test]
fn a_kind_that_comes_from_data_is_reported_as_unknown() {
    assert_eq!(needs("list(site.spec.kind)"), "Read ?");
    assert_eq!(needs(r#"list(site.spec.kind ?? "Pod")"#), "Read ?, Read Pod");
    assert_eq!(needs("for object in site.spec.objects { create(object) }"), "Create ?");
}

#[test]
fn every_need_of_the_workload_controllers_is_known() {
    let names = ["app", "cronjob", "daemonset", "deployment", "job", "replicaset", "statefulset"];
    let loaded = load(&Sources::default(), |name| names.contains(&name));
    assert_eq!(loaded.len(), names.len());
    for (name, script) in loaded {
        assert_eq!(script.unwrap().needs().iter().find(|need| need.kind.is_none()), None, "{name}");
    }
}

/// A function that reached the store unnoticed would leave `bundle` short of a right.
#[test]
fn every_function_of_the_host_has_a_need_or_is_known_to_have_none() {
    // Every bundle may record Events and discover kinds.
    let free = ["event", "warn", "kinds"];
    let only_on_one_machine = ["Health", "Requests"];
    let apart_from_the_store = ["Timers and memory", "Files", "Programs and HTTP", "Certificates", "In rules"];
    let apart_from_the_store = [&apart_from_the_store[..], &only_on_one_machine].concat();
    for (_, module) in host::modules().into_iter().filter(|(title, _)| !apart_from_the_store.contains(title)) {
        for function in reference::functions_of(module) {
            let arguments = vec![r#"#{ kind: "Pod" }"#; function.forms[0].len()].join(", ");
            let found = needs(&format!("{}({arguments})", function.name));
            assert_eq!(found.is_empty(), free.contains(&function.name.as_str()), "{}: {found}", function.name);
        }
    }
}
