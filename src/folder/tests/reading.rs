use super::*;
use crate::folder::{apply_text, dotenv, text};
use crate::object::seeds::{for_seeds, jumble, pick};
use crate::object::work::assert_linear;

#[test]
fn hazard_where_the_schema_wants_a_string_the_text_is_as_typed() {
    for typed in ["8080", "1.10", "NO", "0644", "1e3", "true", "12345678901234567890", "1_000"] {
        assert_eq!(Fixture::with(&[("a.yaml", &config_map("a", typed))]).value("a").unwrap(), typed);
    }
    let fixture = Fixture::with(&[("web.yaml", &(deployment(1, "web:1") + "  minReadySeconds: 010\n  paused: yes\n"))]);
    assert_eq!((fixture.web()["spec"]["minReadySeconds"].int(), fixture.web()["spec"]["paused"].is_true()), (8, true));
}

#[test]
fn hazard_a_duplicate_or_misspelt_field_is_an_error_with_its_line() {
    let mut fixture = Fixture::with(&[]);
    assert_says(
        &only_error(&fixture.save("a.yaml", config_map("a", "1") + "  key: 2\n")),
        &["a.yaml:8:3", "`key` appears twice"],
    );
    let report = fixture.save("a.yaml", deployment(1, "web:1").replace("replicas", "replica"));
    assert_says(&only_error(&report), &["a.yaml:5:3", "spec.replica", "did you mean `replicas`?"]);
}

#[test]
fn hazard_lists_exports_and_windows_files_give_the_same_object_as_the_clean_file() {
    let clean = deployment(2, "web:1");
    let made = Fixture::with(&[("a.yaml", &clean)]).web();
    let (exported, json) = (serde_yaml::to_string(&made).unwrap(), Value::from(made.clone()).to_string());
    let item = clean.replace('\n', "\n  ");
    let forms: [Vec<u8>; 8] = [
        format!("\u{feff}{}", clean.replace('\n', "\r\n")).into(),
        format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        format!("---\n# nothing\n---\nnull\n--- # here\n{clean}...\n---\n").into(),
        clean.replace(": ", ":\t").replace('\n', " \t\n").into(),
        format!("apiVersion: v1\nkind: List\nmetadata: {{resourceVersion: ''}}\nitems:\n- {item}").into(),
        exported.into(),
        format!("[{json}]").into(),
        json.into(),
    ];
    for form in forms {
        let mut fixture = Fixture::with(&[]);
        assert_eq!(fixture.save("a.yaml", &form).errors, [], "{}", String::from_utf8_lossy(&form));
        assert_eq!(fixture.web()["spec"], made["spec"]);
        assert_ne!(fixture.web().uid(), made.uid());
    }
}

#[test]
fn hazard_huge_files_and_objects_are_refused_with_the_limit() {
    let mut fixture = Fixture::with(&[]);
    fs::File::create(fixture.path("a.yaml")).unwrap().set_len(1 << 40).unwrap();
    assert_says(&only_error(&fixture.sync()), &["limit of 32 MiB"]);
    fixture.write(
        "a.yaml",
        format!(
            r#"{{"apiVersion":"v1","kind":"ConfigMap","metadata":{{"name":"a"}},"data":{{"a":"{}"}}}}"#,
            "x".repeat(4 << 20)
        ),
    );
    assert_says(&only_error(&fixture.sync()), &["limit of 3 MiB"]);
}

#[test]
fn a_definition_of_more_than_a_mebibyte_is_ordinary() {
    let field = value!({ "type": "string", "description": "x".repeat(600) });
    let properties: Map = (0..2000).map(|n| (format!("field{n}"), field.clone())).collect();
    let schema = value!({ "openAPIV3Schema": { "type": "object", "properties": properties } });
    let definition = value!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": { "name": "bigs.example.com" },
        "spec": {
            "group": "example.com", "scope": "Cluster", "names": { "kind": "Big", "plural": "bigs" },
            "versions": [{ "name": "v1", "served": true, "storage": true, "schema": schema }],
        },
    });
    let big = "apiVersion: example.com/v1\nkind: Big\nmetadata: {name: b}\nfield1999: 1.10\n";
    let fixture = Fixture::with(&[("a.yaml", big), ("b.json", &definition.to_string())]);
    assert_eq!(fixture.store.find(KindId::new("example.com", "Big"), "", "b").unwrap()["field1999"], "1.10");
}

/// A good manifest with a few of its bytes or lines cut, doubled or replaced.
fn mutated(random: &mut fastrand::Rng, text: &str) -> String {
    let mut text = text.to_owned();
    for _ in 0..random.usize(1..3) {
        let at = text.floor_char_boundary(random.usize(..=text.len()));
        let end = text.floor_char_boundary(at + pick(random, &[0, 0, 1, 3, 12]));
        text.replace_range(
            at..end,
            &jumble(random, &["\n", " ", ":", "\t", "[", "{", "\"", "- ", "*", "&a ", "é", "!!int "], 2),
        );
    }
    text
}

