//! `.env` files, as Compose and the dotenv libraries write them. `$` has no meaning here. No error quotes a value.

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum DotenvError {
    #[error("line {0} is not of the form NAME=value")]
    NotASetting(usize),
    #[error("the quote that opens on line {0} is never closed")]
    OpenQuote(usize),
    #[error("line {0} goes on after its closing quote")]
    AfterQuote(usize),
}

#[derive(Debug, PartialEq)]
pub struct Setting {
    pub name: String,
    pub value: String,
    pub line: usize,
    /// How other readers of such files would take the value differently.
    pub surprise: Option<String>,
}

/// The settings in their order.
pub fn parse(text: &str) -> Result<Vec<Setting>, DotenvError> {
    let (mut settings, mut rest) = (Vec::new(), text.trim_start());
    let (mut number, mut counted) = (1, 0);
    while !rest.is_empty() {
        number += text[counted..text.len() - rest.len()].matches('\n').count();
        counted = text.len() - rest.len();
        let (line, mut next) = first_line(rest);
        if !line.starts_with('#') {
            let (name, value) = line.split_once('=').ok_or(DotenvError::NotASetting(number))?;
            let from_value = rest[name.len() + 1..].trim_start_matches([' ', '\t']);
            let name = name.strip_prefix("export").filter(|rest| rest.starts_with([' ', '\t'])).unwrap_or(name).trim();
            if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c)) {
                return Err(DotenvError::NotASetting(number));
            }
            let value = if from_value.starts_with(['"', '\'']) {
                let (value, after) = quoted(from_value).ok_or(DotenvError::OpenQuote(number))?;
                let trailing;
                (trailing, next) = first_line(after);
                if !trailing.trim().is_empty() && !trailing.trim_start().starts_with('#') {
                    return Err(DotenvError::AfterQuote(number));
                }
                value
            } else {
                let comment = [" #", "\t#"].iter().filter_map(|mark| value.find(mark)).min();
                value[..comment.unwrap_or(value.len())].trim().to_owned()
            };
            let surprise = surprise(name, &value, first_line(from_value).0, &settings);
            settings.push(Setting { name: name.to_owned(), value, line: number, surprise });
        }
        rest = next.trim_start();
    }
    Ok(settings)
}

/// `written` is the line from the value's start. Of the value, only the name of a variable is quoted.
fn surprise(name: &str, value: &str, written: &str, earlier: &[Setting]) -> Option<String> {
    let is_name = |word: &str| !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    let reference = |after: &str| match after.strip_prefix('{') {
        Some(braced) => braced
            .split(['}', ':'])
            .next()
            .filter(|it| is_name(it) && braced.contains('}'))
            .map(|it| format!("${{{it}}}")),
        None => earlier.iter().rev().take(200).find(|it| after.starts_with(&it.name)).map(|it| format!("${}", it.name)),
    };
    let is_literal = written.starts_with('\'') || written.contains("\\$");
    let is_quoted = written.starts_with(['"', '\'']);
    if let Some(reference) = value.split('$').skip(1).find_map(reference).filter(|_| !is_literal) {
        Some(format!(
            "`{reference}` in {name} is not expanded; write the value out, or put it in single quotes if it is meant so"
        ))
    } else if !is_quoted && value.len() > 1 && value.starts_with('`') && value.ends_with('`') {
        Some(format!("the backticks around {name} are part of its value; use single or double quotes"))
    } else if !is_quoted && value.len() < written.trim_end().len() && value.matches('"').count() % 2 == 1 {
        Some(format!("{name} ends at ` #`, which starts a comment; put the whole value in single quotes"))
    } else {
        None
    }
}

fn first_line(text: &str) -> (&str, &str) {
    text.split_once('\n').unwrap_or((text, ""))
}

/// The value in the quotes that `text` starts with, and what follows them.
fn quoted(text: &str) -> Option<(String, &str)> {
    let mut characters = text.chars();
    let (quote, mut value) = (characters.next()?, String::new());
    loop {
        match characters.next()? {
            character if character == quote => return Some((value, characters.as_str())),
            '\\' if quote == '"' => match characters.next()? {
                'n' => value.push('\n'),
                'r' => value.push('\r'),
                't' => value.push('\t'),
                escaped @ ('"' | '\\' | '$') => value.push(escaped),
                other => value.extend(['\\', other]),
            },
            character => value.push(character),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn settings_are_read_in_their_usual_forms() {
        let cases = [
            ("# note\n\n  A = b c  \n", "b c"),
            ("export A=x#y=z # note", "x#y=z"),
            ("A=", ""),
            ("A= # note", ""),
            ("A=$HOME", "$HOME"),
            ("A='x \\n # y' # note", "x \\n # y"),
            ("A=\"one\ntwo\\n\\\"C:\\dir\"", "one\ntwo\n\"C:\\dir"),
        ];
        for (text, value) in cases {
            let settings: Vec<_> =
                parse(text).unwrap().into_iter().map(|it| (it.name, it.value, it.surprise)).collect();
            assert_eq!(settings, [("A".into(), value.into(), None)], "{text:?}");
        }
    }

    #[test]
    fn what_other_readers_would_take_differently_is_named_with_its_line() {
        let text = "export\tA=1\nB=${A}\n\nC=\"x$A\"\nD=`a b`\nE={\"c\":\"red #1\"}\nF='${A}'\nG=pa$sword # a \" note";
        let lines: Vec<_> = parse(text).unwrap().iter().filter(|it| it.surprise.is_some()).map(|it| it.line).collect();
        assert_eq!(lines, [2, 4, 5, 6]);
    }

    #[test]
    fn errors_name_the_line() {
        assert_eq!(parse("A=1\n\nhunter2\n"), Err(DotenvError::NotASetting(3)));
        assert_eq!(parse("A='1\n2'\nB=\"x\nC=3"), Err(DotenvError::OpenQuote(3)));
        assert_eq!(parse("A='it's'"), Err(DotenvError::AfterQuote(1)));
    }
}
