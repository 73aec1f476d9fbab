//! Points errors at their place in a manifest's text.

use crate::object::yaml::{Content, Node, line_and_column};
use crate::object::{Diagnostic, FieldError, ObjectKey, Problem};

pub struct Sheet {
    /// The file as the user would name it.
    pub file: String,
    pub text: String,
}

impl Sheet {
    pub fn error(&self, at: usize, message: impl Into<String>) -> Diagnostic {
        let (line, column) = line_and_column(&self.text, at);
        Diagnostic::new(&self.file, message).at(line, column, self.may_quote(at).then_some(&self.text))
    }

    /// Only a document that has a kind, and not Secret, is quoted. The text may not parse, so this goes by its words.
    fn may_quote(&self, at: usize) -> bool {
        let (before, after) = self.text.split_at(self.text.floor_char_boundary(at));
        let start = before.rfind("\n---").unwrap_or(0);
        let document = self.text[start..before.len() + after.find("\n---").unwrap_or(after.len())].to_ascii_lowercase();
        let names_the_kind = |(at, word): (usize, &str)| {
            let rest = &document[at + word.len()..];
            rest.starts_with("list") || !rest.starts_with(|c: char| c.is_ascii_alphanumeric() || c == ':')
        };
        let has_kind = document.contains("kind:") || document.contains("\"kind\"");
        let has_data = ["data:", "data\""].iter().any(|key| document.matches(key).count() > document.matches(&format!("meta{key}")).count());
        has_kind && (!has_data || document.contains("configmap")) && !document.contains("stringdata") && !document.match_indices("secret").any(names_the_kind)
    }

    pub fn field_error(&self, document: &Node, key: &ObjectKey, error: &FieldError) -> Diagnostic {
        let (at, field) = (locate(document, &error.field), &error.field);
        let object = format!("{} \"{}\"", key.kind, key.name);
        let diagnostic = match error.problem {
            Problem::Unknown => self.error(at, format!("unknown field `{field}` in {object}")),
            Problem::Required => self.error(at, format!("missing field `{field}` in {object}")),
            Problem::Immutable => self.error(at, format!("`{field}` of {object} cannot be changed")),
            _ => return self.error(at, format!("invalid `{field}` in {object}")).hint(error.message()),
        };
        match error.detail.as_str() {
            _ if field.contains('\u{a0}') => {
                diagnostic.hint("it holds a no-break space; retype the spaces on this line")
            }
            "" => diagnostic,
            detail => diagnostic.hint(detail),
        }
    }
}

/// The place of a field such as `spec.ports[0].name` or `metadata.labels[a.b/c]`, or of the nearest one above it.
pub fn locate(document: &Node, field: &str) -> usize {
    let (mut node, mut at, mut rest) = (document, document.at, field);
    loop {
        rest = rest.trim_start_matches([']', '[']);
        let starts_with = |rest: &str, key: &str| {
            rest.strip_prefix(key).is_some_and(|end| end.is_empty() || end.starts_with(['.', '[', ']']))
        };
        match &node.content {
            Content::Map(entries) => {
                // A key may start with a dot, as `.dockerconfigjson` does.
                if !entries.iter().any(|entry| starts_with(rest, &entry.key)) {
                    rest = rest.strip_prefix('.').unwrap_or(rest);
                }
                let matching = entries.iter().filter(|entry| starts_with(rest, &entry.key));
                let Some(entry) = matching.max_by_key(|entry| entry.key.len()) else { return at };
                (node, at, rest) = (&entry.value, entry.at, &rest[entry.key.len()..]);
            }
            Content::List(items) => {
                let item =
                    rest.split_once(']').and_then(|(index, end)| Some((items.get(index.parse::<usize>().ok()?)?, end)));
                let Some((item, end)) = item else { return at };
                (node, at, rest) = (item, item.at, end);
            }
            _ => return at,
        }
    }
}
