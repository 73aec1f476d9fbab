use super::*;
use crate::folder::FILE_ANNOTATION;

fn two_files() -> Fixture {
    Fixture::with(&[("a.yaml", &config_map("a", "1")), ("sub/b.yaml", &config_map("b", "1"))])
}

#[test]
fn hazard_a_missing_emptied_or_different_folder_holds_everything_until_confirmed() {
    let mishaps: [fn(&mut Fixture); 3] = [
        |fixture| fs::remove_dir_all(fixture.path("")).unwrap(),
        |fixture| ["a.yaml", "sub/b.yaml"].iter().for_each(|name| fixture.remove(name)),
        |fixture| {
            fixture.write("../other/c.yaml", config_map("c", "1"));
            fixture.restart_in(fixture.home.path().join("other"));
        },
    ];
    for mishap in mishaps {
        let mut fixture = two_files();
        mishap(&mut fixture);
        fixture.settle();
        fixture.restart();
        let report = fixture.settle();
        assert_eq!(report.held.len(), 2);
        assert_says(&report.held[0].reason, &["setpoint confirm"]);
        assert!(fixture.value("a").is_some() && fixture.value("b").is_some());
        assert_eq!(fixture.folder.confirm().len(), 2);
        assert_eq!((fixture.value("a"), fixture.value("b"), fixture.settle().held), (None, None, vec![]));
    }
}

#[test]
fn a_folder_that_comes_back_ends_the_hold() {
    let mut fixture = two_files();
    let (root, away) = (fixture.folder.root.clone(), fixture.home.path().join("away"));
    fs::rename(&root, &away).unwrap();
    fixture.settle();
    fs::rename(&away, &root).unwrap();
    assert_eq!(fixture.settle(), Report { files: 2, objects: 2, ..Report::default() });
    fixture.remove("a.yaml");
    fixture.settle();
    assert_eq!(fixture.value("a"), None);
}

#[test]
fn hazard_an_object_that_may_have_moved_into_an_unreadable_file_is_not_pruned() {
    let mut fixture = two_files();
    fixture.remove("a.yaml");
    assert_says(&fixture.save("c.yaml", config_map("a", "[")).held[0].reason, &["c.yaml"]);
    assert_eq!(fixture.folder.confirm(), []);
    assert!(fixture.value("a").is_some());
    fixture.save("c.yaml", config_map("c", "1"));
    assert_eq!(fixture.value("a"), None);
}

#[test]
fn hazard_a_file_deleted_while_the_daemon_is_down_is_pruned_at_the_next_start() {
    let mut fixture = two_files();
    fixture.remove("a.yaml");
    fixture.restart();
    fixture.settle();
    assert_eq!((fixture.value("a"), fixture.value("b")), (None, Some("1".into())));
}

#[test]
fn a_namespace_is_not_pruned_over_the_objects_of_a_broken_file() {
    let inside = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: x, namespace: shop}\n";
    let mut fixture =
        Fixture::with(&[("ns.yaml", "apiVersion: v1\nkind: Namespace\nmetadata: {name: shop}"), ("x.yaml", inside)]);
    fixture.save("x.yaml", format!("{inside}dta: {{}}"));
    fixture.remove("ns.yaml");
    assert_says(&fixture.settle().held[0].reason, &["ConfigMap/x in shop"]);
    assert!(!fixture.store.find(KindId::NAMESPACE, "", "shop").unwrap().is_terminating());
}

#[test]
fn applying_a_folder_once_prunes_at_once() {
    let fixture = two_files();
    fixture.remove("a.yaml");
    let (changes, report) = crate::folder::apply_folder(&fixture.store, &fixture.folder.root);
    assert_eq!(
        changes.iter().map(ToString::to_string).collect::<Vec<_>>(),
        ["deleted ConfigMap/a, which was in a.yaml"]
    );
    assert_eq!(report, Report { files: 1, objects: 1, ..Report::default() });
}

const SHOP: &str = "---\napiVersion: v1\nkind: Namespace\nmetadata: {name: shop}\n";

fn in_shop(manifest: &str) -> String {
    manifest.replace("metadata:\n", "metadata:\n  namespace: shop\n")
}

fn with_prune(manifest: &str, value: &str) -> String {
    manifest.replace("metadata:\n", &format!("metadata:\n  annotations: {{setpoint.local/prune: {value}}}\n"))
}

fn is_live(fixture: &Fixture, kind: KindId, namespace: &str, name: &str) -> bool {
    fixture.store.find(kind, namespace, name).is_some_and(|object| !object.is_terminating())
}

#[test]
fn hazard_one_file_that_goes_from_several_objects_to_none_is_held() {
    let all = config_map("a", "1") + config_map("b", "1").as_str();
    let mishaps: [fn(&Fixture); 3] =
        [|it| it.write("all.yaml", ""), |it| it.write("all.yaml", "---\n# nothing\n"), |it| it.remove("all.yaml")];
    for mishap in mishaps {
        let mut fixture = Fixture::with(&[("all.yaml", &all)]);
        mishap(&fixture);
        assert_eq!((fixture.settle().held.len(), fixture.value("a").is_some()), (2, true));
        assert_eq!(fixture.save("all.yaml", &all).held, []);
    }
    let mut fixture = Fixture::with(&[("hello.yaml", include_str!("../../../manifests/hello.yaml"))]);
    fixture.remove("hello.yaml");
    assert_eq!((fixture.settle().held, fixture.get(KindId::DEPLOYMENT, "hello")), (vec![], None));
}

