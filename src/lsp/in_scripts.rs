//! What can stand at a place in a script.

use std::sync::LazyLock;

use regex::Regex;

use super::document::{is_in_name, line_at, word_at};
use super::probe::{self, closers};
use super::topic::{self, Home, Sort, Topic, Topics, as_markdown};
use super::workspace::Cursor;
use crate::script::reference::Function;
use crate::script::{Layer, is_test_file};

fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("a valid pattern")
}

/// Each of these ends where the cursor's word begins.
static BEFORE_KIND: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"(\b(lookup|list|count|children|count_children|gather|may_vary)\(|\bkind:\s*(\[[^\]]*)?|\.kind\s*[=!]=)\s*"$"#,
    )
});
static BEFORE_VERSION: LazyLock<Regex> = LazyLock::new(|| pattern(r#"\bapiVersion:\s*"$"#));
static BEFORE_MODULE: LazyLock<Regex> = LazyLock::new(|| pattern(r#"\bimport\s+"$"#));

static IMPORT: LazyLock<Regex> = LazyLock::new(|| pattern(r#"\bimport\s+"([^"]+)"\s+as\s+(\w+)"#));
/// With the comment above it.
static FUNCTION: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?m)((?:^[ \t]*//.*\n)*)^[ \t]*(private\s+)?fn\s+((\w+)\s*\([^)]*\))"));
static VARIABLE: LazyLock<Regex> = LazyLock::new(|| pattern(r"(\bexport\s+)?\b(let|const|for)\s+(\w+)"));

pub fn topics(cursor: &Cursor, path: &str) -> Topics {
    let (text, line) = (cursor.text, line_at(cursor.text, cursor.offset));
    let word = word_at(text, cursor.offset, is_in_name);
    let (before, after) = (text[..word.start].trim_end(), text[word.end..].trim_start());
    if closers(&text[line.start..word.start]).starts_with(['"', '`']) {
        let whole = word_at(text, cursor.offset, |it| is_in_name(it) || "./-".contains(it));
        let before = &text[line.start..whole.start];
        return match () {
            () if BEFORE_KIND.is_match(before) => Topics { word, all: topic::kinds(cursor) },
            () if BEFORE_VERSION.is_match(before) => Topics { word: whole, all: topic::api_versions(cursor, "") },
            () if BEFORE_MODULE.is_match(before) => Topics { word: whole, all: modules(cursor) },
            () => {
                // A filter's key that is still being typed has no test yet.
                let mut all = probe::fields(cursor, path, word.clone(), "");
                if all.is_empty() {
                    let quote = word.end + usize::from(text[word.end..].starts_with('"'));
                    all = probe::fields(cursor, path, word.start..quote, "\": ()");
                }
                Topics { word, all }
            }
        };
    }
    let all = if let Some(start) = before.strip_suffix("::") {
        let alias = &start[start.trim_end_matches(is_in_name).len()..];
        let imported = IMPORT.captures_iter(text).find(|import| &import[2] == alias);
        match imported.map(|import| cursor.sources.imported(path, &import[1])) {
            Some(module) => declared_in_layers(cursor, &module, usize::MAX),
            None if alias == "base" => declared_in_layers(cursor, cursor.sources.target_of(path), 1),
            None => Vec::new(),
        }
    } else if before.ends_with('.') && !before.ends_with("..") {
        let fields = if after.starts_with('(') { Vec::new() } else { probe::fields(cursor, path, word.clone(), "") };
        fields.into_iter().chain(functions(cursor, path, true)).collect()
    } else {
        let is_key = after.starts_with(':') && !after.starts_with("::");
        let may_be_key = before.ends_with("#{") || before.ends_with(',');
        let mut keys = if may_be_key {
            probe::fields(cursor, path, word.clone(), if is_key { "" } else { ": ()" })
        } else {
            Vec::new()
        };
        keys.iter_mut().for_each(|key| key.suffix = if is_key { "" } else { ": " });
        if keys.is_empty() && !is_key { in_scope(cursor, path) } else { keys }
    };
    Topics { word, all }
}

/// What the lowest `count` layers of a file offer to others, the topmost first.
fn declared_in_layers(cursor: &Cursor, path: &str, count: usize) -> Vec<Topic> {
    let layers = cursor.sources.layers(path).unwrap_or_default();
    let offered = |layer: &Layer| declared(&layer.text, None, &|patterns| Home::Layer(layer.clone(), patterns));
    layers.iter().take(count).rev().flat_map(offered).collect()
}

fn module(name: &str, path: String) -> Topic {
    Topic { detail: path.clone(), home: Home::Script(path, Vec::new()), ..Topic::new(name, Sort::Module) }
}

fn modules(cursor: &Cursor) -> Vec<Topic> {
    let paths = cursor.sources.paths().into_iter().filter(|path| path.contains('/') && !is_test_file(path));
    paths.map(|path| module(path.trim_end_matches(".rhai"), path.into())).collect()
}

fn in_scope(cursor: &Cursor, path: &str) -> Vec<Topic> {
    let imports = IMPORT
        .captures_iter(cursor.text)
        .map(|it| Topic { suffix: "::", ..module(&it[2], cursor.sources.imported(path, &it[1])) });
    let own = declared(cursor.text, Some(cursor.offset), &|patterns| Home::Script(path.into(), patterns));
    own.into_iter().chain(imports).chain(functions(cursor, path, false)).collect()
}

/// A file's functions and variables, for a place in it or else for other files. They are found by patterns, since the file
/// may not parse.
fn declared(text: &str, place: Option<usize>, home: &dyn Fn(Vec<String>) -> Home) -> Vec<Topic> {
    let (is_own, offset) = (place.is_some(), place.unwrap_or(0));
    let function = |found: regex::Captures| {
        let comment: Vec<&str> = found[1].lines().map(|line| line.trim().trim_start_matches('/').trim()).collect();
        let home = home(vec![format!(r"(?m)^[ \t]*(private\s+)?fn\s+{}\b", &found[4])]);
        Topic {
            detail: found[3].into(),
            text: as_markdown(&comment.join("\n")),
            home,
            ..Topic::new(&found[4], Sort::Function)
        }
    };
    let functions = FUNCTION.captures_iter(text).filter(|found| is_own || found.get(2).is_none()).map(function);
    // A variable is in reach from where it is declared to the end of its function.
    let own_function = FUNCTION.captures_iter(text).take_while(|it| is_own && it.get_match().start() < offset).last();
    let reach = own_function.as_ref().map_or(0, |found| found.get_match().end())..offset;
    let start_of = |found: &regex::Captures| found.get_match().start();
    let is_seen = |it: &regex::Captures| {
        if is_own { &it[2] == "const" || reach.contains(&start_of(it)) } else { it.get(1).is_some() }
    };
    let variable = |found: regex::Captures| {
        let lines_before = format!(r"\A(?:.*\n){{{}}}", text[..start_of(&found)].matches('\n').count());
        let home = home(vec![lines_before, format!(r"\b{}\b", &found[3])]);
        Topic { home, ..Topic::new(&found[3], Sort::Variable) }
    };
    let mut variables: Vec<Topic> = VARIABLE.captures_iter(text).filter(is_seen).map(variable).collect();
    variables.reverse();
    let parameters =
        own_function.iter().flat_map(|found| found[3].split(|it| !is_in_name(it)).skip(1).filter(|it| !it.is_empty()));
    variables.extend(parameters.map(|name| Topic::new(name, Sort::Variable)));
    variables.into_iter().chain(functions).collect()
}

/// Setpoint's and Rhai's. A method takes at least its receiver.
fn functions(cursor: &Cursor, path: &str, are_methods: bool) -> Vec<Topic> {
    let (library, of_tests) = (cursor.library, if is_test_file(path) { &cursor.library.of_tests[..] } else { &[] });
    let topic = |function: &Function, home| {
        let detail = function.signatures().collect::<Vec<_>>().join("\n");
        Topic { detail, text: function.text.clone(), home, ..Topic::new(&function.name, Sort::Function) }
    };
    let fits = |function: &&Function| !are_methods || function.forms.iter().any(|form| !form.is_empty());
    let own = of_tests.iter().chain(&library.own).filter(fits).map(|it| topic(it, Home::Library));
    own.chain(library.of_rhai.iter().filter(fits).map(|it| topic(it, Home::Unknown))).collect()
}
