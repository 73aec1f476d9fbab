//! Holds the imports between modules to the table in docs/architecture.md.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

/// Each module, with those that it may use directly.
fn table(page: &str) -> BTreeMap<&str, Vec<&str>> {
    let section = page.split("\n## ").find(|section| section.starts_with("Modules")).unwrap();
    let rows = section.lines().filter(|line| line.starts_with("| `")).map(|line| line.split('|').collect::<Vec<_>>());
    rows.map(|cells| (cells[1].trim().trim_matches('`'), cells[3].split('`').skip(1).step_by(2).collect())).collect()
}

fn reach<'a>(table: &BTreeMap<&'a str, Vec<&'a str>>, module: &'a str) -> BTreeSet<&'a str> {
    table[module].iter().flat_map(|used| reach(table, used)).chain([module]).collect()
}

#[test]
fn modules_use_only_what_the_architecture_allows() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let page = fs::read_to_string(root.join("docs/architecture.md")).unwrap();
    let (table, source) = (table(&page), root.join("src"));
    let mut faults = BTreeSet::new();
    for path in walkdir::WalkDir::new(&source).into_iter().map(|entry| entry.unwrap().into_path()) {
        let name = path.strip_prefix(&source).unwrap().to_str().unwrap();
        if !name.ends_with(".rs") || ["lib.rs", "main.rs"].contains(&name) {
            continue;
        }
        let module = name.split(['/', '.']).next().unwrap();
        assert!(table.contains_key(module), "{module} is not in the table");
        let (allowed, text) = (reach(&table, module), fs::read_to_string(&path).unwrap());
        for after in text.split("crate::").skip(1) {
            assert!(
                !after.starts_with('{'),
                "{name}: give each module a `use` of its own, so that this test can see it"
            );
            let used = after.split(|c: char| !c.is_ascii_lowercase() && c != '_').next().unwrap();
            faults.extend((table.contains_key(used) && !allowed.contains(used)).then(|| format!("{name} uses {used}")));
        }
    }
    assert!(faults.is_empty(), "{faults:#?}");
}
