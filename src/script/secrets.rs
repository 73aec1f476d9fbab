//! Keeps the Secrets that a pass has seen out of what it says.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use crate::object::{KindId, Object, Value};

/// Shorter values would match ordinary words and numbers.
const SHORTEST_HIDDEN: usize = 4;

#[derive(Default)]
pub struct Secrets(Vec<Value>);

impl Secrets {
    pub fn note(&mut self, kind: KindId, objects: &[Object]) {
        if kind == KindId::SECRET {
            self.0.extend(objects.iter().flat_map(|secret| [secret["data"].clone(), secret["stringData"].clone()]));
        }
    }

    pub fn hide(&self, text: &str) -> String {
        let spellings = |(_, value): &(_, Value)| {
            let decoded = BASE64_STANDARD.decode(value.str()).ok().and_then(|bytes| String::from_utf8(bytes).ok());
            [value.str().to_owned(), decoded.unwrap_or_default().trim().to_owned()]
        };
        let mut values: Vec<String> = self.0.iter().flat_map(Value::entries).flat_map(spellings).collect();
        values.retain(|value| value.len() >= SHORTEST_HIDDEN);
        values.sort_by_key(|value| std::cmp::Reverse(value.len()));
        values.iter().fold(text.to_owned(), |text, value| text.replace(value, "[secret]"))
    }
}
