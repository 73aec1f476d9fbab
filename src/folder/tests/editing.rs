use std::os::unix::fs::symlink;

use super::*;

#[test]
fn hazard_an_unreadable_file_keeps_its_objects_also_across_a_restart() {
    let good = config_map("a", "1");
    let faults: [(&[u8], &[&str]); 5] = [
        (&good.as_bytes()[..30], &["a.yaml:", "metadata"]),
        (b"apiVersion: v1\nkind: [ConfigMap\n", &["a.yaml:3:1", "invalid YAML"]),
        (
            b"apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\ndata:\n  no good: x\n",
            &["a.yaml:5:3", "data[no good]"],
        ),
        (b"apiVersion: v1\nkind: ConfgMap\nmetadata: {name: a}\n", &["a.yaml:2:1", "did you mean `ConfigMap`"]),
        (b"\xc3\xa9\n\xc3", &["a.yaml", "line 2 is not valid UTF-8"]),
    ];
    for (bytes, said) in faults {
        let mut bench = Bench::with(&[("a.yaml", &good), ("b.yaml", &config_map("b", "1"))]);
        let before = bench.get(KindId::CONFIG_MAP, "a");
        bench.write("b.yaml", config_map("b", "2"));
        assert_says(&only_error(&bench.save("a.yaml", bytes)), said);
        bench.restart();
        assert_says(&only_error(&bench.settle()), said);
        assert_eq!((bench.get(KindId::CONFIG_MAP, "a"), bench.value("b").unwrap()), (before, "2".into()));
        assert_eq!(bench.save("a.yaml", config_map("a", "3")).errors, []);
        assert_eq!(bench.value("a").unwrap(), "3");
    }
}

#[test]
fn hazard_a_file_that_cannot_be_opened_keeps_its_objects() {
    let mut bench = Bench::with(&[("a.yaml", &config_map("a", "1"))]);
    bench.remove("a.yaml");
    symlink("nowhere", bench.path("a.yaml")).unwrap();
    assert_says(&only_error(&bench.settle()), &["a.yaml", "cannot read"]);
    assert!(bench.value("a").is_some());
}

#[test]
fn hazard_one_bad_document_holds_back_its_whole_file() {
    let mut bench = Bench::with(&[("a.yaml", &(config_map("a", "1") + config_map("gone", "1").as_str()))]);
    for bad in [config_map("Not_A_Name", "1"), config_map("b", "[1]"), "---\n{".into()] {
        only_error(&bench.save("a.yaml", config_map("a", "2") + config_map("new", "2").as_str() + bad.as_str()));
        assert_eq!(["a", "gone", "new"].map(|name| bench.value(name)), [Some("1".into()), Some("1".into()), None]);
    }
}

#[test]
fn hazard_a_file_that_is_gone_or_empty_for_an_instant_changes_nothing() {
    let text = config_map("a", "1");
    let mut bench = Bench::with(&[("a.yaml", &text)]);
    let version = bench.store.version();
    bench.remove("a.yaml");
    assert_eq!(bench.look().pending.len(), 1);
    bench.write("a.yaml", "");
    bench.look();
    bench.save("a.yaml", text);
    assert_eq!(bench.store.version(), version);
}

#[test]
fn hazard_a_renamed_file_or_moved_object_keeps_its_uid() {
    let mut bench = Bench::with(&[("a.yaml", &deployment(1, "web:1"))]);
    let before = bench.web();
    fs::rename(bench.path("a.yaml"), bench.path("z.yml")).unwrap();
    bench.settle();
    bench.write("z.yml", config_map("z", "1"));
    bench.save("sub/b.yaml", deployment(1, "web:1"));
    assert_eq!((bench.web().uid(), &bench.web()["spec"]), (before.uid(), &before["spec"]));
    assert_eq!(bench.web().annotation(crate::folder::FILE_ANNOTATION), Some("sub/b.yaml"));
}

