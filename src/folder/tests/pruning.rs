use super::*;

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
