//! Points errors at their place in a manifest's text.

use crate::kinds::Registry;
use crate::object::yaml::{Content, Node, line_and_column};
use crate::object::{Diagnostic, FieldError, ObjectKey, Problem};

/// The text of one manifest file.
pub struct SourceText {
    /// The file as the user would name it.
    pub file: String,
    pub text: String,
}

impl SourceText {
    pub fn error(&self, at: usize, message: impl Into<String>) -> Diagnostic {
        let (line, column) = line_and_column(&self.text, at);
        Diagnostic::new(&self.file, message).at(line, column, self.may_quote(at).then_some(&self.text))
    }

    /// Only a document that is clearly no Secret is quoted. The text may not parse, so this goes by its words.
    fn may_quote(&self, at: usize) -> bool {
        let (before, after) = self.text.split_at(self.text.floor_char_boundary(at));
        let start = before.rfind("\n---").unwrap_or(0);
        let document = &self.text[start..before.len() + after.find("\n---").unwrap_or(after.len())];
        let words = document.split(|c: char| !c.is_ascii_alphanumeric() && !"/.".contains(c));
        let words: Vec<&str> = words.filter(|word| !word.is_empty()).collect();
        let after = |key: &'static str| words.windows(2).filter(move |pair| pair[0] == key).map(|pair| pair[1]);
        let is_other_kind = after("apiVersion").any(|version| version.contains('/'))
            || after("kind").any(|kind| Registry::new().named(kind).is_some());
        let is_secret = after("kind").any(|kind| kind.to_ascii_lowercase().contains("secret"));
        is_other_kind && !is_secret && !words.contains(&"stringData")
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

/// The place of a rule's fault. One about the whole object is put at its name.
pub fn locate_fault(document: &Node, path: &str) -> usize {
    locate(document, if path.is_empty() { "metadata.name" } else { path })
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
