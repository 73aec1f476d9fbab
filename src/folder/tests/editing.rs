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
        let mut fixture = Fixture::with(&[("a.yaml", &good), ("b.yaml", &config_map("b", "1"))]);
        let before = fixture.get(KindId::CONFIG_MAP, "a");
        fixture.write("b.yaml", config_map("b", "2"));
        assert_says(&only_error(&fixture.save("a.yaml", bytes)), said);
        fixture.restart();
        assert_says(&only_error(&fixture.settle()), said);
        assert_eq!((fixture.get(KindId::CONFIG_MAP, "a"), fixture.value("b").unwrap()), (before, "2".into()));
        assert_eq!(fixture.save("a.yaml", config_map("a", "3")).errors, []);
        assert_eq!(fixture.value("a").unwrap(), "3");
    }
}

#[test]
fn hazard_a_file_that_cannot_be_opened_keeps_its_objects() {
    let mut fixture = Fixture::with(&[("a.yaml", &config_map("a", "1"))]);
    fixture.remove("a.yaml");
    symlink("nowhere", fixture.path("a.yaml")).unwrap();
    assert_says(&only_error(&fixture.settle()), &["a.yaml", "cannot read"]);
    assert!(fixture.value("a").is_some());
}

#[test]
fn hazard_one_bad_document_holds_back_its_whole_file() {
    let mut fixture = Fixture::with(&[("a.yaml", &(config_map("a", "1") + config_map("gone", "1").as_str()))]);
    for bad in [config_map("Not_A_Name", "1"), config_map("b", "[1]"), "---\n{".into()] {
        only_error(&fixture.save("a.yaml", config_map("a", "2") + config_map("new", "2").as_str() + bad.as_str()));
        assert_eq!(["a", "gone", "new"].map(|name| fixture.value(name)), [Some("1".into()), Some("1".into()), None]);
    }
}

#[test]
fn hazard_a_file_that_is_gone_or_empty_for_an_instant_changes_nothing() {
    let text = config_map("a", "1");
    let mut fixture = Fixture::with(&[("a.yaml", &text)]);
    let version = fixture.store.version();
    fixture.remove("a.yaml");
    assert_eq!(fixture.sync().pending.len(), 1);
    fixture.write("a.yaml", "");
    fixture.sync();
    fixture.save("a.yaml", text);
    assert_eq!(fixture.store.version(), version);
}

#[test]
fn hazard_a_renamed_file_or_moved_object_keeps_its_uid() {
    let mut fixture = Fixture::with(&[("a.yaml", &deployment(1, "web:1"))]);
    let before = fixture.web();
    fs::rename(fixture.path("a.yaml"), fixture.path("z.yml")).unwrap();
    fixture.settle();
    fixture.write("z.yml", config_map("z", "1"));
    fixture.save("sub/b.yaml", deployment(1, "web:1"));
    assert_eq!((fixture.web().uid(), &fixture.web()["spec"]), (before.uid(), &before["spec"]));
    assert_eq!(fixture.web().annotation(crate::folder::FILE_ANNOTATION), Some("sub/b.yaml"));
}

#[test]
fn hazard_backups_swap_files_and_other_files_are_skipped() {
    let skipped = ["a.yaml~", ".a.yaml.swp", ".a.yaml", "#a.yaml#", "a.yaml.bak", "a.yaml.orig", "README.md"];
    let more =
        ["kustomization.yaml", "sub/Kustomization.yml", ".git/a.yaml", "state/a.json", "state/lock", "state/state.db"];
    let mut fixture = Fixture::with(&[]);
    skipped.iter().chain(&more).for_each(|name| fixture.write(name, "{ not a manifest"));
    fixture.write("A.YAML", config_map("a", "1"));
    fixture.write("deep/er/b.Yml", config_map("b", "1"));
    let report = fixture.save("c.JSON", r#"{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "c"}}"#);
    assert_eq!((report.errors, report.files, report.objects), (vec![], 3, 3));
}

#[test]
fn hazard_two_files_that_define_one_object_are_both_named() {
    let mut fixture = Fixture::with(&[("b.yaml", &config_map("same", "1"))]);
    let report = fixture.save("a.yaml", config_map("same", "2"));
    assert_eq!(report.errors.len(), 2);
    report.errors.iter().for_each(|error| assert_says(&error.message, &["ConfigMap/same", "a.yaml", "b.yaml"]));
    assert_eq!(fixture.value("same").unwrap(), "1");
    fixture.remove("b.yaml");
    assert_eq!(fixture.settle().errors, []);
    assert_eq!(fixture.value("same").unwrap(), "2");
}

#[test]
fn hazard_links_are_followed_and_their_loops_end() {
    let mut fixture = Fixture::with(&[("a.yaml", &config_map("a", "1"))]);
    fixture.write("../outside/b.yaml", config_map("b", "1"));
    fixture.write("../c.txt", config_map("c", "1"));
    for (target, link) in [("../outside", "linked"), ("../c.txt", "c.yaml"), (".", "loop"), ("a.yaml", "again.yaml")] {
        symlink(target, fixture.path(link)).unwrap();
    }
    symlink("../manifests", fixture.path("../outside/back")).unwrap();
    let report = fixture.settle();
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
    let is_there = |fixture: &Fixture| fixture.store.find(KindId::new("example.com", "Widget"), "shop", "w").is_some();

    let mut fixture = Fixture::with(&[("a.yaml", widget)]);
    assert_says(&fixture.sync().waiting[0].to_string(), &["Widget/w", "a.yaml", "defines `Widget`"]);
    crate::folder::apply_text(&fixture.store, "from a script", definition).unwrap();
    assert_says(&fixture.sync().waiting[0].to_string(), &["Namespace `shop`"]);
    assert_eq!(fixture.save("z.yaml", namespace).waiting, []);
    assert!(is_there(&fixture));
    assert!(is_there(&Fixture::with(&[("all.yaml", &[widget, namespace, definition].join("---\n"))])));
}

#[test]
fn a_file_that_is_still_being_written_is_left_for_later() {
    let mut fixture = Fixture::with(&[("a.yaml", &(config_map("a", "1") + config_map("b", "1").as_str()))]);
    fixture.write("a.yaml", config_map("a", "hal"));
    let open = crate::folder::scan::inode(&fixture.path("a.yaml").metadata().unwrap());
    for seconds in [1, 10] {
        fixture.folder.sync(Duration::from_secs(seconds), || vec![open]);
    }
    assert_eq!(["a", "b"].map(|name| fixture.value(name).unwrap()), ["1", "1"]);
}
