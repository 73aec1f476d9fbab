use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::json;

use super::*;

fn read(text: &str) -> serde_json::Value {
    serde_json::to_value(read_one(text).unwrap_or_else(|error| panic!("{text:?}: {error}"))).unwrap()
}

fn refusal(text: &str) -> YamlError {
    read_all(text).expect_err(text)
}

#[test]
fn hazard_yaml_1_1_scalars_read_as_kubectl_reads_them() {
    let cases = [
        ("0644 0o644 0x1A4 +420 420.0 4_20 4.2e2 !!int\t420", json!(420)),
        ("0b11 03", json!(3)),
        ("089", json!(89)),
        ("-010", json!(-8)),
        ("1e3 1_000", json!(1000)),
        ("1.10", json!(1.1)),
        (".5", json!(0.5)),
        ("1234e56", json!(1.234e59)),
        ("12345678901234567890", json!(12345678901234567890.0)),
        ("yes on y Y Yes YES True &a\tyes", json!(true)),
        ("no off n N false", json!(false)),
        ("~ null Null", json!(null)),
        ("'yes' \"yes\" !!str\tyes !foo\tyes", json!("yes")),
        ("'0644' !!str\t0644", json!("0644")),
        ("!!str\t1", json!("1")),
        ("!!binary\taGk=", json!("hi")),
    ];
    for (spellings, expected) in cases {
        for spelling in spellings.split(' ') {
            assert_eq!(read(&format!("a: {spelling}"))["a"], expected, "{spelling}");
        }
    }
    for text in
        ["yEs", "tRue", "2024-01-02", "2024-01-02T03:04:05Z", "1:30", "1.2.3", "=", "+inf", "--1", "0x", "1e999"]
    {
        assert_eq!(read(&format!("a: {text}"))["a"], json!(text));
    }
    assert_eq!(refusal("a: .inf").fault, Fault::NotFinite);
}

#[test]
fn hazard_yaml_1_1_anchors_and_merge_keys_resolve_as_in_kubectl() {
    let anchors = "a: &a {x: 1, w: 1}\nb: &b {<<: *a, x: 2, z: 2}\n";
    let merged = |map: &str| read(&format!("{anchors}c: {map}"))["c"].clone();
    assert_eq!(merged("{<<: *b}"), json!({"x": 2, "w": 1, "z": 2}));
    assert_eq!(merged("{<<: *a, x: 3}")["x"], 3);
    assert_eq!(merged("{x: 3, <<: *a}")["x"], 1);
    assert_eq!(merged("{<<: [*a, *b]}")["x"], 1);
    assert_eq!(merged("{<<: *a, <<: *b}")["x"], 2);
    assert_eq!(refusal("a: {<<: 1}").fault, Fault::BadMerge);
    assert_eq!(refusal("a: &a 1\n---\nb: *a").fault, Fault::UnknownAnchor);
}

#[test]
fn a_redefined_anchor_is_refused_rather_than_misread() {
    let error = refusal("a: &a 1\nb: &a 2\nc: &c 3\nd: *a");
    assert_eq!((error.fault, error.line), (Fault::RedefinedAnchor("a".into()), 2));
    assert_eq!(read("a: &a 1\nb: x &a *a\nc: *a")["c"], 1);
    assert_eq!(read_all("a: &a 1\nb: *a\n---\na: &a 2\nb: *a").unwrap().len(), 2);
}

#[test]
fn a_redefined_anchor_is_found_among_many_that_are_only_text() {
    let text = "s: é &s &s *s\na: &a 1\nt: |\n  x &s\nb: &a 2\nu: x &s\nc: *a\n";
    let error = refusal(text);
    assert_eq!((error.fault, error.line, error.column), (Fault::RedefinedAnchor("a".into()), 5, 4));
    assert_eq!(read(&text.replace("&a 2", "2"))["s"], "é &s &s *s");
}

#[test]
fn keys_and_scalars_keep_their_spelling() {
    assert_eq!(read("{on: a, 1.10: b, 0644: c}"), json!({"on": "a", "1.10": "b", "0644": "c"}));
    for text in ["a: &n 1.10\nb: !tag [true, *n, 1e3]", r#"{"a": "7 \" t", "c": null, "b": [true, 1.10, 1e3]}"#] {
        let document = documents(text).unwrap().remove(0);
        let Content::List(items) = &document.get("b").unwrap().content else { panic!("not a list") };
        assert_eq!(items.iter().filter_map(Node::text).collect::<Vec<_>>(), ["true", "1.10", "1e3"]);
    }
}

#[test]
fn errors_give_line_and_column() {
    let cases = [
        ("a: 1\nb:\n  é: 1\n  é: 2\n", Fault::DuplicateKey("é".into()), 4, 3),
        ("{\"a\": 1,\n \"a\": 2}", Fault::DuplicateKey("a".into()), 2, 3),
        ("é: é\nb:\n\tc: 1\n", Fault::Tab, 3, 1),
        ("a: 1\nb: {{ name }}\n", Fault::ComplexKey, 2, 5),
        ("a: !!int hunter2\n", Fault::BadTag, 1, 4),
    ];
    for (text, fault, line, column) in cases {
        let error = refusal(text);
        assert_eq!((error.fault, error.line, error.column), (fault, line, column), "{text:?}");
    }
    assert_eq!(refusal("a: 1\nb: \u{1}\n").line, 2);
    assert!(matches!(refusal("a: 1\n...\nb: 2\n").fault, Fault::Syntax(_)));
    assert_eq!(read_one("a: 1\n---\nb: 2").unwrap_err().fault, Fault::SeveralDocuments);
}

