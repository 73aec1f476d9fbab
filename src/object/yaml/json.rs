//! JSON that YAML would refuse or alter: objects one after another, surrogate pairs, unusual characters.

use serde::de::DeserializeSeed;

use super::scalar::Meaning;
use super::tree::{Content, Node, ParseState};

/// The values of the text, if all of it is JSON.
pub fn documents(text: &str) -> Option<Vec<Node>> {
    if !text.trim_start().starts_with(['{', '[']) {
        return None;
    }
    let (reading, mut parser) = (ParseState::new(text), serde_json::Deserializer::from_str(text));
    let (mut documents, mut literals) = (Vec::new(), Literals { text, at: 0 });
    while parser.end().is_err() {
        let mut document = reading.root().deserialize(&mut parser).ok()?;
        literals.spell(&mut document);
        documents.push(document);
    }
    Some(documents)
}

/// The numbers and booleans of valid JSON, in order.
struct Literals<'t> {
    text: &'t str,
    at: usize,
}

impl Literals<'_> {
    fn spell(&mut self, node: &mut Node) {
        match &mut node.content {
            Content::List(items) => items.iter_mut().for_each(|item| self.spell(item)),
            Content::Map(entries) => entries.iter_mut().for_each(|entry| self.spell(&mut entry.value)),
            Content::Scalar { text, meaning } if *meaning != Meaning::Text => {
                self.skip_to_literal();
                let rest = &self.text[self.at..];
                let length =
                    rest.find(|c: char| !c.is_ascii_alphanumeric() && !"+-.".contains(c)).unwrap_or(rest.len());
                (*text, node.at) = (rest[..length].to_owned(), self.at);
                self.at += length;
            }
            _ => {}
        }
    }

    fn skip_to_literal(&mut self) {
        let mut quoted = false;
        while let Some(byte) = self.text.as_bytes().get(self.at) {
            match byte {
                b'"' => quoted = !quoted,
                b'\\' => self.at += 1,
                b'0'..=b'9' | b'-' | b't' | b'f' if !quoted => return,
                _ => {}
            }
            self.at += 1;
        }
    }
}
