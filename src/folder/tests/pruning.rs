use super::*;

fn two_files() -> Bench {
    Bench::with(&[("a.yaml", &config_map("a", "1")), ("sub/b.yaml", &config_map("b", "1"))])
}

#[test]
fn hazard_a_missing_emptied_or_different_folder_holds_everything_until_confirmed() {
    let mishaps: [fn(&mut Bench); 3] = [
        |bench| fs::remove_dir_all(bench.path("")).unwrap(),
        |bench| ["a.yaml", "sub/b.yaml"].iter().for_each(|name| bench.remove(name)),
        |bench| {
            bench.write("../other/c.yaml", config_map("c", "1"));
            bench.restart_in(bench.home.path().join("other"));
        },
    ];
    for mishap in mishaps {
        let mut bench = two_files();
        mishap(&mut bench);
        bench.settle();
        bench.restart();
        let report = bench.settle();
        assert_eq!(report.held.len(), 2);
        assert_says(&report.held[0].reason, &["setpoint confirm"]);
        assert!(bench.value("a").is_some() && bench.value("b").is_some());
        assert_eq!(bench.folder.confirm().len(), 2);
        assert_eq!((bench.value("a"), bench.value("b"), bench.settle().held), (None, None, vec![]));
    }
}

#[test]
fn a_folder_that_comes_back_ends_the_hold() {
    let mut bench = two_files();
    let (root, away) = (bench.folder.root.clone(), bench.home.path().join("away"));
    fs::rename(&root, &away).unwrap();
    bench.settle();
    fs::rename(&away, &root).unwrap();
    assert_eq!(bench.settle(), Report { files: 2, objects: 2, ..Report::default() });
    bench.remove("a.yaml");
    bench.settle();
    assert_eq!(bench.value("a"), None);
}

#[test]
fn hazard_an_object_that_may_have_moved_into_an_unreadable_file_is_not_pruned() {
    let mut bench = two_files();
    bench.remove("a.yaml");
    assert_says(&bench.save("c.yaml", config_map("a", "[")).held[0].reason, &["c.yaml"]);
    assert_eq!(bench.folder.confirm(), []);
    assert!(bench.value("a").is_some());
    bench.save("c.yaml", config_map("c", "1"));
    assert_eq!(bench.value("a"), None);
}

#[test]
fn hazard_a_file_deleted_while_the_daemon_is_down_is_pruned_at_the_next_start() {
    let mut bench = two_files();
    bench.remove("a.yaml");
    bench.restart();
    bench.settle();
    assert_eq!((bench.value("a"), bench.value("b")), (None, Some("1".into())));
}

#[test]
fn a_namespace_is_not_pruned_over_the_objects_of_a_broken_file() {
    let inside = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: x, namespace: shop}\n";
    let mut bench =
        Bench::with(&[("ns.yaml", "apiVersion: v1\nkind: Namespace\nmetadata: {name: shop}"), ("x.yaml", inside)]);
    bench.save("x.yaml", format!("{inside}dta: {{}}"));
    bench.remove("ns.yaml");
    assert_says(&bench.settle().held[0].reason, &["ConfigMap/x in shop"]);
    assert!(!bench.store.find(KindId::NAMESPACE, "", "shop").unwrap().is_terminating());
}

#[test]
fn applying_a_folder_once_prunes_at_once() {
    let bench = two_files();
    bench.remove("a.yaml");
    let (changes, report) = crate::folder::apply_folder(&bench.store, &bench.folder.root);
    assert_eq!(
        changes.iter().map(ToString::to_string).collect::<Vec<_>>(),
        ["deleted ConfigMap/a, which was in a.yaml"]
    );
    assert_eq!(report, Report { files: 1, objects: 1, ..Report::default() });
}