#[test]
fn what_copying_from_a_page_brings_along_is_named() {
    assert_eq!(refusal("```yaml\na: 1\n```").fault, Fault::Fence);
    for (text, sign) in [("a: */5 * * * *", '*'), ("a: * * * * *", '*'), ("a: @daily", '@')] {
        assert_eq!((refusal(text).fault, refusal(text).column), (Fault::BareSign(sign), 4));
    }
    for (text, line) in [("// note\n{\n  \"a\": 1\n}", 1), ("{\n  \"a\": 1, // note\n  \"b\": 2\n}", 2)] {
        assert_eq!((refusal(text).fault, refusal(text).line), (Fault::Slashes, line));
    }
    let error = refusal("a:\u{a0}1\nb: 2");
    assert_eq!((error.fault, error.line, error.column), (Fault::NoBreakSpace, 1, 3));
}

#[test]
fn a_quoted_merge_key_is_an_ordinary_key() {
    for text in ["'<<': 1", r#"{"<<": 1}"#, r#""\x3c<": 1"#] {
        assert_eq!(read(text), json!({"<<": 1}));
    }
}

#[test]
fn empty_documents_are_skipped_and_json_is_read_in_every_form() {
    for text in [
        "\u{feff}---\n# nothing\n--- # one\na: 1\r\n---\nnull\n--- {a: 2}\n---\n",
        "{\"a\": 1}{\n\t\"a\": 2}\n",
        "{\"a\": 1,}\n---\n{\"a\": 2}",
    ] {
        assert_eq!(serde_json::to_value(read_all(text).unwrap()).unwrap(), json!([{"a": 1}, {"a": 2}]), "{text:?}");
    }
    assert_eq!(read(r#"{"a": "\ud83d\ude00", "b": "yes"}"#), json!({"a": "😀", "b": "yes"}));
    assert_eq!(read("a: |\r\n  x\r\n  y\r\n"), json!({"a": "x\ny\n"}));
}

#[test]
fn hazard_bombs_are_refused_with_the_limit() {
    let mut tall = String::from("a0: &a0 [x, x, x, x, x, x, x, x, x]\n");
    for level in 1..12 {
        tall += &format!("a{level}: &a{level} [{}]\n", format!("*a{}, ", level - 1).repeat(9));
    }
    let wide = format!("a: &a {}\nb: [{}]", "x".repeat(100_000), "*a, ".repeat(10_000));
    for bomb in [tall, wide] {
        assert!(refusal(&bomb).to_string().contains("limit of 16 MiB"));
    }
    for deep in ["[".repeat(1 << 20), "- ".repeat(200), format!("a: {}", "{a: ".repeat(1 << 18)), "a: &a [*a]".into()] {
        assert!(refusal(&deep).to_string().contains("limit of 100 levels"));
    }
    let colours = "\\e[0m".repeat(5_000);
    assert_eq!(read(&format!("a: '{colours}'"))["a"], colours);
}

fn any_json() -> impl Strategy<Value = serde_json::Value> {
    let leaf = prop_oneof![
        any::<bool>().prop_map(|b| json!(b)),
        any::<i64>().prop_map(|i| json!(i)),
        ".{0,8}".prop_map(|s| json!(s))
    ];
    leaf.prop_recursive(3, 24, 4, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(|items| json!(items)),
            prop::collection::btree_map("[a-z ]{0,4}", inner, 0..4).prop_map(|map| json!(map)),
        ]
    })
}

const PIECES: &[&str] = &[
    "a",
    "é",
    ": ",
    ":",
    "\n",
    "  ",
    "- ",
    "[",
    "]",
    "{",
    "}",
    ",",
    "&a ",
    "*a",
    "<<",
    "\"",
    "'",
    "|",
    ">",
    "#",
    "---",
    "...",
    "!!binary ",
    "!x ",
    "? ",
    "1.0",
    "yes",
    "\t",
    "\r",
    "\\",
    "~",
    "\u{feff}",
    "\u{85}",
    "%",
    "\0",
];

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn any_json_reads_back(value in any_json()) {
        let document = json!({"a": value});
        prop_assert_eq!(read(&document.to_string()), document);
    }

    #[test]
    fn fuzzed_text_gives_values_or_an_error_with_a_place(texts in prop::collection::vec(prop::collection::vec(prop::sample::select(PIECES), 0..14), 30)) {
        for text in texts.iter().map(|pieces| pieces.concat()) {
            match documents(&text) {
                Ok(documents) => prop_assert!(!documents.iter().any(Node::lacks_spelling), "{text:?}"),
                Err(error) => prop_assert!(error.line >= 1 && text.is_char_boundary(error.at), "{text:?}"),
            }
        }
    }
}
