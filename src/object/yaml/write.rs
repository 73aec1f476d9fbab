//! Values as YAML that reads back the same, in Setpoint and in kubectl, and that holds nothing a terminal would obey.

use std::convert::Infallible;

use crate::object::diagnostic::is_command;
use crate::object::{Value, json, yaml};

pub fn render(value: &Value) -> String {
    let Ok(text) = render_while::<Infallible>(value, &|| Ok(()));
    text
}

/// As `render`. `go_on` is asked before each line or so, and its error ends the work.
pub fn render_while<E>(value: &Value, go_on: &dyn Fn() -> Result<(), E>) -> Result<String, E> {
    let mut text = String::new();
    write(&mut text, value, 0, go_on).map(|()| text)
}

/// The value's first line continues the present one, and its others are indented.
fn write<E>(out: &mut String, value: &Value, indent: usize, go_on: &dyn Fn() -> Result<(), E>) -> Result<(), E> {
    go_on()?;
    let margin =
        |out: &mut String, place: usize| out.extend(std::iter::repeat_n(' ', if place > 0 { indent } else { 0 }));
    match value {
        Value::Map(map) if !map.is_empty() => {
            for (place, (key, inner)) in map.iter().enumerate() {
                margin(out, place);
                out.push_str(&scalar(key));
                let depth = if inner.as_list().is_some() { indent } else { indent + 2 };
                match inner {
                    Value::Map(_) | Value::List(_) if !inner.is_empty() => out.push_str(&format!(":\n{:depth$}", "")),
                    _ => out.push_str(": "),
                }
                write(out, inner, depth, go_on)?;
            }
        }
        Value::List(items) if !items.is_empty() => {
            for (place, item) in items.iter().enumerate() {
                margin(out, place);
                out.push_str("- ");
                write(out, item, indent + 2, go_on)?;
            }
        }
        Value::Str(text) if suits_a_block(text) => {
            out.push_str(if text.ends_with('\n') { "|\n" } else { "|-\n" });
            for line in text.lines() {
                go_on()?;
                out.push_str(&format!("{:width$}{line}\n", "", width = if line.is_empty() { 0 } else { indent }));
            }
        }
        Value::Str(text) => out.push_str(&(scalar(text) + "\n")),
        other => out.push_str(&(json::to_string(other) + "\n")),
    }
    Ok(())
}

fn needs_escape(character: char) -> bool {
    is_command(character) || matches!(character, '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
}

fn suits_a_block(text: &str) -> bool {
    text.contains('\n')
        && !text.starts_with(char::is_whitespace)
        && !text.ends_with("\n\n")
        && !text.contains(|character| character != '\n' && needs_escape(character))
}

fn scalar(text: &str) -> String {
    // Other readers take more for a date or a number than this one does.
    let is_numeric = text.chars().all(|character| "0123456789-+:._TZ ".contains(character));
    let is_word = text.chars().all(|character| character.is_ascii_alphanumeric() || "-_./:, ".contains(character));
    if is_word && !is_numeric && yaml::read_one(&format!("- {text}")).is_ok_and(|read| read[0] == text) {
        return text.into();
    }
    let mut quoted = String::with_capacity(text.len() + 2);
    for character in json::to_string(&text).chars() {
        match needs_escape(character) {
            true => quoted.push_str(&format!("\\u{:04x}", u32::from(character))),
            false => quoted.push(character),
        }
    }
    quoted
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;

    const PIECES: [&str; 22] = [
        "a", "yes", "n", "1.10", "0644", "null", "~", ": ", " #", "-", " ", "\n", "\n", "\t", "\x1b", "\u{9b}",
        "\u{2028}", "é", "\"", "<<", "---", ",",
    ];

    fn text(random: &mut Rng) -> String {
        (0..random.usize(..4)).map(|_| PIECES[random.usize(..PIECES.len())]).collect()
    }

    fn any(random: &mut Rng, depth: usize) -> Value {
        match random.u8(..if depth < 3 { 6 } else { 4 }) {
            0 => random.i64(-9..9).into(),
            1..=3 => text(random).into(),
            4 => (0..random.usize(..3)).map(|_| any(random, depth + 1)).collect(),
            _ => Value::Map((0..random.usize(..3)).map(|_| (text(random), any(random, depth + 1))).collect()),
        }
    }

    #[test]
    fn whatever_is_written_reads_back_the_same() {
        for seed in 0..2000 {
            let value = value!({ "top": any(&mut Rng::with_seed(seed), 0) });
            let written = render(&value);
            assert_eq!(yaml::read_one(&written).ok(), Some(value), "seed {seed}:\n{written}");
            assert!(!written.contains(|character| character != '\n' && is_command(character)));
        }
    }
}
