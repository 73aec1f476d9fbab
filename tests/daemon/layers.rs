//! Holds the imports between modules, and between the parts of the large ones, to the tables in docs/architecture.md.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

/// Each name, with those that it may use directly.
type Table = BTreeMap<String, Vec<String>>;

fn root() -> PathBuf {
    env!("CARGO_MANIFEST_DIR").into()
}

/// The table under a heading. A row may be for several names.
fn table(heading: &str) -> Table {
    let page = fs::read_to_string(root().join("docs/architecture.md")).unwrap();
    let section = page.split_once(&format!("# {heading}\n")).unwrap().1.split("\n#").next().unwrap();
    let names = |cell: &str| cell.split('`').skip(1).step_by(2).map(String::from).collect::<Vec<_>>();
    let rows = section.lines().filter(|line| line.starts_with("| `")).map(|line| line.split('|').collect::<Vec<_>>());
    rows.flat_map(|cells| names(cells[1]).into_iter().map(move |name| (name, names(cells[3])))).collect()
}

/// All that `name` may use, itself included. `above` is the way that led to it.
fn reach<'a>(table: &'a Table, name: &'a str, above: &[&str]) -> BTreeSet<&'a str> {
    assert!(!above.contains(&name), "the table has a circle: {above:?} and {name}");
    let used = table.get(name).unwrap_or_else(|| panic!("{name} is not in the table"));
    used.iter().flat_map(|used| reach(table, used, &[above, &[name]].concat())).chain([name]).collect()
}

/// Each Rust file under a folder, with its module's path from there.
fn modules_in(folder: &Path) -> Vec<(Vec<String>, String)> {
    let files = walkdir::WalkDir::new(folder).into_iter().map(|entry| entry.unwrap().into_path());
    let module = |file: PathBuf| {
        let name = file.strip_prefix(folder).unwrap().to_str().unwrap().strip_suffix(".rs")?.to_owned();
        let path = name.split('/').filter(|step| *step != "mod").map(String::from).collect();
        Some((path, fs::read_to_string(file).unwrap()))
    };
    files.filter_map(module).collect()
}

/// The first name of the path that `text` starts with, or of each path if it starts with a group in braces.
fn first_names(text: &str) -> Vec<&str> {
    let name =
        |from: usize| text[from..].trim_start().split(|c: char| !c.is_alphanumeric() && !"_*".contains(c)).next();
    let (mut names, mut depth) = (Vec::new(), 0);
    for (at, c) in text.char_indices() {
        depth += i32::from(c == '{') - i32::from(c == '}');
        match (depth, c) {
            (0, _) if at == 0 => return name(0).into_iter().collect(),
            (0, _) => break,
            (1, '{' | ',') => names.extend(name(at + 1).filter(|name| !name.is_empty())),
            _ => {}
        }
    }
    names
}

/// What a file names directly in `module`, outside its tests. `depth` is how far the file is below `module`.
fn siblings_used<'a>(text: &'a str, module: &str, depth: usize) -> Vec<&'a str> {
    let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
    let mut used = Vec::new();
    let (mut start, mut is_in_inline_module) = (0, false);
    for line in code.split_inclusive('\n') {
        let supers = "super::".repeat(depth + usize::from(is_in_inline_module));
        for prefix in [format!("crate::{module}::"), supers] {
            let is_whole = |at: &usize| !line[..*at].ends_with("::") && !line.trim_start().starts_with("//");
            for at in line.match_indices(&prefix).map(|(at, _)| at).filter(is_whole) {
                used.extend(first_names(&code[start + at + prefix.len()..]));
            }
        }
        let opens_module = line.ends_with("{\n") && line.trim_start_matches("pub ").starts_with("mod ");
        is_in_inline_module = opens_module || (is_in_inline_module && line != "}\n");
        start += line.len();
    }
    used
}

#[test]
fn modules_use_only_what_the_architecture_allows() {
    let table = table("Modules");
    let mut faults = BTreeSet::new();
    for (path, text) in modules_in(&root().join("src")) {
        let (name, module) = (path.join("::"), path[0].as_str());
        if ["lib", "main"].contains(&module) {
            continue;
        }
        let allowed = reach(&table, module, &[]);
        for after in text.split("crate::").skip(1) {
            assert!(
                !after.starts_with('{'),
                "{name}: give each module a `use` of its own, so that this test can see it"
            );
            let used = first_names(after)[0];
            faults.extend((table.contains_key(used) && !allowed.contains(used)).then(|| format!("{name} uses {used}")));
        }
    }
    assert!(faults.is_empty(), "{faults:#?}");
}

/// A module's `mod.rs` stands above all of its parts, so a part names another by its own path and not by a re-export.
#[test]
fn the_parts_of_the_large_modules_use_only_those_below_them() {
    let mut faults = BTreeSet::new();
    for module in ["store", "script", "node"] {
        let table = table(&format!("Inside `{module}`"));
        let mut parts = BTreeSet::new();
        for (path, text) in modules_in(&root().join("src").join(module)) {
            if path.is_empty() || path.iter().any(|step| step == "tests" || step == "model") {
                continue;
            }
            let allowed = reach(&table, &path[0], &[]);
            let forbidden = siblings_used(&text, module, path.len()).into_iter().filter(|used| !allowed.contains(used));
            faults.extend(forbidden.map(|used| format!("{module}::{} uses {module}::{used}", path.join("::"))));
            parts.insert(path[0].clone());
        }
        assert_eq!(Vec::from_iter(table.keys()), Vec::from_iter(&parts), "the parts of {module}");
    }
    assert!(faults.is_empty(), "{faults:#?}");
}

#[test]
fn every_way_to_name_a_sibling_is_seen() {
    let text = "use super::super::{a::{x, y}, B};\nuse super::own;\nuse crate::store::c::D;\nuse crate::object::E;\n\
                // super::super::comment\npub mod inner {\n    super::super::own(super::super::super::f::g())\n}\n\
                fn last() { super::super::h() }\n#[cfg(test)]\nmod tests {\n    use crate::store::Store;\n}\n";
    assert_eq!(siblings_used(text, "store", 2), ["a", "B", "c", "f", "h"]);
}

#[test]
#[should_panic(expected = "has a circle")]
fn a_table_with_a_circle_is_refused() {
    reach(&[("a".into(), vec!["b".into()]), ("b".into(), vec!["a".into()])].into(), "a", &[]);
}