#[test]
fn a_fuzzed_manifest_is_applied_whole_or_refused_with_a_place() {
    let text = config_map("a", "1") + "---\n" + deployment(1, "web:1").as_str();
    for_seeds(400, |random| {
        let (store, text) = (Store::in_memory(Environment::default()), mutated(random, &text));
        let version = store.version();
        if let Err(errors) = apply_text(&store, "a.yaml", &text) {
            let is_placed = errors.iter().all(|error| error.place.is_some() && error.render().contains("a.yaml:"));
            assert!(is_placed && store.version() == version, "{text}\n{errors:#?}");
        }
    });
}

#[test]
fn no_error_in_a_fuzzed_secret_shows_its_value() {
    let forms = [
        "apiVersion: v1\nkind: Secret\nmetadata:\n  name: s\nstringData:\n  password: hunter2\n",
        "apiVersion: v1\ndata:\n  password: hunter2\nkind: Secret\nmetadata:\n  name: s\n",
        r#"{"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}, "data": {"password": "hunter2"}}"#,
    ];
    let store = Store::in_memory(Environment::default());
    for_seeds(3000, |random| {
        let form = pick(random, &forms);
        let text = mutated(random, form);
        // Without its key, the value may have become part of a name, and names are shown.
        if !text.contains("password") {
            return;
        }
        for error in apply_text(&store, "a.yaml", &text).err().unwrap_or_default() {
            assert!(!error.render().contains("hunter2"), "{text}\n{}", error.render());
        }
    });
}

#[test]
fn fuzzed_bytes_and_env_files_give_text_or_an_error() {
    for_seeds(10_000, |random| {
        let bytes: Vec<u8> =
            (0..random.usize(..10)).map(|_| pick(random, b"\0\0a\r\n\xff\xfe\xef\xbb\xbf\xd8\xc3")).collect();
        assert!(!text::decode(&bytes).is_ok_and(|decoded| decoded.text.contains('\r')));
        let text = jumble(random, &["A", "=", "\n", " ", "'", "\"", "\\", "#", "é", "export ", "\u{a0}"], 10);
        assert!(
            dotenv::parse(&text).unwrap_or_default().iter().all(|it| !it.name.is_empty() && text.contains(&it.name))
        );
    });
}

#[test]
fn hazard_a_manifest_costs_what_its_size_does_even_if_it_is_all_errors() {
    let repeated = |size: usize, line: &str| (0..size).map(|n| line.replace('#', &n.to_string())).collect::<String>();
    let faults = [
        (config_map("a", "1"), "field#: 1\n"),
        (String::new(), "---\n{apiVersion: v1, kind: Nope, metadata: {name: n#}}\n"),
    ];
    for (start, line) in faults {
        assert_linear(line, |size| {
            let errors =
                Fixture::with(&[("a.yaml", &(start.clone() + repeated(size, line).as_str()))]).folder.report().errors;
            assert_eq!(errors.len(), crate::folder::file::MOST_ERRORS);
        });
    }
    assert_linear("a long list is edited and compared", |size| {
        let env = format!("', env: [{}], args: ['", repeated(size, "{name: V#, value: a},"));
        let manifest = deployment(1, &format!("web{env}")).replace("'}]}", "']}]}");
        let mut fixture = Fixture::with(&[("a.yaml", &manifest)]);
        assert_eq!(fixture.save("a.yaml", manifest.replace("value: a", "value: b")).errors, []);
        let change = |web: &mut Object| {
            web.child("spec")
                .child("template")
                .child("spec")
                .update_each("containers", |it| it.entry("env").list_mut().reverse());
        };
        fixture.store.update(&fixture.web().key(KindId::DEPLOYMENT), Default::default(), "kubectl", change).unwrap();
        assert_eq!(crate::folder::drift(&fixture.store), []);
    });
}

#[test]
fn setpointignore_skips_paths_as_gitignore_does() {
    let names = ["a", "chart/values", "x.local", "deep/y.local", "deep/keep.local", "deep/top", "top", "old/b"];
    let mut fixture = Fixture::with(&[]);
    fixture.write(".setpointignore", "\u{feff}# notes\r\nchart/\r\n*.local.yaml\r\n/top.yaml\r\n");
    fixture.write("deep/.setpointignore", "!keep.local.yaml\n");
    fixture.write("../.setpointignore", "manifests/old\n");
    for (number, name) in names.iter().enumerate() {
        fixture.write(&format!("{name}.yaml"), config_map(&format!("c{number}"), name));
    }
    let applied =
        |fixture: &Fixture| (0..names.len()).filter_map(|n| fixture.value(&format!("c{n}"))).collect::<Vec<_>>();
    assert_eq!(fixture.settle().errors, []);
    assert_eq!(applied(&fixture), ["a", "deep/keep.local", "deep/top"]);

    let report = fixture.save(".setpointignore", "chart/\n[z-a]\n");
    assert_says(&only_error(&report), &[".setpointignore: line 2"]);
    assert_eq!(applied(&fixture), ["a", "deep/keep.local", "deep/top"]);

    fixture.save(".setpointignore", "chart/\n*.local.yaml\n");
    fixture.save(".setpointignore", "chart/\n*.local.yaml\na.yaml\n");
    assert_eq!(applied(&fixture), ["deep/keep.local", "deep/top", "top"]);
}
