//! Keeps the Secrets that a pass has seen out of what it says.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use foldhash::HashSet;

use crate::object::{KindId, Object, Str, Value, json};

/// Shorter values would match ordinary words and numbers.
const SHORTEST_HIDDEN: usize = 4;
/// The same for one line or word of a value.
const SHORTEST_PART: usize = 8;
/// The same for the start of a value.
const SHORTEST_START: usize = 16;
const LONGEST_SEARCHED: usize = 64 << 10;

#[derive(Default)]
pub struct Secrets(HashSet<Str>);

impl Secrets {
    pub fn note(&mut self, kind: KindId, objects: &[Object]) {
        if kind == KindId::SECRET {
            let data = objects.iter().flat_map(|secret| [&secret["data"], &secret["stringData"]]);
            self.0.extend(data.flat_map(Value::entries).map(|(_, value)| value.text()));
        }
    }

    /// Also shortens a very long text, since each spelling is looked for in all of it.
    pub fn hide(&self, text: &str) -> String {
        if !self.0.is_empty() && text.len() > LONGEST_SEARCHED {
            return self.hide(&text[..text.floor_char_boundary(LONGEST_SEARCHED)]) + "…";
        }
        let mut hidden = Vec::new();
        for value in self.0.iter().map(Str::as_str) {
            let decoded = BASE64_STANDARD.decode(value).unwrap_or_default();
            let all = [value, &String::from_utf8_lossy(&decoded)].map(spellings).concat();
            let all = all.into_iter().chain([BASE64_STANDARD.encode(value)]);
            hidden.extend(all.flat_map(|spelling| quotations(&spelling, text)));
        }
        hidden.sort_by_key(|value| std::cmp::Reverse(value.len()));
        hidden.iter().fold(text.to_owned(), |text, value| text.replace(value, "[secret]"))
    }
}

/// Each place where `text` has the spelling, or a long start of it: messages cut what they quote.
fn quotations<'a>(spelling: &str, text: &'a str) -> Vec<&'a str> {
    if spelling.len() < SHORTEST_HIDDEN {
        return Vec::new();
    }
    let quoted = |(at, _)| {
        let rest: &str = &text[at..];
        let length = rest.bytes().zip(spelling.bytes()).take_while(|(ours, theirs)| ours == theirs).count();
        &rest[..rest.floor_char_boundary(length)]
    };
    text.match_indices(&spelling[..spelling.floor_char_boundary(SHORTEST_START)]).map(quoted).collect()
}

/// The ways in which a value, or a telling part of it, may stand in a message.
fn spellings(value: &str) -> Vec<String> {
    // A line such as `end` in a file of settings gives nothing away.
    let lines = value.lines().map(str::trim).filter(|line| line.len() >= SHORTEST_PART);
    let mut all = Vec::new();
    for part in [value.trim()].into_iter().chain(lines).filter(|part| part.len() >= SHORTEST_HIDDEN) {
        let unquoted = |quoted: String| quoted[1..quoted.len() - 1].to_owned();
        let escapes = [|it: &str| json::to_string(&it), |it: &str| format!("{it:?}")];
        let once = escapes.map(|escape: fn(&str) -> String| unquoted(escape(part)));
        // A refusal quotes a field that may itself hold JSON.
        all.extend(once.iter().flat_map(|it| escapes.map(|escape| unquoted(escape(it)))));
        all.extend(once);
        all.extend([part.to_owned(), form_urlencoded::byte_serialize(part.as_bytes()).collect()]);
    }
    // No way of escaping changes letters and digits. Plain words, such as the scheme of a URL, are left to be read.
    let is_plain = |word: &str| word.chars().all(char::is_lowercase) || word.chars().all(char::is_uppercase);
    let words = value.split(|character: char| !character.is_alphanumeric());
    all.extend(words.filter(|word| word.len() >= SHORTEST_PART && !is_plain(word)).map(String::from));
    all
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::object::yaml;

    #[test]
    fn hazard_a_secret_is_hidden_however_it_is_spelt() {
        let values =
            ["hunter", "a\"hunter\\x", "-----BEGIN\nthe hunter line\n-----END\n", "db://u:hunter22@h", "é\u{1b}hunter"];
        for value in values {
            let mut secrets = Secrets::default();
            secrets.note(KindId::SECRET, &[Object(map! { "data": { "key": BASE64_STANDARD.encode(value) } })]);
            let as_json = json::to_string(&value);
            let lines: Vec<_> = value.lines().collect();
            for text in [
                format!("{value:?}"),
                format!("{as_json:?}"),
                as_json,
                lines.join(" | "),
                yaml::render(&value!({ "a": { "b": value } })),
                form_urlencoded::byte_serialize(value.as_bytes()).collect(),
                value.split(':').next_back().unwrap().to_owned(),
            ] {
                let shown = secrets.hide(&format!("cannot use {text} here"));
                assert!(!shown.contains("hunter") && shown.starts_with("cannot use "), "{shown}");
            }
        }
    }
}
