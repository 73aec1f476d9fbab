//! What can stand at the cursor. Completion lists it all; hover and definition pick the one that is there.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use regex::Regex;
use serde_json::{Value as Json, json};

use super::document::{range_of, real, uri_of};
use super::library::{DEFINITIONS, as_file};
use super::workspace::Cursor;
use super::{in_manifests, in_scripts};
use crate::kinds::{Kind, Schema};
use crate::script::{Layer, Script};

/// With the protocol's numbers for them.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sort {
    Function = 3,
    Field = 5,
    Variable = 6,
    Kind = 7,
    Module = 9,
    Value = 12,
}

pub struct Topic {
    pub name: String,
    pub sort: Sort,
    /// One line, such as a type or a signature.
    pub detail: String,
    /// Markdown.
    pub text: String,
    /// What completion writes after the name.
    pub suffix: &'static str,
    pub home: Home,
}

pub enum Home {
    Unknown,
    /// A script by its path, and patterns to find in it, one after the other.
    Script(String, Vec<String>),
    /// The same for one layer of a script.
    Layer(Layer, Vec<String>),
    Library,
}

/// The word at the cursor, and what it could be, with the likeliest first.
pub struct Topics {
    pub word: Range<usize>,
    pub all: Vec<Topic>,
}

impl Topic {
    pub fn new(name: impl Into<String>, sort: Sort) -> Self {
        Self { name: name.into(), sort, detail: String::new(), text: String::new(), suffix: "", home: Home::Unknown }
    }