#[test]
fn hazard_a_namespace_or_definition_stays_while_the_folder_defines_something_in_it() {
    let definition = "apiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\n\
        metadata: {name: widgets.example.com}\nspec:\n  group: example.com\n  scope: Cluster\n  \
        names: {kind: Widget, plural: widgets}\n  \
        versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]\n";
    let widget = "apiVersion: example.com/v1\nkind: Widget\nmetadata: {name: x}\n";
    let cases = [
        (KindId::NAMESPACE, "shop", SHOP, in_shop(&config_map("x", "1"))),
        (KindId::CUSTOM_RESOURCE_DEFINITION, "widgets.example.com", definition, widget.into()),
    ];
    for (kind, name, container, inside) in cases {
        let mut fixture =
            Fixture::with(&[("c.yaml", container), ("x.yaml", &inside), ("z.yaml", &config_map("z", "1"))]);
        fixture.remove("c.yaml");
        assert_says(&fixture.settle().held[0].reason, &["/x", "would go with it", "x.yaml"]);
        assert_eq!(fixture.folder.confirm(), []);
        assert!(is_live(&fixture, kind, "", name));
        fixture.remove("x.yaml");
        assert_eq!((fixture.settle().held, is_live(&fixture, kind, "", name)), (vec![], false));
    }
}

#[test]
fn a_namespace_is_held_with_an_object_in_it_that_is_held() {
    let mut fixture = Fixture::with(&[("ns.yaml", SHOP), ("z.yaml", &config_map("z", "1"))]);
    fixture.write("../disk/x.yaml", in_shop(&config_map("x", "1")));
    std::os::unix::fs::symlink("../disk", fixture.path("linked")).unwrap();
    fixture.settle();
    fs::remove_dir_all(fixture.path("../disk")).unwrap();
    fixture.remove("ns.yaml");
    assert_eq!((fixture.settle().held.len(), is_live(&fixture, KindId::NAMESPACE, "", "shop")), (2, true));
    assert_eq!(fixture.folder.confirm().len(), 2);
}

#[test]
fn a_built_in_namespace_loses_only_what_its_file_set() {
    let labelled = "apiVersion: v1\nkind: Namespace\nmetadata: {name: default, labels: {team: a}}\n";
    let mut fixture = Fixture::with(&[("ns.yaml", labelled), ("a.yaml", &config_map("a", "1"))]);
    fixture.remove("ns.yaml");
    assert_eq!(fixture.settle(), Report { files: 1, objects: 1, ..Report::default() });
    let namespace = fixture.store.find(KindId::NAMESPACE, "", "default").unwrap();
    assert_eq!(*namespace.labels(), value!({ "kubernetes.io/metadata.name": "default" }));
    assert_eq!((namespace.annotation(FILE_ANNOTATION), fixture.value("a").is_some()), (None, true));
}

#[test]
fn hazard_an_annotation_keeps_an_object_and_its_namespace_from_being_pruned() {
    let kept = with_prune(&in_shop(&config_map("kept", "1")), "never");
    let all = [SHOP, &kept, &in_shop(&config_map("other", "1"))].concat();
    let mut fixture = Fixture::with(&[("all.yaml", &all), ("z.yaml", &config_map("z", "1"))]);
    let find = |fixture: &Fixture, name| fixture.store.find(KindId::CONFIG_MAP, "shop", name);
    let before = find(&fixture, "kept").unwrap();
    fixture.remove("all.yaml");
    assert_eq!(fixture.settle(), Report { files: 1, objects: 1, ..Report::default() });
    let after = find(&fixture, "kept").unwrap();
    assert_eq!((&after["data"], after.annotation(FILE_ANNOTATION)), (&before["data"], None));
    assert!(is_live(&fixture, KindId::NAMESPACE, "", "shop") && find(&fixture, "other").is_none());
    fixture.save("all.yaml", &all);
    assert_eq!(find(&fixture, "kept").unwrap().uid(), before.uid());
    let report = fixture.save("z.yaml", with_prune(&config_map("z", "1"), "false"));
    assert_says(&only_error(&report), &["z.yaml:5:", "can only be `never`"]);
}

#[test]
fn hazard_a_file_waits_for_a_name_that_a_controller_owns() {
    let mut fixture = Fixture::with(&[("a.yaml", &config_map("owner", "1"))]);
    let uid = fixture.get(KindId::CONFIG_MAP, "owner").unwrap().uid().to_owned();
    let owner = value!({ "apiVersion": "v1", "kind": "ConfigMap", "name": "owner", "uid": uid, "controller": true });
    let child = map! { "metadata": { "name": "child", "namespace": "default", "ownerReferences": [owner] } };
    let child = fixture.store.create(KindId::CONFIG_MAP, child, "a controller").unwrap();
    let report = fixture.save("a.yaml", config_map("child", "mine"));
    assert_says(&report.waiting[0].reason, &["belongs to ConfigMap/owner"]);
    assert_eq!((fixture.get(KindId::CONFIG_MAP, "child"), fixture.value("owner")), (Some(child), None));
    fixture.delete(KindId::CONFIG_MAP, "child");
    assert_eq!((fixture.settle().waiting, fixture.value("child").unwrap()), (vec![], "mine".into()));
}

#[test]
fn a_file_that_only_has_the_word_holds_no_deletion() {
    let mut fixture = two_files();
    fixture.save("chart/values.yaml", "a: b\n");
    fixture.remove("a.yaml");
    assert_eq!((fixture.settle().held, fixture.value("a")), (vec![], None));
}

#[test]
fn what_is_held_from_another_folder_is_shown_with_the_path_that_it_had() {
    let mut fixture = two_files();
    let before = fixture.path("a.yaml");
    fixture.restart_in(fixture.path("sub"));
    assert_eq!(fixture.settle().held[0].file, before.to_str().unwrap());
}
