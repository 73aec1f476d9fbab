//! What can stand at a place in a manifest. A made-up word is put there, and looked for in the parsed document.

use super::document::{is_in_name, line_at, word_at};
use super::probe::{PROBE, closers};
use super::topic::{self, Sort, Topic, Topics};
use super::workspace::Cursor;
use crate::kinds::{Field, Schema};
use crate::object::Value;
use crate::object::yaml::{self, Content, Node};

/// Where the made-up word has turned out to be.
struct Found<'a> {
    /// The keys that lead there, with `None` for an item of a list.
    path: Vec<Option<&'a str>>,
    /// The map of which it is a key. `None` if it is a value.
    map: Option<&'a Node>,
}

pub fn topics(cursor: &Cursor) -> Topics {
    let (text, line) = (cursor.text, line_at(cursor.text, cursor.offset));
    let word = word_at(text, cursor.offset, |it| is_in_name(it) || "./-".contains(it));
    let has_colon = text[word.end..line.end].trim_start_matches(['"', '\'']).starts_with(':');
    let may_be_key = !text[line.start..word.start].rsplit(['{', ',']).next().unwrap_or_default().contains(':');
    // Another document of the file may be broken.
    let start = text[..line.start].rfind("\n---").map_or(0, |at| at + 1);
    let end = text[line.end..].find("\n---").map_or(text.len(), |at| line.end + at);
    let parse = |value: &str| {
        let edited = format!("{}{PROBE}{value}{}", &text[line.start..word.start], &text[word.end..line.end]);
        let whole =
            |edited: &str| yaml::documents(&format!("{}{edited}{}", &text[start..line.start], &text[line.end..end]));
        whole(&edited).or_else(|_| whole(&format!("{edited}{}", closers(&edited)))).ok()?.pop()
    };
    let document = if may_be_key && !has_colon { parse(": 0") } else { parse("") };
    let found = document.as_ref().and_then(|document| Some((document, find(document, Vec::new())?)));
    let all = found.and_then(|(document, found)| at(cursor, document, &found, has_colon));
    Topics { word, all: all.unwrap_or_default() }
}

fn find<'a>(node: &'a Node, path: Vec<Option<&'a str>>) -> Option<Found<'a>> {
    let below = |inner, key| find(inner, [&path[..], &[key]].concat());
    match &node.content {
        Content::Map(_) if node.entry(PROBE).is_some() => Some(Found { path, map: Some(node) }),
        Content::Map(entries) => entries.iter().find_map(|entry| below(&entry.value, Some(entry.key.as_str()))),
        Content::List(items) => items.iter().find_map(|item| below(item, None)),
        _ => node.text().is_some_and(|text| text.contains(PROBE)).then_some(Found { path, map: None }),
    }
}

fn at(cursor: &Cursor, document: &Node, found: &Found, has_colon: bool) -> Option<Vec<Topic>> {
    let [api_version, name] =
        ["apiVersion", "kind"].map(|key| document.get(key).and_then(Node::text).unwrap_or_default());
    let kinds = cursor.checked.store.kinds();
    match (&found.path[..], found.map) {
        ([.., Some("apiVersion")], None) => {
            return Some(topic::api_versions(cursor, if found.path.len() == 1 { name } else { "" }));
        }
        ([.., Some("kind")], None) => {
            let mut all = topic::kinds(cursor);
            all.sort_by_key(|kind| kind.detail != api_version);
            return Some(all);
        }
        _ => {}
    }
    let kind = kinds.find(api_version, name).or_else(|| kinds.named(name));
    let whole = kind.map_or_else(|| Schema::of_resource(&Value::Null), |kind| kind.schema().clone());
    let schema =
        found.path.iter().try_fold(&whole, |schema, key| key.map_or(schema.items(), |key| schema.field(key)))?;
    let Some(map) = found.map.filter(|_| !schema.declared().is_empty()) else {
        let choice = |value: &Value| Topic::new(value.as_str().map_or(value.to_string(), String::from), Sort::Value);
        return Some(schema.choices().iter().map(choice).collect());
    };
    let above: String = found.path.iter().map(|key| key.map_or("[]".into(), |key| format!(".{key}"))).collect();
    let mut fields: Vec<_> = schema.declared().iter().filter(|field| map.entry(&field.name).is_none()).collect();
    fields.sort_by_key(|field| !field.required);
    let topic = |field: &Field| Topic {
        suffix: if has_colon { "" } else { ": " },
        ..Topic::field(
            cursor,
            &field.name,
            name,
            format!("{above}.{}", field.name).trim_start_matches('.'),
            &field.schema,
        )
    };
    Some(fields.into_iter().map(topic).collect())
}