    /// `path` is the field's whole path in an object of `kind`.
    pub fn field(cursor: &Cursor, name: &str, kind: &str, path: &str, schema: &Schema) -> Self {
        let default = Some(schema.default_value()).filter(|it| !it.is_null() && !it.is_empty());
        let default = default.map(|value| format!("Unless it is given, it is `{value}`."));
        let text = [format!("`{path}` of {kind}"), as_markdown(schema.description())].into_iter().chain(default);
        let definer = scripts_for(cursor, kind).find(|script| script.controls.describes_kind);
        let keys =
            path.split('.').skip(1).map(|key| format!(r#"\b{}"?\s*:"#, regex::escape(key.trim_end_matches("[]"))));
        let part = if path.starts_with("status") { r"\bstatus\s*:" } else { r"\bschema\s*:" };
        let patterns = [r"\bCONTROLS\b".into(), part.into()].into_iter().chain(keys).collect();
        Self {
            detail: schema.type_name(),
            text: text.filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n"),
            home: definer.map_or(Home::Unknown, |script| Home::Script(script.unit.path.clone(), patterns)),
            ..Self::new(name, Sort::Field)
        }
    }

    pub fn kind(cursor: &Cursor, kind: &Kind) -> Self {
        let scripts: Vec<_> = scripts_for(cursor, &kind.name).collect();
        let names = scripts.iter().map(|script| format!("`{}`", script.name)).collect::<Vec<_>>().join(", ");
        let main = scripts.iter().min_by_key(|it| (!it.controls.describes_kind, it.name != kind.singular));
        let scope = if kind.namespaced { "In a namespace." } else { "In no namespace." };
        Self {
            detail: kind.api_version.to_string(),
            text: if names.is_empty() { scope.into() } else { format!("{scope} Its scripts: {names}.") },
            home: main.map_or(Home::Unknown, |it| Home::Script(it.unit.path.clone(), vec![r"\bCONTROLS\b".into()])),
            ..Self::new(kind.name.as_str(), Sort::Kind)
        }
    }
}

fn scripts_for<'a>(cursor: &'a Cursor, kind: &'a str) -> impl Iterator<Item = &'a Arc<Script>> {
    cursor.checked.scripts.iter().filter(move |script| script.controls.kind.is_some_and(|own| own.name() == kind))
}

/// A user's text, which is to show as it is.
pub fn as_markdown(text: &str) -> String {
    text.chars().flat_map(|it| "\\[]<>!".contains(it).then_some('\\').into_iter().chain([it])).collect()
}

pub fn kinds(cursor: &Cursor) -> Vec<Topic> {
    cursor.checked.store.kinds().stored().iter().map(|kind| Topic::kind(cursor, kind)).collect()
}

/// Those of the kind of this name, or of all if there is none.
pub fn api_versions(cursor: &Cursor, kind: &str) -> Vec<Topic> {
    let mut served = cursor.checked.store.kinds().served();
    if served.iter().any(|it| it.name == kind) {
        served.retain(|it| it.name == kind);
    }
    served.iter().map(|kind| Topic::new(kind.api_version.as_str(), Sort::Value)).collect()
}

fn topics(cursor: &Cursor) -> Topics {
    cursor.script.map_or_else(|| in_manifests::topics(cursor), |path| in_scripts::topics(cursor, path))
}

pub fn complete(cursor: &Cursor) -> Option<Json> {
    let (Topics { word, mut all }, mut seen) = (topics(cursor), foldhash::HashSet::default());
    all.retain(|topic| seen.insert(topic.name.clone()));
    let item = |(rank, topic): (usize, Topic)| {
        json!({
            "label": topic.name, "kind": topic.sort as u8, "detail": topic.detail, "sortText": format!("{rank:04}"),
            "documentation": { "kind": "markdown", "value": topic.text },
            "textEdit": { "range": range_of(cursor.text, word.clone()), "newText": format!("{}{}", topic.name, topic.suffix) },
        })
    };
    Some(all.into_iter().enumerate().map(item).collect())
}

/// Several functions can have one name.
fn meant(cursor: &Cursor) -> Option<(Range<usize>, Vec<Topic>)> {
    let Topics { word, mut all } = topics(cursor);
    let is_call = cursor.text[word.end..].starts_with('(');
    all.retain(|topic| topic.name == cursor.text[word.clone()] && (!is_call || topic.sort == Sort::Function));
    let sort = all.first()?.sort;
    all.retain(|topic| topic.sort == sort);
    Some((word, all))
}

pub fn hover(cursor: &Cursor) -> Option<Json> {
    let (word, all) = meant(cursor)?;
    let told = |topic: &Topic| match topic.sort {
        Sort::Function => format!("```rhai\n{}\n```\n\n{}", topic.detail, topic.text),
        _ => format!("```\n{}: {}\n```\n\n{}", topic.name, topic.detail, topic.text),
    };
    let parts: Vec<String> = all.iter().filter(|topic| !topic.detail.is_empty()).map(told).collect();
    let contents = json!({ "kind": "markdown", "value": parts.join("\n\n---\n\n").trim_end() });
    (!parts.is_empty()).then(|| json!({ "contents": contents, "range": range_of(cursor.text, word) }))
}

pub fn definition(cursor: &Cursor) -> Option<Json> {
    let topic = meant(cursor)?.1.swap_remove(0);
    let (file, text, patterns) = match topic.home {
        Home::Unknown => return None,
        Home::Library => {
            let text = cursor.library.definitions();
            (as_file(DEFINITIONS, &text)?, text, vec![format!(r"(?m)^fn {}\(", topic.name)])
        }
        Home::Script(path, patterns) => {
            let layers = cursor.sources.layers(cursor.sources.target_of(&path)).ok()?;
            let layer = layers.iter().rfind(|layer| layer.path == path)?;
            (file_of(cursor, layer)?, layer.text.to_string(), patterns)
        }
        Home::Layer(layer, patterns) => (file_of(cursor, &layer)?, layer.text.into_owned(), patterns),
    };
    let further = |last: Range<usize>, pattern: &String| {
        Regex::new(pattern)
            .ok()
            .and_then(|pattern| pattern.find_at(&text, last.end))
            .map_or(last, |found| found.range())
    };
    Some(json!({ "uri": uri_of(&file), "range": range_of(&text, patterns.iter().fold(0..0, further)) }))
}

fn file_of(cursor: &Cursor, layer: &Layer) -> Option<PathBuf> {
    let is_embedded = layer.label.starts_with("built-in/");
    if is_embedded { as_file(&layer.path, &layer.text) } else { Some(real(&cursor.sources.folder().join(&layer.path))) }
}