#[test]
fn hazard_backups_swap_files_and_other_files_are_skipped() {
    let skipped = ["a.yaml~", ".a.yaml.swp", ".a.yaml", "#a.yaml#", "a.yaml.bak", "a.yaml.orig", "README.md"];
    let more =
        ["kustomization.yaml", "sub/Kustomization.yml", ".git/a.yaml", "state/a.json", "state/lock", "state/state.db"];
    let mut bench = Bench::with(&[]);
    skipped.iter().chain(&more).for_each(|name| bench.write(name, "{ not a manifest"));
    bench.write("A.YAML", config_map("a", "1"));
    bench.write("deep/er/b.Yml", config_map("b", "1"));
    let report = bench.save("c.JSON", r#"{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "c"}}"#);
    assert_eq!((report.errors, report.files, report.objects), (vec![], 3, 3));
}

#[test]
fn hazard_two_files_that_define_one_object_are_both_named() {
    let mut bench = Bench::with(&[("b.yaml", &config_map("same", "1"))]);
    let report = bench.save("a.yaml", config_map("same", "2"));
    assert_eq!(report.errors.len(), 2);
    report.errors.iter().for_each(|error| assert_says(&error.message, &["ConfigMap/same", "a.yaml", "b.yaml"]));
    assert_eq!(bench.value("same").unwrap(), "1");
    bench.remove("b.yaml");
    assert_eq!(bench.settle().errors, []);
    assert_eq!(bench.value("same").unwrap(), "2");
}

#[test]
fn hazard_links_are_followed_and_their_loops_end() {
    let mut bench = Bench::with(&[("a.yaml", &config_map("a", "1"))]);
    bench.write("../outside/b.yaml", config_map("b", "1"));
    bench.write("../c.txt", config_map("c", "1"));
    for (target, link) in [("../outside", "linked"), ("../c.txt", "c.yaml"), (".", "loop"), ("a.yaml", "again.yaml")] {
        symlink(target, bench.path(link)).unwrap();
    }
    symlink("../manifests", bench.path("../outside/back")).unwrap();
    let report = bench.settle();
    assert_eq!((report.errors, report.objects), (vec![], 3));
}

#[test]
fn hazard_an_object_waits_for_its_namespace_and_its_kind() {
    let widget = "apiVersion: example.com/v1\nkind: Widget\nmetadata: {name: w, namespace: shop}\n";
    let definition = "apiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\n\
        metadata: {name: widgets.example.com}\nspec:\n  group: example.com\n  scope: Namespaced\n  \
        names: {kind: Widget, plural: widgets}\n  \
        versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]\n";
    let namespace = "apiVersion: v1\nkind: Namespace\nmetadata: {name: shop}\n";
    let is_there = |bench: &Bench| bench.store.find(KindId::new("example.com", "Widget"), "shop", "w").is_some();

    let mut bench = Bench::with(&[("a.yaml", widget)]);
    assert_says(&bench.look().waiting[0].to_string(), &["Widget/w", "a.yaml", "defines `Widget`"]);
    crate::folder::apply_text(&bench.store, "from a script", definition).unwrap();
    assert_says(&bench.look().waiting[0].to_string(), &["Namespace `shop`"]);
    assert_eq!(bench.save("z.yaml", namespace).waiting, []);
    assert!(is_there(&bench));
    assert!(is_there(&Bench::with(&[("all.yaml", &[widget, namespace, definition].join("---\n"))])));
}

#[test]
fn a_file_that_is_still_being_written_is_left_for_later() {
    let mut bench = Bench::with(&[("a.yaml", &(config_map("a", "1") + config_map("b", "1").as_str()))]);
    bench.write("a.yaml", config_map("a", "hal"));
    let open = crate::folder::scan::inode(&bench.path("a.yaml").metadata().unwrap());
    for seconds in [1, 10] {
        bench.folder.look(Duration::from_secs(seconds), || vec![open]);
    }
    assert_eq!(["a", "b"].map(|name| bench.value(name).unwrap()), ["1", "1"]);
}
