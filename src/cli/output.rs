//! How commands print: text made safe for a terminal, colour where it is wanted, tables and progress.

mod progress;
mod table;

use std::borrow::Cow;
use std::fmt::{Display, Write as _};
use std::io::{self, IsTerminal, Write};
use std::sync::LazyLock;

use jiff::Timestamp;
use regex::Regex;

pub use progress::Progress;
pub use table::Table;

use crate::object::{Value, is_command, time, yaml};

/// The `-o json` of a command whose usual output is for people.
#[derive(clap::Args, Clone, Default)]
pub struct Output {
    /// Print the result for programs
    #[arg(short, long, value_name = "FORMAT", value_parser = ["json"])]
    output: Option<String>,
}

impl Output {
    pub fn is_json(&self) -> bool {
        self.output.is_some()
    }

    /// Prints `deployment/web paused`, or else the result itself.
    pub fn report(&self, result: &impl serde::Serialize, subject: &str, what: &str) {
        if self.is_json() { print_json(result) } else { print_line(format_args!("{} {what}", clean(subject))) }
    }
}

/// Text without its quotes, nothing for null, and JSON for the rest.
pub fn plain(value: &Value) -> String {
    match value {
        Value::Null | Value::Str(_) => value.str().into(),
        other => other.to_string(),
    }
}

/// How long ago, as `get` shows it.
pub fn age(then: Option<Timestamp>) -> String {
    then.map_or(String::new(), |then| time::age(Timestamp::now().as_second() - then.as_second()))
}

pub fn warn(message: impl Display) {
    eprintln!("warning: {}", clean(&message.to_string()));
}

/// Spells out whatever a terminal would obey rather than show, line ends included.
pub fn clean(text: &str) -> Cow<'_, str> {
    escape(text, &[])
}

/// Like [`clean`], for text that may have several lines and tabs.
pub fn clean_lines(text: &str) -> Cow<'_, str> {
    escape(text, &['\n', '\t'])
}

/// A program's own colours are dropped, since spelt out they would bury its text.
pub fn without_colours(text: &str) -> Cow<'_, str> {
    static COLOUR: LazyLock<Regex> = LazyLock::new(|| Regex::new("\x1b\\[[0-9;]*m").expect("a valid pattern"));
    COLOUR.replace_all(text, "")
}

/// JSON with the same meaning and nothing that a terminal would obey. Encoders escape only ASCII's controls, and the
/// others can occur only inside strings.
pub fn clean_json(json: &str) -> String {
    let mut safe = String::with_capacity(json.len());
    for character in json.chars() {
        if character >= '\x7f' && is_command(character) {
            let _ = write!(safe, "\\u{:04x}", u32::from(character));
        } else {
            safe.push(character);
        }
    }
    safe
}

fn escape<'a>(text: &'a str, allowed: &[char]) -> Cow<'a, str> {
    let is_unsafe = |character: char| is_command(character) && !allowed.contains(&character);
    if !text.contains(is_unsafe) {
        return Cow::Borrowed(text);
    }
    let mut safe = String::with_capacity(text.len() + 8);
    for character in text.chars() {
        if is_unsafe(character) { safe.extend(character.escape_default()) } else { safe.push(character) }
    }
    Cow::Owned(safe)
}

/// Writes to standard output. When the reader has gone, as `head` does, the command has nothing left to do and ends.
pub fn print_bytes(bytes: &[u8]) {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
        Ok(()) => {}
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => std::process::exit(0),
        Err(error) => {
            eprintln!("error: cannot write the output: {error}");
            std::process::exit(1);
        }
    }
}

/// `1 test`, `2 tests`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Prints one line of a result. Users' text in it must have been through [`clean`].
pub fn print_line(line: impl Display) {
    print_bytes(format!("{line}\n").as_bytes());
}

/// Prints a result as indented JSON.
pub fn print_json(value: &impl serde::Serialize) {
    print_line(clean_json(&serde_json::to_string_pretty(value).expect("keys are strings")));
}

pub fn print_yaml(value: &Value) {
    print_bytes(yaml::render(value).as_bytes());
}

/// Each is its code in an ANSI escape sequence.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Style {
    Bold = 1,
    Dim = 2,
    Red = 31,
    Green = 32,
    Yellow = 33,
    Blue = 34,
    Magenta = 35,
    Cyan = 36,
}

/// Colours text for a terminal, unless `NO_COLOR` is set, and leaves it plain for anything else.
#[derive(Clone, Copy, Default)]
pub struct Painter {
    enabled: bool,
}

impl Painter {
    pub fn stdout() -> Self {
        let declined = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
        Self { enabled: is_capable(&io::stdout()) && !declined }
    }

    pub fn paint(self, style: Style, text: impl Display) -> String {
        if self.enabled { format!("\x1b[{}m{text}\x1b[0m", style as u8) } else { text.to_string() }
    }
}

fn is_capable(stream: &impl IsTerminal) -> bool {
    stream.is_terminal() && std::env::var_os("TERM").is_none_or(|name| name != "dumb")
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOSTILE: &str = "a\x1b]0;b\x07\r\n\u{9b}c\u{202e}\x7fé";

    #[test]
    fn control_characters_are_spelt_out() {
        assert_eq!(clean(HOSTILE), r"a\u{1b}]0;b\u{7}\r\n\u{9b}c\u{202e}\u{7f}é");
        assert_eq!(clean_lines("a\tb\n\x1b"), "a\tb\n\\u{1b}");
    }

    #[test]
    fn cleaned_json_means_the_same() {
        let json = clean_json(&serde_json::to_string(HOSTILE).unwrap());
        assert!(!json.contains(is_command));
        assert_eq!(serde_json::from_str::<String>(&json).unwrap(), HOSTILE);
    }
}
