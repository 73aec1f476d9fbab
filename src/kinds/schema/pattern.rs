//! Regular expressions as Go reads them, which is how definitions and CEL rules are written.

use regex::{Regex, RegexBuilder};

const LARGEST_PROGRAM: usize = 32 << 20;

/// Respells the pattern for the `regex` crate, and compiles it.
pub fn compile_pattern(pattern: &str) -> Option<Regex> {
    let (mut rest, mut respelt) = (pattern, String::new());
    while let Some(next) = take(&mut rest) {
        match next {
            '\\' if skip(&mut rest, "Q") => {
                let (quoted, after) = rest.split_once(r"\E").unwrap_or((rest, ""));
                respelt += &regex::escape(quoted);
                rest = after;
            }
            '\\' => respelt += &escape(&mut rest)?,
            '[' => respelt += &class(&mut rest)?,
            '{' if !starts_with_count(rest) => respelt += r"\{",
            other => respelt.push(other),
        }
    }
    RegexBuilder::new(&respelt).size_limit(LARGEST_PROGRAM).build().ok()
}

fn take(rest: &mut &str) -> Option<char> {
    let first = rest.chars().next()?;
    *rest = &rest[first.len_utf8()..];
    Some(first)
}

fn skip(rest: &mut &str, start: &str) -> bool {
    rest.strip_prefix(start).map(|after| *rest = after).is_some()
}

fn take_through<'a>(rest: &mut &'a str, end: &str) -> Option<&'a str> {
    let (taken, after) = rest.split_at(rest.find(end)? + end.len());
    *rest = after;
    Some(taken)
}

fn literal(character: char) -> String {
    format!(r"\x{{{:x}}}", u32::from(character))
}

/// Whether a `{` before this text opens `{2}`, `{2,}` or `{2,5}`. Any other stands for itself.
fn starts_with_count(text: &str) -> bool {
    let is_digit = |character: char| character.is_ascii_digit();
    let after = text.trim_start_matches(is_digit);
    after.len() < text.len() && after.strip_prefix(',').unwrap_or(after).trim_start_matches(is_digit).starts_with('}')
}

/// What follows a backslash. Go's digits, words and spaces are those of ASCII.
fn escape(rest: &mut &str) -> Option<String> {
    Some(match take(rest)? {
        'd' => "[0-9]".into(),
        'D' => "[^0-9]".into(),
        'w' => "[0-9A-Za-z_]".into(),
        'W' => "[^0-9A-Za-z_]".into(),
        's' => r"[\t\n\f\r ]".into(),
        'S' => r"[^\t\n\f\r ]".into(),
        edge @ ('b' | 'B') => format!(r"(?-u:\{edge})"),
        'p' if skip(rest, "{^") => format!(r"\P{{{}", take_through(rest, "}")?),
        'P' if skip(rest, "{^") => format!(r"\p{{{}", take_through(rest, "}")?),
        sort @ ('p' | 'P' | 'x' | 'u') if rest.starts_with('{') => format!(r"\{sort}{}", take_through(rest, "}")?),
        sort @ ('p' | 'P') => format!(r"\{sort}{}", take(rest)?),
        'x' => format!(r"\x{}{}", take(rest)?, take(rest)?),
        first @ '0'..='7' => {
            let more = rest.bytes().take(2).take_while(|digit| (b'0'..=b'7').contains(digit)).count();
            let code = u32::from_str_radix(&format!("{first}{}", &rest[..more]), 8).ok()?;
            *rest = &rest[more..];
            // `\1` alone would refer to a group.
            literal(char::from_u32(code).filter(|_| first == '0' || more > 0)?)
        }
        letter if letter.is_alphanumeric() => format!(r"\{letter}"),
        mark => literal(mark),
    })
}

/// What follows a `[`. Go has no classes within classes, nor `&&`, `--` and `~~`, so every character is spelt out.
fn class(rest: &mut &str) -> Option<String> {
    let mut respelt = String::from(if skip(rest, "^") { "[^" } else { "[" });
    let item = |rest: &mut &str| match take(rest)? {
        '\\' => escape(rest),
        '[' if rest.starts_with(':') && rest[1..].contains(":]") => Some(format!("[{}", take_through(rest, ":]")?)),
        other => Some(literal(other)),
    };
    loop {
        let first = item(rest)?;
        respelt += &first;
        let is_set = first.starts_with('[') || first.starts_with(r"\p") || first.starts_with(r"\P");
        if !is_set && !rest.starts_with("-]") && skip(rest, "-") {
            respelt += &format!("-{}", item(rest)?);
        }
        if skip(rest, "]") {
            return Some(respelt + "]");
        }
    }
}
